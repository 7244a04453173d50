# dbt runs in each project's folder, so both paths name the same file.
core:
  target: dev
  outputs:
    dev: {type: duckdb, path: ../shop.duckdb, schema: core}

marketing:
  target: dev
  outputs:
    dev: {type: duckdb, path: ../shop.duckdb, schema: marketing}
