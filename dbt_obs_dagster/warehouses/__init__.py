"""Each adapter's facts, and one way to talk to the warehouses that dbt-obs can reach."""
