models:
  - name: fct_monitor_results
    description: One row for each judgement of a monitor. A schema change has one for each column.
      A value monitor has one a day while its status stays, unless that is an anomaly.
    columns:
      - name: attempt_id
        description: The attempt after which the table was read, as in fct_invocations.
      - name: project_name
        description: The dbt project.
      - name: target_name
        description: The dbt target.
      - name: node_id
        description: dbt's unique id for the model, seed, snapshot or source.
        data_tests:
          - not_null
      - name: name
        description: The model's name, or source.table.
      - name: monitor
        description: volume, freshness or schema; a value monitor, which is null_share,
          distinct_share, zero_share, level or repeated_rows; or null_rate, distinct_count, min, max
          or mean.
      - name: column_name
        description: The column that was measured, or that changed. NULL for the whole table.
      - name: unit
        description: 'What the value counts: rows, rows added, seconds unchanged or columns. NULL for
          a column''s measure.'
      - name: measured_at
        description: When the table was read, in UTC.
      - name: value
        description: What was measured. For schema, the expected columns that are there unchanged.
          For level, a multiple of the usual size.
      - name: expected_low
        description: The least value that passes. NULL while learning.
      - name: expected_high
        description: The greatest value that passes. NULL while learning.
      - name: status
        description: learning, pass or anomaly.
        data_tests:
          - accepted_values:
              arguments:
                values:
                  - learning
                  - pass
                  - anomaly
      - name: detail
        description: What changed in the schema, which rows were measured, or why the value was not judged as usual.
      - name: explained_by
        description: The node whose anomaly explains this one, which then has no alert. It is upstream,
          or the table itself.
      - name: attempt_finished_at
        description: When the attempt ended, in UTC. Filter on it to read less of a long history.
