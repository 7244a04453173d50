models:
  - name: model_advice
    description: One row for each suggestion for a model, on each target.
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
      - name: advice
        description: regression, make_incremental, cluster_or_partition, larger_warehouse
          or reduce_queueing.
        data_tests:
          - not_null
      - name: suggestion
        description: What to do.
        data_tests:
          - not_null
      - name: evidence
        description: The figures behind it, as a sentence. model_durations and model_query_metrics
          have them as numbers.
        data_tests:
          - not_null
      - name: slow_since
        description: For a regression, when the first slow build ended, in UTC.
      - name: sql_changed
        description: For a regression, whether the model's file changed in that build.
