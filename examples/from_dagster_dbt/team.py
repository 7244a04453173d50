"""The team's own code, which the swap leaves as it is."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dagster as dg
import duckdb
from dagster_dbt import DagsterDbtTranslator, DagsterDbtTranslatorSettings

HERE = Path(__file__).parent
DATABASE = HERE / "shop" / "shop.duckdb"


class ShopTranslator(DagsterDbtTranslator):
    def __init__(self) -> None:
        super().__init__(DagsterDbtTranslatorSettings(enable_duplicate_source_asset_keys=True))

    def get_asset_key(self, dbt_resource_props: Mapping[str, Any]) -> dg.AssetKey:
        key = super().get_asset_key(dbt_resource_props)
        is_source = dbt_resource_props["resource_type"] == "source"
        return key if is_source else key.with_prefix("warehouse")

    def get_group_name(self, dbt_resource_props: Mapping[str, Any]) -> str:
        return "analytics"

    def get_owners(self, dbt_resource_props: Mapping[str, Any]) -> list[str]:
        return ["team:analytics"]

    def get_automation_condition(
        self, dbt_resource_props: Mapping[str, Any]
    ) -> dg.AutomationCondition[dg.AssetKey] | None:
        return dg.AutomationCondition.eager() if "eager" in dbt_resource_props["tags"] else None


@dg.asset(group_name="ingestion")
def shop_export() -> None:
    with duckdb.connect(DATABASE) as database:
        database.execute(
            """create schema if not exists raw;
            create or replace table raw.customers as
            from (values (1, 'NZ'), (2, 'PT')) as known (customer_id, country);
            create or replace table raw.orders as
            select range as order_id, 1 + range % 2 as customer_id, 10 * range as amount,
                current_date - to_days(range % 3) as ordered_at
            from range(10)"""
        )


@dg.asset(deps=[dg.AssetKey(["warehouse", "revenue"])], group_name="reporting")
def best_country() -> dg.MaterializeResult[None]:
    with duckdb.connect(DATABASE, read_only=True) as database:
        [(country,)] = database.execute("select arg_max(country, revenue) from revenue").fetchall()
    return dg.MaterializeResult(metadata={"country": country})


def team_definitions() -> dg.Definitions:
    return dg.Definitions(
        assets=[shop_export, best_country],
        sensors=[
            dg.AutomationConditionSensorDefinition(
                "automation",
                target=dg.AssetSelection.all(),
                default_status=dg.DefaultSensorStatus.RUNNING,
                minimum_interval_seconds=5,
            )
        ],
    )
