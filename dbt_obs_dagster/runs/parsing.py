"""Has dbt parse the project, and list what each selection matches."""

import os
import shutil
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.dbt_io.artifacts import MANIFEST, file_name, read_artifact
from dbt_obs_dagster.dbt_io.command import Command, Selection
from dbt_obs_dagster.dbt_io.manifests.manifest import split_manifest
from dbt_obs_dagster.dbt_io.process import PARTIAL_PARSE, DbtProcess
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.runs.attempts.work_folders import leased_folder, parse_cache
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile

# Each listing is a dbt process that holds the whole manifest in memory.
_LISTINGS_AT_ONCE = min(os.cpu_count() or 1, 4)


def parse(
    settings: Settings,
    archive: Archive,
    selections: Mapping[str, Selection],
    extra_vars: Mapping[str, Any] | None = None,
) -> tuple[bytes, dict[str, events.ListResult]]:
    """Returns the manifest, and the nodes that dbt lists for each selection.

    Parsing does not connect to the warehouse.
    """
    settings = settings.with_vars(extra_vars or {})
    profile = Profile.of(settings)
    profile.require()
    variables = settings.vars
    distinct = list(dict.fromkeys(selections.values()))
    listings = [Command.listing(selection, variables) for selection in distinct]
    # `dbt ls` writes the manifest too, so the first listing does the parse.
    first = listings[0] if listings else Command("parse", vars=variables)
    cache = parse_cache(settings, first)
    with leased_folder(settings, archive, "parsing the project") as (_, folder):
        dbt = DbtProcess.of(first, profile, folder, cache)
        error, manifest = dbt.run(), folder / file_name(MANIFEST)
        if error and not (dbt.listed and manifest.exists()):
            raise InputError(error)
        listed = [dbt.listed] if dbt.listed else []
        for start in range(1, len(listings), _LISTINGS_AT_ONCE):
            some = listings[start : start + _LISTINGS_AT_ONCE]
            listed += _list(profile, some, folder / str(start), cache or folder / PARTIAL_PARSE)
        document = read_artifact(manifest, dbt.scrubber).document
    by_selection = dict(zip(distinct, listed, strict=True))
    return split_manifest(document).project, {k: by_selection[s] for k, s in selections.items()}


def _list(
    profile: Profile, listings: list[Command], top: Path, parsed: Path
) -> list[events.ListResult]:
    """Runs listings side by side, each from its own copy of the partial parse."""
    with ExitStack() as stack:
        running = []
        for number, command in enumerate(listings):
            (folder := top / str(number)).mkdir(parents=True)
            with suppress(FileNotFoundError):
                shutil.copyfile(parsed, folder / PARTIAL_PARSE)
            running.append(dbt := DbtProcess.of(command, profile, folder))
            stack.callback(dbt.stop)
            dbt.begin()
        listed = []
        for dbt in running:
            error = dbt.run()
            if dbt.listed is None:
                raise InputError(error)
            listed.append(dbt.listed)
        return listed
