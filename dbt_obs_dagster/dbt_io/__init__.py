"""Starting dbt, and reading what it writes."""
