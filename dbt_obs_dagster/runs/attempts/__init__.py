"""One attempt to run dbt, from its envelope to its bundle, however it ends."""
