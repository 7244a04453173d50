"""Why each node is or is not up to date, traced to the root."""

import re
from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, get_args

from dbt_obs_dagster.answers.rules.causes import RootCause, root_causes
from dbt_obs_dagster.answers.rules.reasons import FAILURES, Kind, Reason, Reasons
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.state.node import NodeState
from dbt_obs_dagster.domain.statuses import REJECTED, REUSED
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.domain.text import moment
from dbt_obs_dagster.store.marts.rows import TargetHealth

# A model that is `at_risk` was built on time, but something upstream of it is wrong.
State = Literal[
    "failing",
    "rejected",
    "blocked",
    "held",
    "rolled_back",
    "overdue",
    "never_built",
    "at_risk",
    "ok",
]
STATES: tuple[State, ...] = get_args(State)

_KINDS: tuple[Kind, ...] = get_args(Kind)
# These kinds stop a build. Other upstream problems are blamed only after a model's own lateness.
_BLOCKING = _KINDS[: _KINDS.index("never_built")]
# These kinds concern the node's own last build, so they are blamed before anything upstream.
_OWN_FAULTS: tuple[Kind, ...] = ("killed", "run_failed", "held", "rolled_back", "error")
_NO_PROBLEM = "has no known problem"
_OWN_STATES: dict[Kind, State] = {
    "never_built": "never_built",
    "schedule_missed": "overdue",
    "skipped": "blocked",
    "canceled": "blocked",
    # A run that fails as a whole, as on a parse error, is no failure of a model.
    "run_failed": "blocked",
    "timed_out": "blocked",
    "held": "held",
    "rolled_back": "rolled_back",
    "late_source": "at_risk",
}


@dataclass(frozen=True)
class Explanation:
    node_id: str
    # `unknown` is for a test or a source with no verdict that still holds, and for a model that
    # dbt never runs. Models that dbt builds are always in one of `STATES`.
    state: State | Literal["unknown"]
    sentence: str
    # The first reason is the root cause.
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


