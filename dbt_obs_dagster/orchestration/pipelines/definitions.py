"""The `pipelines` code location."""

import gc
import json
import logging
import os
from collections.abc import Sequence

import dagster as dg
from dagster_dbt import DagsterDbtTranslator

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.memory import collect_rarely, skip_the_last_collection
from dbt_obs_dagster.orchestration.pipelines.project_definitions import Appearance, definitions_of
from dbt_obs_dagster.orchestration.sqlite import reuse_sqlite_setup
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
    translator: DagsterDbtTranslator | None = None,
) -> dg.Definitions:
    """Builds the location. `loaders` are your own assets that fill sources, under their keys."""
    settings = with_overrides(settings)
    projects = current_projects(settings, Archive(settings))
    return definitions_of(projects, loaders, Appearance(translator))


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


def _automation_sensors(projects: Sequence[Project]) -> list[dg.SensorDefinition]:
    """Dagster's own sensor for conditions starts switched off, and no schedule builds these."""
    if not any(project.policy.automated for project in projects):
        return []
    return [
        dg.AutomationConditionSensorDefinition(
            "automation_conditions",
            target=dg.AssetSelection.all(),
            default_status=dg.DefaultSensorStatus.RUNNING,
        )
    ]


@dg.definitions
def defs() -> dg.Definitions:
    collect_rarely()
    skip_the_last_collection()
    reuse_sqlite_setup()
    settings = with_overrides(load_settings())
    # Dagster calls this twice for each load, and starts a new process for a reload.
    if (key := repr(settings)) not in _built:
        projects = located_projects(settings)
        _built[key] = dg.Definitions.merge(
            definitions_of(projects),
            dg.Definitions(executor=dg.in_process_executor, sensors=_automation_sensors(projects)),
        )
        # The definitions last as long as the process, so garbage collection need not scan them
        # again.
        gc.freeze()
    return _built[key]
