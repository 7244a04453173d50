"""The steps that load the store, and the job `record`, which runs them after every dbt run.

The job is made of ops, which report a materialization only for a table that has changed. A job of
assets would write three events for each raw table and mart every time, which took most of its time.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime

import dagster as dg

from dbt_obs_dagster.alerts.slowness import check_slowness
from dbt_obs_dagster.alerts.stored_state import unsent_alerts
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.costs.collect import collect_costs
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.orchestration.names import JOB_TAG, RECORD
from dbt_obs_dagster.orchestration.observer.costs import StepContext, act_on_costs, warn
from dbt_obs_dagster.orchestration.observer.reconcile import Reconciler
from dbt_obs_dagster.orchestration.observer.resources import with_resources
from dbt_obs_dagster.orchestration.runs import claim_run, job_tags
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.load import load_pending
from dbt_obs_dagster.store.marts.build import ensure_marts
from dbt_obs_dagster.store.marts.project_info import mart_names
from dbt_obs_dagster.store.prune import prune_daily
from dbt_obs_dagster.store.store import Store, open_store
from dbt_obs_dagster.store.tables.costs import COST_TABLES
from dbt_obs_dagster.store.tables.raw import RAW_TABLES
from dbt_obs_dagster.warehouses.session import SCHEMA

ATTEMPT_TABLES = [table for table in RAW_TABLES.values() if table not in COST_TABLES]
_ROW_COUNT = "dagster/row_count"

Metadata = Mapping[str, int | str]
# A step returns the metadata of each of its tables, by the table's name.
Step = Callable[[StepContext, Settings], dict[str, Metadata]]


def asset_key(table: str) -> dg.AssetKey:
    return dg.AssetKey([SCHEMA, table])


@contextmanager
def observer_step(
    context: StepContext, settings: Settings, purpose: str = "recording"
) -> Iterator[Archive]:
    try:
        archive = Archive(settings)
        if JOB_TAG in context.run.tags:
            claim_run(context.instance, context.run, settings)
        with archive.leases.open(purpose, context.run.run_id):
            yield archive
    except ObsError as error:
        raise dg.Failure(str(error)) from None


def record_attempts(context: StepContext, settings: Settings) -> dict[str, Metadata]:
    """Seals what killed runs left, and loads all that is pending."""
    with observer_step(context, settings) as archive:
        for record in Reconciler(settings, archive, context.instance).reconcile():
            context.log.info(f"Sealed attempt {record.attempt_id} as {record.status}.")
        store = open_store(with_resources(settings, context.resources))
        loaded = load_pending(archive, store, context.log.info)
    # A bundle that was set aside has its own alert, and failing here would hold up the costs and
    # the marts.
    if loaded.set_aside:
        context.log.warning(loaded.complaint)
    return {
        name: {_ROW_COUNT: loaded.totals[name], "rows_added": loaded.added[name]}
        for name in (table.name for table in ATTEMPT_TABLES)
    }


def collect_history(context: StepContext, settings: Settings) -> dict[str, Metadata]:
    """Stores the rates, and what is new in the warehouse's query history."""
    with observer_step(context, settings) as archive:
        store = open_store(with_resources(settings, context.resources))
        collected = collect_costs(settings, archive, store)
    for warning in collected.warnings:
        warn(context, warning)
    missing = {"missing": "\n".join(collected.warnings)} if collected.warnings else {}
    return {
        table.name: {"rows_added": collected.added[table.name], **missing} for table in COST_TABLES
    }


def build_marts(context: StepContext, settings: Settings) -> dict[str, Metadata]:
    """The marts are views: `record` builds them only when their SQL has changed.

    It then checks budgets, SLAs and regressions, puts each model's cost on its asset, and once a
    day applies the retention. Materializing them by hand rebuilds them and runs their dbt tests.
    """
    with observer_step(context, settings) as archive:
        by_hand = JOB_TAG not in context.run.tags
        store = open_store(with_resources(settings, context.resources))
        rebuilt = ensure_marts(settings, archive, store, test=by_hand)
        act_on_costs(context, settings, archive, store)
        check_slowness(settings, archive, store, datetime.now(UTC))
        if not by_hand:
            _prune(context, settings, archive, store)
    return {name: {"rebuilt": rebuilt} for name in sorted(mart_names())}


def _prune(context: StepContext, settings: Settings, archive: Archive, store: Store) -> None:
    try:
        if pruned := prune_daily(settings, archive, store, datetime.now(UTC), unsent_alerts):
            context.log.info(pruned.summary("Pruned"))
    except (ObsError, OSError) as error:
        warn(context, f"The retention was not applied, and the next `record` tries again: {error}")


def record_job(settings: Settings, resource_keys: set[str]) -> dg.JobDefinition:
    def op_of(step: Step) -> dg.OpDefinition:
        # The step's own name is taken by the op of its assets, so here it is only an alias.
        @dg.op(
            name=f"{RECORD}__{step.__name__}",
            description=step.__doc__,
            ins={"after": dg.In(dg.Nothing)},
            required_resource_keys=resource_keys,
        )
        def run_step(context: dg.OpExecutionContext) -> None:
            _report_changes(context, step(context, settings))

        return run_step

    @dg.job(
        name=RECORD,
        description="Persists every attempt that has ended, collects costs and builds the marts.",
        tags=job_tags(settings, RECORD) | {"dagster/priority": "1"},
        executor_def=dg.in_process_executor,
    )
    def record() -> None:
        # The attempts are loaded first, so that no later failure keeps one from being recorded.
        before: dict[str, object] = {}
        for step in (record_attempts, collect_history, build_marts):
            before = {"after": op_of(step).alias(step.__name__)(**before)}

    return record


def _report_changes(context: dg.OpExecutionContext, tables: Mapping[str, Metadata]) -> None:
    latest = context.instance.get_latest_materialization_events(list(map(asset_key, tables)))
    for name, metadata in tables.items():
        entry = latest.get(asset_key(name))
        shown = entry.asset_materialization if entry else None
        if not shown or _has_changed(metadata, shown):
            context.log_event(dg.AssetMaterialization(asset_key(name), metadata=metadata))


def _has_changed(metadata: Metadata, shown: dg.AssetMaterialization) -> bool:
    """Whether the step changed the table, or what its asset shows is no longer true."""
    before = {name: entry.value for name, entry in shown.metadata.items()}
    return any(map(metadata.get, ("rows_added", "rebuilt"))) or any(
        metadata.get(name) != before.get(name) for name in (_ROW_COUNT, "missing")
    )
