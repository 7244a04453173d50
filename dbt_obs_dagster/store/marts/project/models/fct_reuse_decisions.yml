models:
  - name: fct_reuse_decisions
    description: One row for each node in an attempt that was judged for reuse, which it is unless
      its mode is `never`.
    columns:
      - name: attempt_id
        description: The attempt, as in fct_invocations.
        data_tests:
          - not_null
      - name: project_name
        description: The dbt project.
      - name: target_name
        description: The dbt target.
      - name: job_name
        description: The Dagster job.
      - name: attempt_started_at
        description: When the attempt started, in UTC.
      - name: node_id
        description: dbt's unique id for the node.
        data_tests:
          - not_null
      - name: name
        description: The node's name.
      - name: resource_type
        description: model, seed, snapshot, test or unit_test.
      - name: domain
        description: The node's domain when it ran.
      - name: reusable
        description: Whether running the node could change nothing.
      - name: cause
        description: The kind of reason, such as unchanged, input_changed, code_changed or volatile.
      - name: reason
        description: Why it was or was not reusable, in words.
        data_tests:
          - not_null
      - name: duration_s
        description: How long it ran in this attempt. NULL if it did not run.
      - name: saved_s
        description: For a reused node, how long its last run took. For one that was reusable and
          ran anyway, how long that took. NULL if it was not reusable.
      - name: built_in
        description: For a reused node, the attempt that last ran it.
      - name: reported_at
        description: As in fct_node_executions. A bound on it lets a database skip older results.
      - name: cost
        description: What it cost in this attempt. NULL if that is unknown, or if it did not run.
      - name: credits
        description: Its Snowflake credits in this attempt.
      - name: saved_cost
        description: The cost of the run that saved_s is about. NULL if it was not reusable, or if
          that cost is unknown.
      - name: saved_credits
        description: The Snowflake credits of the run that saved_s is about.
      - name: reused
        description: Whether it was left out, which happens only in the mode `skip`.
