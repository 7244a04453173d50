"""The two versions of a project that are compared, and the SQL that stands for each."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from dbt_obs_dagster.domain.project.definitions import Definition
from dbt_obs_dagster.domain.project.graph import Graph


@dataclass(frozen=True)
class Version:
    """Everything but the graph is by node id."""

    graph: Graph
    definitions: Mapping[str, Definition]
    sql: Mapping[str, str]
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # A digest of each var and environment variable that it was compiled with, if that is known.
    variables: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    # The target that it was compiled on, if that is known.
    targets: Mapping[str, str | None] = field(default_factory=dict)
    # The graph that it was compiled in, if that is another.
    compiled_in: Mapping[str, Graph] = field(default_factory=dict)
    # An incremental model's SQL for a build from nothing.
    first_build_sql: Mapping[str, str] = field(default_factory=dict)

    def graph_of(self, node_id: str) -> Graph:
        return self.compiled_in.get(node_id, self.graph)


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
    by_node["compiled_in"] = {node_id: home.graph_of(node_id) for node_id, home in homes.items()}
    return Version(Graph({i: home.graph.nodes[i] for i, home in homes.items()}), **by_node)


def sources_on_models(graphs: Iterable[Graph]) -> dict[str, str]:
    """The sources that are on the table of a model in any of these graphs, each with that model."""
    found: dict[str, str] = {}
    for graph in graphs:
        builders = {graph.nodes[i].table_key: i for i in sorted(graph.built)}
        found |= {s.node_id: builders[t] for s in graph.sources if (t := s.table_key) in builders}
    return found
