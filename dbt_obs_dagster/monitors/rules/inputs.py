"""The columns above that something is made from. What lineage does not know counts as read."""

from collections.abc import Iterable
from dataclasses import dataclass

from dbt_obs_dagster.domain.project.column_lineage import ANY, ColumnLineage
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.lineage.rules.paths import Place


@dataclass(frozen=True)
class Inputs:
    places: frozenset[Place]

    @classmethod
    def of(cls, starts: Iterable[Place], graph: Graph, lineage: ColumnLineage) -> "Inputs":
        """A column also depends on whatever decides its table's rows."""
        waiting, seen = list(starts), set[Place]()
        while waiting:
            if (place := waiting.pop()) in seen:
                continue
            seen.add(place)
            node_id, column = place
            waiting.append((node_id, None))
            if node_id in lineage.nodes:
                waiting += [(e.parent_id, e.parent_column) for e in lineage.edges_into(*place)]
            elif column is None:
                waiting += [(parent, ANY) for parent in graph.node(node_id).parents]
        return cls(frozenset(seen))

    def has(self, node_id: str, column: str | None) -> bool:
        """With no column, whether the table's rows are among them."""
        return not self.places.isdisjoint([(node_id, column and column.lower()), (node_id, ANY)])
