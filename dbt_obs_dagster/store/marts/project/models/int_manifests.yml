models:
  - name: int_manifests
    description: One row for each project and target, with its latest manifest.
    columns:
      - name: project_key
        description: The dbt project, or '' if it is unknown.
        data_tests:
          - not_null
      - name: target_key
        description: The dbt target, or '' if it is unknown.
        data_tests:
          - not_null
      - name: snapshot_id
        description: The manifest's rows in raw_nodes and raw_edges.
        data_tests:
          - not_null
