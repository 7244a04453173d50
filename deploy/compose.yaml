# Dagster on one machine. Each run is a process in its code server's container.
# Copy .env.example to .env, fill it in, and run: docker compose up --build
name: dbt-obs

x-dagster: &dagster
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    additional_contexts:
      project: ${PROJECT:?Set it in .env to the folder with your dbt_obs.yml}
    args:
      EXTRAS: ${EXTRAS:-postgres,s3}
      PACKAGES: ${PACKAGES:-}
  init: true
  restart: unless-stopped
  environment: &environment
    DAGSTER_HOME: /opt/dagster/compose_home
    DAGSTER_PG_HOST: postgres
    DAGSTER_PG_PORT: "5432"
    DAGSTER_PG_DB: dagster
    DAGSTER_PG_USER: dagster
    DAGSTER_PG_PASSWORD: &password ${DAGSTER_PG_PASSWORD:?Set it in .env to a new password}
  # The UI shows what runs printed from here. Nothing of dbt-obs is in it.
  volumes: [run-logs:/opt/dagster/compose_home/storage]

# Only these get the credentials for the warehouse, the bucket and Slack.
x-code-server: &code-server
  <<: *dagster
  env_file: .env
  environment:
    <<: *environment
    DBT_OBS_ARCHIVE: ${DBT_OBS_ARCHIVE:?Set it in .env to the URL of a bucket}
  depends_on:
    postgres: {condition: service_healthy}
  healthcheck:
    test: [CMD, dagster, api, grpc-health-check, --port, "4000"]
    interval: 30s
    timeout: 20s
    start_period: 10m

services:
  postgres:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_DB: dagster
      POSTGRES_USER: dagster
      POSTGRES_PASSWORD: *password
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, dagster]
      interval: 5s
      retries: 20

  pipelines:
    <<: *code-server
    command: >-
      dagster api grpc --host 0.0.0.0 --port 4000
      --module-name dbt_obs_dagster.orchestration.pipelines.definitions

  observer:
    <<: *code-server
    command: >-
      dagster api grpc --host 0.0.0.0 --port 4000
      --module-name dbt_obs_dagster.orchestration.observer.definitions

  daemon:
    <<: *dagster
    command: dagster-daemon run --workspace /opt/dagster/compose_home/workspace.yaml
    # Not on pipelines: alerts have to work while that is down.
    depends_on:
      observer: {condition: service_healthy}

  webserver:
    <<: *dagster
    command: >-
      dagster-webserver --host 0.0.0.0 --port 3000
      --workspace /opt/dagster/compose_home/workspace.yaml
    # The UI has no login, so it is published on loopback only.
    ports: ["127.0.0.1:3000:3000"]
    depends_on:
      observer: {condition: service_healthy}

volumes:
  postgres:
  run-logs:
