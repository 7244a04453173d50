"""The bundled dbt project that turns raw tables into marts."""
