"""What a change will break, what it will silently leave wrong, and what was not checked."""

import re
from collections.abc import Callable, Container, Iterator

from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.text import listed
from dbt_obs_dagster.lineage.rules.impact.answer import Finding, Hazard
from dbt_obs_dagster.lineage.rules.impact.comparison import NEW, Comparison
from dbt_obs_dagster.lineage.rules.impact.contracts import (
    broken_promises,
    contract_of,
    enforced,
    is_past_deprecation,
)
from dbt_obs_dagster.lineage.rules.impact.effects import Effect
from dbt_obs_dagster.lineage.rules.impact.findings import owners_of
from dbt_obs_dagster.lineage.rules.impact.hooks import HOOKS, has_writing_hook, hooks_of
from dbt_obs_dagster.lineage.rules.impact.stored_rows import StoredRows
from dbt_obs_dagster.lineage.rules.impact.versions import Bound, Version
from dbt_obs_dagster.lineage.rules.project import WITH_SQL
from dbt_obs_dagster.sql.words import volatile_word

_NAMED = re.compile(r"([^,\n]+?)\s+as\s+\W?(\w+)\W?\s*(?=,|\n|from\b|$)")
_BOUND = (*WITH_SQL, "seed", "test")


def stored_rows(comparison: Comparison) -> dict[str, StoredRows]:
    """Has each table that both versions have, and that the change touches."""
    before, after = comparison.before, comparison.after
    return {
        node_id: StoredRows(
            node,
            before.of(node_id),
            after.of(node_id),
            edit,
            comparison.effects.get(node_id, Effect()),
            after.bound.get(node_id, Bound()),
            after.adapter_of(node_id).builds,
            _clock_columns(before, node_id),
        )
        for node_id, node in comparison.graph.nodes.items()
        if (node.is_asset or node.is_ephemeral) and (edit := comparison.edits.get(node_id))
        if edit.parts or (node_id in comparison.effects and not comparison.is_only_skipped(node_id))
    }


def _clock_columns(version: Version, node_id: str) -> set[str]:
    is_incremental = version.graph.node(node_id).materialized == "incremental"
    above = version.graph.ancestors(node_id) if is_incremental else ()
    named = (found for i in above for found in _NAMED.findall(version.of(i).code.lower()))
    return {name for value, name in named if volatile_word(value) or "run_started_at" in value}


def hazards_in(
    comparison: Comparison,
    protected: Container[str] = (),
    domain_of: Callable[[str], str | None] = lambda _: None,
) -> list[Hazard]:
    stored = stored_rows(comparison)
    findings = [
        (node, finding)
        for node in comparison.graph.in_order
        if node.node_id in comparison.effects or node.node_id in comparison.reach.edited
        for finding in _of_node(comparison, node)
    ]
    is_refreshed = any(rows.needs_full_refresh for rows in stored.values())
    for rows in stored.values():
        own = [*rows.findings(), *_of_refresh(rows, rows.node.node_id in protected, is_refreshed)]
        findings += [(rows.node, finding) for finding in own]
    findings += [(n, finding) for n in comparison.removed for finding in _of_removed(comparison, n)]
    found = [
        Hazard(
            node_id=node.node_id,
            name=node.label,
            severity=severity,
            kind=kind,
            message=message,
            owners=owners_of(comparison, node),
            domain=domain_of(node.node_id),
        )
        for node, (severity, kind, message) in findings
    ]
    return sorted(found, key=lambda hazard: hazard.severity)


def _of_node(comparison: Comparison, node: Node) -> Iterator[Finding]:
    node_id, after = node.node_id, comparison.after
    effect, new = comparison.effects.get(node_id, Effect()), after.of(node_id)
    bound = after.bound.get(node_id, Bound())
    for failure in comparison.failures.get(node_id, ()):
        yield "breaking", failure.kind, failure.message
    if node.resource_type in WITH_SQL and effect and not bound.is_checked:
        yield from _of_unbound(comparison, node, effect)
    builds = after.adapter_of(node_id).builds
    for message in broken_promises(comparison.before.of(node_id), new, builds):
        yield "breaking", "contract", message
    yield from _of_hooks(comparison, node)
    if node.resource_type in (*WITH_SQL, "test") and node_id not in comparison.failures:
        for parent, column in comparison.new.of(node_id).named if bound.is_checked else ():
            if parent != node_id and column in comparison.effects.get(parent, Effect()).removed:
                read = comparison.label((parent, column))
                yield (
                    "warning",
                    "column_still_read",
                    f"It reads {read}, which a full refresh removes.",
                )
    if effect.removed and new.config.get("access") == "public":
        yield "warning", "public", f"It is public, and loses {listed(sorted(effect.removed))}."
    if frozen := comparison.frozen_parents(node):
        message = f"It reads the old table of {listed(frozen)}, which stays and is no longer built."
        yield "warning", "frozen", message
    if node.resource_type == "exposure":
        lost = [(p, c) for p in node.parents for c in comparison.effects.get(p, Effect()).removed]
        if lost:
            gone = listed(sorted(map(comparison.label, lost)))
            yield "warning", "exposure", f"It may read {gone}, which is removed."
    severities = [
        str(s.of(node_id).config.get("severity")).lower() for s in (comparison.before, after)
    ]
    if severities == ["error", "warn"]:
        yield "warning", "test_removed", "It now only warns, and no longer stops a build."


