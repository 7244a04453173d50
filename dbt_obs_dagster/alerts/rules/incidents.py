"""Incidents, and the notices that tell of them. They are stored, so only add fields to them."""

import hashlib
from datetime import datetime

from msgspec import Struct

from dbt_obs_dagster.alerts.rules.problems import Problem, told_by_a_hold
from dbt_obs_dagster.domain.alerts import Item, NoticeKind, Origin


class Thread(Struct, frozen=True):
    """The channel in which a domain was alerted to an incident.

    `ref` identifies the message to reply to, if the channel has such a thing.
    """

    domain: str | None
    channel: str
    ref: str | None = None


class Incident(Struct, kw_only=True, omit_defaults=True):
    problem: Problem
    seen_at: datetime
    notified_at: datetime
    threads: list[Thread] = []
    # Where it was first seen, and where last if it was seen again.
    opened: Origin
    latest: Origin | None = None
    told_at: datetime | None = None
    was_muted: bool = False
    # Counts the changes that `fct_incidents` shows. `logged` is the last one that was queued.
    revision: int = 1
    logged: int = 0

    @property
    def incident_id(self) -> str:
        named = f"{self.opened.scope} {self.problem.key} {self.opened.at.isoformat()}"
        return hashlib.sha256(named.encode()).hexdigest()[:20]


class ClosedIncident(Struct, frozen=True):
    incident: Incident
    at: datetime
    # The recovery's words, or None if another problem took its place.
    resolution: str | None


class Notice(Struct, kw_only=True, omit_defaults=True):
    """One message for one channel."""

    notice_id: str
    kind: NoticeKind
    origin: Origin
    created_at: datetime
    domain: str | None
    channel: str
    problems: list[Problem] = []
    # Failures in other domains that block this domain's models.
    blockers: list[Problem] = []
    # Problems that recovered in an attempt that also had failures. A notice of kind `recovery`
    # lists its recovered problems in `problems` instead.
    recovered: list[Problem] = []
    # The domain's other open problems, so that a recovery is not taken for an all-clear.
    still_open: list[Problem] = []
    notes: list[str] = []
    # The content of a digest.
    figures: list[Item] = []
    reply_to: str | None = None
    redirected: str | None = None
    tries: int = 0
    error: str | None = None
    not_before: datetime | None = None
    was_shown: bool = False

    @property
    def is_alarm(self) -> bool:
        """Whether it reports open problems, and so is pointless once they are over or muted."""
        return self.kind in ("failure", "reminder", "blocked")


class TargetIncidents(Struct, kw_only=True):
    """The open incidents of one project and target, by their problems' keys."""

    incidents: dict[str, Incident] = {}

    @property
    def problems(self) -> list[Problem]:
        return [incident.problem for incident in self.incidents.values()]

    @property
    def standing_alone(self) -> list[Incident]:
        """A hold stands for its source's trouble, unless that had an alert of its own before."""
        told = told_by_a_hold(self.problems)
        return [own for key, own in self.incidents.items() if own.threads or key not in told]
