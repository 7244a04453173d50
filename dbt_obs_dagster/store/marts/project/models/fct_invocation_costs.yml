models:
  - name: fct_invocation_costs
    description: One row for each attempt, with the sum of its statements, those for no node
      included.
    columns:
      - name: attempt_id
        description: The attempt.
        data_tests:
          - unique
          - not_null
      - name: invocation_id
        description: dbt's own id for the invocation.
      - name: project_name
        description: The dbt project.
      - name: target_name
        description: The dbt target.
      - name: job_name
        description: The Dagster job. NULL for an ingested run.
      - name: status
        description: success, failed, timed_out, canceled or killed.
      - name: started_at
        description: When it started, in UTC.
      - name: duration_s
        description: Seconds from start to end.
      - name: execution_s
        description: Seconds that statements spent executing.
      - name: slot_s
        description: Slot seconds on BigQuery.
      - name: parallelism
        description: Slots in use on average; slot_s over duration_s.
      - name: gib_processed
        description: GiB processed on BigQuery, or scanned on Snowflake.
      - name: gib_billed
        description: GiB billed on BigQuery.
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
