"""The rules that explain why a model is or is not up to date.

These modules do no I/O, and import neither Dagster, dbt nor an adapter.
"""
