"""The user's project as it is now, or as it last was when it still parsed."""

import shutil
import uuid
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.files import safe_name
from dbt_obs_dagster.dbt_io.artifacts import MANIFEST, file_name, read_artifact
from dbt_obs_dagster.dbt_io.command import Command
from dbt_obs_dagster.dbt_io.manifest import decode_graph, split_manifest
from dbt_obs_dagster.dbt_io.process import DbtProcess
from dbt_obs_dagster.dbt_io.project_files import ProjectFiles
from dbt_obs_dagster.domain.cadences import Cadences
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.domain.graph import Graph
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.workflows.work_folders import parse_cache, work_folder


class _Parsed(Struct):
    fingerprint: str
    manifest_id: str


@dataclass(frozen=True)
class Project:
    """With a `parse_error`, the manifest is the last good one, if there ever was one."""

    manifest_id: str | None = None
    manifest: bytes | None = None
    parse_error: str | None = None

    @cached_property
    def graph(self) -> Graph:
        return decode_graph(self.manifest) if self.manifest else Graph({})

    @cached_property
    def cadences(self) -> Cadences:
        return Cadences(self.graph)


def stored_project(archive: Archive, manifest_id: str | None, error: str | None = None) -> Project:
    return Project(manifest_id, archive.manifest(manifest_id) if manifest_id else None, error)


def current_project(settings: Settings, archive: Archive) -> Project:
    """Starts dbt only if something has changed since the last good parse."""
    files = ProjectFiles.of(settings)
    key = safe_name(f"{files.paths.project_dir} {settings.target or ''}")
    fingerprint = files.fingerprint()
    last = archive.parsed.get(key, _Parsed)
    # The same files in another folder, as on another worker, give the same manifest.
    for parsed in [last, *(archive.parsed.get(other, _Parsed) for other in archive.parsed.names())]:
        if parsed and parsed.fingerprint == fingerprint:
            if parsed != last:
                archive.parsed.put(key, parsed)
            return stored_project(archive, parsed.manifest_id)

    holder = uuid.uuid4().hex
    folder = work_folder(settings, holder)
    try:
        with archive.leases.open("parsing the project", holder):
            manifest = _parse(settings, files, folder)
    except InputError as error:
        return stored_project(archive, last.manifest_id if last else None, str(error))
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    manifest_id = archive.put_manifest(manifest)
    archive.parsed.put(key, _Parsed(fingerprint, manifest_id))
    return Project(manifest_id, manifest)


def _parse(settings: Settings, files: ProjectFiles, folder: Path) -> bytes:
    files.require()
    scrubber = files.scrubber()
    dbt = DbtProcess(Command("parse"), files.paths, folder, scrubber, parse_cache(settings))
    if error := dbt.run():
        raise InputError(error)
    return split_manifest(read_artifact(folder / file_name(MANIFEST), scrubber).document).project
