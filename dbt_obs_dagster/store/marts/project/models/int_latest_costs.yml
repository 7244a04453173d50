models:
  - name: int_latest_costs
    description: One row for each model, seed and snapshot that Dagster built within a day of its
      last attempt, with the latest cost that is known. It is what the node's asset shows.
    columns:
      - name: node_id
        description: dbt's unique id for the node.
        data_tests:
          - unique
          - not_null
      - name: attempt_id
        description: The last attempt that built it at a known cost.
      - name: dagster_run_id
        description: That attempt's Dagster run.
      - name: attempt_started_at
        description: When the attempt started, in UTC.
      - name: duration_s
        description: The node's seconds, as dbt measured them.
      - name: query_count
        description: How many statements are known; on BigQuery, jobs.
      - name: unknown_cost_count
        description: How many of them have no cost, and so are missing from it.
      - name: credits
        description: The Snowflake credits that are known. NULL if none is.
      - name: cost
        description: The cost that is known, at the rates now in the settings. NULL if none is.
      - name: cost_method
        description: The statements' method, as in fct_queries, or mixed.
