"""The two versions of a project that are compared, with what dbt and the warehouse say of each."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from dbt_obs_dagster.domain.project.fingerprints import NodeFingerprint
from dbt_obs_dagster.domain.project.graph import Column, Graph
from dbt_obs_dagster.warehouses.adapters import adapter_for
from dbt_obs_dagster.warehouses.facts import Adapter

Table = tuple[Column, ...]
# The kind of a failure that a full refresh ends.
NEEDS_REFRESH = "full_refresh"
# The kind of one that only a full refresh meets.
IN_REFRESH = "refresh_fails"
# The kind of a source that names no table. dbt runs its readers all the same.
NO_TABLE = "missing_source"


class Failure(NamedTuple):
    kind: str
    # A clause that can follow "It will fail:".
    text: str

    @property
    def message(self) -> str:
        openings = {IN_REFRESH: "A full refresh will fail", NO_TABLE: "It has no table"}
        return f"{openings.get(self.kind, 'It will fail')}: {self.text.rstrip('.!')}."

    @property
    def stops(self) -> bool:
        """Whether dbt skips what is below. After `NEEDS_REFRESH` that is judged as refreshed."""
        return self.kind not in (NEEDS_REFRESH, IN_REFRESH, NO_TABLE)


@dataclass(frozen=True)
class Bound:
    """What the warehouse says of a node, with its parents as they would be. None is unknown."""

    # The columns that its SQL or its file gives.
    columns: Table | None = None
    # Its table as the next ordinary run finds it, and as that run leaves it.
    found: Table | None = None
    table: Table | None = None
    failures: tuple[Failure, ...] = ()
    not_checked: str | None = None
    # The name of the node at or above it whose new columns are unknown, so that `table` is a guess.
    guessed_from: str | None = None

    @property
    def is_checked(self) -> bool:
        return self.columns is not None and self.guessed_from is None


@dataclass(frozen=True)
class Version:
    """Everything but the graph is by node id."""

    graph: Graph
    fingerprints: Mapping[str, NodeFingerprint]
    sql: Mapping[str, str] = field(default_factory=dict)
    # The names of each table's columns, in lower case.
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    bound: Mapping[str, Bound] = field(default_factory=dict)
    # The name of its table in SQL, where that was built on another target than is compiled on.
    built_as: Mapping[str, str] = field(default_factory=dict)
    # The values of the vars that it reads, as text.
    values: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Why it cannot be told whether it has changed.
    doubts: Mapping[str, str] = field(default_factory=dict)
    # The graph of its own project, where this is a version of several.
    homes: Mapping[str, Graph] = field(default_factory=dict)

    def graph_of(self, node_id: str) -> Graph:
        return self.homes.get(node_id, self.graph)

    def adapter_of(self, node_id: str) -> Adapter:
        return adapter_for(self.graph_of(node_id).adapter_type)

    def of(self, node_id: str) -> NodeFingerprint:
        return self.fingerprints.get(node_id) or NodeFingerprint()

    def relation(self, node_id: str) -> str | None:
        return self.of(node_id).entry.get("relation_name")

    def with_inlined(self, node_id: str) -> list[str]:
        """The node, and the ephemeral models whose Jinja is rendered into its SQL."""
        return [node_id, *sorted(self.graph.inlined(node_id))]

    def reads(self, node_id: str) -> set[str]:
        """The kinds of thing outside the project from which its SQL is written."""
        return {read.kind for i in self.with_inlined(node_id) for read in self.of(i).reads}


def merged(versions: Sequence[Version]) -> Version:
    """One version of several projects. A node that several have is taken from the one it is of."""
    if len(versions) == 1:
        return versions[0]
    homes: dict[str, Version] = {}
    for version in versions:
        for node_id, node in version.graph.nodes.items():
            if node_id not in homes or node.package == version.graph.project_name:
                homes[node_id] = version
    by_node: dict[str, Any] = {
        name: {i: getattr(v, name)[i] for i, v in homes.items() if i in getattr(v, name)}
        for name in (own.name for own in fields(Version) if own.name != "graph")
    }
    by_node["homes"] = {node_id: home.graph for node_id, home in homes.items()}
    return Version(Graph({i: home.graph.nodes[i] for i, home in homes.items()}), **by_node)


def sources_on_models(graphs: Iterable[Graph]) -> dict[str, str]:
    """The sources that are on the table of a model in any of these graphs, each with that model."""
    found: dict[str, str] = {}
    for graph in graphs:
        builders = {graph.nodes[i].table_key: i for i in sorted(graph.built)}
        found |= {s.node_id: builders[t] for s in graph.sources if (t := s.table_key) in builders}
    return found


def types_of(table: Table | None) -> dict[str, str]:
    return {column.name.lower(): column.data_type or "" for column in table or ()}
