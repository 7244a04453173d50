"""The raw tables' names, columns and types."""
