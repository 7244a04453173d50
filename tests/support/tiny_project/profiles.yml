tiny:
  target: dev
  outputs:
    dev: {type: duckdb, path: tiny.duckdb, threads: 1}
