models:
  - name: fct_launches
    description: One row for each launch of the manual job, refused ones too.
    columns:
      - name: launch_id
        description: The launch's id.
        data_tests:
          - unique
          - not_null
      - name: attempt_id
        description: The attempt that it started, as in fct_invocations. NULL if it started none.
      - name: dagster_run_id
        description: The Dagster run.
      - name: project_name
        description: The dbt project.
      - name: target_name
        description: The dbt target. NULL if an ingested run did not name it.
      - name: launched_at
        description: When it was judged, in UTC.
        data_tests:
          - not_null
      - name: launched_by
        description: The login name at a terminal. NULL from the Launchpad, which has no users.
      - name: command
        description: The dbt command that was asked for.
      - name: selection
        description: The selection, as typed.
      - name: exclusion
        description: The exclusion, as typed.
      - name: macro_name
        description: The macro, for run-operation.
      - name: vars
        description: The vars, or the macro's arguments, as JSON text.
      - name: full_refresh
        description: Whether it would rebuild tables from nothing, by the flag or through vars.
      - name: reason
        description: The reason that was given.
      - name: status
        description: started, dry_run, needs_confirmation or refused.
        data_tests:
          - not_null
          - accepted_values:
              arguments:
                values:
                  - started
                  - dry_run
                  - needs_confirmation
                  - refused
      - name: refusal
        description: Why it did not start.
      - name: node_count
        description: How many nodes the selection resolved to.
