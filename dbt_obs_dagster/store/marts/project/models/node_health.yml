models:
  - name: node_health
    description: One row for each model, seed, snapshot, source, test, exposure, hook and function
      of a project's latest manifest, for each target.
    columns:
      - name: node_id
        description: dbt's unique id for the node.
        data_tests:
          - not_null
      - name: name
        description: The node's name.
      - name: resource_type
        description: model, seed, snapshot, test, unit_test, source, operation and so on.
        data_tests:
          - not_null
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
      - name: description
        description: The node's description.
      - name: file_path
        description: Its file, relative to its package.
      - name: version
        description: A versioned model's version.
      - name: source_name
        description: For a source table, its source.
      - name: attached_node_id
        description: For a test, its most downstream parent if it has several, or else the node that declares it.
      - name: package_name
        description: The dbt project or package that declares the node.
      - name: database_name
        description: The database of its table.
      - name: schema_name
        description: The schema of its table.
      - name: identifier
        description: The name of its table.
      - name: last_status
        description: Its status in the last attempt that reached it. A test or a source keeps
          its last verdict when it is skipped.
      - name: last_outcome
        description: What that status means, as in fct_node_executions.
      - name: last_message
        description: dbt's message or error in that attempt.
      - name: last_failures
        description: The rows that failed a test there.
      - name: blocked_by
        description: If it was skipped there, the id of the root failure. If held, the source.
      - name: last_attempt_id
        description: That attempt.
      - name: last_attempt_at
        description: When that was, in UTC.
      - name: last_success_attempt_id
        description: The last attempt in which it succeeded.
      - name: last_success_at
        description: When that was, in UTC.
      - name: last_success_duration_s
        description: Seconds that build took.
      - name: unreached_in
        description: A later attempt that was to build it, but ended first. For a source,
          the last that could not load a file into it.
      - name: due_at
        description: The first tick of its schedule after its last build, or after it came onto
          that schedule, plus the grace period. NULL if no schedule of ours builds it.
      - name: failing_tests
        description: How many of its tests failed when they last ran.
        data_tests:
          - not_null
      - name: tests_not_run
        description: How many of its tests have no verdict yet.
      - name: job_name
        description: The job whose schedule builds it, which is its lane or else its cadence. NULL
          if it has no deadline.
      - name: scheduled_in
        description: The attempt that first saw it on its schedule, if it has not been built
          since.
      - name: last_backfill_at
        description: When a backfill of it last succeeded, in UTC. That is not a success here.
      - name: failed_hook_id
        description: The on-run-start hook that failed in last_attempt_id, if one did.
      - name: never_runs
        description: Whether it is a model that dbt never runs, because it has no code.
      - name: failure_attempt_id
        description: >
          The attempt in which it last failed, unless it has passed since. Being skipped does not
          end a failure.
      - name: failure_at
        description: When that failure was reported.
      - name: failure_message
        description: dbt's message for that failure.
      - name: freshness
        description: "For a source: fresh, late, stale, check_failed, not_checked, or old if it
          passed longer ago than its first limit."
      - name: is_overdue
        description: Whether due_at has passed.
        data_tests:
          - not_null
