"""Periods, totals and the price of a Snowflake warehouse.

They do no I/O, and import neither Dagster, dbt nor an adapter.
"""
