"""The report, as an asset with a job and a schedule of its own.

Where the schedule would wake a warehouse, `record` writes the report instead.
"""

from datetime import UTC, datetime
from typing import Any

import dagster as dg

from dbt_obs_dagster.costs.rules.wakes import is_report_due
from dbt_obs_dagster.orchestration import runs
from dbt_obs_dagster.orchestration.names import FOREGROUND_TAG, REPORT
from dbt_obs_dagster.orchestration.observer.assets import asset_key
from dbt_obs_dagster.orchestration.observer.costs import weeks_cost
from dbt_obs_dagster.orchestration.observer.record_triggers import has_metered_store
from dbt_obs_dagster.orchestration.observer.resources import with_resources
from dbt_obs_dagster.orchestration.observer.steps import Recording, observer_step
from dbt_obs_dagster.orchestration.shown.metadata import report_link
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.store import Store, read_store

_MARTS = ("node_health", "fct_bottlenecks", "model_advice", "flaky_tests", "fct_queries")


def report_definitions(settings: Settings, resource_keys: set[str]) -> dg.Definitions:
    @dg.asset(
        key=asset_key(REPORT),
        deps=[asset_key(mart) for mart in _MARTS],
        group_name="dbt_obs_report",
        required_resource_keys=resource_keys,
    )
    def report(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        """Health, runs, models, tests and cost, as one HTML file that works offline."""
        with observer_step(context, settings, "writing the report"):
            return dg.MaterializeResult(
                metadata=_write(with_resources(settings, context.resources))
            )

    job = dg.define_asset_job(
        REPORT,
        [report],
        description="Writes the report.",
        tags=runs.job_tags(settings, REPORT),
        executor_def=dg.in_process_executor,
    )

    @dg.schedule(
        job=job,
        cron_schedule=settings.report.cron,
        execution_timezone=settings.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def report_schedule() -> dg.RunRequest | dg.SkipReason:
        """Writes the report, unless that would wake the warehouse and `report.cron` is not set."""
        if not _has_own_cron(settings) and has_metered_store(settings):
            return dg.SkipReason("`record` writes the report while a run has the warehouse awake.")
        return dg.RunRequest()

    return dg.Definitions(assets=[report], jobs=[job], schedules=[report_schedule])


def report_while_awake(recording: Recording, stored_results: int) -> None:
    """Takes the place of the schedule's skipped ticks. A command has `dbt-obs report` for that."""
    context, settings, store = recording.context, recording.settings, recording.store
    is_command = runs.own_tag(context.run, FOREGROUND_TAG)
    if is_command or _has_own_cron(settings) or not store.adapter.is_metered:
        return
    last = context.instance.get_latest_materialization_event(asset_key(REPORT))
    working = runs.tagged_runs(
        context.instance, runs.deployment_tags(settings), dg.RunsFilter(statuses=runs.UNFINISHED)
    )
    if is_report_due(
        datetime.now(UTC),
        datetime.fromtimestamp(last.timestamp, UTC) if last else None,
        runs_under_way=any(runs.tried_dbt(record.dagster_run) for record in working),
        billed_rows=stored_results if store.adapter.bills_reads else 0,
    ):
        with recording.part("Writing the report"):
            metadata = _write(settings, store)
            context.log_event(dg.AssetMaterialization(asset_key(REPORT), metadata=metadata))


def _has_own_cron(settings: Settings) -> bool:
    return "cron" in settings.report.model_fields_set


def _write(settings: Settings, store: Store | None = None) -> dict[str, Any]:
    from dbt_obs_dagster.answers.report.write import write_report

    written = write_report(settings, store=store)
    link = {"url": report_link(settings)} if settings.report.url else {}
    file = {"path": dg.MetadataValue.path(written.location), "bytes": written.size_bytes}
    return file | link | weeks_cost(settings, store or read_store(settings))
