"""What a change will break, and what it will silently leave wrong."""

from collections.abc import Container, Iterator
from typing import Literal

from dbt_obs_dagster.domain.project.column_lineage import ANY
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.text import listed
from dbt_obs_dagster.lineage.rules.impact.answer import Hazard
from dbt_obs_dagster.lineage.rules.impact.comparison import NEW, Comparison
from dbt_obs_dagster.lineage.rules.impact.effects import Effect
from dbt_obs_dagster.lineage.rules.project import WITH_SQL

_Finding = tuple[Literal["breaking", "warning"], str, str]


def needing_full_refresh(comparison: Comparison) -> list[Node]:
    """The tables that an ordinary build would leave with old rows or old columns."""
    return [node for node in comparison.graph.in_order if _needs_full_refresh(comparison, node)]


def _needs_full_refresh(comparison: Comparison, node: Node) -> bool:
    effect = comparison.effects.get(node.node_id)
    if not effect or effect.rows == NEW:
        return False
    if node.resource_type == "seed":
        return bool(
            effect.added
            or effect.removed
            or "the config column_types" in comparison.edited(node.node_id)
        )
    was = comparison.before.graph.node(node.node_id).materialized
    # dbt matches an incremental table's columns by name, so their order alone does not count.
    differs = effect.rows or effect.changed or effect.added or effect.removed
    is_kept = node.materialized == "incremental" and was in ("incremental", "table")
    return bool(differs) and is_kept and not node.full_refresh


def hazards_in(comparison: Comparison, protected: Container[str]) -> list[Hazard]:
    findings = [
        (node, finding)
        for node in comparison.graph.in_order
        for finding in _of_node(comparison, node, protected)
    ]
    for node in comparison.removed:
        if node.is_asset and comparison.before.definitions[node.node_id].contract:
            findings.append((node, ("breaking", "contract", "It has a contract, and is removed.")))
    found = [
        Hazard(node_id=node.node_id, name=node.label, severity=severity, kind=kind, message=message)
        for node, (severity, kind, message) in findings
    ]
    return sorted(found, key=lambda hazard: hazard.severity)


def _of_node(comparison: Comparison, node: Node, protected: Container[str]) -> Iterator[_Finding]:
    node_id = node.node_id
    effect = comparison.effects.get(node_id, Effect())
    for failure in comparison.failures.get(node_id, ()):
        kind = "column_still_read" if "still reads" in failure else "invalid_sql"
        yield "breaking", kind, f"It will fail: {failure}."
    if node.resource_type in WITH_SQL and effect and node_id not in comparison.failures:
        was = comparison.old.of(node_id)
        if names := [n for n in comparison.new.of(node_id).unresolved if n not in was.unresolved]:
            yield "warning", "unknown_column", f"No table that it reads has {_some(names)}."
    yield from _of_contract(comparison, node, effect)
    if _needs_full_refresh(comparison, node):
        yield _of_full_refresh(comparison, node, effect)
        if node_id in protected:
            yield (
                "breaking",
                "protected",
                "It needs a full refresh, which manual.protected forbids.",
            )
        elif node.full_refresh is False:
            yield "warning", "protected", "It needs a full refresh, which its own config turns off."
    if node.resource_type == "snapshot" and effect and effect.rows != NEW:
        yield "warning", "snapshot", "Its history keeps the old values, and cannot be rebuilt."
    if effect.removed and comparison.definition(node_id).config.get("access") == "public":
        yield "warning", "public", f"It is public, and loses {_some(sorted(effect.removed))}."
    if node.resource_type == "exposure":
        lost = [(p, c) for p in node.parents for c in comparison.effects.get(p, Effect()).removed]
        if lost:
            gone = _some(sorted(map(comparison.label, lost)))
            yield "warning", "exposure", f"It may read {gone}, which is removed."


def _some(names: list[str]) -> str:
    return listed(tuple(names), 4)


def _of_contract(comparison: Comparison, node: Node, effect: Effect) -> Iterator[_Finding]:
    old = comparison.before.definitions.get(node.node_id)
    was, now = old and old.contract, comparison.definition(node.node_id).contract
    if was and now is None:
        yield "breaking", "contract", "Its contract is no longer enforced."
    if was and now and (lost := [n for n, kind in was.items() if now.get(n) != kind]):
        yield "breaking", "contract", f"Its contract drops or changes the type of {_some(lost)}."
    if now is None or not (effect or was != now):
        return
    analysis = comparison.new.of(node.node_id)
    is_known = not (analysis.rest or analysis.unknown)
    missing = [n for n in now if n in effect.removed or (is_known and n not in analysis.columns)]
    if missing:
        yield (
            "breaking",
            "contract",
            f"It will fail: its contract has {_some(missing)}, and its SQL does not.",
        )
    if extra := [
        n for n in dict.fromkeys([*analysis.columns, *sorted(effect.added)]) if n not in now
    ]:
        yield (
            "breaking",
            "contract",
            f"It will fail: its SQL has {_some(extra)}, and its contract does not.",
        )
    own = comparison.own.get(node.node_id, Effect())
    if not own.rows and (changed := sorted(own.changed & now.keys())):
        yield (
            "warning",
            "contract",
            f"Its contract fixes the type of {_some(changed)}, whose SQL changed.",
        )


def _of_full_refresh(comparison: Comparison, node: Node, effect: Effect) -> _Finding:
    if node.resource_type == "seed":
        return "breaking", "full_refresh", "Its columns change, so it needs a full refresh to load."
    on_change = comparison.definition(node.node_id).config.get("on_schema_change") or "ignore"
    added, removed = _some(sorted(effect.added)), _some(sorted(effect.removed))
    if (on_change == "fail" and (added or removed)) or (on_change == "ignore" and removed):
        change = f"loses {removed}" if removed else f"gains {added}"
        message = (
            f"It {change}, so with on_schema_change: {on_change} it fails until a full refresh."
        )
        return "breaking", "full_refresh", message
    if added and on_change == "ignore":
        left = f"its table lacks {added}, since on_schema_change is ignore"
    elif effect.rows or ANY in effect.changed:
        left = "its earlier rows stay as they are"
    elif effect.changed:
        left = f"its earlier rows keep the old {_some(sorted(effect.changed))}"
    else:
        left = f"its earlier rows have no {added}" if added else f"its earlier rows keep {removed}"
    return "warning", "full_refresh", f"It is incremental: until a full refresh, {left}."
