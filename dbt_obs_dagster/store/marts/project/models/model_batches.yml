models:
  - name: model_batches
    description: One row for each model that loads in batches with the incremental_batch macro,
      for each target.
    columns:
      - name: node_id
        description: dbt's unique id for the node.
        data_tests:
          - not_null
      - name: name
        description: The node's name.
      - name: project_name
        description: The dbt project.
      - name: target_name
        description: The dbt target. NULL if an ingested run did not name it.
      - name: domain
        description: The domain tag. A test has that of what it tests.
      - name: last_success_at
        description: When it last loaded a batch, in UTC.
      - name: batch_size
        description: The size of that batch's limit.
        data_tests:
          - not_null
      - name: last_rows
        description: The rows that it wrote then, as the adapter reports them.
      - name: full_runs
        description: How many of its last three successful runs filled their batch.
      - name: may_never_catch_up
        description: Whether all three did. NULL if the adapter reports no row counts.
