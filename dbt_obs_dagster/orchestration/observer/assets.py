"""The raw tables and the marts, as assets."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import dagster as dg

from dbt_obs_dagster.alerts.slowness import check_slowness
from dbt_obs_dagster.alerts.stored_state import unsent_alerts
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.costs.collect import collect_costs
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.orchestration.names import JOB_TAG
from dbt_obs_dagster.orchestration.observer.costs import act_on_costs, warn
from dbt_obs_dagster.orchestration.observer.reconcile import Reconciler
from dbt_obs_dagster.orchestration.observer.resources import with_resources
from dbt_obs_dagster.orchestration.runs import claim_run
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.load import load_pending
from dbt_obs_dagster.store.marts.build import ensure_marts
from dbt_obs_dagster.store.marts.project_info import Mart, marts
from dbt_obs_dagster.store.prune import prune_daily
from dbt_obs_dagster.store.store import Store, open_store
from dbt_obs_dagster.store.tables.costs import COST_TABLES
from dbt_obs_dagster.store.tables.raw import ATTEMPTS, RAW_TABLES, Table
from dbt_obs_dagster.warehouses.session import SCHEMA


def asset_key(table: str) -> dg.AssetKey:
    return dg.AssetKey([SCHEMA, table])


@contextmanager
def observer_step(
    context: dg.AssetExecutionContext, settings: Settings, purpose: str = "recording"
) -> Iterator[Archive]:
    try:
        archive = Archive(settings)
        if JOB_TAG in context.run.tags:
            claim_run(context.instance, context.run, settings)
        with archive.leases.open(purpose, context.run.run_id):
            yield archive
    except ObsError as error:
        raise dg.Failure(str(error)) from None


def raw_table_assets(settings: Settings, resource_keys: set[str]) -> dg.AssetsDefinition:
    tables = [table for table in RAW_TABLES.values() if table not in COST_TABLES]

    @dg.multi_asset(
        name="record_attempts",
        required_resource_keys=resource_keys,
        specs=[_raw_spec(table) for table in tables],
    )
    def record_attempts(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
        """Seals what killed runs left, and loads all that is pending."""
        with observer_step(context, settings) as archive:
            for record in Reconciler(settings, archive, context.instance).reconcile():
                context.log.info(f"Sealed attempt {record.attempt_id} as {record.status}.")
            loaded = load_pending(
                archive, open_store(with_resources(settings, context.resources)), context.log.info
            )
        for name in (table.name for table in tables):
            metadata = {"dagster/row_count": loaded.totals[name], "rows_added": loaded.added[name]}
            yield dg.MaterializeResult(asset_key=asset_key(name), metadata=metadata)
        # A bundle that was set aside has its own alert, and failing here would hold up the costs
        # and the marts.
        if loaded.set_aside:
            context.log.warning(loaded.complaint)

    return record_attempts


def history_assets(settings: Settings, resource_keys: set[str]) -> dg.AssetsDefinition:
    # These assets run after the attempts are loaded, so a failure here cannot keep an attempt from
    # being recorded.
    after = [asset_key(ATTEMPTS.name)]
    specs = [_raw_spec(table).replace_attributes(deps=after) for table in COST_TABLES]

    @dg.multi_asset(name="collect_history", required_resource_keys=resource_keys, specs=specs)
    def collect_history(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
        """Stores the rates, and what is new in the warehouse's query history."""
        with observer_step(context, settings) as archive:
            collected = collect_costs(
                settings, archive, open_store(with_resources(settings, context.resources))
            )
        for warning in collected.warnings:
            warn(context, warning)
        missing = {"missing": "\n".join(collected.warnings)} if collected.warnings else {}
        for table in COST_TABLES:
            metadata: dict[str, int | str] = {"rows_added": collected.added[table.name], **missing}
            yield dg.MaterializeResult(asset_key=asset_key(table.name), metadata=metadata)

    return collect_history


def mart_assets(settings: Settings, resource_keys: set[str]) -> dg.AssetsDefinition:
    models = marts()

    @dg.multi_asset(
        name="build_marts",
        required_resource_keys=resource_keys,
        specs=[_mart_spec(mart) for mart in models],
    )
    def build_marts(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
        """The marts are views: `record` builds them only when their SQL has changed.

        It then checks budgets, SLAs and regressions, puts each model's cost on its asset, and once
        a day applies the retention.
        Materializing them by hand rebuilds them and runs their dbt tests.
        """
        with observer_step(context, settings) as archive:
            by_hand = JOB_TAG not in context.run.tags
            store = open_store(with_resources(settings, context.resources))
            rebuilt = ensure_marts(settings, archive, store, test=by_hand)
            act_on_costs(context, settings, archive, store)
            check_slowness(settings, archive, store, datetime.now(UTC))
            if not by_hand:
                _prune(context, settings, archive, store)
        for mart in models:
            yield dg.MaterializeResult(
                asset_key=asset_key(mart.name), metadata={"rebuilt": rebuilt}
            )

    return build_marts


def _prune(
    context: dg.AssetExecutionContext, settings: Settings, archive: Archive, store: Store
) -> None:
    try:
        if pruned := prune_daily(settings, archive, store, datetime.now(UTC), unsent_alerts):
            context.log.info(pruned.summary("Pruned"))
    except (ObsError, OSError) as error:
        warn(context, f"The retention was not applied, and the next `record` tries again: {error}")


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
    )
