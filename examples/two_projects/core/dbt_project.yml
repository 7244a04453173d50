name: core
profile: core

models:
  core:
    +materialized: table
