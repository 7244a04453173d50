"""The bundled dbt project that turns raw tables into marts, and the reading of its rows."""
