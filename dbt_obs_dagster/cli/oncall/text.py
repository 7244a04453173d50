"""Incidents, mutes and what changed, as text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from dbt_obs_dagster.cli.output import say
from dbt_obs_dagster.domain.project.graph import node_from_id
from dbt_obs_dagster.domain.text import counted, listed

if TYPE_CHECKING:
    from dbt_obs_dagster.alerts.oncall.board import ActiveMute, Board
    from dbt_obs_dagster.answers.on_call import OnCall

_MOST_INCIDENTS = 50
_MOST_MODELS = 5


def print_board(board: "Board") -> None:
    count = len(board.incidents)
    say(f"{counted(count, 'open incident')}." if count else "No incident is open.")
    for incident in board.incidents[-_MOST_INCIDENTS:]:
        where = [
            ", ".join(incident.domains),
            incident.project_name,
            incident.target_name and f"target {incident.target_name}",
        ]
        place = ", ".join(filter(None, where))
        say("", f"- {incident.summary}" + f" ({place})" * bool(place), f"  {incident.told_words}")
        if incident.owners:
            say(f"  Owners: {listed(incident.owners, 10)}")
        if incident.change:
            say(*(f"  {line}" for line in (incident.change.summary, *incident.change.data)))
    if count > _MOST_INCIDENTS:
        say("", f"… and {count - _MOST_INCIDENTS:,} older: see --json.")
    print_mutes(board.mutes)
    if board.waiting:
        errors = dict.fromkeys(f" {waiting.error}." for waiting in board.waiting if waiting.error)
        say("", f"{counted(len(board.waiting), 'message')} in the outbox.{''.join(errors)}")


def print_mutes(mutes: "Sequence[ActiveMute] | None") -> None:
    if mutes:
        say("", "Muted:")
    for mute in mutes or ():
        say(f"- {mute.sentence}", *_open_under(mute, "  "))


def _open_under(mute: "ActiveMute", indent: str = "") -> list[str]:
    return [f"{indent}Open: {listed(tuple(mute.open_problems), 5)}"] if mute.open_problems else []


def print_new_mute(mute: "ActiveMute", subjects: frozenset[str] | None) -> None:
    kinds = Counter(node_from_id(subject).resource_type for subject in subjects or ())
    nodes = [counted(n, kind.replace("_", " ")) for kind, n in sorted(kinds.items()) if kind]
    names = sorted(subject for subject in subjects or () if not node_from_id(subject).resource_type)
    say(mute.sentence, f"It covers {', '.join(nodes + names) or 'everything'}.", *_open_under(mute))


def on_call_facts(found: "OnCall | None") -> Iterator[tuple[str, list[str]]]:
    """Yields the lines that `why` adds, under their labels."""
    if found is None:
        yield "Incident", ["unknown: the archive cannot be read"]
        return
    if change := found.change:
        diff = [f"| {line}" for line in (change.diff or "").splitlines()]
        yield "What changed", [change.summary, *diff]
        yield "Data above", list(change.data)
        yield "Commit", list(filter(None, [change.commit]))
    for incident in found.incidents[:_MOST_MODELS]:
        yield "Incident", [incident.summary, incident.told_words]
    yield "Muted", [mute.sentence for mute in found.mutes]
