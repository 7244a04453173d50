"""Why each model is or is not up to date, traced to the root."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, get_args

from dbt_obs_dagster.domain.alerts.problems import counted, moment
from dbt_obs_dagster.domain.cadences import MANUAL, SOURCE_FRESHNESS
from dbt_obs_dagster.domain.graph import Node
from dbt_obs_dagster.domain.health import Attempt, Standing
from dbt_obs_dagster.domain.reasons import Kind, Reason, Reasons, run_ended

# `at_risk` was built on time, but something above it is wrong.
State = Literal["failing", "blocked", "overdue", "never_built", "at_risk", "ok"]
STATES: tuple[State, ...] = get_args(State)

_KINDS: tuple[Kind, ...] = get_args(Kind)
# These stop a build. A model's own lateness is blamed before the other kinds above it.
_BLOCKING = _KINDS[: _KINDS.index("never_built")]
_OWN_STATES: dict[Kind, State] = {
    "never_built": "never_built",
    "schedule_missed": "overdue",
    "skipped": "blocked",
    "canceled": "blocked",
}


@dataclass(frozen=True)
class Explanation:
    node_id: str
    state: State
    sentence: str
    # The root cause first.
    reasons: tuple[Reason, ...] = ()

    @property
    def cause(self) -> str:
        """The root cause as a word for programs."""
        if not self.reasons:
            return "none"
        kind, is_own = self.reasons[0].kind, self.reasons[0].node_id == self.node_id
        if kind in ("error", "test"):
            return f"{'own' if is_own else 'ancestor'}_{kind}"
        return kind


@dataclass
class RootCause:
    reason: Reason
    headline: str
    domains: list[str | None]
    # The models, seeds and snapshots that it touches.
    affected: list[str] = field(default_factory=list)


class Explainer:
    def __init__(self, standing: Standing) -> None:
        self._standing = standing
        self._graph = standing.graph
        self._own: dict[str, list[Reason]] = {}
        self._above: dict[str, dict[tuple[Kind, str], Reason]] = defaultdict(dict)
        reasons = Reasons(standing)
        for node in self._graph.in_order:
            if node.is_test:
                continue
            self._own[node.node_id] = reasons.of(node)
            above = self._above[node.node_id]
            for parent in node.parents:
                # A table that we never saw built may have been built before we looked.
                passed_on = [r for r in self._own.get(parent, ()) if r.kind != "never_built"]
                for reason in (*self._above[parent].values(), *passed_on):
                    above.setdefault(reason.key, reason)

    def explain(self, node_id: str) -> Explanation:
        node, row = self._graph.nodes[node_id], self._standing.health[node_id]
        reasons = self._ranked(node)
        built = f"was built at {moment(row.last_success_at)}" if row.last_success_at else ""
        if not reasons:
            return Explanation(node_id, "ok", f"{node.label} {self._all_well(node, built)}.")
        root = reasons[0]
        clause = self.clause(root, node_id)
        is_late = row.last_outcome != "success" or row.is_overdue or any(
            reason.kind != "test" for reason in self._own[node_id]
        )
        state: State
        if root.node_id == node_id:
            state = _OWN_STATES.get(root.kind, "failing")
        else:
            state = "blocked" if is_late and node.is_asset else "at_risk"
        if not node.is_asset:
            sentence = f"{node.label} has a problem: {clause}."
        elif is_late:
            sentence = f"{node.label} is not up to date: {clause}."
        else:
            doubt = "wrong" if root.kind == "test" else "old"
            sentence = f"{node.label} {built}, but its data may be {doubt}: {clause}."
        return Explanation(node_id, state, sentence, tuple(reasons))

    def clause(self, reason: Reason, asked: str) -> str:
        node = self._graph.node(reason.node_id)
        kin = "source" if node.is_source else "ancestor"
        return reason.clause("it" if node.node_id == asked else f"its {kin} {node.label}")

    def _all_well(self, node: Node, built: str) -> str:
        row = self._standing.health[node.node_id]
        if node.is_ephemeral:
            return "is ephemeral, so dbt never builds it, and nothing above it is failing"
        if node.is_source and row.last_attempt_at:
            verdict = "late, short of its error limit," if row.last_status == "warn" else "fresh"
            return f"was {verdict} at {moment(row.last_attempt_at)}"
        if not node.is_asset:
            return "has no known problem"
        if row.last_outcome != "success":
            return f"has no known problem, though dbt last gave it the status {row.last_status}"
        due = f", and is next due by {moment(row.due_at)}" if row.due_at else ""
        return f"is up to date: it {built}{due}"

    def _ranked(self, node: Node) -> list[Reason]:
        row = self._standing.health[node.node_id]
        own, above = self._own[node.node_id], list(self._above[node.node_id].values())
        # --fail-fast holds back what is not below the failure, too.
        blocker = self._by_root.get(row.blocked_by or "") if row.last_outcome == "skipped" else None
        first = [*self._missing_table(node), *(r for r in own if r.kind in _BLOCKING[:3])]

        def rank(reason: Reason) -> tuple[int, int]:
            is_own, kind = reason.node_id == node.node_id, _KINDS.index(reason.kind)
            if reason.kind in _BLOCKING:
                return (3 if is_own and reason.kind == "test" else 0), kind
            return (1 if is_own else 2), kind

        ranked = [*first, *filter(None, [blocker]), *sorted(own + above, key=rank)]
        distinct: dict[tuple[Kind, str], Reason] = {}
        for reason in ranked:
            distinct.setdefault(reason.key, reason)
        return list(distinct.values())

    @cached_property
    def _by_root(self) -> dict[str, Reason]:
        found = (reason for own in self._own.values() for reason in own)
        return {reason.root: reason for reason in found if reason.kind in ("error", "test")}

    def _missing_table(self, node: Node) -> list[Reason]:
        """A model's error is not its own fault if it names an ancestor that was never built."""
        health = self._standing.health
        if health[node.node_id].last_outcome != "failure":
            return []
        words = set(re.findall(r"\w+", (health[node.node_id].last_message or "").lower()))
        for other in map(self._graph.node, sorted(self._graph.ancestors(node.node_id))):
            row = health[other.node_id]
            named = other.name.lower() in words - {node.name.lower()}
            if named and other.is_asset and row.last_success_at is None:
                return self._ranked(other)[:1]
        return []

    @cached_property
    def explanations(self) -> dict[str, Explanation]:
        return {node_id: self.explain(node_id) for node_id in self._own}

    def root_causes(self) -> list[RootCause]:
        """Each problem once: the gravest kind first, and then the one that holds up the most."""
        health, found = self._standing.health, {}
        for node_id, own in self._own.items():
            for reason in own:
                if reason.key not in found:
                    found[reason.key] = RootCause(reason, "", [])
                domain = health.get(reason.root, health[node_id]).domain
                if domain not in found[reason.key].domains:
                    found[reason.key].domains.append(domain)
        for node_id in sorted(self._graph.assets):
            for reason in self.explanations[node_id].reasons:
                found[reason.key].affected.append(node_id)
        for cause in found.values():
            cause.headline = self._headline(cause)
        told = {cause.reason.attempt_id for cause in found.values()}
        untold = [run_ended(a) for a in self._stopped_runs() if a.attempt_id not in told]
        runs = [RootCause(reason, _sentence(reason), [None]) for reason in untold]
        return sorted(
            [*runs, *found.values()],
            key=lambda cause: (_KINDS.index(cause.reason.kind), -len(cause.affected)),
        )

    def _headline(self, cause: RootCause) -> str:
        reason = cause.reason
        label = self._standing.label(reason.node_id)
        if reason.kind == "never_built" and len(cause.affected) > 1:
            return f"{label} and {counted(len(cause.affected) - 1, 'other')} have never been built."
        return _sentence(reason, label)

    def _stopped_runs(self) -> list[Attempt]:
        """Runs that ended with no result at all, as when the project has never parsed."""
        attempts = self._standing.attempts.values()
        passed = max((a.finished_at for a in attempts if a.status == "success"), default=None)
        return [
            attempt
            for job, attempt in self._standing.last_attempts.items()
            if attempt.status in ("failed", "killed") and not attempt.node_count and job != MANUAL
            if job == SOURCE_FRESHNESS or passed is None or attempt.finished_at > passed
        ]


def _sentence(reason: Reason, label: str = "") -> str:
    """A node's name keeps its case, even at the start."""
    clause = reason.clause(label)
    return (clause[0].upper() + clause[1:] if reason.before else clause) + "."
