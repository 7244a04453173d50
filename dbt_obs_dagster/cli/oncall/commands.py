"""The commands alerts, mute, unmute and reliability."""

import getpass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from dbt_obs_dagster.cli.answers.health import Project, Target
from dbt_obs_dagster.cli.output import AsJson, note, print_json
from dbt_obs_dagster.cli.state import recorded_settings, settings_for_reading, warn_of_archive
from dbt_obs_dagster.domain.errors import InputError, did_you_mean
from dbt_obs_dagster.domain.text import counted, printable

if TYPE_CHECKING:
    from dbt_obs_dagster.archive.archive import Archive
    from dbt_obs_dagster.settings import Settings

By = Annotated[str | None, typer.Option(help="Who is doing this. Default: your login name.")]
_SELECTION = "Models, tests or sources as in dbt, or domain:NAME, job:NAME or '*'."

alerts = typer.Typer(name="alerts", help="List open incidents, who was told, and mutes.")


@alerts.callback(invoke_without_command=True)
def list_alerts(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand:
        return
    from dbt_obs_dagster.alerts.oncall.board import board_of
    from dbt_obs_dagster.alerts.stored_state import StoredAlerts
    from dbt_obs_dagster.archive.archive import Archive
    from dbt_obs_dagster.cli.oncall.text import print_board

    archive = Archive(recorded_settings())
    board = board_of(StoredAlerts(archive).state, datetime.now(UTC))
    print_json(board) if as_json else print_board(board)
    if unread := archive.waiting(archive.to_alert):
        note(f"Not read yet: {counted(len(unread), 'attempt')}. `dbt-obs record` does that.")


@alerts.command("test")
def send_trials(
    channel: Annotated[str | None, typer.Argument(help="Default: every channel.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send one message to each channel. A page is resolved at once."""
    from dbt_obs_dagster.alerts.oncall.trial import try_channels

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
    from dbt_obs_dagster.answers.reliability.digest import compose_digests
    from dbt_obs_dagster.channels.file import body_text
    from dbt_obs_dagster.domain.alerts import Message
    from dbt_obs_dagster.domain.errors import EmptyStoreError
    from dbt_obs_dagster.store.store import read_store

    settings = settings_for_reading()
    if domain not in settings.domains:
        raise InputError(f"There is no domain {domain!r}.{did_you_mean(domain, settings.domains)}")
    with read_store(settings).reader() as reader:
        digests = compose_digests(settings, reader, [domain], datetime.now(UTC))
    if not digests:
        raise EmptyStoreError("Nothing has been recorded yet. Run `dbt-obs run all`.")
    covers, items = digests[domain]
    print(body_text(Message("", covers, tuple(items))))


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
    """Silence some alerts for a while. The problems stay visible, and their recovery is told."""
    from dbt_obs_dagster.alerts.oncall import muting
    from dbt_obs_dagster.alerts.rules.mutes.mute import parse_length
    from dbt_obs_dagster.archive.archive import Archive
    from dbt_obs_dagster.cli.oncall.text import print_new_mute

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
    """End a mute early. What is still wrong is alerted at once."""
    from dbt_obs_dagster.alerts.oncall import muting
    from dbt_obs_dagster.archive.archive import Archive

    if bool(selection) == everything:
        raise InputError("Give either a selection or --all. `dbt-obs alerts` lists the mutes.")
    settings = recorded_settings()
    archive, typed = Archive(settings), " ".join(selection) if selection else None
    done = muting.unmute(settings, archive, typed, _who(by), datetime.now(UTC))
    print(printable("\n".join(done) or "Nothing is muted."))
    _send(settings, archive)


def _who(given: str | None) -> str:
    try:
        return getpass.getuser() if given is None else given
    except (KeyError, OSError):
        raise InputError("This process has no login name. Say who you are with --by.") from None


def _send(settings: "Settings", archive: "Archive") -> None:
    from dbt_obs_dagster.alerts.sweep import sweep

    if complaint := sweep(settings, archive, lambda text, _: print(text)).complaint:
        note(f"Warning: {complaint}")


def reliability(
    days: Annotated[int, typer.Option(min=1, max=3650, help="Times 24 hours, up to now.")] = 7,
    domain: Annotated[str | None, typer.Option(help="Only this domain.")] = None,
    project: Project = None,
    target: Target = None,
    as_json: AsJson = False,
) -> None:
    """Show builds on time, incidents and time to recover by domain, against the period before."""
    from msgspec import structs

    from dbt_obs_dagster.answers.reliability.reading import read_reliability
    from dbt_obs_dagster.cli.oncall.text import print_reliability
    from dbt_obs_dagster.costs.rules.totals import Period
    from dbt_obs_dagster.settings.projects import recorded_name
    from dbt_obs_dagster.store.marts.reading import choose, read_target_health, shown_together
    from dbt_obs_dagster.store.store import read_store

    settings, period = settings_for_reading(), Period(days, datetime.now(UTC))
    with read_store(settings).reader() as reader:
        targets = read_target_health(reader, settings)
        shown = shown_together(choose(targets, recorded_name(settings, project), target))
        found = read_reliability(settings, reader, {own.scope for own in shown}, period)
    if domain is not None:
        known = {row.domain: row for row in found.domains if row.domain}
        if domain not in known:
            hint = did_you_mean(domain, known)
            raise InputError(f"No domain {domain!r} is recorded in {period.words}.{hint}")
        found = structs.replace(found, total=known[domain], domains=[known[domain]])
    if as_json:
        print_json(found)
    else:
        print_reliability(found, "; ".join(own.title for own in shown), period)
    warn_of_archive(settings)
