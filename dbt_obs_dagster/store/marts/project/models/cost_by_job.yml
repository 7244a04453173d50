models:
  - name: cost_by_job
    description: One row for each job of a project and target, over all time.
    columns:
      - name: project_name
        description: The dbt project.
      - name: target_name
        description: The dbt target.
      - name: job_name
        description: The Dagster job. NULL for an ingested run.
      - name: run_count
        description: How many attempts there were.
        data_tests:
          - not_null
      - name: avg_duration_s
        description: The average attempt's seconds.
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
