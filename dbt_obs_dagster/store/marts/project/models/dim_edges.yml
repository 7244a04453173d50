models:
  - name: dim_edges
    description: One row for each dependency in a project's latest manifest, for each target.
    columns:
      - name: project_name
        description: The dbt project.
      - name: target_name
        description: The dbt target. NULL if an ingested run did not name it.
      - name: parent_id
        description: The node that is depended on.
        data_tests:
          - not_null
      - name: child_id
        description: The node that depends on it.
        data_tests:
          - not_null
