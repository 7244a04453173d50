name: dbt_obs
profile: dbt_obs
version: "1.0.0"

models:
  dbt_obs:
    # A view is current the moment rows land, and no full refresh can lose history through it.
    +materialized: view
