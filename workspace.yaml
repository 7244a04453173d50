load_from:
  - python_module:
      module_name: dbt_obs_dagster.orchestration.pipelines.definitions
      location_name: pipelines
  - python_module:
      module_name: dbt_obs_dagster.orchestration.observer.definitions
      location_name: observer
