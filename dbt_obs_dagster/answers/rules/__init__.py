"""Why a model is or is not up to date.

They do no I/O, and import neither Dagster, dbt nor an adapter.
"""
