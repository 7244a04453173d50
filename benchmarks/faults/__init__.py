"""A fault campaign against real Dagster processes, dbt and PostgreSQL."""
