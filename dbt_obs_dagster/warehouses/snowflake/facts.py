"""What is true of Snowflake."""

from typing import TYPE_CHECKING

from dbt_obs_dagster.warehouses.facts import Adapter, Grammar

if TYPE_CHECKING:
    from dbt_obs_dagster.warehouses.history import QueryHistory
    from dbt_obs_dagster.warehouses.remote import RemoteWarehouse


def _warehouse() -> "type[RemoteWarehouse]":
    from dbt_obs_dagster.warehouses.snowflake.warehouse import Snowflake

    return Snowflake


def _history() -> "type[QueryHistory]":
    from dbt_obs_dagster.warehouses.snowflake.history import SnowflakeHistory

    return SnowflakeHistory


SNOWFLAKE = Adapter(
    name="snowflake",
    title="Snowflake",
    grammar=Grammar(fold=str.upper),
    types={
        # With no length, a table made from a query may take that of its first values.
        "VARCHAR": "VARCHAR(16777216)",
        "TIMESTAMP": "TIMESTAMP_NTZ",
        "TIMESTAMPTZ": "TIMESTAMP_TZ",
    },
    integers_as="DECIMAL(38,0)",
    epoch_sql="date_part(epoch_second, {})",
    utc_now_sql="sysdate()",
    warehouse=_warehouse,
    is_slow_to_sign_in=True,
    dagster_resource="SnowflakeResource",
    history=_history,
    rate="credit_price",
    is_metered=True,
)
