"""Commands that run jobs: run, record, launch, rollback and retry."""

from contextlib import suppress
from typing import Annotated

import typer

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.health import discard_damaged
from dbt_obs_dagster.cli.catalog import publish
from dbt_obs_dagster.cli.output import complain, note
from dbt_obs_dagster.cli.state import project_settings, recorded_settings, warn_of_archive
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.statuses import ROLLBACK
from dbt_obs_dagster.orchestration.foreground import FinishedRun, Foreground
from dbt_obs_dagster.runs.launch import PHRASE_LINE, ROLLBACK_PHRASE_LINE
from dbt_obs_dagster.runs.project import restore_last_parse
from dbt_obs_dagster.store.load import retry_set_aside

Project = Annotated[str | None, typer.Option(help="The project, if the settings have several.")]
Phrase = Annotated[
    str, typer.Option("--confirm", help="The phrase that the same command printed without it.")
]
NoHold = Annotated[
    bool, typer.Option("--no-hold", help="Build the models that `hold` would keep from bad input.")
]


def run(
    job: Annotated[
        str,
        typer.Argument(help="A cadence such as hourly, a lane, all, source_freshness or docs."),
    ],
    project: Project = None,
    no_reuse: Annotated[
        bool, typer.Option("--no-reuse", help="Build everything, even with `reuse: skip`.")
    ] = False,
    no_hold: NoHold = False,
) -> None:
    if job == "record":
        record()
        return
    if job == "catalog":
        publish()
        return
    with Foreground.open(project_settings()) as dagster:
        report_and_record(dagster, dagster.run(job, project, reuse=not no_reuse, hold=not no_hold))


def report_and_record(dagster: Foreground, finished: list[FinishedRun]) -> None:
    """Exits with the runs' own status, which a problem in recording never changes."""
    for ended in finished:
        name = f"{ended.job} (run {ended.run_id[:8]})"
        error, marker, phrase = (ended.error or "").partition(f"\n{PHRASE_LINE}")
        error, _, of_rollback = error.partition(f"\n{ROLLBACK_PHRASE_LINE}")
        if error:
            complain(f"{name} did not succeed: {error}")
        else:
            print(f"{name} succeeded.", flush=True)
        if marker:
            # The phrase goes to standard output, where a script can pick it up.
            print(PHRASE_LINE + phrase, flush=True)
        elif of_rollback:
            print(f"--confirm {of_rollback}", flush=True)
    try:
        troubles = dagster.record_and_alert()
    except OSError as error:
        troubles = [str(error)]
    if troubles:
        note("\n".join(f"Warning: {trouble}" for trouble in troubles))
        note("Nothing is lost: `dbt-obs record` catches up.")
    raise typer.Exit(max(ended.exit_code for ended in finished))


def record(
    retry: Annotated[
        bool, typer.Option("--retry", help="Also try the bundles that were set aside.")
    ] = False,
    discard: Annotated[
        bool, typer.Option("--discard", help="Delete the damaged files that were set aside.")
    ] = False,
) -> None:
    settings = recorded_settings()
    archive = Archive(settings)
    for file in discard_damaged(archive) if discard else ():
        note(f"Discarded the damaged copy of {file}.")
    if retry:
        retry_set_aside(archive)
    # A project that cannot be read must not keep earlier attempts from being recorded.
    with suppress(ObsError):
        restore_last_parse(settings, archive)
    with Foreground.open(settings) as dagster:
        if troubles := dagster.record_and_alert():
            raise ObsError("\n".join(troubles))
    aside = archive.set_aside.attempt_ids()
    print(
        f"Recorded, except for {len(aside)} set aside." if aside else "Every attempt is recorded."
    )
    warn_of_archive(settings)


def launch(
    select: Annotated[
        list[str] | None, typer.Option("--select", "-s", help="A dbt selection. May be repeated.")
    ] = None,
    command: Annotated[
        str,
        typer.Option(
            help="run, build, test, seed, snapshot, compile, source freshness, docs generate or "
            "run-operation."
        ),
    ] = "run",
    exclude: Annotated[list[str] | None, typer.Option(help="A selection to leave out.")] = None,
    dbt_vars: Annotated[str, typer.Option("--vars", help="dbt vars, as YAML or JSON.")] = "",
    warn_error: Annotated[bool, typer.Option("--warn-error", help="Fail on warnings.")] = False,
    fail_fast: Annotated[bool, typer.Option(help="Stop at the first failure.")] = True,
    full_refresh: Annotated[
        bool, typer.Option("--full-refresh", help="Rebuild from nothing. Takes two launches.")
    ] = False,
    confirm: Phrase = "",
    threads: Annotated[int | None, typer.Option(help="dbt's threads.")] = None,
    event_time_start: Annotated[str, typer.Option(help="A microbatch backfill's start.")] = "",
    event_time_end: Annotated[str, typer.Option(help="Where it stops short.")] = "",
    macro: Annotated[str, typer.Option(help="For run-operation: a listed macro.")] = "",
    args: Annotated[str, typer.Option(help="The macro's arguments, as YAML or JSON.")] = "",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would run.")] = False,
    reason: Annotated[str, typer.Option(help="Why, for the record.")] = "",
    no_hold: NoHold = False,
    project: Project = None,
) -> None:
    config = {
        "dbt_command": command,
        "select": " ".join(select or ()),
        "exclude": " ".join(exclude or ()),
        "vars": dbt_vars,
        "warn_error": warn_error,
        "fail_fast": fail_fast,
        "full_refresh": full_refresh,
        "confirm_full_refresh": confirm,
        "threads": threads,
        "event_time_start": event_time_start,
        "event_time_end": event_time_end,
        "macro": macro,
        "args": args,
        "dry_run": dry_run,
        "reason": reason,
    }
    with Foreground.open(project_settings()) as dagster:
        report_and_record(dagster, [dagster.launch(config, project, hold=not no_hold)])


def rollback(
    model: Annotated[str, typer.Argument(help="A model, seed or snapshot in `audit.select`.")],
    confirm: Phrase = "",
    reason: Annotated[str, typer.Option(help="Why, for the record.")] = "",
    project: Project = None,
) -> None:
    config = {
        "dbt_command": ROLLBACK,
        "select": model,
        "confirm_rollback": confirm,
        "reason": reason,
    }
    with Foreground.open(project_settings()) as dagster:
        report_and_record(dagster, [dagster.launch(config, project)])


def retry(
    run: Annotated[
        str | None,
        typer.Argument(help="The start of a Dagster run's or an attempt's id. Default: the last."),
    ] = None,
    confirm: Phrase = "",
) -> None:
    with Foreground.open(project_settings()) as dagster:
        if finished := dagster.retry(run, confirm):
            report_and_record(dagster, [finished])
    print("That run succeeded, so there is nothing to retry.")
