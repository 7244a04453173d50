# Values for Dagster's own Helm chart. Change the lines marked "yours", and see docs/deployment.md
# for the two secrets. Each run is a Kubernetes Job, and no pod has a volume.

postgresql:
  # A database for Dagster's own storage. The marts go to your warehouse.
  enabled: false
  postgresqlHost: postgres.example.com # yours
  postgresqlDatabase: dagster
  postgresqlUsername: dagster
  # SQLAlchemy 2.1 would otherwise pick psycopg 3, which Dagster cannot use.
  postgresqlScheme: postgresql+psycopg2
generatePostgresqlPasswordSecret: false

global:
  postgresqlSecretName: dagster-postgresql-secret

dagster-user-deployments:
  enabled: true
  enableSubchart: true
  deployments:
    - &code-server
      name: pipelines
      dagsterApiGrpcArgs:
        - --module-name
        - dbt_obs_dagster.orchestration.pipelines.definitions
      image:
        repository: registry.example.com/dbt-obs # yours
        tag: "1" # yours
        pullPolicy: IfNotPresent
      port: 3030
      env:
        - name: DBT_OBS_ARCHIVE
          value: s3://your-bucket/dbt-obs # yours
        - name: DBT_OBS_DAGSTER_URL
          value: https://dagster.example.com # yours
      # The credentials for the warehouse, the bucket and Slack.
      envSecrets:
        - name: dbt-obs
      # Gives each run's pod the same variables and secrets.
      includeConfigInLaunchedRuns:
        enabled: true
    - <<: *code-server
      name: observer
      dagsterApiGrpcArgs:
        - --module-name
        - dbt_obs_dagster.orchestration.observer.definitions

runLauncher:
  type: K8sRunLauncher
  config:
    k8sRunLauncher:
      imagePullPolicy: IfNotPresent
      resources:
        requests: {cpu: 500m, memory: 1Gi}
      runK8sConfig:
        podSpecConfig:
          # After a cancel, dbt needs time to stop its queries, and the attempt is then sealed.
          terminationGracePeriodSeconds: 60
        podTemplateSpecMetadata:
          annotations:
            cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        jobSpecConfig:
          ttlSecondsAfterFinished: 7200

dagsterDaemon:
  runMonitoring:
    enabled: true
    # A lost worker is a killed attempt. It is not resumed.
    maxResumeRunAttempts: 0
  sensors:
    useThreads: true
    numWorkers: 4

# The UI has no login. Put a proxy that authenticates in front of it before you add an ingress.
ingress:
  enabled: false

telemetry:
  enabled: false
