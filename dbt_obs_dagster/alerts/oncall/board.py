"""The open incidents and the mutes, as commands and the report show them."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from dbt_obs_dagster.alerts.rules.incidents import Incident
from dbt_obs_dagster.alerts.rules.mutes.mute import Mute
from dbt_obs_dagster.alerts.rules.problems import Change
from dbt_obs_dagster.alerts.rules.state import AlertState
from dbt_obs_dagster.domain.text import moment


class Waiting(Struct, frozen=True):
    """A message in the outbox. A channel of None is the default channel."""

    channel: str | None
    error: str | None


class OpenIncident(Struct, frozen=True, kw_only=True):
    incident_id: str
    project_name: str | None
    target_name: str | None
    kind: str
    # A node's id, or a job's name.
    subject: str
    summary: str
    domains: tuple[str, ...]
    owners: tuple[str, ...]
    opened_at: datetime
    last_attempt_id: str | None
    told_at: datetime | None
    told: list[str]
    waiting: list[Waiting]
    muted_until: datetime | None
    change: Change | None

    @property
    def told_words(self) -> str:
        when = f" at {moment(self.told_at)}" if self.told_at else ""
        waiting = ", ".join(w.channel or "the default channel" for w in self.waiting)
        parts = [
            f"sent to {', '.join(self.told)}{when}" if self.told else "nobody was told",
            waiting and f"waiting for {waiting}",
            self.muted_until and f"muted until {moment(self.muted_until)}",
        ]
        return f"Open since {moment(self.opened_at)}; " + "; ".join(str(p) for p in parts if p)


class ActiveMute(Struct, frozen=True, kw_only=True):
    selection: str
    kinds: tuple[str, ...]
    project_name: str | None
    target_name: str | None
    muted_by: str
    reason: str
    since: datetime
    until: datetime
    # The summaries of the open incidents that it covers.
    open_problems: list[str]
    sentence: str


class Board(Struct, frozen=True):
    """`dbt-obs alerts --json` prints these fields unchanged."""

    incidents: list[OpenIncident]
    mutes: list[ActiveMute]
    waiting: list[Waiting]


def board_of(state: AlertState, now: datetime) -> Board:
    incidents = [_incident(state, incident, now) for incident in _standing_alone(state)]
    return Board(
        sorted(incidents, key=lambda incident: (incident.opened_at, incident.summary)),
        [shown_mute(state, mute) for mute in state.mutes if mute.until > now],
        [Waiting(notice.channel or None, notice.error) for notice in state.outbox],
    )


def _standing_alone(state: AlertState) -> Iterator[Incident]:
    return (incident for scope in state.scopes.values() for incident in scope.standing_alone)


def _incident(state: AlertState, incident: Incident, now: datetime) -> OpenIncident:
    problem, opened = incident.problem, incident.opened
    mute = state.mute_of(problem, opened)
    return OpenIncident(
        incident_id=incident.incident_id,
        project_name=opened.project,
        target_name=opened.target,
        kind=problem.kind,
        subject=problem.subject,
        summary=problem.summary,
        domains=problem.domains,
        owners=problem.owners,
        opened_at=opened.at,
        last_attempt_id=(incident.latest or opened).attempt_id,
        told_at=incident.told_at,
        told=list(dict.fromkeys(thread.channel for thread in incident.threads)),
        waiting=[
            Waiting(notice.channel or None, notice.error)
            for notice in state.alarms_in(opened)
            if any(other.key == problem.key for other in notice.problems)
        ],
        muted_until=mute.until if mute and mute.until > now else None,
        change=problem.change,
    )


def shown_mute(state: AlertState, mute: Mute) -> ActiveMute:
    return ActiveMute(
        selection=mute.selection,
        kinds=mute.kinds,
        project_name=mute.project,
        target_name=mute.target,
        muted_by=mute.muted_by,
        reason=mute.reason,
        since=mute.since,
        until=mute.until,
        open_problems=[
            i.problem.summary for i in _standing_alone(state) if mute.covers(i.problem, i.opened)
        ],
        sentence=f"{mute.what} is muted {mute.words}",
    )
