models:
  - name: model_query_metrics
    description: One row for each model and target that query history knows, with the average
      of its last five builds.
    columns:
      - name: node_id
        description: dbt's unique id for the node.
        data_tests:
          - not_null
      - name: project_name
        description: The dbt project.
      - name: target_name
        description: The dbt target. NULL if an ingested run did not name it.
      - name: run_count
        description: How many builds are averaged.
        data_tests:
          - not_null
      - name: execution_s
        description: Seconds that its statements executed.
      - name: queued_s
        description: Seconds that they waited in the warehouse's queue.
      - name: bytes_scanned
        description: Bytes scanned or processed.
      - name: bytes_spilled_local
        description: Bytes spilled to local storage, on Snowflake.
      - name: bytes_spilled_remote
        description: Bytes spilled to remote storage, on Snowflake.
      - name: bytes_sent_over_network
        description: Bytes sent over the network, on Snowflake.
      - name: partitions_scanned
        description: Micro-partitions scanned, on Snowflake.
      - name: partitions_total
        description: Micro-partitions in the tables that it read, on Snowflake.
      - name: slot_ms
        description: Slot milliseconds, on BigQuery.
      - name: warehouse_size
        description: The size of the warehouse in the last build.
