"""A dbt project as a graph of nodes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from msgspec import Struct, json, structs


class Column(Struct, frozen=True):
    name: str
    data_type: str | None = None
    description: str | None = None


class Node(Struct, frozen=True, kw_only=True):
    node_id: str
    name: str
    resource_type: str
    package: str | None = None
    path: str | None = None
    materialized: str | None = None
    tags: tuple[str, ...] = ()
    parents: tuple[str, ...] = ()
    attached_to: str | None = None
    owners: tuple[str, ...] = ()
    group: str | None = None
    description: str | None = None
    meta: str | None = None
    columns: tuple[Column, ...] = ()
    database: str | None = None
    schema: str | None = None
    identifier: str | None = None
    version: str | None = None
    checksum: str | None = None
    source_name: str | None = None
    has_freshness: bool = False
    # The node's own `full_refresh` config. True or False overrides the --full-refresh flag.
    full_refresh: bool | None = None
    is_microbatch: bool = False
    # Whether `meta.dagster` gives it an automation condition.
    has_condition: bool = False
    # dbt skips a node with no code, such as an empty file or one that dbt-loom brings in.
    never_runs: bool = False
    # With `on_error: continue`, dbt builds what is below the model even if the model fails.
    continues_on_error: bool = False

    @property
    def declared_on(self) -> tuple[str, ...]:
        """The node whose YAML declares a test, or else its parents. See also `Graph.tested`."""
        return (self.attached_to,) if self.attached_to else self.parents

    @property
    def is_test(self) -> bool:
        return self.resource_type in ("test", "unit_test")

    @property
    def is_source(self) -> bool:
        return self.resource_type == "source"

    @property
    def is_file(self) -> bool:
        """Whether it is one of dbt-duckdb's external sources, which has no table."""
        return self.is_source and '"external_location":' in (self.meta or "")

    @property
    def is_ephemeral(self) -> bool:
        return self.resource_type == "model" and self.materialized == "ephemeral"

    @property
    def is_asset(self) -> bool:
        """Whether dbt builds a table or view for it."""
        return self.resource_type in ("model", "seed", "snapshot") and not self.is_ephemeral

    @property
    def is_built(self) -> bool:
        """Whether it is an asset that a run of this project can build."""
        return self.is_asset and not self.never_runs

    @property
    def is_hook(self) -> bool:
        return self.resource_type == "operation"

    @property
    def is_start_hook(self) -> bool:
        return self.is_hook and "-on-run-start-" in self.name

    @property
    def table_key(self) -> tuple[str, str, str]:
        """The database, schema and name of its table, without quotes and in lower case."""
        parts = (self.database, self.schema, self.identifier or self.name)
        database, schema, name = ((part or "").strip('"`').lower() for part in parts)
        return database, schema, name

    def own_setting(self, key: str) -> object:
        """Returns `meta.dbt_obs.KEY`, or None."""
        if not (self.meta and '"dbt_obs"' in self.meta):
            return None
        ours = json.decode(self.meta).get("dbt_obs")
        return ours.get(key) if isinstance(ours, dict) else None

    @property
    def label(self) -> str:
        """The name that a person would type."""
        if self.source_name:
            return f"{self.source_name}.{self.name}"
        return f"{self.name}.v{self.version}" if self.version else self.name


def node_from_id(node_id: str) -> Node:
    """Builds a node from its id alone, for a node that the manifest lacks."""
    parts = node_id.split(".")
    if len(parts) < 3:
        return Node(node_id=node_id, name=node_id, resource_type="")
    kind, package, name = parts[:3]
    source_name = name if kind == "source" and len(parts) > 3 else None
    name = parts[-1] if source_name or kind == "unit_test" else name
    return Node(
        node_id=node_id, name=name, resource_type=kind, package=package, source_name=source_name
    )