class Explainer:
    def __init__(
        self, target_health: TargetHealth, asked_by: Set[ProjectTarget] = frozenset()
    ) -> None:
        """`asked_by` are the projects downstream, which are not asked back in a cycle."""
        self._target_health = target_health
        self._graph = target_health.graph
        # What is wrong with each node itself. A failed test is listed under what it tests.
        self._own: dict[str, list[Reason]] = {}
        self._above: dict[str, dict[tuple[Kind, str], Reason]] = defaultdict(dict)
        self._reasons = Reasons(target_health)
        self._across = self._from_other_projects(asked_by | {target_health.scope})
        for node in self._graph.in_order:
            if node.is_test and self._graph.parents(node.node_id):
                continue
            self._own[node.node_id] = self._own_reasons(node)
            above = self._above[node.node_id]
            if node.is_source and not self._own[node.node_id]:
                above |= {r.key: r for r in [self._reasons.doubt_about(node)] if r}
            for parent in node.parents:
                # `never_built` is not passed downstream, because the table may have been built
                # before recording began.
                passed_on = [r for r in self._own.get(parent, ()) if r.kind != "never_built"]
                for reason in (*self._above[parent].values(), *passed_on):
                    above.setdefault(reason.key, reason)

    def _from_other_projects(self, asking: Set[ProjectTarget]) -> dict[str, list[Reason]]:
        """Returns what is wrong with each model that this project reads from another."""
        explainers: dict[ProjectTarget, Explainer] = {}
        found = {}
        for node_id, (other, their_id) in self._target_health.borders.items():
            if other.scope not in asking:
                if other.scope not in explainers:
                    explainers[other.scope] = Explainer(other, asking)
                theirs = explainers[other.scope]
                found[node_id] = [
                    replace(
                        reason,
                        node_id=node_id,
                        before="",
                        after=f" comes from the project {other.scope[0]}, where "
                        + reason.clause(other.label(reason.node_id)),
                        elsewhere=reason.elsewhere or other,
                    )
                    for reason in theirs.explanations[their_id].reasons
                ]
        return found

    def _own_reasons(self, node: Node) -> list[Reason]:
        own, across = self._reasons.of(node), self._failures_across(node)
        # An error about a table that another project has failed to build is that project's problem.
        if across and self._was_never_built(node):
            own = []
        elif self._across and any(map(self._failures_across, self._missing_ancestors(node))):
            own = [reason for reason in own if reason.kind != "error"]
        return across + own

    def _failures_across(self, node: Node) -> list[Reason]:
        return [r for r in self._across.get(node.node_id, ()) if r.kind != "never_built"]

    def _was_never_built(self, node: Node) -> bool:
        own = self._target_health
        builder, node_id = own.borders.get(node.node_id, (own, node.node_id))
        return builder.graph.node(node_id).is_built and not builder.health[node_id].last_success_at

    def explain(self, node_id: str) -> Explanation:
        node, row = self._graph.nodes[node_id], self._target_health.health[node_id]
        if node.is_test:
            return self._explain_test(node)
        reasons = self._ranked(node)
        if node.is_source and node_id not in self._target_health.stopped:
            reasons = [reason for reason in reasons if reason.kind != "late_source"]
        verb = "reused" if row.last_status == REUSED else "built"
        built = f"was {verb} at {moment(row.last_success_at)}" if row.last_success_at else ""
        if not reasons:
            is_unknown = node.never_runs or row.freshness in ("old", "not_checked")
            words = self._all_well(node, built)
            if found := self._target_health.unusual.get(node_id):
                words = found if words == _NO_PROBLEM else f"{words}, but it {found}"
            sentence = f"{node.label} {words}."
            return Explanation(node_id, "unknown" if is_unknown else "ok", sentence)
        root, own = reasons[0], self._own[node_id]
        clause = self.clause(root, node_id)
        is_late = node.is_built and (
            row.last_outcome != "success"
            or row.is_overdue
            or any(reason.kind != "test" for reason in own)
        )
        state: State
        if root.node_id == node_id:
            state = _OWN_STATES.get(root.kind, "failing")
            began = (row.last_outcome, row.last_attempt_id) == ("interrupted", root.attempt_id)
            if root.kind == "killed" and not began:
                state = "blocked"
            # A run that ended before it got there has not mended what was wrong with it.
            unmended = next((r for r in own if r.kind in ("error", "test")), None)
            if unmended and root.kind in ("killed", "run_failed") and not began:
                state = "rejected" if row.last_status == REJECTED else "failing"
                clause += f", and {self.clause(unmended, node_id)}"
        elif is_late:
            state = "blocked"
        else:
            state = "failing" if own else "at_risk"
        # A failed test of its own is told too, even if something upstream may explain it.
        if not is_late and root.node_id != node_id and own:
            clause += f", and {self.clause(own[0], node_id)}"
        if node.is_hook:
            sentence = root.sentence(node.label)
        elif not node.is_built:
            sentence = f"{node.label} has a problem: {clause}."
        elif row.last_status == REJECTED and root.kind not in ("killed", "run_failed"):
            state, sentence = (
                "rejected",
                f"{node.label} was rejected: {clause}. {self.left_to_readers(node)}",
            )
        elif is_late:
            sentence = f"{node.label} is not up to date: {clause}."
        else:
            doubt = "wrong" if own or root.kind in ("test", "hook") else "old"
            sentence = f"{node.label} {built}, but its data may be {doubt}: {clause}."
        return Explanation(node_id, state, sentence, tuple(reasons))

    def left_to_readers(self, node: Node) -> str:
        """What the readers of a rejected model have."""
        state, row = self._target_health.state, self._target_health.health[node.node_id]
        own = state.node(node.node_id) if state else NodeState()
        rows = own.rows_in_words(is_view=node.materialized == "view")
        overdue = (
            f", and it was due by {moment(row.due_at)}" if row.is_overdue and row.due_at else ""
        )
        return f"{rows[0].upper()}{rows[1:]}{overdue}."

    def _explain_test(self, test: Node) -> Explanation:
        row = self._target_health.health[test.node_id]
        if failed := self._reasons.of(test):
            sentence = failed[0].sentence(self._target_health.label(failed[0].node_id))
            own = replace(failed[0], node_id=test.node_id)
            return Explanation(
                test.node_id, "failing", sentence, (own, *self._start_hooks(row.failed_hook_id))
            )
        verb = {"success": "passed", "warning": "warned"}.get(row.last_outcome or "")
        if row.last_status == REUSED:
            verb = "passed before, and that result was reused"
        if verb and row.last_attempt_at:
            sentence = f"{test.label} {verb} at {moment(row.last_attempt_at)}."
            return Explanation(test.node_id, "ok", sentence)
        return Explanation(test.node_id, "unknown", f"{test.label} has not run yet.")

    def clause(self, reason: Reason, asked: str) -> str:
        node = self._graph.node(reason.node_id)
        if node.is_hook:
            return reason.clause(node.label)
        kin = "source" if node.is_source else "ancestor"
        return reason.clause("it" if node.node_id == asked else f"its {kin} {node.label}")

    def _all_well(self, node: Node, built: str) -> str:
        row = self._target_health.health[node.node_id]
        if node.is_ephemeral:
            return "is ephemeral, so dbt never builds it, and nothing above it is failing"
        if node.never_runs:
            reason = "its file is empty" if node.path else "it belongs to another project"
            if node.node_id in self._target_health.borders:
                reason = "it belongs to another project"
            elif not row.never_runs:
                reason = "the default selector in selectors.yml leaves it out"
            return f"is never built by this project's runs, because {reason}"
        if row.freshness == "not_checked":
            return "has not been checked for freshness yet"
        if row.freshness and row.last_attempt_at:
            verdict = "late, short of its error limit," if row.last_status == "warn" else "fresh"
            doubt = ", but that check is too old to speak for today" * (row.freshness == "old")
            return f"was {verdict} at {moment(row.last_attempt_at)}{doubt}"
        if not node.is_asset:
            return _NO_PROBLEM
        if row.last_outcome != "success":
            return f"has no known problem, though dbt last gave it the status {row.last_status}"
        due = f", and is next due by {moment(row.due_at)}" if row.due_at else ""
        return f"is up to date: it {built}{due}"

    def _ranked(self, node: Node) -> list[Reason]:
        row = self._target_health.health[node.node_id]
        own, above = self._own[node.node_id], list(self._above[node.node_id].values())
        # --fail-fast also skips nodes that are not downstream of the failure.
        blocker = self._by_root.get(row.blocked_by or "") if row.last_outcome == "skipped" else None
        # An error of its own in an earlier run comes after what blocked it in the last one.
        faults = (r for r in own if r.kind in _OWN_FAULTS and not (blocker and r.kind == "error"))
        first = [*self._missing_table(node), *faults]

        def rank(reason: Reason) -> tuple[int, int]:
            is_own, kind = reason.node_id == node.node_id, _KINDS.index(reason.kind)
            if reason.kind == "late_source":
                return 4, kind
            if reason.kind in _BLOCKING:
                return (3 if is_own and reason.kind == "test" else 0), kind
            return (1 if is_own else 2), kind

        ranked = [*first, *filter(None, [blocker]), *sorted(own + above, key=rank)]
        distinct: dict[tuple[Kind, str], Reason] = {}
        for reason in self._with_hooks(node, ranked):
            distinct.setdefault(reason.key, reason)
        return list(distinct.values())

    def _with_hooks(self, node: Node, ranked: list[Reason]) -> list[Reason]:
        """Adds failed on-run-start hooks to the reasons.

        dbt carries on after such a hook fails, without whatever the hook was to prepare. So the
        hook is blamed ahead of a test that then failed, and casts doubt on what was built.
        """
        health, reasons = self._target_health.health, []
        for reason in ranked:
            if reason.kind == "test" and not reason.elsewhere:
                reasons += self._start_hooks(health[reason.root].failed_hook_id)
            reasons.append(reason)
        hook_id = health[node.node_id].failed_hook_id if node.is_built else None
        return reasons + self._start_hooks(hook_id)

    def _start_hooks(self, hook_id: str | None) -> list[Reason]:
        """Returns the hook's reason if the hook is still failing, and otherwise an empty list."""
        return self._own.get(hook_id or "", [])

    @cached_property
    def _by_root(self) -> dict[str, Reason]:
        found = (reason for own in self._own.values() for reason in own)
        return {reason.root: reason for reason in found if reason.kind in FAILURES}

    def _missing_table(self, node: Node) -> list[Reason]:
        """Returns the root cause of a never-built ancestor that the model's error names, if any.

        Such an error is not the model's own fault.
        """
        for other in self._missing_ancestors(node):
            return (self._across.get(other.node_id) or self._ranked(other))[:1]
        return []

    def _missing_ancestors(self, node: Node) -> Iterator[Node]:
        own = self._target_health
        if own.health[node.node_id].last_outcome != "failure":
            return
        words = set(re.findall(r"\w+", (own.health[node.node_id].last_message or "").lower()))
        for other in map(self._graph.node, sorted(self._graph.ancestors(node.node_id))):
            names = {other.name.lower(), (other.identifier or "").lower()}
            # The error names its own model too, and another project's table may share that name.
            named = words if other.node_id in own.borders else words - {node.name.lower()}
            if names & named and self._was_never_built(other):
                yield other

    @cached_property
    def explanations(self) -> dict[str, Explanation]:
        return {node_id: self.explain(node_id) for node_id in self._own}

    def root_causes(self) -> list[RootCause]:
        """Returns each problem once: the gravest kind first, then the one that affects the most."""
        reasons = {node_id: found.reasons for node_id, found in self.explanations.items()}
        states = {node_id: found.state for node_id, found in self.explanations.items()}
        return root_causes(self._target_health, self._own, reasons, states)
