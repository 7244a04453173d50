"""Runs dbt under Dagster and accounts for every run."""
