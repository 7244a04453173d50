models:
  - name: int_query_owners
    description: One row for each Snowflake or BigQuery statement that is known to be dbt's. A step
      towards fct_queries.
    columns:
      - name: query_id
        description: The warehouse's id for the statement.
        data_tests:
          - unique
          - not_null
      - name: attempt_id
        description: The attempt. NULL if the run is not in the store.
      - name: named_invocation_id
        description: The invocation that its comment or label names.
      - name: node_id
        description: dbt's unique id for the node.
      - name: matched_by
        description: query_id, comment or label.
      - name: started_at
        description: When it started, in UTC.
      - name: duration_s
        description: Its seconds, as dbt logged them.
      - name: bytes_processed
        description: Bytes processed, as dbt reported them.
      - name: bytes_billed
        description: Bytes billed, as dbt reported them.
      - name: slot_ms
        description: Slot milliseconds, as dbt reported them.
