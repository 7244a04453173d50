models:
  - name: int_schedules
    description: One row for each model, seed and snapshot that a schedule should build on a
      target, with when it came onto that schedule.
    columns:
      - name: project_key
        description: The dbt project, or '' if it is unknown.
      - name: target_key
        description: The dbt target, or '' if it is unknown.
      - name: node_id
        description: dbt's unique id for the node.
        data_tests:
          - not_null
      - name: job_name
        description: The job whose schedule builds it.
      - name: cadence
        description: hourly, nightly, external or a cadence from the settings.
      - name: lane
        description: The lane that runs it in place of its cadence's job, if any.
      - name: scheduled_in
        description: The first attempt that saw it on that schedule, since it was last on another.
      - name: scheduled_at
        description: When that attempt ended, in UTC.
      - name: first_due_at
        description: The first tick after that, plus the grace period.
