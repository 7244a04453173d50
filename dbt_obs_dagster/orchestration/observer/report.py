"""The report, as an asset with a job and a schedule of its own."""

import dagster as dg

from dbt_obs_dagster.answers.report.write import write_report
from dbt_obs_dagster.orchestration.names import REPORT
from dbt_obs_dagster.orchestration.observer.record import asset_key, observer_step
from dbt_obs_dagster.orchestration.observer.resources import with_resources
from dbt_obs_dagster.orchestration.runs import job_tags
from dbt_obs_dagster.settings import Settings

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
            written = write_report(with_resources(settings, context.resources))
        return dg.MaterializeResult(
            metadata={"path": dg.MetadataValue.path(written.location), "bytes": written.size_bytes}
        )

    job = dg.define_asset_job(
        REPORT,
        [report],
        description="Writes the report.",
        tags=job_tags(settings, REPORT),
        executor_def=dg.in_process_executor,
    )
    schedule = dg.ScheduleDefinition(
        job=job,
        cron_schedule=settings.report.cron,
        execution_timezone=settings.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    return dg.Definitions(assets=[report], jobs=[job], schedules=[schedule])
