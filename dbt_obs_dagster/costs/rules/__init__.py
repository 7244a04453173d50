"""The rules for periods, totals and wakes.

These modules do no I/O, and import neither Dagster, dbt nor an adapter.
"""
