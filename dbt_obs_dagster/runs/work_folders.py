"""dbt's target folders: one for each lease holder, in the state folder, gone when it is done."""

import hashlib
import shutil
from pathlib import Path

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io.command import Command
from dbt_obs_dagster.settings import Settings


def work_folder(settings: Settings, holder: str) -> Path:
    return settings.state_dir / "work" / holder


def parse_cache(settings: Settings, command: Command) -> Path | None:
    """dbt's partial parse, which holds absolute paths, so each place of the project has its own.

    Other vars force a full parse, whose result would spoil the cache for scheduled runs.
    """
    if command.vars != settings.vars:
        return None
    place = hashlib.sha256(f"{settings.project_dir} {settings.working_dir}".encode()).hexdigest()
    return settings.state_dir / f"partial_parse.{place[:12]}.msgpack"


def remove_abandoned(settings: Settings, archive: Archive) -> None:
    for folder in work_folder(settings, "").glob("*"):
        if not archive.leases.is_live(folder.name) and archive.envelope(folder.name) is None:
            shutil.rmtree(folder, ignore_errors=True)
