"""What runs when, and what a run's results mean.

These rules do no I/O, and import neither Dagster, dbt nor an adapter.
"""
