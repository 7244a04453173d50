models:
  - name: model_health
    description: One row for each model of a project's latest manifest, for each target, so that
      a dev run never clears a production failure.
    columns:
      - name: node_id
        description: dbt's unique id for the node.
        data_tests:
          - not_null
      - name: name
        description: The node's name.
      - name: project_name
        description: The dbt project.
      - name: target_name
        description: The dbt target. NULL if an ingested run did not name it.
      - name: materialized
        description: The materialization.
      - name: domain
        description: The domain tag. A test has that of what it tests.
      - name: cadence
        description: hourly, nightly, external or a cadence from the settings. NULL for a node in a lane, unless a tag gives it
          one.
      - name: lane
        description: The lane that runs it in place of its cadence's job, if any.
      - name: owner
        description: The owners, from meta or else the dbt group, separated by commas.
      - name: last_status
        description: Its status in the last attempt that reached it. NULL if none has, and for
          an ephemeral model unless it fails to compile.
      - name: last_outcome
        description: What that status means, as in fct_node_executions.
      - name: last_message
        description: dbt's message or error in that attempt.
      - name: blocked_by
        description: If it was skipped there, the id of the root failure. If held, the source.
      - name: last_attempt_id
        description: That attempt.
      - name: last_attempt_at
        description: When that was, in UTC.
      - name: last_success_at
        description: When it was last built, in UTC.
      - name: last_success_duration_s
        description: Seconds that build took.
      - name: due_at
        description: The first tick of its schedule after its last build, or after it came onto
          that schedule, plus the grace period. NULL if no schedule of ours builds it.
      - name: failing_tests
        description: How many of its tests failed when they last ran.
        data_tests:
          - not_null
      - name: is_overdue
        description: Whether due_at has passed.
        data_tests:
          - not_null
      - name: tests_not_run
        description: How many of its tests have no verdict yet.
      - name: job_name
        description: The job whose schedule builds it, which is its lane or else its cadence. NULL
          if it has no deadline.
      - name: last_backfill_at
        description: When a backfill of it last succeeded, in UTC. That is not a success here.
