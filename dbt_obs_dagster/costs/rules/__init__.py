"""The rules for periods, totals and the price of a Snowflake warehouse.

These modules do no I/O, and import neither Dagster, dbt nor an adapter.
"""
