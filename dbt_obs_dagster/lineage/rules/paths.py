"""Follows a column, or all of a model's, up to its sources or down to all that it reaches."""

from collections import deque
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct, structs

from dbt_obs_dagster.domain.project.column_lineage import ANY, ColumnLineage, Edge, NodeLineage

Direction = Literal["up", "down"]
# A node and one of its columns, or None for its rows.
Place = tuple[str, str | None]


class Step(Struct, frozen=True):
    """An edge, under the names that `dim_column_edges` has. `--json` prints these fields."""

    node_id: str
    column_name: str | None
    parent_node_id: str
    parent_column_name: str
    kind: str
    # How many edges lie between it and the start, itself included.
    depth: int

    def ends(self, direction: Direction) -> tuple[Place, Place]:
        """The end that is nearer to the start, and the other."""
        child = self.node_id, self.column_name
        parent = self.parent_node_id, self.parent_column_name
        return (child, parent) if direction == "up" else (parent, child)


def edges_from(
    lineage: ColumnLineage, place: Place, direction: Direction
) -> list[tuple[Step, Place]]:
    """One step from a place. A change of rows reaches everything below, so it is not followed."""
    node_id, column = place
    found: list[tuple[str, Edge]]
    if direction == "up":
        found = [(node_id, edge) for edge in lineage.edges_into(node_id, column)]
    else:
        found = [] if column is None else lineage.edges_out_of(node_id, column)
    steps = []
    for child, edge in found:
        # What passes through a `*` over unknown columns keeps its name.
        passes = edge.column == edge.parent_column == ANY and not lineage.nodes[child].unknown
        if passes and column not in (None, ANY):
            if direction == "down" and column in lineage.nodes[child].columns:
                continue
            edge = Edge(column, edge.parent_id, column or ANY)
        step = Step(child, edge.column, edge.parent_id, edge.parent_column, edge.kind, 1)
        steps.append((step, step.ends(direction)[1]))
    return steps


def starts(
    lineage: ColumnLineage, node_id: str, column: str | None, direction: Direction
) -> list[Place]:
    node = lineage.nodes.get(node_id, NodeLineage())
    columns = [column] if column else [*node.columns, *([ANY] if node.is_open else [])]
    return [(node_id, name) for name in [*columns, *([None] if direction == "up" else [])]]


def walk(
    lineage: ColumnLineage, places: list[Place], direction: Direction, depth: int | None
) -> Iterator[Step]:
    """Yields each edge once, nearest first."""
    waiting, seen = deque((place, 1) for place in places), set(places)
    given = set()
    while waiting:
        place, distance = waiting.popleft()
        for step, further in edges_from(lineage, place, direction):
            if step not in given:
                given.add(step)
                yield structs.replace(step, depth=distance)
            # Going up, a parent's rows decide this node's rows as well.
            for end in (further, (further[0], None)) if direction == "up" else (further,):
                if end not in seen and distance != depth:
                    seen.add(end)
                    waiting.append((end, distance + 1))
