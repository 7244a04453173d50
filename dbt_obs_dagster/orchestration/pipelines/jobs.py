"""The jobs of the cadences and lanes, `all`, `source_freshness` and `docs`."""

from collections.abc import Collection, Iterator, Set
from typing import Any

import dagster as dg

from dbt_obs_dagster.domain.jobs import ALL, AUTOMATED, EXTERNAL, NIGHTLY, SOURCE_FRESHNESS
from dbt_obs_dagster.orchestration.names import DOCS
from dbt_obs_dagster.orchestration.pipelines.specs.project_specs import Keys
from dbt_obs_dagster.orchestration.pipelines.step.asset_events import Reporter
from dbt_obs_dagster.orchestration.pipelines.step.dbt_step import CLEANUP, DbtStep
from dbt_obs_dagster.orchestration.runs import job_tags
from dbt_obs_dagster.settings import Settings


def descriptions(settings: Settings) -> dict[str, str]:
    """Returns the description of each job, by the job's name."""

    def of_cadence(name: str, select: str) -> str:
        selected = f", those that `{select}` selects" if select else ""
        is_default = name == (settings.default_cadence or NIGHTLY)
        untagged = ", and those with no deployment tag" if is_default else ""
        return f"Builds and tests the models tagged {name}{selected}{untagged}."

    return (
        {name: of_cadence(name, own.select) for name, own in settings.schedules.cadences.items()}
        | {
            EXTERNAL: "Loads landed files, then builds and tests the models tagged external.",
            ALL: "Builds and tests the whole project.",
            AUTOMATED: "Builds and tests the models that automation conditions start.",
            SOURCE_FRESHNESS: "Checks the freshness of the sources.",
        }
        | {
            name: f"The lane that builds and tests `{lane.select}`."
            for name, lane in settings.lanes.items()
        }
    )


def asset_job(
    settings: Settings, job: str, assets: Set[dg.AssetKey], checks: Collection[dg.AssetCheckKey]
) -> Any:
    selection = dg.AssetSelection.assets(*assets).without_checks()
    return dg.define_asset_job(
        settings.dagster_name(job),
        selection | dg.AssetSelection.checks(*checks),
        description=descriptions(settings)[job],
        tags=job_tags(settings, job),
        executor_def=dg.in_process_executor,
    )


def plain_job(settings: Settings, job: str, keys: Keys | None = None) -> dg.JobDefinition:
    """For a job with no assets to select: it has none or only partitioned ones, or never parsed."""

    @dg.op(
        name=settings.dagster_name(f"run_{job}_in_dbt"),
        required_resource_keys={CLEANUP},
        out=dg.Out(dg.Nothing),
    )
    def run_dbt(context: dg.OpExecutionContext) -> Iterator[Any]:
        step = DbtStep(context, settings)
        project = step.project()
        nodes = project.cadences.nodes(job)
        if not nodes and step.has_nothing_of_its_own(project):
            step.tell(f"Nothing to run: the {job} job is empty.")
        elif job == SOURCE_FRESHNESS:
            list(step.run(step.freshness_plan(project, nodes)))
        else:
            yield from Reporter(step, keys or Keys()).nodes(step.build(project, nodes))
        yield dg.Output(None)

    return _job_of(run_dbt, settings, job, descriptions(settings)[job])


def docs_job(settings: Settings) -> dg.JobDefinition:
    @dg.op(
        name=settings.dagster_name("dbt_docs_generate"),
        required_resource_keys={CLEANUP},
        out=dg.Out(dg.Nothing),
    )
    def dbt_docs_generate(context: dg.OpExecutionContext) -> None:
        step = DbtStep(context, settings)
        project, nodes = step.project(), None
        if settings.selector:
            nodes = project.cadences.nodes(ALL) | {s.node_id for s in project.cadences.sources()}
        list(step.run(step.plan(project, "docs generate", nodes)))

    description = "Runs `dbt docs generate` for the catalog. It builds and tests nothing."
    return _job_of(dbt_docs_generate, settings, DOCS, description)


def _job_of(
    op: dg.OpDefinition, settings: Settings, job: str, description: str
) -> dg.JobDefinition:
    @dg.job(
        name=settings.dagster_name(job),
        description=description,
        tags=job_tags(settings, job),
        executor_def=dg.in_process_executor,
    )
    def one_op() -> None:
        op()

    return one_op
