"""The report, as an asset with a job and a schedule of its own."""

import dagster as dg

from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.warehouses.tables import SCHEMA
from dbt_obs_dagster.workflows.report import write_report

REPORT = "report"
_MARTS = ("node_health", "fct_bottlenecks", "model_advice", "flaky_tests", "fct_queries")


def report_definitions(settings: Settings) -> dg.Definitions:
    @dg.asset(
        key=[SCHEMA, REPORT],
        deps=[dg.AssetKey([SCHEMA, mart]) for mart in _MARTS],
        group_name="dbt_obs_outputs",
    )
    def report() -> dg.MaterializeResult[None]:
        """Health, runs, models, tests and cost, as one HTML file that works offline."""
        try:
            written = write_report(settings)
        except ObsError as error:
            raise dg.Failure(str(error)) from None
        return dg.MaterializeResult(
            metadata={"path": dg.MetadataValue.path(written.location), "bytes": written.size_bytes}
        )

    job = dg.define_asset_job(
        REPORT, [report], description="Writes the report.", executor_def=dg.in_process_executor
    )
    schedule = dg.ScheduleDefinition(
        job=job,
        cron_schedule=settings.report.cron,
        execution_timezone=settings.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    return dg.Definitions(assets=[report], jobs=[job], schedules=[schedule])
