"""The command `monitor`: today's anomalies, one table's monitors, accepting, and replays."""

from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import asdict
from pydantic import ValidationError

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.cli.answers.monitors_text import (
    print_gaps,
    print_listed,
    print_replay,
    print_watched,
)
from dbt_obs_dagster.cli.output import AsJson, Project, note, print_json, say
from dbt_obs_dagster.cli.state import recorded_settings
from dbt_obs_dagster.domain.errors import InputError, ObsError
from dbt_obs_dagster.domain.targets import choose, title_of
from dbt_obs_dagster.domain.text import counted
from dbt_obs_dagster.monitors.listing import Listed, find_table, todays_anomalies
from dbt_obs_dagster.monitors.rules.results import Standing
from dbt_obs_dagster.monitors.stored import standings
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.projects import recorded_name
from dbt_obs_dagster.settings.sections.sources import CsvFormat

_REPLAY = "Replay"


class Sensitivity(StrEnum):
    low = "low"
    medium = "medium"
    high = "high"


def monitor(
    table: Annotated[str | None, typer.Argument(help="Show this table's monitors.")] = None,
    accept: Annotated[
        bool, typer.Option("--accept", help="Take the table's anomalies as its new normal.")
    ] = False,
    only: Annotated[
        str | None, typer.Option(help="With --accept: only this monitor, such as volume.")
    ] = None,
    not_watched: Annotated[
        bool, typer.Option("--not-watched", help="List all that is not watched, and why.")
    ] = False,
    project: Project = None,
    target: Annotated[str | None, typer.Option(help="Only this dbt target.")] = None,
    replay: Annotated[
        Path | None,
        typer.Option(help="Judge a CSV file with the header at,value.", rich_help_panel=_REPLAY),
    ] = None,
    sensitivity: Annotated[
        Sensitivity | None, typer.Option(help="Default: medium.", rich_help_panel=_REPLAY)
    ] = None,
    timestamp_format: Annotated[
        str | None, typer.Option(help="Such as '%d/%m/%Y %H:%M'.", rich_help_panel=_REPLAY)
    ] = None,
    decimal_separator: Annotated[
        str | None, typer.Option(help="A point or a comma.", rich_help_panel=_REPLAY)
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(help="Default: utf-8.", rich_help_panel=_REPLAY)
    ] = None,
    as_json: AsJson = False,
) -> None:
    csv = {"timestamp_format": timestamp_format, "decimal_separator": decimal_separator}
    given = {name: value for name, value in (csv | {"encoding": encoding}).items() if value}
    if replay:
        if table or accept or only or not_watched or project or target:
            raise InputError("--replay judges a file, so it takes no table, project or target.")
        return _replay(replay, given, sensitivity or Sensitivity.medium, as_json)
    if given or sensitivity:
        raise InputError("That option is for --replay. A table's sensitivity is in the settings.")
    if (accept and (not_watched or not table)) or (only and not accept):
        raise InputError("Name what to accept: dbt-obs monitor --accept TABLE [--only MONITOR].")

    settings = recorded_settings()
    archive = Archive(settings)
    chosen = standings(archive)
    chosen = choose(chosen, recorded_name(settings, project), target) if chosen else []
    if as_json and not any(own.results for own in chosen):
        note("No table is monitored yet, so this says nothing of the data.")
    if table and accept:
        return _accept(settings, archive, chosen, table, only, as_json)
    places = find_table(chosen, table) if table else []
    gaps = [
        (own, gap)
        for own in chosen
        for node_id, some in own.gaps.items()
        if not table or any(own is other and node_id == node.node_id for other, node in places)
        for gap in some
    ]
    if not_watched:
        if as_json:
            return print_json([own.place | asdict(gap) for own, gap in gaps])
        return print_gaps([gap for _, gap in gaps], is_whole=True)
    found = [Listed(own, r) for own, node in places for r in own.results.get(node.node_id, ())]
    found = found if table else todays_anomalies(chosen, datetime.now(UTC))
    if as_json:
        return print_json([listed.as_json() for listed in found])
    print_listed(found)
    if not table:
        is_off = not any(own.table_state.enabled for own in settings.projects or [settings])
        print_watched(chosen, has_anomalies=bool(found), is_off=is_off)
    return print_gaps([gap for _, gap in gaps], is_whole=False)


def _accept(
    settings: Settings,
    archive: Archive,
    chosen: list[Standing],
    table: str,
    only: str | None,
    as_json: bool,
) -> None:
    # Only this option and --replay need NumPy, which is slow to import.
    from dbt_obs_dagster.monitors.accepting import accept_anomalies  # noqa: PLC0415

    places = [
        (standing, node)
        for standing, node in find_table(chosen, table)
        if any(
            r.is_anomaly and only in (None, r.monitor)
            for r in standing.results.get(node.node_id, ())
        )
    ]
    if not places:
        kind = f"{only} anomaly" if only else "anomaly"
        raise ObsError(f"{table} has no {kind} to accept. See `dbt-obs monitor {table}`.")
    if len(places) > 1:
        titles = "; ".join(title_of(standing.scope) for standing, _ in places)
        raise InputError(f"{table} has anomalies in: {titles}. Give --project or --target.")
    [(standing, node)] = places
    standing, accepted = accept_anomalies(settings, archive, standing.scope, node.node_id, only)
    if as_json:
        print_json([Listed(standing, anomaly, datetime.now(UTC)).as_json() for anomaly in accepted])
    else:
        for anomaly in accepted:
            say(f"Accepted: {anomaly.name} {anomaly.found}.")


def _replay(file: Path, given: dict[str, str], sensitivity: Sensitivity, as_json: bool) -> None:
    from dbt_obs_dagster.monitors.rules.replay import replay  # noqa: PLC0415
    from dbt_obs_dagster.monitors.series_file import read_series  # noqa: PLC0415

    try:
        csv = CsvFormat.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        option = str(first["loc"][0]).replace("_", "-")
        raise InputError(f"--{option}: {first['msg'].removeprefix('Value error, ')}") from None
    points, empty = read_series(file, csv)
    if empty:
        note(f"Left out {counted(empty, 'row')} with no value.")
    judged = replay(points, sensitivity.value)
    if as_json:
        print_json(judged)
    else:
        print_replay(judged)
