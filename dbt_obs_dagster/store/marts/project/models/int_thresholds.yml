models:
  - name: int_thresholds
    description: One row, with the thresholds under `advice` in the settings.
    columns:
      - name: history_days
        description: The setting advice.history_days.
        data_tests:
          - not_null
      - name: long_build_seconds
        description: The setting advice.long_build_seconds.
        data_tests:
          - not_null
      - name: growth_percent
        description: The setting advice.growth_percent.
        data_tests:
          - not_null
      - name: scanned_percent
        description: The setting advice.scanned_percent.
        data_tests:
          - not_null
      - name: min_partitions
        description: The setting advice.min_partitions.
        data_tests:
          - not_null
      - name: spill_gib
        description: The setting advice.spill_gib.
        data_tests:
          - not_null
      - name: network_gib
        description: The setting advice.network_gib.
        data_tests:
          - not_null
      - name: queued_seconds
        description: The setting advice.queued_seconds.
        data_tests:
          - not_null
      - name: queued_percent
        description: The setting advice.queued_percent.
        data_tests:
          - not_null
      - name: regression_factor
        description: The setting advice.regression_factor.
        data_tests:
          - not_null
      - name: regression_seconds
        description: The setting advice.regression_seconds.
        data_tests:
          - not_null
      - name: regression_runs
        description: The setting advice.regression_runs.
        data_tests:
          - not_null
      - name: baseline_runs
        description: The setting advice.baseline_runs.
        data_tests:
          - not_null
      - name: flaky_flips
        description: The setting advice.flaky_flips.
        data_tests:
          - not_null
      - name: set_at
        description: When the settings were stored, in UTC.
