models:
  - name: int_node_reports
    description: One row for each result or freshness check in int_distinct_attempts.
    columns:
      - name: project_key
        description: The dbt project, or '' if it is unknown.
      - name: target_key
        description: The dbt target, or '' if it is unknown.
      - name: attempt_finished_at
        description: When the attempt ended, in UTC.
      - name: failed_hook_id
        description: The on-run-start hook that failed in that attempt, if one did.
      - name: attempt_id
        description: Our id, which exists before dbt starts. An ingested run has dbt's id.
      - name: node_id
        description: dbt's unique id for the node.
        data_tests:
          - not_null
      - name: name
        description: The node's name.
      - name: resource_type
        description: model, seed, snapshot, test, unit_test, source, operation and so on.
      - name: status
        description: dbt's own word, or `interrupted` for a node that was running at a cancel or
          kill.
      - name: outcome
        description: "What the status means: success, warning, failure, skipped, interrupted or
          unknown."
      - name: message
        description: dbt's message or error.
      - name: failures
        description: A test's count of failing rows.
      - name: blocked_by
        description: If it was skipped there, the id of the root failure. If held, the source.
      - name: duration_s
        description: Seconds that it ran. NULL if it was skipped.
      - name: reported_at
        description: finished_at, or the attempt's end where that is NULL. Order history by this.
      - name: next_due_at
        description: After a successful build, when the next one is due.
      - name: is_backfill
        description: Whether it is a microbatch model's run over a range of event time in the
          past.
      - name: freshness_limit_s
        description: For a source, its warn_after in seconds, or else its error_after.
