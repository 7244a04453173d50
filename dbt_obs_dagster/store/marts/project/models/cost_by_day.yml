models:
  - name: cost_by_day
    description: One row for each day, kind of use, project, target, job and domain. It covers all
      of fct_queries.
    columns:
      - name: cost_date
        description: The day on which the statements started, in UTC.
        data_tests:
          - not_null
      - name: used_by
        description: dbt (a recorded attempt), diff (impact --diff),
          unrecorded_dbt (a dbt run that is not in the store),
          dbt_obs (our own statements and idle time), not_dbt or idle.
      - name: project_name
        description: The dbt project.
      - name: target_name
        description: The dbt target.
      - name: job_name
        description: The Dagster job. NULL for an ingested run.
      - name: domain
        description: The domain. NULL for statements that have none.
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
