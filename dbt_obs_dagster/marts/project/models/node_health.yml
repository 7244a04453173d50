models:
  - name: node_health
    description: One row for each model, seed, snapshot, source, test and exposure of a project's
      latest manifest, for each target.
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
        description: hourly, nightly or external.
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
        description: For a generic test, the node that declares it.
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
        description: If it was skipped there, the id of the root failure.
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
        description: The first tick of its schedule after its last build, or after it was
          first seen, plus the grace period. NULL for external and ephemeral models.
      - name: failing_tests
        description: How many of its tests failed when they last ran.
        data_tests:
          - not_null
      - name: is_overdue
        description: Whether due_at has passed.
        data_tests:
          - not_null
