"""Commands for operators: launch and retry."""

from typing import Annotated

import typer

from dbt_obs_dagster.cli.runs import foreground, report_and_record

Phrase = Annotated[
    str, typer.Option("--confirm", help="The phrase that a refused full refresh printed.")
]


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
) -> None:
    """Run one dbt command through the manual job, then record and alert."""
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
    with foreground() as dagster:
        report_and_record(dagster, [dagster.launch(config)])


def retry(
    run: Annotated[
        str | None,
        typer.Argument(help="The start of a Dagster run's or an attempt's id. Default: the last."),
    ] = None,
    confirm: Phrase = "",
) -> None:
    """Run again only what failed, was interrupted or was blocked in a run."""
    with foreground() as dagster:
        if finished := dagster.retry(run, confirm):
            report_and_record(dagster, [finished])
    print("That run succeeded, so there is nothing to retry.")