def _of_hooks(comparison: Comparison, node: Node) -> Iterator[Finding]:
    """A hook is not rendered, so this goes by the tables and the columns that it mentions."""
    for key in HOOKS:
        tables = {
            parent.name.lower(): parent.node_id for parent in comparison.graph.parents(node.node_id)
        }
        tables |= {"this": node.node_id} if key == "post-hook" else {}
        for hook in hooks_of(comparison.after.of(node.node_id), key):
            words = set(re.findall(r"\w+", hook.lower()))
            read = [
                comparison.effects.get(tables[name], Effect()) for name in words & tables.keys()
            ]
            if gone := sorted(words & {column for effect in read for column in effect.removed}):
                yield (
                    "breaking",
                    "hook",
                    f"It will fail: its {key} names {listed(gone)}, which is gone.",
                )


def _of_unbound(comparison: Comparison, node: Node, effect: Effect) -> Iterator[Finding]:
    """What our own reading of the SQL shows, where the warehouse could not be asked."""
    if node.node_id in comparison.failures or comparison.is_only_skipped(node.node_id):
        return
    was, analysis = comparison.old.of(node.node_id), comparison.new.of(node.node_id)
    if names := [name for name in analysis.unresolved if name not in was.unresolved]:
        yield "warning", "unknown_column", f"No table that it reads has {listed(names)}."
    if (contract := contract_of(comparison.after.of(node.node_id))) is None:
        return
    promised, is_known = [n.lower() for n in contract], not (analysis.rest or analysis.unknown)
    given = list(dict.fromkeys([*analysis.columns, *sorted(effect.added)]))
    if missing := [n for n in promised if n in effect.removed or (is_known and n not in given)]:
        message = f"It will fail: its contract has {listed(missing)}, and its SQL does not."
        yield "breaking", "contract", message
    if extra := [name for name in given if name not in promised]:
        message = f"It will fail: its SQL has {listed(extra)}, and its contract does not."
        yield "breaking", "contract", message


def _of_refresh(rows: StoredRows, is_protected: bool, is_refreshed: bool) -> Iterator[Finding]:
    """`is_refreshed` is whether the suggested command has `--full-refresh`, for any table."""
    if rows.is_replaced and is_protected:
        yield "breaking", "protected", "It is rebuilt from nothing, which manual.protected forbids."
    elif rows.needs_full_refresh and is_protected:
        yield "breaking", "protected", "It needs a full refresh, which manual.protected forbids."
    elif rows.needs_full_refresh and rows.node.full_refresh is False:
        yield "warning", "protected", "It needs a full refresh, which its own config turns off."
    is_covered = is_refreshed and (rows.effect or rows.edit.rebuilds) and not rows.is_replaced
    if is_covered and rows.history and rows.node.full_refresh is None:
        yield "warning", "history", f"A full refresh cannot rebuild its history: {rows.history}."


def _of_removed(comparison: Comparison, node: Node) -> Iterator[Finding]:
    before, after = comparison.before, comparison.after
    old = before.of(node.node_id)
    if contract_of(old) is not None and not is_past_deprecation(old):
        yield "breaking", "contract", "It has a contract, and is removed."
    if node.resource_type == "snapshot":
        yield "warning", "snapshot", "It is removed, so its history ends here."
    if node.is_test and node.parents and all(i in after.graph.nodes for i in node.parents):
        # A test gets another id with other arguments, and then it is only edited.
        def purpose(entry: dict[str, object]) -> object:
            kind = entry.get("test_metadata")
            return isinstance(kind, dict) and (kind.get("name"), entry.get("column_name"))

        own = purpose(dict(before.of(node.node_id).entry))
        others = (t for i in node.declared_on for t in after.graph.children(i) if t.is_test)
        new = (test.node_id for test in others if test.node_id not in before.graph.nodes)
        if not own or own not in [purpose(dict(after.of(i).entry)) for i in new]:
            tested = listed([after.graph.node(i).label for i in node.declared_on])
            yield "warning", "test_removed", f"It is removed, and no longer checks {tested}."


def not_checked_in(comparison: Comparison) -> dict[str, str]:
    """Why each node that may break, or may have changed, could not be checked."""
    found = {}
    for node in comparison.graph.in_order:
        node_id = node.node_id
        is_stopped = node_id in comparison.failures or node_id in comparison.stopped_by
        if not is_stopped and (why := next(_doubts(comparison, node), None)):
            found[node_id] = why
    return found


def _doubts(comparison: Comparison, node: Node) -> Iterator[str]:
    node_id, before, after = node.node_id, comparison.before, comparison.after
    edit, effect = comparison.edits.get(node_id), comparison.effects.get(node_id)
    new, builds = after.of(node_id), after.adapter_of(node_id).builds
    if node.is_hook and node_id in comparison.reach.edited:
        yield "a hook runs only during a build"
    if edit and edit.not_checked:
        yield edit.not_checked
    if not effect and node_id in after.doubts:
        yield after.doubts[node_id]
    if not (effect or (edit and edit.rebuilds)):
        return
    bound = after.bound.get(node_id, Bound(not_checked="the warehouse was not asked"))
    if node.resource_type in _BOUND and bound.not_checked:
        yield bound.not_checked
    if node.resource_type in ("unit_test", "function"):
        yield f"only a build runs a {node.resource_type.replace('_', ' ')}"
    changed = [p.label for p in after.graph.parents(node_id) if p.node_id in comparison.effects]
    if changed and after.reads(node_id) & {"query", "unknown"}:
        yield f"its SQL is written from what the warehouse holds, and {changed[0]} changes"
    read = [comparison.effects.get(i, Effect()) for i in (node_id, *node.parents)]
    is_reshaped = any(own.added or own.removed or own.retyped for own in read)
    if has_writing_hook(new) and (not effect or is_reshaped or effect.rows == NEW):
        yield "its hook runs only during a build"
    had = enforced(before.of(node_id), builds)
    if any(constraint not in had for constraint in enforced(new, builds)):
        yield "only a build shows whether its rows meet its new constraint"
