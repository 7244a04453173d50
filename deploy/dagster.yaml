# Dagster's instance under Compose. On Kubernetes the chart writes its own, from values.yaml.
storage:
  postgres:
    postgres_db:
      # SQLAlchemy 2.1 would otherwise pick psycopg 3, which Dagster cannot use.
      scheme: postgresql+psycopg2
      hostname: {env: DAGSTER_PG_HOST}
      port: {env: DAGSTER_PG_PORT}
      db_name: {env: DAGSTER_PG_DB}
      username: {env: DAGSTER_PG_USER}
      password: {env: DAGSTER_PG_PASSWORD}
run_monitoring:
  enabled: true
sensors:
  use_threads: true
  num_workers: 4
retention:
  sensor:
    purge_after_days:
      skipped: 2
telemetry:
  enabled: false
