models:
  - name: fct_node_costs
    description: One row for each node in an attempt, with the sum of its statements, failed ones
      included.
    columns:
      - name: attempt_id
        description: The attempt.
        data_tests:
          - not_null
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
        description: dbt's unique id for the node.
        data_tests:
          - not_null
      - name: name
        description: The node's name.
      - name: resource_type
        description: model, test, seed, snapshot, source and so on.
      - name: domain
        description: The node's domain at the time.
      - name: status
        description: dbt's word for its result. NULL if it was not executed, as in a freshness
          check.
      - name: duration_s
        description: The node's seconds, as dbt measured them.
      - name: execution_s
        description: Seconds that statements spent executing.
      - name: queued_s
        description: Seconds that statements spent queued.
      - name: bytes_scanned
        description: Bytes scanned on Snowflake, or processed on BigQuery.
      - name: bytes_billed
        description: Bytes billed on BigQuery.
      - name: slot_ms
        description: Slot milliseconds on BigQuery.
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
      - name: query_count
        description: How many statements are known; on BigQuery, jobs.
      - name: unknown_cost_count
        description: How many of them have no cost, and so are missing from it.
      - name: credits
        description: The Snowflake credits that are known. NULL if none is.
      - name: cost
        description: The cost that is known, at the rates now in the settings. NULL if none is.
      - name: cost_method
        description: The statements' method, as in fct_queries, or mixed.
