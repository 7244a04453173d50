"""The assets, jobs, schedules and sensors of a deployment's projects."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter

import dagster as dg
from dagster_dbt import DagsterDbtTranslator

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.dagster_facts import (
    shown_assets,
    unscheduled_jobs,
)
from dbt_obs_dagster.costs.own_schedules import docs_timetable, timetables_of
from dbt_obs_dagster.domain.jobs import ALL, AUTOMATED, EXTERNAL, SOURCE_FRESHNESS
from dbt_obs_dagster.domain.timetables import Timetable
from dbt_obs_dagster.orchestration.names import DOCS
from dbt_obs_dagster.orchestration.pipelines import jobs, sensors, sources
from dbt_obs_dagster.orchestration.pipelines.assets import project_assets
from dbt_obs_dagster.orchestration.pipelines.manual import manual_job
from dbt_obs_dagster.orchestration.pipelines.specs.asset_keys import KeysByNode, asset_keys
from dbt_obs_dagster.orchestration.pipelines.specs.column_lineage import (
    recorded_columns,
    recorded_lineage,
)
from dbt_obs_dagster.orchestration.pipelines.specs.manifest import manifest_for_dagster
from dbt_obs_dagster.orchestration.pipelines.specs.project_specs import (
    Keys,
    Manifest,
    ProjectSpecs,
    translated_specs,
)
from dbt_obs_dagster.orchestration.pipelines.specs.translator import Translator
from dbt_obs_dagster.orchestration.pipelines.step.dbt_step import CLEANUP, cleanup_resource
from dbt_obs_dagster.orchestration.pipelines.switches import jobs_left_off
from dbt_obs_dagster.orchestration.schedules import job_schedule
from dbt_obs_dagster.orchestration.shown.status_check import choose_checked_assets, status_checks
from dbt_obs_dagster.runs.project import Project
from dbt_obs_dagster.settings import Settings

_log = logging.getLogger("dagster.dbt_obs")


@dataclass(frozen=True)
class Appearance:
    # The team's translator, if it has one.
    translator: DagsterDbtTranslator | None = None
    # Whether the definitions join a team's own. Its assets may have the sources' keys, so a source
    # is then only a dependency, as in dagster-dbt. And nothing runs that it has not asked for.
    is_merged: bool = False
    # A code location leaves its keys in the archive. A command has no translator, and uses those.
    is_code_location: bool = True


def definitions_of(
    projects: Sequence[Project],
    loaders: Sequence[dg.AssetsDefinition] = (),
    appearance: Appearance | None = None,
) -> dg.Definitions:
    appearance = appearance or Appearance()
    archive = Archive(projects[0].settings)
    manifests = [manifest_for_dagster(project.manifest or b"{}") for project in projects]
    # The keys that have a spec already.
    taken = {key for loader in loaders for key in loader.keys}
    parts = [dg.Definitions(assets=loaders, resources={CLEANUP: cleanup_resource})]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.BetaWarning)
        pairs = list(zip(projects, manifests, strict=True))
        theirs = [
            _their_keys(project, manifest, appearance, archive) for project, manifest in pairs
        ]
        by_project = asset_keys(projects, manifests, theirs)
        taken |= {
            by_node[n]
            for p, by_node in zip(projects, by_project, strict=True)
            for n in p.deployed_assets
        }
        for (project, manifest), by_node in zip(pairs, by_project, strict=True):
            keys, mapped, off = Keys(), dg.Definitions(), set[str]()
            if appearance.is_code_location:
                own = project.settings
                off = jobs_left_off(
                    own, archive, is_merged=appearance.is_merged, has_loaders=bool(loaders)
                )
                project = replace(project, unscheduled=unscheduled_jobs(archive, own.project_name))
            with _logging_asset_errors(appearance):
                if project.deployed_assets:
                    specs = _specs(project, manifest, by_node, appearance, archive)
                    project = specs.project
                    keys, mapped = specs.keys, _asset_definitions(specs, appearance, taken, off)
            parts += [mapped, _other_jobs(project, keys, mapped, off)]
    return dg.Definitions.merge(*parts)


@contextmanager
def _logging_asset_errors(appearance: Appearance) -> Iterator[None]:
    """dbt decides whether the project can run, so its jobs and schedules must still load."""
    try:
        yield
    except Exception as error:
        # A team's own definitions count on the assets, and its translator may be what failed.
        if appearance.translator:
            raise
        _log.error("The project's jobs run, but without assets or sensors: %r", error)


def _their_keys(
    project: Project, manifest: Manifest, appearance: Appearance, archive: Archive
) -> KeysByNode:
    if appearance.translator:
        _require_no_cycle(project)
        specs = translated_specs(project, manifest, appearance.translator)
        return {node_id: spec.key for node_id, spec in specs.items()}
    if appearance.is_code_location:
        return {}
    shown = shown_assets(archive, project.settings.project_name).read()
    return {i: dg.AssetKey(asset.their_key) for i, asset in shown.items() if asset.their_key}


def _specs(
    project: Project,
    manifest: Manifest,
    keys: Mapping[str, dg.AssetKey],
    appearance: Appearance,
    archive: Archive,
) -> ProjectSpecs:
    _require_no_cycle(project)
    name, theirs = project.settings.project_name, appearance.translator
    if appearance.is_code_location:
        project = replace(project, translated={})
    translator = theirs or Translator(project, keys)
    translated = translated_specs(project, manifest, translator)
    columns = recorded_columns(project.settings, archive)
    lineage = recorded_lineage(project.settings, archive)
    specs = ProjectSpecs(project, manifest, translator, translated, keys, columns, lineage)
    specs = specs.with_translations() if theirs else specs
    if appearance.is_code_location:
        shown_assets(archive, name).replace(specs.shown(by_translator=bool(theirs)))
    return specs


def _other_jobs(
    project: Project, keys: Keys, mapped: dg.Definitions, off: Set[str]
) -> dg.Definitions:
    settings, with_assets = project.settings, {job.name for job in mapped.jobs or ()}
    plain = [
        jobs.plain_job(settings, job, keys)
        for job in jobs.descriptions(settings)
        if settings.dagster_name(job) not in with_assets
        and (job != AUTOMATED or job in project.cadences.order)
    ]
    building = list(filter(project.may_have_work, settings.scheduled))
    timetables = timetables_of(settings, building) | {DOCS: docs_timetable(settings, building)}
    return dg.Definitions(
        jobs=[*plain, jobs.docs_job(settings), manual_job(settings, keys)],
        schedules=[
            _schedule(
                settings,
                job,
                timetable,
                is_empty=job not in (*building, DOCS),
                is_on=job not in off,
            )
            for job, timetable in timetables.items()
        ],
    )


def _schedule(
    settings: Settings, job: str, timetable: Timetable, *, is_empty: bool, is_on: bool
) -> dg.ScheduleDefinition:
    reason = f"Nothing to run: the {job} job is empty." if is_empty else None
    return job_schedule(
        settings,
        job,
        timetable.cron,
        is_on=is_on,
        timezone=timetable.timezone,
        skip_reason=lambda _: reason,
    )


def _require_no_cycle(project: Project) -> None:
    """Raises on a cycle, which dbt finds only when it builds, and Dagster when it resolves jobs."""
    TopologicalSorter({i: node.parents for i, node in project.graph.nodes.items()}).prepare()


def _asset_definitions(
    specs: ProjectSpecs, appearance: Appearance, taken: set[dg.AssetKey], off: Set[str]
) -> dg.Definitions:
    project, keys = specs.project, specs.keys
    settings, cadences = project.settings, project.cadences
    source_assets, loaded = _source_assets(specs, appearance, taken)

    asset_jobs, checks = [], []
    for job in (*cadences.order, ALL):
        selected, job_checks = keys.selection(project, cadences.assets(job), job)
        if selected := selected | {keys.assets[source] for source in loaded if job == EXTERNAL}:
            asset_jobs.append(jobs.asset_job(settings, job, selected, job_checks))
    if keys.freshness:
        checks.append(sources.freshness_checks(settings, keys))
        asset_jobs.append(jobs.asset_job(settings, SOURCE_FRESHNESS, set(), checks[0].check_keys))
    tables = {i: keys.assets[i] for i in specs.assets | specs.sources if i not in keys.partitions}
    paths = choose_checked_assets(
        settings, Archive(settings), tables, is_code_location=appearance.is_code_location
    )
    checks += status_checks(settings, paths) if appearance.is_code_location else []

    triggers = sensors.Triggers(project, keys, loaded)
    watched = [s for s in cadences.sources() if project.cadences.triggered_by([s.node_id])]
    landing = [s for s in cadences.sources() if s.label in settings.sources]
    follows = EXTERNAL not in off
    return dg.Definitions(
        assets=[project_assets(specs), *source_assets],
        asset_checks=checks,
        jobs=asset_jobs,
        sensors=[
            *([sensors.landed_files_sensor(settings, triggers, landing)] if landing else []),
            *([sensors.loaded_sources_sensor(triggers, watched, is_on=follows)] if watched else []),
        ],
    )


def _source_assets(
    specs: ProjectSpecs, appearance: Appearance, taken: set[dg.AssetKey]
) -> tuple[list[dg.AssetsDefinition | dg.AssetSpec], set[str]]:
    """Returns the sources' assets, and the ids of the sources that we load ourselves."""
    project, settings = specs.project, specs.project.settings
    assets: list[dg.AssetsDefinition | dg.AssetSpec] = []
    loaded = set()
    for source_id, spec in specs.sources.items():
        table = project.graph.node(source_id)
        landing = settings.sources.get(table.label)
        if spec.key in taken or (appearance.is_merged and not landing):
            continue
        taken.add(spec.key)
        if landing:
            files = sources.landing_spec(settings, table, spec)
            spec = spec.merge_attributes(deps=[files])
            assets.append(files)
        if landing and landing.load:
            models = {specs.keys.assets[m] for m in project.cadences.triggered_by([source_id])}
            assets.append(sources.load_asset(settings, project.manifest_id, table, spec, models))
            loaded.add(source_id)
        else:
            assets.append(spec)
    return assets, loaded
