"""One attempt to run dbt, from its plan to its sealed bundle."""
