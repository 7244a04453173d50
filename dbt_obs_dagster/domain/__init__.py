"""The types that several features share. Nothing here does I/O or imports Dagster or dbt."""
