"""Groups a project's problems by root cause, each with the models that it affects."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from dbt_obs_dagster.answers.rules.reasons import FAILURES, Kind, Reason, Reasons, stopped_runs
from dbt_obs_dagster.domain.jobs import ALL, EXTERNAL
from dbt_obs_dagster.domain.text import counted
from dbt_obs_dagster.store.marts.rows import Attempt, TargetHealth

ByNode = Mapping[str, Sequence[Reason]]

# A command that would name more models than this runs a whole job instead.
_MOST_NAMES = 8


@dataclass(frozen=True)
class RootCause:
    # The reason's `node_id` is '' if a whole attempt failed and dbt blames no node that we know.
    reason: Reason
    headline: str
    domains: list[str | None]
    # The models, seeds and snapshots that it touches, apart from one that is itself at fault.
    affected: list[str]
    # The affected nodes that the problem kept from being built, and those that were built anyway.
    blocked: list[str]
    at_risk: list[str]


def root_causes(
    target_health: TargetHealth, own: ByNode, reasons: ByNode, states: Mapping[str, str]
) -> list[RootCause]:
    """Returns each problem once, sorted by kind and then by how many nodes it affects.

    `own` holds what is wrong with each node itself, and `reasons` adds what is wrong upstream.
    """
    health, rules = target_health.health, Reasons(target_health)
    groups: dict[tuple[Kind, str], list[Reason]] = defaultdict(list)
    for found in own.values():
        for reason in found:
            groups[reason.key].append(reason)
    touched: dict[tuple[Kind, str], list[str]] = defaultdict(list)
    for node_id in sorted(target_health.graph.built):
        for reason in reasons[node_id]:
            touched[reason.key].append(node_id)

    causes = []
    for key, group in groups.items():
        reason, headline = _summary(target_health, rules, group)
        at_fault = {member.node_id for member in group if member.kind in FAILURES}
        affected = [node_id for node_id in touched[key] if node_id not in at_fault]
        blocked = [node_id for node_id in affected if states[node_id] in ("blocked", "rejected")]
        if reason.kind == "hook":
            blocked = [node_id for node_id in blocked if health[node_id].blocked_by == reason.root]
        at_risk = [node_id for node_id in affected if states[node_id] == "at_risk"]
        domains = dict.fromkeys(health.get(r.root, health[r.node_id]).domain for r in group)
        causes.append(RootCause(reason, headline, list(domains), affected, blocked, at_risk))

    explained = {cause.reason.attempt_id for cause in causes}
    unexplained = [
        _of_run(target_health, rules, a)
        for a in stopped_runs(target_health)
        if a.attempt_id not in explained
    ]
    runs = [RootCause(reason, headline, [None], [], [], []) for reason, headline in unexplained]
    return sorted(
        [*runs, *causes],
        key=lambda cause: (get_args(Kind).index(cause.reason.kind), -len(cause.affected)),
    )


def _summary(
    target_health: TargetHealth, rules: Reasons, group: list[Reason]
) -> tuple[Reason, str]:
    """One reason and one headline for all the nodes that share a problem."""
    reason, node_ids = group[0], [member.node_id for member in group]
    if reason.kind == "held" and not reason.elsewhere:
        # A table may be held only for the sake of a materialized view, and not read the source.
        below = target_health.graph.descendants(reason.root)
        reason = next((member for member in group if member.node_id in below), reason)
    if reason.elsewhere:
        return reason, reason.sentence(target_health.label(reason.node_id))
    if reason.root == reason.attempt_id and reason.kind != "skipped":
        running = (
            r for r in group if target_health.health[r.node_id].last_outcome == "interrupted"
        )
        if first := next(running, None):
            return first, first.sentence(target_health.label(first.node_id))
        return _of_run(target_health, rules, target_health.attempts[reason.root])
    label = target_health.label(reason.node_id)
    if reason.kind == "never_built" and len(group) > 1:
        command = _first_build(target_health, rules, node_ids, reason.root)
        others = counted(len(group) - 1, "other")
        return replace(reason, command=command), f"{label} and {others} have never been built."
    if reason.kind == "skipped":
        tops = set(node_ids) - target_health.graph.descendants(*node_ids)
        reason = replace(reason, command=rules.build(tops))
    return reason, reason.sentence(label)


def _of_run(target_health: TargetHealth, rules: Reasons, attempt: Attempt) -> tuple[Reason, str]:
    """Returns the reason and the headline for an attempt that ended early.

    They name only the node that dbt blames, because the nodes it never reached are not at fault.
    """
    if culprit := rules.run_ended(attempt).culprit:
        reason = rules.run_ended(attempt, culprit, "on an error in")
        return reason, reason.sentence(target_health.label(culprit))
    reason = rules.run_ended(attempt)
    return reason, reason.sentence()


def _first_build(target_health: TargetHealth, rules: Reasons, node_ids: list[str], job: str) -> str:
    """The command that builds all of these models, and whatever they need that is missing."""
    graph = target_health.graph
    above = graph.ancestors(*node_ids)
    lowest = set(node_ids) - above
    if len(lowest) > _MOST_NAMES and not target_health.runs_here:
        return "dbt build"
    if len(lowest) <= _MOST_NAMES or job in ("", EXTERNAL):
        return rules.build(lowest, "+{}")
    parents = (target_health.health[node_id] for node_id in above & graph.built)
    needs_other_jobs = any(row.job != job and not row.last_success_at for row in parents)
    return rules.command(f"run {ALL if needs_other_jobs else job}")
