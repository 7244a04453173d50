"""Adds up what reuse saved, what it could have saved, and what stood in its way."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from dbt_obs_dagster.costs.rules.totals import sender_kind, sender_name
from dbt_obs_dagster.domain.text import amount, counted, span


class Decided(NamedTuple):
    """Some runs of one node that had the same decision. The figures are their sums."""

    # The index of the latest of the requested period starts that they come after.
    period: int
    project_name: str | None
    target_name: str | None
    node_id: str
    reusable: bool
    reused: bool
    # Why they were not reusable.
    reason: str | None
    runs: int
    # Runs that took time, and whose cost is not known.
    unknown_costs: int
    seconds: float | None
    cost: float | None


class Sum(Struct, frozen=True, gc=False):
    runs: int = 0
    seconds: float = 0
    # None if no run's cost is known.
    cost: float | None = None
    unknown_cost_runs: int = 0

    @classmethod
    def of(cls, parts: Iterable[Decided]) -> "Sum":
        if not (own := list(parts)):
            return cls()
        costs = [part.cost for part in own if part.cost is not None]
        return cls(
            sum(part.runs for part in own),
            sum(part.seconds or 0 for part in own),
            sum(costs) if costs else None,
            sum(part.unknown_costs for part in own),
        )

    @property
    def size(self) -> tuple[float, float]:
        return self.cost or 0, self.seconds

    def words(self, currency: str) -> str:
        if self.cost is None:
            return f"{span(self.seconds)}, of unknown cost"
        at_least = "at least " if self.unknown_cost_runs else ""
        return f"{span(self.seconds)} and {at_least}{amount(self.cost)} {currency}"


class Saving(Struct, frozen=True):
    """One node's decisions in a period. `--json` prints these fields unchanged."""

    node_id: str
    name: str
    kind: str
    # The runs that were left out, those that `skip` would have left out, and the others.
    saved: Sum
    needless: Sum
    needed: Sum
    # The reason behind most of what the needed runs cost.
    obstacle: str | None


def savings_by_node(decided: Iterable[Decided]) -> list[Saving]:
    """The node with the most to save comes first."""
    groups = defaultdict(list)
    for part in decided:
        groups[part.node_id].append(part)
    savings = [_saving(node_id, parts) for node_id, parts in sorted(groups.items())]
    return sorted(savings, key=lambda s: max(s.saved.size, s.needless.size), reverse=True)


def _saving(node_id: str, parts: Sequence[Decided]) -> Saving:
    reasons = defaultdict(list)
    for part in parts:
        if not part.reusable:
            reasons[part.reason or ""].append(part)
    obstacle = max(sorted(reasons), key=lambda own: Sum.of(reasons[own]).size, default=None)
    return Saving(node_id, sender_name(node_id), sender_kind(node_id), *_sums(parts), obstacle)


def _sums(parts: Sequence[Decided]) -> tuple[Sum, Sum, Sum]:
    return (
        Sum.of(part for part in parts if part.reused),
        Sum.of(part for part in parts if part.reusable and not part.reused),
        Sum.of(part for part in parts if not part.reusable),
    )


def dearest_obstacles(savings: Iterable[Saving]) -> list[Saving]:
    """A test runs because its model did, so only the models are listed."""
    blocked = (s for s in savings if s.obstacle and s.kind not in ("test", "unit_test"))
    return sorted(blocked, key=lambda saving: saving.needed.size, reverse=True)


def summary(decided: Sequence[Decided], currency: str) -> str:
    saved, needless, needed = _sums(decided)
    judged = counted(saved.runs + needless.runs + needed.runs, "run")
    sentences = []
    if saved.runs:
        sentences.append(
            f"Reuse left out {saved.runs:,} of {judged} of a model or test, "
            f"and saved about {saved.words(currency)}."
        )
    if needless.runs:
        which = (
            f"{needless.runs:,} more"
            if saved.runs
            else f"{needless.runs:,} of {judged} of a model or test"
        )
        sentences.append(
            f"`reuse: skip` would have left out {which}, and saved {needless.words(currency)}."
        )
    return " ".join(sentences) or f"None of {judged} of a model or test could have been reused."
