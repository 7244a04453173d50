"""The commands alerts, mute and unmute."""

import getpass
from datetime import UTC, datetime
from typing import Annotated

import typer

from dbt_obs_dagster.alerts.oncall import muting
from dbt_obs_dagster.alerts.oncall.board import board_of
from dbt_obs_dagster.alerts.oncall.trial import try_channels
from dbt_obs_dagster.alerts.rules.mutes.mute import parse_length
from dbt_obs_dagster.alerts.stored_state import StoredAlerts
from dbt_obs_dagster.alerts.sweep import sweep
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.cli.oncall.text import print_board, print_new_mute
from dbt_obs_dagster.cli.output import AsJson, note, print_json, say
from dbt_obs_dagster.cli.state import recorded_settings
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.domain.text import counted, printable
from dbt_obs_dagster.settings import Settings

By = Annotated[str | None, typer.Option(help="Who is doing this. Default: your login name.")]
_SELECTION = "Models, tests or sources as in dbt, or domain:NAME, job:NAME or '*'."
alerts = typer.Typer()


@alerts.callback(invoke_without_command=True)
def list_alerts(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand:
        return
    archive = Archive(recorded_settings())
    state = StoredAlerts(archive).state
    board = board_of(state, datetime.now(UTC))
    print_json(board) if as_json else print_board(board)
    if unread := archive.waiting(archive.to_alert):
        note(f"Not read yet: {counted(len(unread), 'attempt')}. `dbt-obs record` does that.")
    elif not state.scopes:
        note("No run has been read for alerts yet, so this says nothing of the project's health.")


@alerts.command("test")
def send_trials(
    channel: Annotated[str | None, typer.Argument(help="Default: every channel.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send one message to each channel. A page is resolved at once."""
    trials = []
    for trial in try_channels(recorded_settings(), channel):
        trials.append(trial)
        if not as_json:
            outcome = "sent" if trial.sent else f"not sent. {trial.error}."
            print(printable(f"{trial.channel}: {outcome}"), flush=True)
    if as_json:
        print_json(trials)
    raise typer.Exit(int(not all(trial.sent for trial in trials)))


@alerts.command("digest")
def show_digest(domain: Annotated[str, typer.Argument(help="A domain in the settings.")]) -> None:
    """Print the weekly digest that a domain would get now. Nothing is sent."""
    # Only this subcommand needs the store, which is slow to import.
    from dbt_obs_dagster.cli.oncall.reliability import print_digest  # noqa: PLC0415

    print_digest(domain)


def mute(
    selection: Annotated[list[str], typer.Argument(help=_SELECTION)],
    length: Annotated[str, typer.Option("--for", help="Such as 30m, 4h, 2d or 1w; 90d at most.")],
    reason: Annotated[str, typer.Option(help="It is posted where the problem was alerted.")],
    kind: Annotated[
        list[str] | None,
        typer.Option(help="Only this kind of problem, such as test or anomalies. May be repeated."),
    ] = None,
    project: Annotated[str | None, typer.Option(help="Default: every project.")] = None,
    target: Annotated[str | None, typer.Option(help="Default: every target.")] = None,
    by: By = None,
) -> None:
    kinds = [name.strip() for given in kind or () for name in given.split(",")]
    request = muting.MuteRequest(
        " ".join(selection), parse_length(length), reason, _who(by), kinds, project, target
    )
    settings = recorded_settings()
    archive = Archive(settings)
    print_new_mute(*muting.mute(settings, archive, request, datetime.now(UTC)))
    _send(settings, archive)


def unmute(
    selection: Annotated[list[str] | None, typer.Argument(help=_SELECTION)] = None,
    everything: Annotated[bool, typer.Option("--all", help="End every mute.")] = False,
    by: By = None,
) -> None:
    if bool(selection) == everything:
        raise InputError("Give either a selection or --all. `dbt-obs alerts` lists the mutes.")
    settings = recorded_settings()
    archive, typed = Archive(settings), " ".join(selection) if selection else None
    done = muting.unmute(settings, archive, typed, _who(by), datetime.now(UTC))
    say("\n".join(done) or "Nothing is muted.")
    _send(settings, archive)


def _who(given: str | None) -> str:
    try:
        return getpass.getuser() if given is None else given
    except (KeyError, OSError):
        raise InputError("This process has no login name. Say who you are with --by.") from None


def _send(settings: Settings, archive: Archive) -> None:
    if complaint := sweep(settings, archive).complaint:
        note(f"Warning: {complaint}")
