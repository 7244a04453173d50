"""Commands that answer from the archive: runs, logs and show."""

from enum import StrEnum
from typing import Annotated

import typer

from dbt_obs_dagster.answers.history.attempts import ArchivedAttempts, of_job
from dbt_obs_dagster.answers.history.compiled import compiled_sql
from dbt_obs_dagster.answers.history.logs import log_of, without_values
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.cli.answers.history_text import (
    print_attempts,
    print_log,
    print_rows,
    print_sql,
)
from dbt_obs_dagster.cli.output import AsJson, Project, Target, note, print_json
from dbt_obs_dagster.cli.state import recorded_settings
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.domain.targets import choose
from dbt_obs_dagster.domain.text import counted
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.projects import recorded_name

_RUN = "The start of an attempt's or a Dagster run's id. Default: the last."


class Status(StrEnum):
    running = "running"
    success = "success"
    failed = "failed"
    canceled = "canceled"
    killed = "killed"
    timed_out = "timed_out"


def runs(
    job: Annotated[str | None, typer.Option(help="Only this job, or `ingested`.")] = None,
    status: Annotated[
        list[Status] | None, typer.Option(help="Only this status. May be repeated.")
    ] = None,
    project: Annotated[str | None, typer.Option(help="Only this dbt project.")] = None,
    target: Annotated[str | None, typer.Option(help="Only this dbt target.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most attempts to list.")] = 20,
    as_json: AsJson = False,
) -> None:
    settings = recorded_settings()
    history = _history(settings)
    found = choose(history.attempts, recorded_name(settings, project), target)
    found = of_job(found, job) if job else found
    found = [attempt for attempt in found if not status or attempt.status in status]
    if as_json:
        print_json(found[:limit])
    elif found:
        print_attempts(found[:limit], {attempt.scope for attempt in history.attempts})
        if len(found) > limit:
            note(f"These are the last {limit:,} of {len(found):,}. --limit shows more.")
    else:
        note("No attempt matches.")


def logs(
    run: Annotated[str | None, typer.Argument(help=_RUN)] = None,
    masked: Annotated[
        bool, typer.Option("--masked", help="Hide whatever may be a row's value.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    settings = recorded_settings()
    history = _history(settings)
    attempts = choose(history.attempts, None, None)[:1] if run is None else history.named(run)
    found = [log_of(settings, history.archive, attempt) for attempt in reversed(attempts)]
    found = [without_values(log, history.archive) for log in found] if masked else found
    if as_json:
        print_json(found)
    else:
        for log in found:
            print_log(log)


def show(
    node: Annotated[str, typer.Argument(help="A model, test or snapshot, or its file.")],
    run: Annotated[str | None, typer.Option(help=_RUN)] = None,
    rows: Annotated[
        bool, typer.Option("--rows", help="Fetch a sample of a test's failing rows instead.")
    ] = False,
    limit: Annotated[
        int | None, typer.Option(min=1, max=1000, help="Rows. Default: failing_rows.limit.")
    ] = None,
    project: Project = None,
    target: Target = None,
    as_json: AsJson = False,
) -> None:
    if limit and not rows:
        raise InputError("--limit is for --rows.")
    settings = recorded_settings()
    history = _history(settings)
    among = history.attempts if run is None else history.named(run)
    attempts = choose(among, recorded_name(settings, project), target)
    found = compiled_sql(settings, history, attempts, node)
    if rows:
        # Only this option needs the warehouse, which is slow to import.
        from dbt_obs_dagster.answers.history.rows import failing_rows  # noqa: PLC0415

        sample = failing_rows(settings, history.archive, found, limit, as_it_was=run is not None)
        print_json(sample) if as_json else print_rows(sample)
    elif as_json:
        print_json(found)
    else:
        print_sql(found)
    raise typer.Exit(int(found.sql is None))


def _history(settings: Settings) -> ArchivedAttempts:
    history = ArchivedAttempts(Archive(settings))
    if damaged := history.damaged_ids():
        note(f"Warning: left out {counted(len(damaged), 'damaged bundle')}. See `dbt-obs status`.")
    return history
