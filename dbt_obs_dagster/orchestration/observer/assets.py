"""The raw tables and the marts, as assets. Materializing them runs their step of `record`."""

import warnings
from collections.abc import Iterator, Sequence

import dagster as dg

from dbt_obs_dagster.orchestration.observer.steps import (
    ATTEMPT_TABLES,
    Step,
    build_marts,
    collect_history,
    record_attempts,
    recording_in,
)
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.marts.project_info import Mart, marts
from dbt_obs_dagster.store.tables.costs import COST_TABLES
from dbt_obs_dagster.store.tables.table import Table
from dbt_obs_dagster.warehouses.session import SCHEMA


def asset_key(table: str) -> dg.AssetKey:
    return dg.AssetKey([SCHEMA, table])


def store_assets(settings: Settings, resource_keys: set[str]) -> list[dg.AssetsDefinition]:
    def assets_of(step: Step, specs: Sequence[dg.AssetSpec]) -> dg.AssetsDefinition:
        @dg.multi_asset(
            name=step.__name__,
            description=step.__doc__,
            required_resource_keys=resource_keys,
            specs=specs,
        )
        def run_step(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
            with recording_in(context, settings) as recording:
                tables = step(recording)
            for spec in specs:
                yield dg.MaterializeResult(asset_key=spec.key, metadata=tables[spec.key.path[-1]])

        return run_step

    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        return [
            assets_of(record_attempts, list(map(_raw_spec, ATTEMPT_TABLES))),
            assets_of(collect_history, list(map(_raw_spec, COST_TABLES))),
            assets_of(build_marts, list(map(_mart_spec, marts()))),
        ]


def _raw_spec(table: Table) -> dg.AssetSpec:
    columns = [dg.TableColumn(name, kind) for name, kind in table.columns.items()]
    return dg.AssetSpec(
        asset_key(table.name),
        description=table.description,
        group_name="dbt_obs_raw",
        metadata={"dagster/column_schema": dg.TableSchema(columns)},
    )


def _mart_spec(mart: Mart) -> dg.AssetSpec:
    columns = [dg.TableColumn(name, "?", text) for name, text in mart.columns.items()]
    return dg.AssetSpec(
        asset_key(mart.name),
        deps=[asset_key(parent) for parent in sorted(mart.parents)],
        description=f"{mart.description}\n\n```sql\n{mart.sql}```",
        group_name="dbt_obs_marts",
        kinds={"dbt"},
        metadata={"dagster/column_schema": dg.TableSchema(columns)},
        # A view is current whenever its tables are, so Dagster must not show it as out of date.
        is_virtual=True,
    )
