models:
  - name: removed_models
    description: One row for each model, seed and snapshot that a target once had and its latest
      manifest lacks.
    columns:
      - name: node_id
        description: dbt's unique id for the node.
        data_tests:
          - not_null
      - name: name
        description: The node's name.
      - name: resource_type
        description: model, seed or snapshot.
      - name: project_name
        description: The dbt project.
      - name: target_name
        description: The dbt target. NULL if an ingested run did not name it.
      - name: version
        description: A versioned model's version.
      - name: materialized
        description: The materialization.
      - name: domain
        description: The domain tag. A test has that of what it tests.
      - name: owner
        description: The owners, from meta or else the dbt group, separated by commas.
      - name: file_path
        description: Its file, relative to its package.
      - name: removed_at
        description: When a manifest first came without it, in UTC.
      - name: last_success_at
        description: When it was last built, in UTC.
      - name: left_behind
        description: The table or view that it built, unless a node of the project has that name
          now. dbt never drops it, and we do not check that it is still there.
      - name: renamed_to
        description: The id of the one node whose file has the same text, if there is one.
