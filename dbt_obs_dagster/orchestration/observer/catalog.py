"""The catalog files for OpenMetadata, as an asset with a job and a schedule of its own."""

from collections.abc import Iterator

import dagster as dg

from dbt_obs_dagster.catalog.publish import Request, publish_all
from dbt_obs_dagster.catalog.rules.latest import NothingToPublishError
from dbt_obs_dagster.orchestration.names import CATALOG
from dbt_obs_dagster.orchestration.observer.assets import asset_key
from dbt_obs_dagster.orchestration.observer.steps import observer_step
from dbt_obs_dagster.orchestration.runs import job_tags
from dbt_obs_dagster.orchestration.schedules import job_schedule
from dbt_obs_dagster.settings import Settings


def catalog_definitions(settings: Settings) -> dg.Definitions:
    @dg.asset(key=asset_key(CATALOG), group_name="dbt_obs_catalog", output_required=False)
    def catalog(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
        """Models, lineage, test results and owners for OpenMetadata, from the archive alone."""
        request = Request(dagster_run_id=context.run.run_id)
        with observer_step(context, settings, "publishing") as archive:
            try:
                done = publish_all(settings, archive, request, context.log.info)
            except NothingToPublishError as error:
                context.log.info(str(error))
                return
        yield dg.MaterializeResult(
            metadata={
                "dagster/uri": done[0].folder,
                "models": sum(each.models for each in done),
                "test_results": sum(each.test_results for each in done),
                "has_catalog": all(each.has_catalog for each in done),
            }
        )

    job = dg.define_asset_job(
        CATALOG,
        [catalog],
        description="Writes OpenMetadata's catalog files, and runs its ingestion if one is set up.",
        tags=job_tags(settings, CATALOG),
        executor_def=dg.in_process_executor,
    )
    description = "Publishes, unless the previous publication is unfinished."
    schedule = job_schedule(settings, CATALOG, settings.catalog.cron, description=description)
    return dg.Definitions(assets=[catalog], jobs=[job], schedules=[schedule])
