"""Where one dbt project reads what another builds."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Generic, NamedTuple, TypeVar

from msgspec import structs

from dbt_obs_dagster.domain.project.graph import Graph, Node

# Whatever tells the projects apart.
Key = TypeVar("Key", bound=Hashable)


class Border(NamedTuple, Generic[Key]):
    """The project that builds a table, and its node there."""

    project: Key
    node_id: str


def borders(graphs: Mapping[Key, Graph]) -> dict[Key, dict[str, Border[Key]]]:
    """Returns, for each project, the nodes that stand for another project's model.

    Those are sources on the other project's table, and the other project's own nodes that a `ref`
    brings in. If several projects qualify, the first does.
    """
    found = {key: dict(_referenced(graph, graphs)) for key, graph in graphs.items()}
    builders: dict[tuple[str, ...], list[Border[Key]]] = {}
    for key, graph in graphs.items():
        for node_id in sorted(graph.built - found[key].keys()):
            builders.setdefault(graph.nodes[node_id].table_key, []).append(Border(key, node_id))
    for key, graph in graphs.items():
        for source in filter(lambda node: node.identifier, graph.sources):
            for builder in builders.get(source.table_key, ()):
                if graphs[builder.project].project_name != graph.project_name:
                    found[key].setdefault(source.node_id, builder)
    return found


def _referenced(graph: Graph, graphs: Mapping[Key, Graph]) -> Iterator[tuple[str, Border[Key]]]:
    for node in map(graph.node, sorted(graph.assets)):
        if node.package == graph.project_name:
            continue
        homes = {
            key: other.nodes[node.node_id].table_key == node.table_key
            for key, other in graphs.items()
            if other.project_name == node.package and node.node_id in other.built
        }
        # A project that is installed as a package may be built again into other tables. Those are
        # this project's own. A node with no code, as dbt-loom adds, never is.
        same_table = [key for key in homes if homes[key]]
        for key in (same_table or (list(homes) if node.never_runs else []))[:1]:
            yield node.node_id, Border(key, node.node_id)


def built_elsewhere(graph: Graph, found: Mapping[str, Border[Key]]) -> list[str]:
    """The other projects' assets in this project's manifest, and the tests that came with them."""
    assets = graph.assets.intersection(found)
    packages = {graph.nodes[node_id].package for node_id in assets}
    own = graph.assets - assets
    tests = (
        node.node_id
        for node in graph.nodes.values()
        if node.is_test and node.package in packages and own.isdisjoint(node.parents)
    )
    return sorted([*assets, *tests])


def joined(graphs: Sequence[Graph]) -> Graph:
    """Returns one graph of several projects, in which a source descends from its table's model."""
    found = borders(dict(enumerate(graphs)))
    nodes: dict[str, Node] = {}
    for number, graph in enumerate(graphs):
        for node_id, node in graph.nodes.items():
            if (border := found[number].get(node_id)) is None:
                nodes.setdefault(node_id, node)
            elif node.is_source:
                nodes[node_id] = structs.replace(node, parents=(border.node_id,))
    return Graph(nodes)


def upstream_first(found: Mapping[Key, Mapping[str, Border[Key]]]) -> list[Key]:
    """Orders the projects so that each follows those it reads, unless they read each other."""
    reads = {key: [border.project for border in own.values()] for key, own in found.items()}
    try:
        return list(TopologicalSorter(reads).static_order())
    except CycleError:
        return list(found)
