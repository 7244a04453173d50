"""Periods and totals of cost. The command, the budgets and the report all add up with these."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cache, cached_property
from typing import NamedTuple, TypeVar

from msgspec import Struct, structs

from dbt_obs_dagster.domain.jobs import INGESTED
from dbt_obs_dagster.domain.project.graph import node_from_id
from dbt_obs_dagster.domain.text import counted

Key = TypeVar("Key")
Group = TypeVar("Group")

NO_DOMAIN = "(no domain)"
# The values of `used_by` other than `dbt`, which stands for a recorded attempt.
OTHER_USERS = {
    "diff": "(impact --diff)",
    "dbt_obs": "(dbt-obs itself)",
    "unrecorded_dbt": "(dbt runs not recorded)",
    "not_dbt": "(not dbt)",
    "idle": "(idle)",
}
# dbt sends these statements around the models, so they count in its total but are not ranked.
OVERHEAD = ("hook", "macro", "unattributed")


@dataclass(frozen=True)
class Period:
    """The `days` times 24 hours before `end`, whichever calendar days they touch."""

    days: int
    end: datetime

    @cached_property
    def start(self) -> datetime:
        return self.end - timedelta(days=self.days)

    @property
    def before(self) -> "Period":
        return Period(self.days, self.start)

    def has(self, at: datetime) -> bool:
        return self.start < at <= self.end

    @property
    def length(self) -> str:
        return "24 hours" if self.days == 1 else counted(self.days, "day")

    @property
    def words(self) -> str:
        return f"the last {self.length}"


class Use(NamedTuple):
    """The key by which statements are grouped. The fields are named as in `fct_queries`."""

    # The index of the latest of the requested period starts that the statements come after.
    period: int
    used_by: str
    project_name: str | None = None
    target_name: str | None = None
    job_name: str | None = None
    # The node's domain when it ran, so a new tag or name does not move past costs.
    domain: str | None = None
    node_id: str | None = None
    cost_date: date | None = None
    is_for_audit: int | None = None

    @property
    def job(self) -> str:
        return self.job_name or INGESTED


class Total(Struct, frozen=True, gc=False):
    """The sums of what is known about some statements. An unknown sum is None."""

    cost: float | None = None
    credits: float | None = None
    execution_s: float | None = None
    slot_ms: float | None = None
    bytes_billed: float | None = None
    query_count: int = 0
    unknown_cost_count: int = 0
    unknown_credits_count: int = 0
    methods: frozenset[str] = frozenset()

    @classmethod
    def of(cls, parts: Collection["Total"]) -> "Total":
        """Adds up totals. The marts follow the same rules, in the macro `cost_totals`."""
        if not parts:
            return cls()
        cost, credits, seconds, slot_ms, billed, *counts, methods = zip(
            *map(structs.astuple, parts), strict=True
        )
        queries, unknown_costs, unknown_credits = map(sum, counts)
        return cls(
            cost=_known_sum(cost, unknown_costs),
            credits=_known_sum(credits, unknown_credits),
            execution_s=_known_sum(seconds),
            slot_ms=_known_sum(slot_ms, unknown_costs),
            bytes_billed=_known_sum(billed, unknown_costs),
            query_count=queries,
            unknown_cost_count=unknown_costs,
            unknown_credits_count=unknown_credits,
            methods=frozenset().union(*methods),
        )

    @property
    def method(self) -> str | None:
        if self.cost is None and self.credits is None:
            return None
        # Statements that needed no warehouse are free by any method, so they never cause `mixed`.
        methods = self.methods - {"no_warehouse"}
        return "mixed" if len(methods) > 1 else next(iter(methods), "no_warehouse")

    @property
    def caveat(self) -> str | None:
        """A phrase that says what the cost leaves out, or None if it is complete or unknown."""
        if self.cost is None or not self.unknown_cost_count:
            return None
        return f"not counting {counted(self.unknown_cost_count, 'statement')} of unknown cost"


def _known_sum(figures: Iterable[float | None], unknown_count: int = 0) -> float | None:
    """Sums the known figures. Returns None if there are none, or only zeros beside unknown ones."""
    known = [figure for figure in figures if figure is not None]
    return sum(known) if any(known) or (known and not unknown_count) else None


def totals_by(totals: Mapping[Key, Total], group_of: Callable[[Key], Group]) -> dict[Group, Total]:
    groups = defaultdict(list)
    for key, total in totals.items():
        groups[group_of(key)].append(total)
    # Most groups have one part, and the report makes tens of thousands of them.
    return {group: Total.of(parts) if parts[1:] else parts[0] for group, parts in groups.items()}


def dearest_first(totals: Mapping[Key, Total]) -> list[tuple[Key, Total]]:
    """Sorts by cost, then by credits and time, which still rank the totals when no rate is set."""

    def rank(item: tuple[Key, Total]) -> tuple[float, float, float, str]:
        key, total = item
        return -(total.cost or 0), -(total.credits or 0), -(total.execution_s or 0), str(key)

    return sorted(totals.items(), key=rank)


@cache
def sender_kind(node_id: str | None) -> str:
    """The resource type of the node that a statement was sent for, or a kind of `OVERHEAD`."""
    if node_id is None:
        return "unattributed"
    kind = node_from_id(node_id).resource_type
    return "hook" if kind == "operation" else kind


def sender_name(node_id: str | None) -> str:
    """The node's name, with its kind unless it is a model."""
    if node_id is None:
        return "(no model)"
    kind, parts = sender_kind(node_id), node_id.split(".")[2:]
    if not parts:
        return node_id
    # A test's id ends in a hash, and a model's may end in its version.
    name = parts[0] if kind == "test" else ".".join(parts)
    return name if kind == "model" else f"{name} ({kind})"