@dataclass(frozen=True)
class Graph:
    nodes: Mapping[str, Node]
    project_name: str | None = None
    adapter_type: str | None = None

    @classmethod
    def of(
        cls, nodes: Iterable[Node], project_name: str | None = None, adapter_type: str | None = None
    ) -> "Graph":
        return cls({node.node_id: node for node in nodes}, project_name, adapter_type)

    @cached_property
    def _children(self) -> Mapping[str, list[Node]]:
        children = defaultdict(list)
        for node in self.nodes.values():
            for parent in node.parents:
                children[parent].append(node)
        return children

    @cached_property
    def assets(self) -> frozenset[str]:
        return frozenset(node.node_id for node in self.nodes.values() if node.is_asset)

    @cached_property
    def built(self) -> frozenset[str]:
        return frozenset(node.node_id for node in self.nodes.values() if node.is_built)

    @cached_property
    def sources(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.is_source]

    @cached_property
    def in_order(self) -> list[Node]:
        """Lists parents before their children, or keeps the manifest's order if there is a cycle.

        A cycle is possible, because dbt writes the manifest before it refuses one.
        """
        sorter = TopologicalSorter({i: node.parents for i, node in self.nodes.items()})
        try:
            return [self.nodes[i] for i in sorter.static_order() if i in self.nodes]
        except CycleError:
            return list(self.nodes.values())

    def without(self, node_ids: Set[str]) -> "Graph":
        nodes = (
            structs.replace(node, parents=tuple(i for i in node.parents if i not in node_ids))
            for node in self.nodes.values()
            if node.node_id not in node_ids
        )
        return Graph.of(nodes, self.project_name, self.adapter_type)

    def node(self, node_id: str) -> Node:
        return self.nodes.get(node_id) or node_from_id(node_id)

    def children(self, node_id: str) -> list[Node]:
        return self._children.get(node_id, [])

    def parents(self, node_id: str) -> list[Node]:
        node = self.nodes.get(node_id)
        return [self.nodes[p] for p in node.parents if p in self.nodes] if node else []

    def descendants(self, *node_ids: str) -> set[str]:
        return _reach(node_ids, self.children)

    def ancestors(self, *node_ids: str) -> set[str]:
        return _reach(node_ids, self.parents)

    def inlined(self, *node_ids: str) -> set[str]:
        """The ephemeral models that dbt compiles into these nodes."""
        return _reach(node_ids, lambda i: [p for p in self.parents(i) if p.is_ephemeral])

    def tables_read(self, node_id: str) -> list[str]:
        """The assets and sources that a node reads, directly or through nodes with no table."""

        def step(current: str) -> list[Node]:
            return [] if current != node_id and current in self.assets else self.parents(current)

        return sorted(
            i for i in _reach([node_id], step) if i in self.assets or self.nodes[i].is_source
        )

    def tables_seen(self, *node_ids: str) -> list[str]:
        """The tables that the nodes read, and those that they see through the project's views."""
        found = dict.fromkeys(table for i in node_ids for table in self.tables_read(i))
        waiting = list(found)
        while waiting:
            if self.nodes[view := waiting.pop()].materialized == "view":
                above = [i for i in self.tables_read(view) if i not in found]
                found |= dict.fromkeys(above)
                waiting += above
        return list(found)

    def consumers(self, node_id: str) -> set[str]:
        """The assets that read a node, directly or through nodes that build no table."""

        def step(current: str) -> list[Node]:
            return [] if current != node_id and current in self.assets else self.children(current)

        return _reach([node_id], step) & self.assets

    def last_parents(self, test: Node) -> tuple[str, ...]:
        """A test's most downstream parents: those from which no table that it reads is built."""
        if len(test.parents) < 2 or test.resource_type != "test":
            return test.parents
        if test.node_id not in self._last_parents:
            above = self.ancestors(*self.tables_read(test.node_id))
            last = tuple(parent for parent in test.parents if parent not in above)
            # In a cycle, every parent is above another.
            self._last_parents[test.node_id] = last or test.parents
        return self._last_parents[test.node_id]

    @cached_property
    def _last_parents(self) -> dict[str, tuple[str, ...]]:
        return {}

    def tested(self, test: Node) -> tuple[str, ...]:
        """The nodes that a test belongs to: its last parents, or that of them which declares it."""
        last = self.last_parents(test)
        is_above = test.attached_to in test.parents and test.attached_to not in last
        return (test.attached_to,) if test.attached_to and not is_above else last

    def attached_to(self, node: Node) -> str | None:
        """The one node that a test is listed under, unless it is listed under all its parents."""
        tested = self.tested(node) if node.is_test else node.declared_on
        return node.attached_to if tested == node.declared_on else tested[0]

    def unit_tested_ephemerals(self, node_ids: Iterable[str]) -> frozenset[str]:
        tests = (i for i in node_ids if i.startswith("unit_test."))
        return frozenset(p.node_id for i in tests for p in self.parents(i) if p.is_ephemeral)

    def premature_tests(self, nodes: Set[str]) -> dict[str, list[str]]:
        """The tests in a build that would compare a new table with an old one made from it.

        Each comes with the tables that it belongs to and that the build leaves out.
        """
        found = {}
        for test in map(self.node, sorted(nodes)):
            if test.is_test and (last := self.last_parents(test)) != test.parents:
                read = self.tables_read(test.node_id)
                rebuilt = {i for i in read if i in nodes}
                behind = [
                    i
                    for i in read
                    if i not in nodes
                    and (i in last or i not in test.parents)
                    and not rebuilt.isdisjoint(self.ancestors(i))
                ]
                if behind:
                    found[test.node_id] = behind
        return found


def _reach(starts: Iterable[str], step: Callable[[str], list[Node]]) -> set[str]:
    seen: set[str] = set()
    stack = list(starts)
    while stack:
        for node in step(stack.pop()):
            if node.node_id not in seen:
                seen.add(node.node_id)
                stack.append(node.node_id)
    return seen
