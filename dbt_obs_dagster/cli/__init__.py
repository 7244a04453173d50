"""The dbt-obs command. Each command imports what it needs when it runs."""
