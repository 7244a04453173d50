models:
  - name: int_recent_attempts
    description: One row for each attempt within advice.history_days of the last one on its
      target.
    columns:
      - name: attempt_id
        description: Our id, which exists before dbt starts. An ingested run has dbt's id.
        data_tests:
          - unique
          - not_null
      - name: project_name
        description: The dbt project.
      - name: target_name
        description: The dbt target. NULL if an ingested run did not name it.
      - name: full_refresh
        description: Whether dbt ran with --full-refresh.
      - name: started_at
        description: When it began, in UTC.
      - name: finished_at
        description: When it ended, in UTC. For a killed attempt, its last sign of life.
