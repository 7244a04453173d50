sources:
  - name: dbt_obs
    schema: "{{ target.schema }}"
    description: The raw tables that dbt-obs loads from its archive.
    tables:
      - name: raw_bundles
      - name: raw_attempts
      - name: raw_node_results
      - name: raw_unreached_nodes
      - name: raw_compiled_ephemerals
      - name: raw_deadlines
      - name: raw_source_freshness
      - name: raw_nodes
      - name: raw_edges
      - name: raw_lineage_nodes
      - name: raw_column_edges
      - name: raw_alerts
      - name: raw_incidents
      - name: raw_launches
      - name: raw_monitor_results
      - name: raw_failing_rows
      - name: raw_thresholds
      - name: raw_statements
      - name: raw_diff_statements
      - name: raw_queries
      - name: raw_metering
      - name: raw_query_readings
      - name: raw_query_usage
      - name: raw_rates
