# The demo's settings. docs/settings.md describes every key.
project_dir: dbt_project
batch_size: 100000

domains:
  finance: {}
  growth: {}
  product: {}

sources:
  partners.ad_spend:
    path: landing/ad_spend
    load: append
