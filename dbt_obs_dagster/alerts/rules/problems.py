"""Problems, the findings that open and clear them, and each domain's alert settings.

`Problem` is stored in the alert state, so only add to it.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Final

from msgspec import Struct

from dbt_obs_dagster.domain.alerts import ANOMALIES, Kind, Origin, Route, is_pager
from dbt_obs_dagster.domain.project.domains import DomainFallback, Domains
from dbt_obs_dagster.domain.project.graph import Graph

# Stands for the default channel, which is looked up in the settings when the notice is sent.
DEFAULT: Final = ""
TOLD_BY_A_HOLD: Final = ("stale", *ANOMALIES)


def problem_key(kind: Kind, subject: str, part: str = "") -> str:
    return f"{kind} {subject} {part}" if part else f"{kind} {subject}"


class Change(Struct, frozen=True, omit_defaults=True):
    """What differs between a node's last good build and the one that failed or was slow."""

    # False if nothing does, which points to the data.
    has_changed: bool
    summary: str
    # Who made the change and why, or else where the project was, in words.
    commit: str | None = None
    diff: str | None = None
    commit_id: str | None = None
    # If no code did, what changed in the data above it, or that nothing did.
    data: tuple[str, ...] = ()


class Reach(Struct, frozen=True):
    """The models and exposures downstream of a problem."""

    model_count: int
    # The first of them.
    models: tuple[str, ...]
    exposures: tuple[str, ...]


class Problem(Struct, frozen=True, kw_only=True, omit_defaults=True):
    kind: Kind
    # A node's id, or a job's name.
    subject: str
    name: str
    # The rest of a sentence that starts with `name`, such as "failed in some batches".
    verdict: str
    domains: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()
    error: str | None = None
    file: str | None = None
    asset_key: tuple[str, ...] | None = None
    sql: str | None = None
    last_success_at: datetime | None = None
    # How many models the problem blocks in each domain. The key '' stands for no domain.
    blocked: dict[str, int] = {}
    # The same for the models downstream in other projects, which go on with what the table holds.
    readers_elsewhere: dict[str, int] = {}
    exposures: tuple[str, ...] = ()
    # True if only backfills have failed, in which case a successful backfill clears the problem.
    in_backfill: bool = False
    # Tells apart several problems of one kind on one subject, such as those of two columns.
    part: str = ""
    # Further lines for the alert, in the words of the feature that found the problem.
    facts: tuple[str, ...] = ()
    change: Change | None = None
    reach: Reach | None = None

    @property
    def key(self) -> str:
        return problem_key(self.kind, self.subject, self.part)

    @property
    def summary(self) -> str:
        return f"{self.name} {self.verdict}"

    def concerns(self, domain: str | None) -> bool:
        """Whether the problem belongs to the domain or blocks its models.

        A domain of None stands for the default channel.
        """
        return (
            domain in (self.domains or (None,)) or domain in self.blocked | self.readers_elsewhere
        )


def told_by_a_hold(problems: Collection[Problem]) -> set[str]:
    """The keys of the troubles of sources that hold models. The hold's alert has said as much."""
    holding = {problem.subject for problem in problems if problem.kind == "held"}
    return {p.key for p in problems if p.subject in holding and p.kind in TOLD_BY_A_HOLD}


@dataclass
class Findings:
    origin: Origin
    problems: list[Problem] = field(default_factory=list)
    # The recovery text of each problem that is now absent, by the problem's key. A text of None
    # closes the incident without a message.
    cleared: dict[str, str | None] = field(default_factory=dict)


@dataclass(frozen=True)
class DomainRules:
    routes: tuple[Route, ...] = ()
    warnings: bool = False
    max_duration_s: float | None = None


@dataclass(frozen=True)
class Rules:
    domains: Mapping[str, DomainRules] = field(default_factory=dict)
    remind_after: timedelta = timedelta(hours=24)
    fallback: DomainFallback = field(default_factory=DomainFallback)
    # By node id, as Dagster shows them. Empty until a code location has loaded.
    asset_keys: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # For what has no domain, and for a domain with no routes of its own.
    routes: tuple[Route, ...] = ()
    default_channel: str = DEFAULT

    def channels(self, domain: str | None, kind: str, *, pagers: bool = True) -> list[str]:
        """Returns where a kind of problem goes. What no route takes goes to the default channel."""
        default = self.default_channel if is_pager(self.default_channel) else DEFAULT
        general = self.routes
        # Adding a pager must not take the default channel's messages away from it.
        if self.default_channel not in (route.channel for route in general):
            general = (Route(default), *general)
        for routes in (self.of(domain).routes, general, (Route(default),)):
            taken = [r.channel for r in routes if r.takes(kind)]
            if taken := [channel for channel in taken if pagers or not is_pager(channel)]:
                return list(dict.fromkeys(taken))
        return []

    def named(self, channel: str) -> str:
        return channel or self.default_channel

    def domains_in(self, graph: Graph) -> Domains:
        return Domains(graph, list(self.domains), self.fallback)

    def of(self, domain: str | None) -> DomainRules:
        return self.domains.get(domain or "") or DomainRules()
