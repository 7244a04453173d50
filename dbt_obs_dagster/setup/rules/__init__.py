"""The rules that a project's tags must follow.

These modules do no I/O, and import neither Dagster, dbt nor an adapter.
"""
