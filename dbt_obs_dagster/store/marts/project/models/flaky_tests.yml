models:
  - name: flaky_tests
    description: One row for each test and target whose verdict changed at least advice.flaky_flips
      times in the last advice.history_days.
    columns:
      - name: node_id
        description: dbt's unique id for the node.
        data_tests:
          - not_null
      - name: name
        description: The node's name.
      - name: project_name
        description: The dbt project.
      - name: target_name
        description: The dbt target. NULL if an ingested run did not name it.
      - name: domain
        description: The domain tag. A test has that of what it tests.
      - name: run_count
        description: How many times it ran.
        data_tests:
          - not_null
      - name: failure_count
        description: How many times it failed.
        data_tests:
          - not_null
      - name: flip_count
        description: How many times it went from passing to failing, or back.
        data_tests:
          - not_null
      - name: last_failed_at
        description: When it last failed, in UTC.
        data_tests:
          - not_null
