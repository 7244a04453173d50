"""The rules that put dbt's artifacts in the shape that OpenMetadata accepts.

These modules do no I/O, and import neither Dagster, dbt nor an adapter.
"""
