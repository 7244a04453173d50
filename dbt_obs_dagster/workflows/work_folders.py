"""dbt's target folders: one for each lease holder, in the state folder, gone when it is done."""

import shutil
from pathlib import Path

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io.command import Command
from dbt_obs_dagster.settings import Settings


def work_folder(settings: Settings, holder: str) -> Path:
    return settings.state_dir / "work" / holder


def parse_cache(settings: Settings, command: Command) -> Path | None:
    """Other vars force a full parse, whose result would spoil the cache for scheduled runs."""
    return settings.state_dir / "partial_parse.msgpack" if command.vars == settings.vars else None


def remove_abandoned(settings: Settings, archive: Archive) -> None:
    for folder in work_folder(settings, "").glob("*"):
        if not archive.leases.is_live(folder.name) and archive.envelope(folder.name) is None:
            shutil.rmtree(folder, ignore_errors=True)
