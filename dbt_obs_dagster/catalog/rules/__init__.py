"""dbt's artifacts in the shape that OpenMetadata accepts.

They do no I/O, and import neither Dagster, dbt nor an adapter.
"""
