models:
  - name: fct_source_freshness
    description: One row for each source in a freshness check.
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
      - name: node_id
        description: dbt's unique id for the node.
        data_tests:
          - not_null
      - name: name
        description: The source and table, as source.table.
      - name: domain
        description: The source's domain tag, else the one domain downstream of it.
      - name: status
        description: 'dbt''s own word: pass, warn, error or runtime error.'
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
        description: The error, if the source could not be queried.
      - name: max_loaded_at
        description: The time of the newest row, in UTC. NULL for an empty table.
      - name: checked_at
        description: When it was checked, in UTC.
        data_tests:
          - not_null
      - name: age_s
        description: Seconds from the newest row to the check.
      - name: warn_after_s
        description: The age at which it warns.
      - name: error_after_s
        description: The age at which it fails.
