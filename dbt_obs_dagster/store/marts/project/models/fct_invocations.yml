models:
  - name: fct_invocations
    description: One row for each attempt to run dbt, including those that were killed or never
      parsed.
    columns:
      - name: attempt_id
        description: Our id, which exists before dbt starts. An ingested run has dbt's id.
        data_tests:
          - unique
          - not_null
      - name: invocation_id
        description: dbt's own id for the invocation. NULL if dbt never started.
      - name: project_name
        description: The dbt project.
      - name: target_name
        description: The dbt target that it ran on. NULL if an ingested run did not name it.
      - name: job_name
        description: The Dagster job; `ad_hoc` for a Materialize click. NULL for an ingested run.
      - name: command
        description: build, run, source freshness, docs generate and so on. NULL if the run ended
          before it chose one.
      - name: arguments
        description: The options given to dbt; for an ingested run, its command line.
      - name: status
        description: success, failed, timed_out, canceled or killed.
        data_tests:
          - not_null
          - accepted_values:
              arguments:
                values:
                  - success
                  - failed
                  - canceled
                  - killed
                  - timed_out
      - name: error_message
        description: What ended the attempt, or its first failed node.
      - name: full_refresh
        description: Whether dbt ran with --full-refresh.
      - name: started_at
        description: When it started, in UTC, after any wait for another run.
        data_tests:
          - not_null
      - name: finished_at
        description: When it ended, in UTC. For a killed attempt, its last sign of life.
        data_tests:
          - not_null
      - name: duration_s
        description: Seconds from start to end.
      - name: dagster_run_id
        description: The Dagster run. NULL for an ingested run.
      - name: dbt_version
        description: The version of dbt.
      - name: adapter_type
        description: The dbt adapter.
      - name: threads
        description: The number of threads that dbt had.
      - name: is_ingested
        description: Whether it came from `dbt-obs ingest`.
      - name: retry_of
        description: The Dagster run that this attempt retried. NULL if it was not a retry.
      - name: git_commit
        description: The commit that the dbt project was at. NULL if that is not known.
      - name: git_dirty
        description: Whether the project's folder had uncommitted changes.
      - name: try_number
        description: 1, or more for a further try within the same run.
      - name: first_attempt_id
        description: The attempt of its run's first try, which may be its own.
      - name: has_next_try
        description: Whether a further try followed. Leave those out to count each run once, with
          its ending.
      - name: transient_error
        description: The first transient error that it met, such as `a deadlock`.
