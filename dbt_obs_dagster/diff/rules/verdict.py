"""Joins what the diff found to the answer of `impact`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from msgspec import structs

from dbt_obs_dagster.diff.rules.answer import Estimate, ImpactOnData, ModelDiff, TestChange
from dbt_obs_dagster.domain.records import NodeResult
from dbt_obs_dagster.domain.statuses import outcome_of
from dbt_obs_dagster.domain.text import counted
from dbt_obs_dagster.lineage.rules.impact.answer import Finding, Hazard, Impact
from dbt_obs_dagster.lineage.rules.impact.comparison import Comparison
from dbt_obs_dagster.lineage.rules.impact.findings import owners_of


@dataclass
class Outcome:
    """Of all the projects. Everything is by node id."""

    estimate: Estimate = field(default_factory=Estimate)
    diffs: list[ModelDiff] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)
    below_identical: list[str] = field(default_factory=list)
    unselected: set[str] = field(default_factory=set)
    # dbt's error for each table that builds only before the change.
    failures: dict[str, str] = field(default_factory=dict)
    tests: dict[str, NodeResult] = field(default_factory=dict)
    test_changes: list[TestChange] = field(default_factory=list)
    tests_not_run: dict[str, str] = field(default_factory=dict)
    kept: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    stopped: str | None = None


def with_outcome(
    impact: Impact,
    comparison: Comparison,
    domain_of: Callable[[str], str | None],
    outcome: Outcome,
) -> ImpactOnData:
    graph, notes = comparison.graph, [*impact.notes, *outcome.notes]
    tables = [one.node_id for one in impact.affected if one.node_id in graph.built]
    if unselected := outcome.unselected.intersection(tables):
        notes.append(f"--select leaves out {counted(len(unselected), 'affected model')}.")
    settled = {*(diff.node_id for diff in outcome.diffs), *outcome.below_identical, *unselected}
    otherwise = "the diff was refused" if outcome.stopped else "its project was not compiled"
    not_compared = {i: outcome.reasons.get(i, otherwise) for i in tables if i not in settled}
    not_compared |= {i: why for i, why in outcome.reasons.items() if i not in graph.built}
    known = {one.node_id for one in impact.warnings if one.severity == "breaking"}
    found = [
        Hazard(
            node_id=node_id,
            name=graph.node(node_id).label,
            severity=severity,
            kind=kind,
            message=message,
            owners=owners_of(comparison, graph.node(node_id)),
            domain=domain_of(node_id),
        )
        for node_id, (severity, kind, message) in _findings(outcome)
        if node_id not in known
    ]
    warnings = sorted([*impact.warnings, *found], key=lambda hazard: hazard.severity)
    is_breaking = any(one.severity == "breaking" for one in warnings)
    diffs = [structs.replace(d, exposures=_exposures(comparison, d.node_id)) for d in outcome.diffs]
    changed = {
        "warnings": warnings,
        "is_breaking": is_breaking,
        "notes": notes,
        "not_checked": {i: why for i, why in impact.not_checked.items() if i not in outcome.tests},
    }
    return ImpactOnData(
        **structs.asdict(impact) | changed,
        data_differs=bool(found or not_compared or outcome.stopped or is_breaking)
        or any(diff.status != "identical" for diff in diffs),
        diffs=sorted(diffs, key=_weight),
        not_compared=not_compared,
        tests_not_run=outcome.tests_not_run,
        below_identical=outcome.below_identical,
        tests_run=len(outcome.tests),
        test_changes=outcome.test_changes,
        estimate=outcome.estimate,
        kept=outcome.kept,
        stopped=outcome.stopped,
    )


def _findings(outcome: Outcome) -> Iterator[tuple[str, Finding]]:
    for node_id, error in outcome.failures.items():
        yield node_id, ("breaking", "build_fails", f"It fails: {' '.join(error.split())}")
    for test in outcome.test_changes:
        rows = f", on {counted(test.failures_after, 'row')}" if test.failures_after else ""
        rows = "" if test.node_id.startswith("unit_test.") else rows
        opening = "It now" if test.before else "It is new or edited, and"
        if outcome_of(test.after) == "failure":
            yield test.node_id, ("breaking", "test_fails", f"{opening} fails{rows}.")
        elif outcome_of(test.after) == "warning" and outcome_of(test.before or "") != "failure":
            yield test.node_id, ("warning", "test_warns", f"{opening} warns{rows}.")


def _exposures(comparison: Comparison, node_id: str) -> list[str]:
    version = comparison.after if node_id in comparison.graph.nodes else comparison.before
    readers = (node for node in version.graph.children(node_id) if node.resource_type == "exposure")
    return sorted(version.of(node.node_id).entry.get("label") or node.name for node in readers)


def _weight(diff: ModelDiff) -> tuple[int, bool, float]:
    """What people look at comes first, and then what changes most."""
    order = ("differs", "removed", "unproven", "new", "identical").index(diff.status)
    share = diff.rows_touched / max(diff.rows_before, diff.rows_after, 1)
    return order, not diff.exposures, -share
