"""Has dbt parse the project, and list what each selection matches."""

from collections.abc import Mapping
from typing import Any

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.dbt_io.artifacts import MANIFEST, file_name, read_artifact
from dbt_obs_dagster.dbt_io.command import Command, Selection
from dbt_obs_dagster.dbt_io.manifest import split_manifest
from dbt_obs_dagster.dbt_io.process import DbtProcess
from dbt_obs_dagster.dbt_io.project_files import ProjectFiles
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.runs.work_folders import leased_folder, parse_cache
from dbt_obs_dagster.settings import Settings


def parse(
    settings: Settings,
    archive: Archive,
    selections: Mapping[str, Selection],
    extra_vars: Mapping[str, Any] | None = None,
) -> tuple[bytes, dict[str, events.ListResult]]:
    """Returns the manifest, and the nodes that dbt lists for each selection.

    Parsing does not connect to the warehouse.
    """
    files = ProjectFiles.of(settings)
    files.require()
    command = Command("parse", vars=settings.vars | dict(extra_vars or {}), selections=selections)
    scrubber = files.scrubber()
    with leased_folder(settings, archive, "parsing the project") as (_, folder):
        dbt = DbtProcess(command, files.paths, folder, scrubber, parse_cache(settings, command))
        if error := dbt.run():
            raise InputError(error)
        document = read_artifact(folder / file_name(MANIFEST), scrubber).document
    return split_manifest(document).project, dbt.listed
