"""How dbt's nodes appear in Dagster: keys, specs, checks, freshness and partitions."""
