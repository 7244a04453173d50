"""The `pipelines` code location."""

import gc
import json
import logging
import os
import warnings
from collections.abc import Mapping, Sequence, Set
from graphlib import TopologicalSorter
from typing import Any

import dagster as dg

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.jobs import ALL, EXTERNAL, SOURCE_FRESHNESS
from dbt_obs_dagster.domain.memory import collect_rarely
from dbt_obs_dagster.orchestration.pipelines import jobs, sensors, sources
from dbt_obs_dagster.orchestration.pipelines.assets import (
    ProjectAssets,
    project_assets,
)
from dbt_obs_dagster.orchestration.pipelines.docs import docs_definitions
from dbt_obs_dagster.orchestration.pipelines.manual import manual_job
from dbt_obs_dagster.orchestration.pipelines.specs.asset_keys import KeysByNode, asset_keys
from dbt_obs_dagster.orchestration.pipelines.specs.manifest import manifest_for_dagster
from dbt_obs_dagster.orchestration.pipelines.step.asset_events import Keys
from dbt_obs_dagster.orchestration.pipelines.step.dbt_step import CLEANUP, cleanup_resource
from dbt_obs_dagster.orchestration.schedules import job_schedule
from dbt_obs_dagster.runs.project import Project, current_projects, stored_project, with_borders
from dbt_obs_dagster.settings import Settings, load_settings, with_overrides
from dbt_obs_dagster.setup.check import breaches

_log = logging.getLogger("dagster.dbt_obs")
# A code server puts its parses' ids here, and the run workers that it starts inherit it. A reload
# does not, because the new code server is started by a process that never loads the project.
_LOADED_PROJECTS = "DBT_OBS_LOADED_PROJECTS"
_built: dict[str, dg.Definitions] = {}


def build_definitions(
    settings: Settings,
    *,
    loaders: Sequence[dg.AssetsDefinition] = (),
    project: Project | None = None,
) -> dg.Definitions:
    """Builds the location. `loaders` are your own assets that fill sources, under their keys."""
    settings = with_overrides(settings)
    projects = [project] if project else current_projects(settings, Archive(settings))
    return definitions_of(projects, loaders)


def definitions_of(
    projects: Sequence[Project], loaders: Sequence[dg.AssetsDefinition] = ()
) -> dg.Definitions:
    manifests = [manifest_for_dagster(project.manifest or b"{}") for project in projects]
    taken = {key for loader in loaders for key in loader.keys}
    each = zip(projects, manifests, asset_keys(projects, manifests), strict=True)
    return dg.Definitions.merge(
        dg.Definitions(assets=loaders, resources={CLEANUP: cleanup_resource}),
        *(_of_project(project, manifest, keys, taken) for project, manifest, keys in each),
    )


def _of_project(
    project: Project, manifest: Mapping[str, Any], by_node: KeysByNode, taken: Set[dg.AssetKey]
) -> dg.Definitions:
    """`taken` are the keys of the team's own assets, which need no spec from us."""
    settings, keys, mapped = project.settings, Keys(), dg.Definitions()
    if project.deployed_assets:
        try:
            _require_no_cycle(project)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", dg.BetaWarning)
                built = project_assets(project, manifest, by_node)
                keys, mapped = built.keys, _asset_definitions(settings, project, built, taken)
        except Exception as error:
            # dbt decides whether the project can run, so its jobs and schedules must still load.
            _log.error("The project's jobs run, but without assets or sensors: %r", error)
    asset_job_names = {job.name for job in mapped.jobs or ()}
    plain = [
        jobs.plain_job(settings, job)
        for job in jobs.descriptions(settings)
        if settings.dagster_name(job) not in asset_job_names
    ]
    return dg.Definitions.merge(
        mapped,
        docs_definitions(settings),
        dg.Definitions(
            jobs=[*plain, manual_job(settings, keys)],
            schedules=[_schedule(settings, project, job) for job in settings.timetables],
        ),
    )


def _schedule(settings: Settings, project: Project, job: str) -> dg.ScheduleDefinition:
    timetable = settings.timetable(job)
    is_empty = project.manifest and not project.cadences.nodes(job)
    reason = f"Nothing to run: the {job} job is empty." if is_empty else None
    return job_schedule(
        settings, job, timetable.cron, timezone=timetable.timezone, skip_reason=lambda: reason
    )


