"""The code location that runs the user's dbt project."""
