"""The one list of the adapters that dbt-obs knows."""

from dbt_obs_dagster.warehouses.bigquery.facts import BIGQUERY
from dbt_obs_dagster.warehouses.duckdb.facts import DUCKDB
from dbt_obs_dagster.warehouses.facts import Adapter, Grammar
from dbt_obs_dagster.warehouses.postgres.facts import POSTGRES
from dbt_obs_dagster.warehouses.snowflake.facts import SNOWFLAKE

ADAPTERS = (
    SNOWFLAKE,
    BIGQUERY,
    POSTGRES,
    DUCKDB,
    # dbt-obs cannot connect to these, and knows only where a default would mislead.
    Adapter(name="redshift", drops_views=True),
    Adapter(name="databricks", grammar=Grammar(quotes_make_strings=True)),
    Adapter(name="spark", grammar=Grammar(quotes_make_strings=True)),
)
# The names of those that keep a query history, for SQL's `in`.
KEEP_HISTORY_SQL = ", ".join(f"'{adapter.name}'" for adapter in ADAPTERS if adapter.history)
_BY_NAME = {adapter.name: adapter for adapter in ADAPTERS}


def adapter_for(name: str | None) -> Adapter:
    """`name` is a profile's `type`, or a manifest's `adapter_type`. Any other gets the defaults."""
    return _BY_NAME.get(name or "") or Adapter(name=name or "")
