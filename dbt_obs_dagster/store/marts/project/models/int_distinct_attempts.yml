models:
  - name: int_distinct_attempts
    description: One row for each attempt that is the last, on its target, with its set of
      outcomes.
    columns:
      - name: project_key
        description: The dbt project, or '' if it is unknown.
      - name: target_key
        description: The dbt target, or '' if it is unknown.
      - name: attempt_id
        description: Our id, which exists before dbt starts. An ingested run has dbt's id.
        data_tests:
          - unique
          - not_null
      - name: finished_at
        description: When it ended, in UTC. For a killed attempt, its last sign of life.
      - name: failed_hook_id
        description: The on-run-start hook that failed in that attempt, if one did.
