"""Keeps what Dagster shows of each asset in agreement with `dbt-obs status` and `why`."""
