models:
  - name: cost_by_project
    description: One row for each project and target, over all time. Averages leave out the attempts
      that lack the figure.
    columns:
      - name: project_name
        description: The dbt project.
      - name: target_name
        description: The dbt target.
      - name: run_count
        description: How many attempts there were.
        data_tests:
          - not_null
      - name: first_run_at
        description: When the first started, in UTC.
      - name: last_run_at
        description: When the last started, in UTC.
      - name: avg_query_count
        description: The average attempt's statements; on BigQuery, jobs.
      - name: avg_duration_s
        description: The average attempt's seconds.
      - name: avg_slot_s
        description: The average attempt's slot seconds.
      - name: avg_parallelism
        description: The average of the attempts' parallelism.
      - name: avg_gib_processed
        description: The average attempt's GiB processed.
      - name: avg_gib_billed
        description: The average attempt's GiB billed.
      - name: avg_cost
        description: The average cost of the attempts that have one.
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
