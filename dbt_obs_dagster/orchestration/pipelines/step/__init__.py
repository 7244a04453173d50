"""What happens inside a Dagster step that runs dbt."""
