"""What is worth an alert, who hears of it, and what they are told.

They do no I/O, and import neither Dagster, dbt nor an adapter.
"""
