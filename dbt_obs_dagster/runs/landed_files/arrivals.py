"""Finds the files that have landed for a source, and loads them."""

import shutil
import tempfile
import time
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct
from upath import UPath

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.documents import Documents, Format
from dbt_obs_dagster.domain.errors import InputError, ObsError
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.runs.resources import database_resource
from dbt_obs_dagster.runs.rules.landed_files import Arrival, is_data_file
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.settings.sections.sources import Source
from dbt_obs_dagster.warehouses.adapters import ADAPTERS
from dbt_obs_dagster.warehouses.choose import warehouse_of

_FEW_FILES = 3


class HandledFile(Struct):
    source: str
    name: str
    at: datetime
    rows: int | None = None
    refusal: str | None = None
    # The Dagster runs that refused it. A retry of one of them tries the file again.
    refused_in: tuple[str, ...] = ()


def _handled(archive: Archive) -> Documents[HandledFile]:
    return archive.documents("arrivals", Format(HandledFile))


def _landing(source: Source) -> tuple[UPath, str]:
    """Returns the folder and pattern to search. `path` may be one file, or end in a pattern."""
    path = UPath(source.path)
    if any(character in path.name for character in "*?") or path.is_file():
        return path.parent, path.name
    return path, source.pattern


def waiting_files(
    archive: Archive, name: str, source: Source, *, settled: bool = True
) -> list[Arrival]:
    """Returns the landed files that have not been handled yet, oldest first.

    With `settled`, a file that may still be being written is left out.
    """
    landed, marks = _landed_files(name, source), _handled(archive)
    # The marks outlive their files, so listing them all pays only if many files are still there.
    handled = set(marks.names()) if len(landed) > _FEW_FILES else marks
    return [
        arrival
        for arrival in landed
        if arrival.arrival_id not in handled
        and (not settled or abs(time.time() - arrival.modified) >= source.settle_seconds)
    ]


def _landed_files(name: str, source: Source) -> list[Arrival]:
    folder, pattern = _landing(source)
    folder.fs.invalidate_cache()
    found = []
    for path in folder.glob(pattern):
        relative = path.path.removeprefix(folder.path).lstrip("/")
        try:
            if not is_data_file(relative) or not path.is_file():
                continue
            stat = path.stat()
        except FileNotFoundError:
            continue
        found.append(Arrival(name, relative, stat.st_size, stat.st_mtime))
    return sorted(found, key=_in_order_of_arrival)


def _in_order_of_arrival(arrival: Arrival) -> tuple[float, str]:
    return arrival.modified, arrival.name


def mark_handled(archive: Archive, arrival: Arrival, **outcome: Any) -> HandledFile:
    handled = HandledFile(arrival.source, arrival.name, datetime.now(UTC), **outcome)
    _handled(archive).put(arrival.arrival_id, handled)
    return handled


def _how_handled(archive: Archive, arrival: Arrival) -> HandledFile | None:
    # The mark's existence keeps the file from being handled twice, so a damaged mark is replaced
    # rather than removed.
    stand_in = HandledFile(arrival.source, arrival.name, datetime.now(UTC))
    return _handled(archive).get(arrival.arrival_id, stand_in=stand_in)


def _refused_files(
    archive: Archive, name: str, source: Source, runs: Collection[str]
) -> dict[Arrival, tuple[str, ...]]:
    """Maps each file that one of `runs` refused to all the runs that have refused it."""
    refused = {}
    for arrival in _landed_files(name, source) if runs else ():
        handled = _how_handled(archive, arrival)
        # Version 1 of the archive did not record which run refused a file.
        if handled and handled.refusal and set(handled.refused_in or runs).intersection(runs):
            refused[arrival] = handled.refused_in
        elif handled and handled.rows is not None and source.load == "replace":
            # The table now holds a newer file, which an older one must not replace.
            refused.clear()
    return refused


def load_waiting(
    settings: Settings,
    archive: Archive,
    table: Node,
    only: str | None = None,
    on_wait: Callable[[str], None] | None = None,
    *,
    run_id: str = "",
    retrying: Collection[str] = (),
) -> list[HandledFile]:
    """Loads the source's waiting files in order, or only the arrival `only`.

    Files that were refused in the runs listed in `retrying` are tried again too.

    A file that does not fit the table is marked as handled, with the reason for refusing it. After
    any other error the file stays waiting.
    """
    name, source = settings.dagster_name(table.label), settings.sources[table.label]
    profile = Profile.of(settings)
    load_file = _loader(settings, profile)
    done = []
    with archive.leases.hold(database_resource(settings), f"the load of {table.label}", on_wait):
        refused = _refused_files(archive, name, source, retrying)
        waiting = waiting_files(archive, name, source, settled=False)
        for arrival in sorted([*refused, *waiting], key=_in_order_of_arrival):
            if only not in (None, arrival.arrival_id):
                continue
            path = _landing(source)[0] / arrival.name
            # A private copy cannot change during the load, and its name is no glob pattern.
            with tempfile.TemporaryDirectory() as scratch:
                copy = Path(scratch, "file" + path.suffix.lower())
                with path.open("rb") as original, copy.open("wb") as out:
                    shutil.copyfileobj(original, out)
                try:
                    rows = load_file(table, source, arrival, copy)
                except InputError as error:
                    cause = profile.scrubber().text(str(error).replace(str(copy), path.name))
                    refusal = f"{path} was refused, and nothing was loaded from it: {cause}"
                    runs = (*refused.get(arrival, ()), run_id)
                    done.append(mark_handled(archive, arrival, refusal=refusal, refused_in=runs))
                else:
                    done.append(mark_handled(archive, arrival, rows=rows))
    return done


def _loader(
    settings: Settings, profile: Profile
) -> Callable[[Node, Source, Arrival, Path], int | None]:
    """Returns the loader for the warehouse where dbt reads its sources, wherever the store is."""
    from dbt_obs_dagster.runs.landed_files import into_warehouse as landing
    from dbt_obs_dagster.runs.landed_files.into_duckdb import load_file
    from dbt_obs_dagster.warehouses.duckdb.connection import database_file

    if warehouse := warehouse_of(profile, settings):
        return partial(landing.load_file, warehouse)
    if not (database := database_file(profile)):
        remote = ", ".join(adapter.title for adapter in ADAPTERS if adapter.warehouse)
        raise ObsError(
            f"Landed files load only into {remote} or a DuckDB file, and "
            f"target {profile.target_name!r} is none of those. Remove `load` from the source's "
            "settings, and load it with a tool of your own."
        )
    return partial(load_file, database, settings.lock_wait_seconds)
