"""dbt's target folders. Each lease holder has one in the state folder, until its work is done."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.leases import Lease
from dbt_obs_dagster.dbt_io.command import Command
from dbt_obs_dagster.dbt_io.project_files import ProjectFiles
from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.settings import Settings


def work_folder(settings: Settings, holder: str) -> Path:
    return settings.state_dir / "work" / holder


@contextmanager
def leased_folder(
    settings: Settings, archive: Archive, purpose: str
) -> Iterator[tuple[Lease, Path]]:
    """Yields a new lease and an empty work folder, and deletes the folder afterwards.

    The lease keeps `remove_abandoned` from deleting the folder while it is in use.
    """
    holder = uuid.uuid4().hex
    folder = work_folder(settings, holder)
    with archive.leases.open(purpose, holder) as lease:
        folder.mkdir(parents=True)
        try:
            yield lease, folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def parse_cache(settings: Settings, command: Command) -> Path | None:
    """Returns the file that caches dbt's partial parse, or None if the command must not use it.

    The cache holds absolute paths, so each location of the project has its own. So has each state
    of its macros, since a partial parse misses an edit of one that helps to name tables.

    Other vars or another target force a full parse, whose result would spoil the cache. So a job
    that has its own gets a cache of its own, and a launch with vars gets none.
    """
    if command.vars != settings.vars or settings.has_extra_vars:
        return None
    macros = ProjectFiles.of(settings).macros_digest()
    place = digest(str(settings.project_dir), str(settings.working_dir), macros)
    folder = settings.state_dir
    if settings.project_name or settings.job:
        folder = folder / "parse_caches" / f"{settings.project_name or ''}.{settings.job or ''}"
    return folder / f"partial_parse.{place[:12]}.msgpack"


def remove_abandoned(settings: Settings, archive: Archive) -> None:
    for folder in work_folder(settings, "").glob("*"):
        if not archive.leases.is_live(folder.name) and archive.envelope(folder.name) is None:
            shutil.rmtree(folder, ignore_errors=True)
