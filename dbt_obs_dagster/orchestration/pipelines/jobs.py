"""The cadence jobs, `all` and `source_freshness`."""

from collections.abc import Collection, Set
from typing import Any

import dagster as dg

from dbt_obs_dagster.dbt_io.command import Command
from dbt_obs_dagster.domain.cadences import ALL, EXTERNAL, HOURLY, NIGHTLY, SOURCE_FRESHNESS
from dbt_obs_dagster.domain.statuses import FRESHNESS
from dbt_obs_dagster.orchestration.pipelines.assets import whole_cadences
from dbt_obs_dagster.orchestration.pipelines.dbt_step import CLEANUP, DbtStep
from dbt_obs_dagster.orchestration.runs import job_tags
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.workflows.attempt import Plan
from dbt_obs_dagster.workflows.project import Project

DESCRIPTIONS = {
    HOURLY: "Builds and tests the models tagged hourly.",
    NIGHTLY: "Builds and tests the models tagged nightly, and those with no deployment tag.",
    EXTERNAL: "Loads landed files, then builds and tests the models tagged external.",
    ALL: "Builds and tests the whole project.",
    SOURCE_FRESHNESS: "Checks the freshness of the sources.",
}


def job_assets(project: Project, job: str) -> set[str]:
    return {node for cadence in whole_cadences(job) for node in project.cadences.assets(cadence)}


def job_nodes(project: Project, job: str) -> set[str]:
    """Everything that a whole run of the job gives to dbt."""
    if job == SOURCE_FRESHNESS:
        return {source.node_id for source in project.graph.sources if source.has_freshness}
    assets = job_assets(project, job)
    return assets | project.cadences.companions(assets, whole_cadences(job))


def asset_job(
    settings: Settings, job: str, assets: Set[dg.AssetKey], checks: Collection[dg.AssetCheckKey]
) -> Any:
    selection = dg.AssetSelection.assets(*assets).without_checks()
    return dg.define_asset_job(
        job,
        selection | dg.AssetSelection.checks(*checks),
        description=DESCRIPTIONS[job],
        tags=job_tags(settings, job),
        executor_def=dg.in_process_executor,
    )


def plain_job(settings: Settings, job: str) -> dg.JobDefinition:
    """Stands in for a job that has no assets: its cadence is empty, or the project never parsed."""

    @dg.op(name=f"dbt_{job}", required_resource_keys={CLEANUP}, out=dg.Out(dg.Nothing))
    def run_dbt(context: dg.OpExecutionContext) -> None:
        step = DbtStep(context, settings)
        project = step.project()
        nodes = job_nodes(project, job)
        if not nodes and not project.parse_error:
            print(f"Nothing to run: the {job} job is empty.", flush=True)
        elif job == SOURCE_FRESHNESS:
            list(step.run(Plan(Command(FRESHNESS, frozenset(nodes)), project.manifest_id)))
        else:
            list(step.build(project, nodes))

    @dg.job(
        name=job,
        description=DESCRIPTIONS[job],
        tags=job_tags(settings, job),
        executor_def=dg.in_process_executor,
    )
    def plain() -> None:
        run_dbt()

    return plain
