"""Finds everything that the values of a column are made from, through all the models above it.

The recorded edges give the likeliest reading of a name. Here a doubt is never settled by a guess:
whatever cannot be accounted for is `OUTSIDE`.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from dbt_obs_dagster.domain.project.column_lineage import ANY
from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.lineage.rules.edges import unexplained_parents
from dbt_obs_dagster.lineage.rules.project import WITH_SQL, Analyser, CompiledProject
from dbt_obs_dagster.sql.analysis import (
    NAMELESS,
    OUTSIDE,
    ROWS,
    Analysis,
    Caution,
    Input,
    KnownTable,
    unnumbered,
)
from dbt_obs_dagster.sql.names import plain

_PLAIN_NAME = re.compile(r"[^\W\d][\w$]*")


class Origins(Analyser):
    """Analyses only the nodes that a question leads to, against the tables as they were read."""

    def __init__(self, project: CompiledProject, caution: Caution) -> None:
        self._caution = caution
        super().__init__(project)

    def of_column(self, node_id: str, column: str) -> Iterator[Input]:
        """The columns that go straight into a column of a node's table, or into `ANY` of them."""
        node, read = self.project.graph.node(node_id), self.project.columns.get(node_id, ())
        if node.is_ephemeral:
            # Its SQL was followed as a part of its reader's.
            return
        if node.resource_type in WITH_SQL or node_id in self.project.stands_for:
            yield from self.of_result(node_id, self.of(node_id), column, read)
        elif read:
            if column == ANY:
                yield from ((node_id, name) for name in read)
            elif column not in read:
                yield OUTSIDE
        elif not (node.is_source or node.is_asset) or not _PLAIN_NAME.fullmatch(column):
            yield OUTSIDE
        elif stem := unnumbered(column):
            yield node_id, stem

    def of_result(
        self, node_id: str, analysis: Analysis, column: str, real: Sequence[str]
    ) -> Iterator[Input]:
        """The same for any query of a node. `real` has the warehouse's names for its columns."""
        if analysis.unknown:
            yield OUTSIDE
            return
        # As when a macro writes the result of a query into the SQL.
        graph = self.project.graph
        for parent in map(graph.node, unexplained_parents(graph, node_id, analysis)):
            if parent.is_asset or parent.is_source:
                yield parent.node_id, ANY
        if column == ANY:
            yield from ((node_id, name) for name in (*real, *map(plain, analysis.columns)))
        else:
            meant = _meant(analysis, column, real)
            if not (meant or analysis.rest):
                yield OUTSIDE
            yield from (read for name in meant for read in _values(analysis.columns[name].inputs))
            if column in analysis.columns and real.count(column) < 2:
                return
        rests = [rest for rest in analysis.rest if column not in rest.hidden]
        if analysis.rest and not rests and column not in analysis.columns:
            yield OUTSIDE
        for rest in rests:
            yield from [(rest.node_id, column)] if rest.node_id else ()
            yield from _values(rest.formula.inputs)

    def _is_needed(self, node: Node) -> bool:
        is_read = bool(self.project.columns.get(node.node_id))
        return not (node.is_ephemeral or is_read) and super()._is_needed(node)

    def _parents(self, node: Node, graph: Graph) -> list[Node]:
        inlined = sorted(graph.inlined(node.node_id))
        found = (parent for i in (node.node_id, *inlined) for parent in graph.parents(i))
        return list({parent.node_id: parent for parent in found}.values())

    def _as_table(self, node: Node) -> KnownTable:
        if node.is_ephemeral:
            return KnownTable(node.node_id, is_inlined=True)
        node_id = node.node_id
        if read := self.project.columns.get(node_id):
            return KnownTable(node_id, read, is_open=False, may_be_stale=True)
        # An incremental model reads itself, and a model can be named without `ref`.
        analysis = self._found.get(node_id) if node.resource_type in WITH_SQL else None
        names = tuple(dict.fromkeys(map(plain, analysis.columns))) if analysis else ()
        # It stays open, as the SQL does not give every column's name or place.
        return KnownTable(node_id, names)

    def _chosen(self, matches: list[Node], known: Mapping[str, KnownTable]) -> KnownTable | None:
        # A name with no schema may fit several tables.
        return self._as_table(matches[0]) if len({m.table_key for m in matches}) == 1 else None


def _values(inputs: Sequence[Input]) -> Iterator[Input]:
    return (read for read in inputs if read == OUTSIDE or read[1] != ROWS)


def _meant(analysis: Analysis, column: str, real: Sequence[str]) -> list[str]:
    """The columns of the analysis that the warehouse may have given this name."""
    listed = analysis.columns
    if twins := [name for name in listed if name != column and plain(name) == column]:
        return [name for name in (column, *twins) if name in listed]
    nameless = [name for name in listed if name.startswith(NAMELESS)]
    made_up = [name for name in real if name not in listed and unnumbered(name) not in listed]
    stem = [name for name in [unnumbered(column)] if name in listed]
    if column in listed:
        # If the two lists differ in length, a name was repeated, and may have gone to another.
        is_sure = len(real) == len(listed) and len(made_up) == len(nameless)
        return [column] if is_sure else [column, *stem, *nameless]
    # The table has a column that the SQL no longer makes, or that a hook added.
    if real and not analysis.rest and (column not in real or len(made_up) > len(nameless)):
        return stem if column in real else []
    return [*stem, *nameless]
