"""Problems, and what an attempt says about them. These types are stored: only add to them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct

from dbt_obs_dagster.domain.alerts import Origin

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
    # These two are said once, with no reminder and no recovery.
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
    # Completes a sentence that starts with the name.
    verdict: str
    domains: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()
    error: str | None = None
    file: str | None = None
    sql: str | None = None
    last_success_at: datetime | None = None
    # How many models it holds back in each domain; '' stands for no domain.
    blocked: dict[str, int] = {}
    exposures: tuple[str, ...] = ()
    # Only backfills have failed, so a backfill that succeeds mends it.
    in_backfill: bool = False

    @property
    def key(self) -> str:
        return problem_key(self.kind, self.subject)

    def concerns(self, domain: str | None) -> bool:
        """Whether it is the domain's own, or holds its models back. None is the default channel."""
        return domain in (self.domains or (None,)) or domain in self.blocked


@dataclass
class Findings:
    origin: Origin
    problems: list[Problem] = field(default_factory=list)
    # The keys of problems that are now absent, each with the words for that; None is silent.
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

    def of(self, domain: str | None) -> DomainRules:
        return self.domains.get(domain or "") or DomainRules()
