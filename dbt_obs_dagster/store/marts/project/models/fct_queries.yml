models:
  - name: fct_queries
    description: One row for each warehouse statement, and for each idle hour of a Snowflake
      warehouse, so that the rows add up to the bill.
    columns:
      - name: query_id
        description: The warehouse's id for it. Idle hours, and statements on other databases, have
          one of ours.
        data_tests:
          - unique
          - not_null
      - name: attempt_id
        description: The attempt. NULL if no recorded one sent it.
      - name: invocation_id
        description: dbt's own id for the invocation.
      - name: project_name
        description: The dbt project.
      - name: target_name
        description: The dbt target.
      - name: job_name
        description: The Dagster job. NULL for an ingested run.
      - name: attempt_started_at
        description: When the attempt started, in UTC.
      - name: node_id
        description: The node. NULL if it was sent for none.
      - name: domain
        description: The node's domain at the time.
      - name: matched_by
        description: The rule that found its sender, which is query_id, comment, label, session,
          refresh, own_tag or none, or log where there is no history. It is audit for what auditing
          its model adds.
        data_tests:
          - accepted_values:
              arguments:
                values: [query_id, comment, label, session, refresh, own_tag, log, audit, none]
      - name: used_by
        description: dbt (a recorded attempt), diff (impact --diff),
          unrecorded_dbt (a dbt run that is not in the store),
          dbt_obs (our own statements and idle time), not_dbt or idle.
        data_tests:
          - accepted_values:
              arguments:
                values: [dbt, diff, unrecorded_dbt, dbt_obs, not_dbt, idle]
      - name: started_at
        description: When it started, in UTC.
      - name: duration_s
        description: Seconds from start to end, queueing included.
      - name: warehouse_name
        description: The Snowflake warehouse.
      - name: status
        description: success, error or interrupted. NULL until the history has it.
      - name: statement_type
        description: The warehouse's word for its kind.
      - name: user_name
        description: Who sent it.
      - name: warehouse_size
        description: That warehouse's size. NULL if it needed none.
      - name: reservation_id
        description: The BigQuery reservation. NULL on demand.
      - name: execution_s
        description: Seconds that it spent executing.
      - name: queued_s
        description: Seconds that it spent queued.
      - name: bytes_spilled_local
        description: Bytes spilled to local disk on Snowflake.
      - name: bytes_spilled_remote
        description: Bytes spilled to remote storage on Snowflake.
      - name: bytes_sent_over_network
        description: Bytes sent over the network on Snowflake.
      - name: partitions_scanned
        description: Micro-partitions scanned on Snowflake.
      - name: partitions_total
        description: Micro-partitions in the tables that were read, on Snowflake.
      - name: bytes_scanned
        description: Bytes scanned on Snowflake, or processed on BigQuery.
      - name: bytes_billed
        description: Bytes billed on BigQuery.
      - name: slot_ms
        description: Slot milliseconds on BigQuery.
      - name: query_count
        description: 1, or 0 for an idle hour.
      - name: unknown_cost_count
        description: 1 for a statement with no cost, else 0.
      - name: credits
        description: Snowflake credits. NULL if unknown.
      - name: cost
        description: At the rates now in the settings. NULL if unknown.
      - name: cost_method
        description: metered, estimated, no_warehouse, bytes_billed or slot_time. NULL if there is
          no figure.
        data_tests:
          - accepted_values:
              arguments:
                values: [metered, estimated, no_warehouse, bytes_billed, slot_time]
