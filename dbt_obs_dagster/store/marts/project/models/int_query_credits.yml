models:
  - name: int_query_credits
    description: One row for each query that ran on a Snowflake warehouse, and for each idle hour. A
      step towards fct_queries.
    columns:
      - name: query_id
        description: The warehouse's id for the statement.
        data_tests:
          - unique
          - not_null
      - name: warehouse_name
        description: The Snowflake warehouse.
      - name: idle_from
        description: The start of an hour that was metered with no query, in UTC.
      - name: credits
        description: Its share of each metered hour by execution time, and of the cluster's time in
          each other hour.
      - name: cost_method
        description: metered once all its hours are, else estimated. NULL if its size is not known.
