"""What a project's tags must look like.

They do no I/O, and import neither Dagster, dbt nor an adapter.
"""
