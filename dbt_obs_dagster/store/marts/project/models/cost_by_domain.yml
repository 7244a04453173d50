models:
  - name: cost_by_domain
    description: One row for each domain of a project and target, over all time.
    columns:
      - name: project_name
        description: The dbt project.
      - name: target_name
        description: The dbt target.
      - name: domain
        description: The domain. NULL for statements that have none.
      - name: first_date
        description: The day of its first statement, in UTC.
        data_tests:
          - not_null
      - name: last_date
        description: The day of its last statement, in UTC.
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
