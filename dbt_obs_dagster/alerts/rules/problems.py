"""Problems, the findings that open and clear them, and each domain's alert settings.

`Problem` and `Kind` are stored in the alert state, so only add to them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct

from dbt_obs_dagster.domain.alerts import Origin
from dbt_obs_dagster.domain.domains import DomainFallback, Domains
from dbt_obs_dagster.domain.graph import Graph

Kind = Literal[
    "error",  # A model, seed, snapshot or hook.
    "test",
    "stale",
    "unchecked",  # A source whose freshness could not be checked.
    "warning",
    "slow",
    "run",  # A run that failed with no node to blame.
    "killed",
    "file",
    "overdue",
    "missed",  # A schedule that did not run.
    "record",
    "regression",
    "sla",
    "catalog",
    # These two kinds cause one alert, with no reminder and no recovery.
    "budget",
    "set_aside",  # A file in the archive that could not be read or loaded.
]


def problem_key(kind: Kind, subject: str) -> str:
    return f"{kind} {subject}"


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

    @property
    def key(self) -> str:
        return problem_key(self.kind, self.subject)

    def concerns(self, domain: str | None) -> bool:
        """Whether the problem belongs to the domain or blocks its models.

        A domain of None stands for the default channel.
        """
        return (
            domain in (self.domains or (None,)) or domain in self.blocked | self.readers_elsewhere
        )


@dataclass
class Findings:
    origin: Origin
    problems: list[Problem] = field(default_factory=list)
    # The recovery text of each problem that is now absent, by the problem's key. A text of None
    # closes the incident without a message.
    cleared: dict[str, str | None] = field(default_factory=dict)


@dataclass(frozen=True)
class DomainRules:
    channels: tuple[str, ...] = ()
    warnings: bool = False
    max_duration_s: float | None = None


@dataclass(frozen=True)
class Rules:
    domains: Mapping[str, DomainRules] = field(default_factory=dict)
    remind_after: timedelta = timedelta(hours=24)
    fallback: DomainFallback = field(default_factory=DomainFallback)
    # By node id, as Dagster shows them. Empty until a code location has loaded.
    asset_keys: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def domains_in(self, graph: Graph) -> Domains:
        return Domains(graph, list(self.domains), self.fallback)

    def of(self, domain: str | None) -> DomainRules:
        return self.domains.get(domain or "") or DomainRules()
