models:
  - name: cost_rates
    description: One row for each rate now in the settings. They price all of history.
    columns:
      - name: rate_name
        description: hourly_rate, credit_price, tib_price, slot_hour_price or multiplier.
        data_tests:
          - not_null
      - name: warehouse_name
        description: The warehouse that a multiplier is for, in upper case.
      - name: rate
        description: Its value. NULL if it is not set.
      - name: set_at
        description: When the rates last changed, in UTC.
