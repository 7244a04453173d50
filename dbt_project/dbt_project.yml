name: demo_shop
version: "1.0.0"
profile: demo_shop

flags:
  send_anonymous_usage_stats: false
  source_freshness_run_project_hooks: true

vars:
  # true makes the model fct_orders and the test not_null_fct_sessions_channel fail.
  break_demo: false
  # These fail nothing, and only the monitors notice: half of the last hour's page views do not
  # arrive, and shop.customers loses a column.
  half_load: false
  drop_column: false
  # true repeats some orders in fct_orders, which an audit keeps from its readers.
  double_orders: false

# Snowflake drops a comment that comes before a statement.
query-comment:
  comment: "{{ dbt_obs_query_comment(node) }}"
  append: true

on-run-start:
  - "{{ load_raw_data() }}"

# Tags add up across levels. The domain tag is set only here, by folder, and the deployment tag
# (hourly, nightly or external) only in each model's YAML.
models:
  demo_shop:
    +materialized: table
    finance:
      +group: finance
      +tags: [finance]
      staging:
        +materialized: view
    growth:
      +group: growth
      +tags: [growth]
      staging:
        +materialized: view
    product:
      +group: product
      +tags: [product]
      staging:
        +materialized: view
