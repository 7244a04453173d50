"""The rules for what causes an alert, who receives it and what it says.

These modules do no I/O, and import neither Dagster, dbt nor an adapter.
"""
