models:
  - name: int_scheduled_builds
    description: One row for each attempt, domain and schedule, with the models that it gave a
      deadline, by building them or by first recording their schedule. `reliability` reads it.
    columns:
      - name: project_name
        description: The dbt project.
      - name: target_name
        description: The dbt target.
      - name: job_name
        description: The Dagster job of the attempt.
      - name: finished_at
        description: When the attempt ended, in UTC.
      - name: domain
        description: The models' domain.
      - name: scheduled_by
        description: The cadence or lane that is meant to build them.
      - name: timetable
        description: Its cron schedule, time zone and grace period. NULL if an earlier release
          loaded it.
      - name: next_due_at
        description: The deadline that the attempt left them, in UTC.
      - name: is_start
        description: Whether their current schedule began here. If not, the attempt built them.
      - name: node_ids
        description: Their ids, joined by '/'.
        data_tests:
          - not_null
