"""Which columns each node's columns and rows are made from.

The types are stored in the archive, so only add fields to them, each with a default.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

# Stands for every column of a node whose columns, or whose use of them, are not known.
ANY = "*"


class Edge(Struct, frozen=True, array_like=True):
    """All column names are in lower case."""

    # None if the parent's column filters, joins, groups or orders the rows.
    column: str | None
    parent_id: str
    parent_column: str

    @property
    def kind(self) -> str:
        return "rows" if self.column is None else "value"


class NodeLineage(Struct, frozen=True, omit_defaults=True):
    columns: tuple[str, ...] = ()
    edges: tuple[Edge, ...] = ()
    # The parents' columns that the SQL names without using them. It still fails if one is gone.
    mentions: tuple[tuple[str, str], ...] = ()
    # Why the node could not be analysed. It then depends on every column of every parent.
    unknown: str | None = None

    @property
    def is_open(self) -> bool:
        """Whether it may have columns that are not listed."""
        return not self.columns or any(edge.column == ANY for edge in self.edges)


@dataclass(frozen=True)
class ColumnLineage:
    """The lineage of one project on one target."""

    nodes: Mapping[str, NodeLineage]

    @cached_property
    def _edges_from(self) -> Mapping[str, list[tuple[str, Edge]]]:
        found = defaultdict(list)
        for node_id, node in self.nodes.items():
            for edge in node.edges:
                found[edge.parent_id].append((node_id, edge))
        return found

    def edges_into(self, node_id: str, column: str | None) -> list[Edge]:
        """The edges that make a column, or with None, those that decide the node's rows."""
        node = self.nodes.get(node_id, NodeLineage())
        if column == ANY:
            return [edge for edge in node.edges if edge.column]
        own = [edge for edge in node.edges if edge.column == column]
        if own or column is None or (column in node.columns and not node.unknown):
            return own
        return [edge for edge in node.edges if edge.column == ANY]

    def edges_out_of(self, node_id: str, column: str) -> list[tuple[str, Edge]]:
        """The edges that read a column, each with the node that it leads to."""
        return [
            (child, edge)
            for child, edge in self._edges_from.get(node_id, ())
            if column == ANY or edge.parent_column in (column, ANY)
        ]

    def readers(self, node_id: str, column: str) -> list[str]:
        """The ids of the models and snapshots that read a column of a node, or may do so."""
        column = column.lower()
        found = {child for child, _ in self.edges_out_of(node_id, column)}
        found |= {i for i, node in self.nodes.items() if (node_id, column) in node.mentions}
        return sorted(found - {node_id})
