models:
  - name: fct_node_executions
    description: One row for each node in an attempt that executes nodes, which compile and docs
      generate do not.
    columns:
      - name: attempt_id
        description: The attempt, as in fct_invocations.
        data_tests:
          - not_null
          - relationships:
              arguments:
                to: ref('fct_invocations')
                field: attempt_id
      - name: invocation_id
        description: dbt's own id for the invocation. NULL if dbt never started.
      - name: project_name
        description: The dbt project.
      - name: target_name
        description: The dbt target. NULL if an ingested run did not name it.
      - name: job_name
        description: The Dagster job; `ad_hoc` for a Materialize click. NULL for an ingested run.
      - name: node_id
        description: dbt's unique id for the node.
        data_tests:
          - not_null
      - name: name
        description: The node's name.
      - name: resource_type
        description: model, seed, snapshot, test, unit_test, source, operation and so on.
      - name: status
        description: dbt's own word, `reused`, `held`, `rejected`, `rolled_back`, `timed_out`,
          or `interrupted` for a node that
          was running at a cancel or kill.
        data_tests:
          - not_null
      - name: outcome
        description: 'What the status means: success, warning, failure, skipped, interrupted or
          unknown.'
        data_tests:
          - not_null
          - accepted_values:
              arguments:
                values:
                  - success
                  - warning
                  - failure
                  - skipped
                  - interrupted
                  - unknown
      - name: message
        description: dbt's message or error.
      - name: blocked_by
        description: For a skipped node, the id of the root failure. For a held one, the source.
      - name: domain
        description: The domain tag. A test has that of what it tests.
      - name: cadence
        description: hourly, nightly, external or a cadence from the settings.
      - name: lane
        description: The lane that runs it in place of its cadence's job, if any.
      - name: thread
        description: The dbt thread that ran it.
      - name: started_at
        description: When it started, in UTC.
      - name: finished_at
        description: When it ended, in UTC.
      - name: duration_s
        description: Seconds that it ran. NULL if it was skipped.
      - name: reported_at
        description: finished_at, or the attempt's end where that is NULL. Order history by this.
        data_tests:
          - not_null
      - name: next_due_at
        description: After a successful build, when the next one is due.
      - name: failures
        description: A test's count of failing rows.
      - name: rows_affected
        description: Rows written, where the adapter reports them.
      - name: batch_size
        description: The limit of its batch, for a model that uses the incremental_batch macro.
      - name: critical_step
        description: Its place on the attempt's critical path, from 1. NULL if it is not on it.
      - name: checksum
        description: The checksum of the node's file, which changes when its SQL is edited.
      - name: compiled_sql
        description: The SQL that it compiled to. Not kept for tests that passed.
      - name: is_backfill
        description: Whether it is a microbatch model's run over a range of event time in the
          past.
      - name: event_time_end
        description: For a microbatch model that was given a range of event time, its end.
      - name: full_refresh
        description: Whether the attempt was a full refresh.
      - name: deployment_target_name
        description: The target whose health it counts towards. It differs from target_name if
          the job has a target of its own.
      - name: is_ordinary
        description: Whether it says how long the node usually takes. A failure, a reuse, a no-
          op, a full refresh and a chosen range of event time do not.
      - name: first_attempt_id
        description: The attempt of its run's first try, which may be its own.
      - name: transient_error
        description: The kind of its error if that is transient, such as `a deadlock`.
      - name: is_retried
        description: Whether a further try took it up after that error.
      - name: hold_doubt
        description: For a model under `hold`, the sources that could not be judged, and why.
