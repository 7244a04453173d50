"""The small process that stands between a worker and dbt. It starts often, so it imports little."""
