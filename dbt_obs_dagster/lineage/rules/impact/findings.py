"""Puts a comparison in a reviewer's words: what changed, and why each node is affected."""

from collections.abc import Callable, Iterator

from dbt_obs_dagster.domain.project.fingerprints import Part
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.text import listed
from dbt_obs_dagster.lineage.rules.impact.answer import Affected, Change, Columns, Kind
from dbt_obs_dagster.lineage.rules.impact.comparison import NEW, Comparison
from dbt_obs_dagster.lineage.rules.impact.edits import Edit
from dbt_obs_dagster.lineage.rules.impact.effects import Effect

_TABLE_NAME = Part("property", "relation_name")
VIEWS = ("view", "materialized_view")


def _kind(effect: Effect, edit: Edit) -> Kind:
    if effect.rows:
        return "new" if effect.rows == NEW else "rows_changed"
    if effect.removed:
        return "column_removed"
    if effect.changed or effect.is_reordered:
        return "column_changed"
    if effect.added:
        return "column_added"
    return "config_changed" if edit.rebuilds else "cosmetic"


def _columns(effect: Effect) -> Columns:
    # Where the rows change, so may every column.
    changed = sorted(effect.retyped if effect.rows else effect.changed)
    return Columns(changed, sorted(effect.added), sorted(effect.removed), effect.retyped)


def changes_in(comparison: Comparison) -> Iterator[Change]:
    def change(node: Node, kind: Kind, edited: list[str], effect: Effect) -> Change:
        return Change(
            node_id=node.node_id,
            name=node.label,
            resource_type=node.resource_type,
            path=node.path,
            kind=kind,
            edited=edited,
            columns=_columns(effect),
        )

    for node in comparison.graph.in_order:
        edit = comparison.edits.get(node.node_id)
        if edit is None:
            yield change(node, "new", [], Effect())
        elif edited := comparison.edited(node.node_id):
            effect = comparison.own.get(node.node_id, Effect())
            kind = "config_changed" if node.is_hook else _kind(effect, edit)
            yield change(node, kind, edited, effect)
    yield from (change(node, "removed", [], Effect()) for node in comparison.removed)


def affected_in(comparison: Comparison, domain_of: Callable[[str], str | None]) -> list[Affected]:
    graph = comparison.graph
    # A view holds the name of each table that it reads.
    moved = [i for i, edit in comparison.edits.items() if _TABLE_NAME in edit.parts]
    repointed = {view: i for i in moved for view in graph.consumers(i)}
    found = []
    for node in graph.in_order:
        node_id = node.node_id
        effect = comparison.effects.get(node_id, Effect())
        edit = comparison.edits.get(node_id, Edit())
        if effect:
            kind, reason = _kind(effect, edit), _reason(comparison, node, effect)
        elif edit.rebuilds:
            kind = "config_changed"
            reason = f"{listed(comparison.edited(node_id))} changed, and its rows stay the same"
        elif node_id in repointed and node.materialized in VIEWS:
            parent = graph.node(repointed[node_id]).label
            kind, reason = "config_changed", f"it is a view on {parent}, whose table is replaced"
        else:
            continue
        found.append(
            Affected(
                node_id=node_id,
                name=node.label,
                resource_type=node.resource_type,
                kind=kind,
                reason=reason,
                columns=_columns(effect),
                owners=owners_of(comparison, node),
                domain=domain_of(node_id),
            )
        )
    return found


def owners_of(comparison: Comparison, node: Node) -> list[str]:
    tested = node.declared_on[0] if node.is_test and node.declared_on else ""
    return list(node.owners or comparison.graph.node(tested).owners)


def _reason(comparison: Comparison, node: Node, effect: Effect) -> str:
    if effect.rows:
        return effect.rows
    edited = comparison.edited(node.node_id) if comparison.own.get(node.node_id) else []
    read = listed(sorted({comparison.label(read) for read in effect.through}))
    causes = [f"{listed(edited)} changed"] if edited else []
    causes += [f"it reads {read}"] if read else []
    return " and ".join(causes) or "it takes * from a table whose columns change"


def spared_in(comparison: Comparison, changes: list[Change], affected: list[Affected]) -> list[str]:
    """The models that `state:modified+` would take, and that stay as they are."""
    graph, changed = comparison.graph, [change.node_id for change in changes]
    below = (graph.descendants(*changed) | set(changed)) & graph.assets
    return sorted(below - {one.node_id for one in affected})
