models:
  - name: int_last_results
    description: One row for each node and target that has a result, with its last result and its
      last success.
    columns:
      - name: project_key
        description: The dbt project, or '' if it is unknown.
      - name: target_key
        description: The dbt target, or '' if it is unknown.
      - name: node_id
        description: dbt's unique id for the node.
        data_tests:
          - not_null
      - name: name
        description: The node's name.
      - name: resource_type
        description: model, seed, snapshot, test, unit_test, source, operation and so on.
      - name: last_status
        description: Its status in the last attempt that reached it. A test or a source keeps its
          last verdict when it is skipped.
      - name: last_outcome
        description: What that status means, as in fct_node_executions.
      - name: last_message
        description: dbt's message or error in that attempt.
      - name: last_failures
        description: The rows that failed a test there.
      - name: blocked_by
        description: If it was skipped there, the id of the root failure. If held, the source.
      - name: failed_hook_id
        description: The on-run-start hook that failed in that attempt, if one did.
      - name: freshness_limit_s
        description: For a source, its warn_after in seconds, or else its error_after.
      - name: last_attempt_id
        description: That attempt.
      - name: last_attempt_at
        description: When that was, in UTC.
      - name: last_success_attempt_id
        description: The last attempt in which it succeeded.
      - name: last_success_finished_at
        description: When that attempt ended, in UTC.
      - name: last_success_at
        description: When it last succeeded, in UTC.
      - name: last_success_duration_s
        description: Seconds that build took.
      - name: next_due_at
        description: After a successful build, when the next one is due.
      - name: failure_attempt_id
        description: >
          The attempt in which it last failed, unless it has passed since. Being skipped does not
          end a failure.
      - name: failure_at
        description: When that failure was reported.
      - name: failure_message
        description: dbt's message for that failure.
      - name: last_backfill_at
        description: When a backfill of it last succeeded, in UTC. That is not a success here.