def _require_no_cycle(project: Project) -> None:
    """Raises on a cycle, which dbt finds only when it builds, and Dagster when it resolves jobs."""
    TopologicalSorter({i: node.parents for i, node in project.graph.nodes.items()}).prepare()


def _asset_definitions(
    settings: Settings,
    project: Project,
    built: ProjectAssets,
    taken: Set[dg.AssetKey],
) -> dg.Definitions:
    keys, cadences = built.keys, project.cadences
    source_assets, loaded = _source_assets(settings, project, built, taken)

    asset_jobs, checks = [], []
    for job in (*cadences.order, ALL):
        nodes = cadences.assets(job)
        job_checks = keys.checks_with(project, nodes, job)
        if selected := {keys.assets[n] for n in nodes | (loaded if job == EXTERNAL else set())}:
            asset_jobs.append(jobs.asset_job(settings, job, selected, job_checks))
    if keys.freshness:
        checks.append(sources.freshness_checks(settings, keys))
        asset_jobs.append(jobs.asset_job(settings, SOURCE_FRESHNESS, set(), checks[0].check_keys))

    triggers = sensors.Triggers(project, keys, loaded)
    watched = [s for s in cadences.sources() if project.cadences.triggered_by([s.node_id])]
    landing = [s for s in cadences.sources() if s.label in settings.sources]
    return dg.Definitions(
        assets=[built.definition, *source_assets],
        asset_checks=checks,
        jobs=asset_jobs,
        sensors=[
            *([sensors.landed_files_sensor(settings, triggers, landing)] if landing else []),
            *([sensors.loaded_sources_sensor(triggers, watched)] if watched else []),
        ],
    )


def _source_assets(
    settings: Settings,
    project: Project,
    built: ProjectAssets,
    taken: Set[dg.AssetKey],
) -> tuple[list[dg.AssetsDefinition | dg.AssetSpec], set[str]]:
    """Returns an asset for every source, and the ids of the sources that we load ourselves."""
    assets: list[dg.AssetsDefinition | dg.AssetSpec] = []
    loaded = set()
    for source_id, spec in built.sources.items():
        table = project.graph.node(source_id)
        landing = settings.sources.get(table.label)
        if spec.key in taken:
            continue
        if landing:
            files = sources.landing_spec(settings, table, spec)
            spec = spec.merge_attributes(deps=[files])
            assets.append(files)
        if landing and landing.load:
            models = {built.keys.assets[m] for m in project.cadences.triggered_by([table.node_id])}
            assets.append(sources.load_asset(settings, project.manifest_id, table, spec, models))
            loaded.add(table.node_id)
        else:
            assets.append(spec)
    return assets, loaded


def located_projects(settings: Settings) -> list[Project]:
    """The projects for a code location.

    A run's worker builds the definitions again. It has to build the same ones as the code server
    that planned the run, even if a project has been edited since.
    """
    archive = Archive(settings)
    parse_ids = json.loads(os.environ.get(_LOADED_PROJECTS, "{}"))
    loaded = [
        stored_project(own, archive, parse_id) if parse_id else Project(own)
        for own in settings.projects
        if (parse_id := parse_ids.get(own.project_name or "")) is not None
    ]
    # A parse may have been pruned, if the code server has run for longer than the retention without
    # a reload.
    if len(found := list(filter(None, loaded))) == len(settings.projects):
        return with_borders(found)
    projects = current_projects(settings, archive)
    os.environ[_LOADED_PROJECTS] = json.dumps(
        {project.settings.project_name or "": project.parse_id or "" for project in projects}
    )
    for project in projects:
        if project.parse_error:
            _log.error(
                "The dbt project does not parse, so its runs will fail:\n%s", project.parse_error
            )
        elif count := len(breaches(project)):
            _log.warning("%d breach(es) of the tag policy. `dbt-obs check` lists them.", count)
    return projects


@dg.definitions
def defs() -> dg.Definitions:
    collect_rarely()
    settings = with_overrides(load_settings())
    # Dagster calls this twice for each load, and starts a new process for a reload.
    if (key := repr(settings)) not in _built:
        _built[key] = dg.Definitions.merge(
            definitions_of(located_projects(settings)),
            dg.Definitions(executor=dg.in_process_executor),
        )
        # The definitions last as long as the process, so garbage collection need not scan them
        # again.
        gc.freeze()
    return _built[key]
