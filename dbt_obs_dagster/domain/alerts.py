"""An alert as a channel gets it, and as the archive keeps it once it is delivered."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Final, Literal, get_args

from msgspec import Struct

from dbt_obs_dagster.domain.errors import InputError, did_you_mean
from dbt_obs_dagster.domain.targets import ProjectTarget

# The kinds of problem. They are stored in the alert state, so only add to them.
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
    "long_run",  # A run that is still going, long after its usual time.
    "retried",  # A node that keeps needing a further try.
    "held",  # A source because of which models are held.
    # The monitors' anomalies.
    "volume",
    "freshness",
    "schema",
    "column",
    # These kinds cause one alert, with no reminder and no recovery.
    "budget",
    "set_aside",  # A file in the archive that could not be read or loaded.
    "unmonitored",  # A table or an attempt that an error kept from the monitors.
    "switched_off",  # A schedule or sensor that used to run, and that nobody stopped.
]
ANOMALIES: tuple[Kind, ...] = ("volume", "freshness", "schema", "column")
_GROUPS: dict[str, tuple[Kind, ...]] = {
    "failures": ("error", "test", "run", "killed", "file", "stale", "unchecked", "held"),
    "lateness": ("overdue", "missed", "sla", "long_run"),
    "anomalies": ANOMALIES,
}
DIGEST: Final = "digest"
NoticeKind = Literal["failure", "reminder", "blocked", "recovery", "mute", "digest"]


def kinds_named(names: Iterable[str], also: Sequence[str] = ()) -> tuple[str, ...]:
    """Returns the kinds of problem that a person means by these kinds and groups of kinds."""
    known = {name: (name,) for name in (*get_args(Kind), *also)} | _GROUPS
    kinds: list[str] = []
    for name in names:
        if name not in known:
            hint = did_you_mean(name, known) or f" The kinds are {', '.join(known)}."
            raise InputError(f"{name!r} is not a kind of problem.{hint}")
        kinds += known[name]
    return tuple(dict.fromkeys(kinds))


def is_pager(channel: str) -> bool:
    """Whether an alert there opens an incident, which wakes someone and has to be resolved."""
    return channel.startswith("pagerduty:")


@dataclass(frozen=True)
class Route:
    channel: str
    # Empty for every kind of problem.
    kinds: tuple[str, ...] = ()

    def takes(self, kind: str) -> bool:
        return not self.kinds or kind in self.kinds


@dataclass(frozen=True)
class Item:
    name: str
    verdict: str
    facts: tuple[str, ...] = ()
    error: str | None = None
    sql: str | None = None
    # The page of the node's asset in Dagster.
    link: str | None = None
    # The edit since the node's last good build.
    diff: str | None = None
    # These three are for programs. A digest's items have none of them.
    kind: Kind | None = None
    subject: str | None = None
    state: Literal["open", "recovered"] | None = None


@dataclass(frozen=True)
class Message:
    title: str
    # The project, target, job and time.
    context: str
    items: tuple[Item, ...]
    notes: tuple[str, ...] = ()
    group: str | None = None
    owners: tuple[str, ...] = ()
    link: str | None = None
    kind: NoticeKind | Literal["test"] = "test"
    message_id: str = "dbt-obs-test"
    domain: str | None = None
    origin: "Origin | None" = None


class Origin(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where and when something was seen."""

    at: datetime
    project: str | None = None
    target: str | None = None
    job: str | None = None
    attempt_id: str | None = None
    dagster_run_id: str | None = None

    @property
    def key(self) -> ProjectTarget:
        return self.project, self.target

    @property
    def scope(self) -> str:
        return f"{self.project or ''}/{self.target or ''}"

    @classmethod
    def of_scope(cls, scope: str, at: datetime) -> "Origin":
        project, _, target = scope.partition("/")
        return cls(at=at, project=project or None, target=target or None)


class Delivery(Struct, frozen=True, kw_only=True):
    """An alert that was delivered or withdrawn, as `fct_alerts` shows it."""

    alert_id: str
    kind: NoticeKind
    status: Literal["delivered", "withdrawn"]
    origin: Origin
    domain: str | None
    channel: str
    created_at: datetime
    closed_at: datetime
    tries: int
    subjects: tuple[str, ...]
    title: str
    text: str
    message_ref: str | None = None
    fallback_reason: str | None = None
