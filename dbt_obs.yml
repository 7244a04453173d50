# The demo's settings. docs/settings.md describes every key.
project_dir: dbt_project
batch_size: 100000

sla_minutes:
  hourly: 5
  nightly: 30

domains:
  finance: {}
  growth: {}
  product: {}

# DuckDB sends no bill, so this made-up rate prices each statement's time.
costs:
  hourly_rate: 2

sources:
  partners.ad_spend:
    path: landing/ad_spend
    load: append
