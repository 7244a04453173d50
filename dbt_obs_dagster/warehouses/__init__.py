"""One way to talk to DuckDB, Postgres, Snowflake and BigQuery."""
