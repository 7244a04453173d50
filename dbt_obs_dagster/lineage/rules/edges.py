"""Turns the analyses of a project's nodes into column edges."""

from collections import defaultdict
from collections.abc import Iterator

from dbt_obs_dagster.domain.project.column_lineage import ANY, Edge, NodeLineage
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.lineage.rules.project import WITH_SQL, Analyser
from dbt_obs_dagster.sql.analysis import ROWS, Analysis, Input


def lineage_of(analyser: Analyser) -> dict[str, NodeLineage]:
    graph, read = analyser.project.graph, analyser.project.columns
    # A column that passes through a `*` over unknown columns is known once something below names
    # it. So children come first, and tell their parents.
    wanted: dict[str, set[str]] = defaultdict(set)
    found = {}
    for node in reversed(graph.in_order):
        node_id = node.node_id
        if not (node.resource_type in WITH_SQL or node.is_asset or node.is_source):
            continue
        analysis = analyser.of(node_id)
        columns = list(analysis.columns)
        if analysis.rest or analysis.unknown:
            documented = [column.name.lower() for column in node.columns]
            further = read.get(node_id) or (*documented, *sorted(wanted[node_id]))
            columns = list(dict.fromkeys([*columns, *further]))
        own = _edges(analysis, columns, is_complete=bool(read.get(node_id)))
        edges = [*own, *_unexplained(graph, node_id, analysis)]
        # What an incremental model reads of itself is no lineage.
        edges = [e for e in dict.fromkeys(edges) if e.parent_id != node_id and e.parent_column]
        used = {(edge.parent_id, edge.parent_column) for edge in edges}
        mentions = [
            i for i in analysis.named if i not in used and _is_column(i) and i[0] != node_id
        ]
        for parent, column in filter(_is_column, used):
            wanted[parent].add(column)
        found[node_id] = NodeLineage(
            tuple(columns), tuple(edges), tuple(mentions), analysis.unknown
        )
    return dict(reversed(found.items()))


def _is_column(read: Input) -> bool:
    return read[1] not in (ANY, ROWS)


def _edges(analysis: Analysis, columns: list[str], *, is_complete: bool) -> Iterator[Edge]:
    for name in columns if is_complete or not analysis.rest else [*columns, ANY]:
        if formula := analysis.columns.get(name):
            yield from (Edge(name, *read) for read in formula.inputs)
            continue
        for rest in (rest for rest in analysis.rest if name not in rest.hidden):
            yield from [Edge(name, rest.node_id, name)] if rest.node_id else ()
            yield from (Edge(name, *read) for read in rest.formula.inputs)
    yield from (Edge(None, *read) for read in analysis.rows.inputs)


def unexplained_parents(graph: Graph, node_id: str, analysis: Analysis) -> list[str]:
    """The nodes that it depends on in a way that its SQL does not show, as through a hook."""
    parents = graph.node(node_id).parents
    if analysis.unknown:
        return [i for i in dict.fromkeys([*parents, *analysis.tables]) if i != node_id]
    return [parent for parent in parents if parent not in analysis.tables]


def _unexplained(graph: Graph, node_id: str, analysis: Analysis) -> Iterator[Edge]:
    for parent in unexplained_parents(graph, node_id, analysis):
        yield from (Edge(ANY, parent, ANY), Edge(None, parent, ANY))
