"""Answers `dbt-obs lineage` from the archive."""

from dataclasses import dataclass

from msgspec import Struct

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.errors import InputError, did_you_mean
from dbt_obs_dagster.domain.project.column_lineage import ColumnLineage
from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.project.names import find_node
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.lineage.recorded import Recorded
from dbt_obs_dagster.lineage.rules.edges import lineage_of
from dbt_obs_dagster.lineage.rules.paths import Direction, Step, starts, walk
from dbt_obs_dagster.lineage.rules.project import WITH_SQL


class Coverage(Struct, frozen=True):
    """`--json` prints these fields unchanged, and those of `Traced`."""

    project_name: str | None
    target_name: str | None
    models: int
    analysed: int
    edges: int
    # Why each other model could not be analysed, by its id.
    unknown: dict[str, str]


class Traced(Struct, frozen=True, kw_only=True):
    project_name: str | None
    target_name: str | None
    node_id: str
    name: str
    column_name: str | None
    # None for a direction that was not asked for.
    upstream: list[Step] | None
    downstream: list[Step] | None
    # The models on the way that could not be analysed.
    unknown: dict[str, str]


@dataclass(frozen=True)
class TargetLineage:
    scope: ProjectTarget
    graph: Graph
    lineage: ColumnLineage

    @classmethod
    def read(cls, archive: Archive, scope: ProjectTarget) -> "TargetLineage":
        recorded = Recorded(archive, scope)
        built = recorded.last_built()
        graph = recorded.graph_of(built) or Graph({})
        return cls(scope, graph, ColumnLineage(lineage_of(recorded.analysed(built, graph))))

    def coverage(self) -> Coverage:
        nodes = self.lineage.nodes
        models = [i for i in nodes if self.graph.nodes[i].resource_type in WITH_SQL]
        unknown = {i: why for i in models if (why := nodes[i].unknown)}
        edges = sum(len(node.edges) for node in nodes.values())
        return Coverage(*self.scope, len(models), len(models) - len(unknown), edges, unknown)

    def find(self, typed: str) -> tuple[Node, str | None] | None:
        """Names of sources, versions and files have dots too, so the whole is tried first."""
        nodes = [self.graph.nodes[node_id] for node_id in self.lineage.nodes]
        if found := find_node(nodes, typed):
            return found[0], None
        name, _, column = typed.strip().rpartition(".")
        if not name or not (found := find_node(nodes, name)):
            return None
        node, column = found[0], column.strip('"`').lower()
        own = self.lineage.nodes[node.node_id]
        if column not in own.columns and not (own.is_open and column):
            hint = did_you_mean(column, own.columns) or f" It has: {', '.join(own.columns)}."
            raise InputError(f"{node.label} has no column {column!r}.{hint}")
        return node, column

    def traced(
        self, node: Node, column: str | None, directions: set[Direction], depth: int | None
    ) -> Traced:
        lineage = self.lineage
        steps = {
            way: list(walk(lineage, starts(lineage, node.node_id, column, way), way, depth))
            for way in directions
        }
        met = [node.node_id, *(step.node_id for some in steps.values() for step in some)]
        return Traced(
            project_name=self.scope[0],
            target_name=self.scope[1],
            node_id=node.node_id,
            name=node.label,
            column_name=column,
            upstream=steps.get("up"),
            downstream=steps.get("down"),
            unknown={i: why for i in met if (why := lineage.nodes[i].unknown)},
        )


def find_among(targets: list[TargetLineage], typed: str) -> tuple[TargetLineage, Node, str | None]:
    found = [(target, *match) for target in targets if (match := target.find(typed))]
    if not found:
        labels = [target.graph.nodes[i].label for target in targets for i in target.lineage.nodes]
        names = (typed.strip().lower(), typed.strip().lower().rpartition(".")[0])
        hint = next(filter(None, (did_you_mean(n, labels, limit=3) for n in names[::-1])), "")
        raise InputError(f"No model, seed or source {typed!r} is recorded.{hint}")
    # A model that a project only refers to is built, and so analysed, by another.
    return min(found, key=lambda match: match[1].never_runs)
