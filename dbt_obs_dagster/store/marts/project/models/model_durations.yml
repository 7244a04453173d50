models:
  - name: model_durations
    description: One row for each model and target, over its successful builds in the last
      advice.history_days. Full refreshes are left out.
    columns:
      - name: node_id
        description: dbt's unique id for the node.
        data_tests:
          - not_null
      - name: project_name
        description: The dbt project.
      - name: target_name
        description: The dbt target. NULL if an ingested run did not name it.
      - name: run_count
        description: How many builds.
        data_tests:
          - not_null
      - name: median_s
        description: Their median duration.
        data_tests:
          - not_null
      - name: last_s
        description: The last one's duration.
        data_tests:
          - not_null
      - name: slow_runs
        description: How many of the last in a row exceeded the median by both advice.regression_factor
          and advice.regression_seconds.
        data_tests:
          - not_null
      - name: slow_since
        description: When the first of those ended, in UTC.
      - name: sql_changed
        description: Whether the model's file differed between that build and the one before.
      - name: early_s
        description: The shortest duration in the oldest third of the builds.
      - name: early_rows
        description: The fewest rows written in that third, where the adapter reports them.
      - name: middle_s
        description: The shortest duration in the middle third.
      - name: middle_rows
        description: The fewest rows written in that third.
      - name: late_s
        description: The shortest duration in the newest third.
      - name: late_rows
        description: The fewest rows written in that third.
      - name: first_run_at
        description: When the oldest of the builds ended, in UTC.
