demo_shop:
  target: dev
  outputs:
    dev:
      type: duckdb
      path: "{{ env_var('DEMO_DUCKDB_PATH', 'demo.duckdb') }}"
      threads: 3
      retries:
        connect_attempts: 6
