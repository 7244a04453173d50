"""Analyses the nodes of a project, parents first, and only those whose inputs have changed."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

from msgspec import structs

from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.sql.analysis import (
    EPHEMERAL_PREFIX,
    ROWS,
    RULES_VERSION,
    Analysis,
    Caution,
    Formula,
    KnownTable,
    Rest,
)

NOT_COMPILED = "dbt has not compiled it yet"
WITH_SQL = ("model", "snapshot")
_WORD = re.compile(r"[\w$]+")
_SNAPSHOT_COLUMNS = ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to")

Name = tuple[str, ...]


@dataclass(frozen=True)
class CompiledProject:
    """One version of a project, or of several that read each other's tables."""

    graph: Graph
    sql: Mapping[str, str]
    # The tables' columns, as the warehouse or a seed's file gave them.
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # For a node whose SQL was compiled with another graph, and so has that one's table names.
    compiled_in: Mapping[str, Graph] = field(default_factory=dict)
    # The sources that are on the table of a model, each with that model.
    stands_for: Mapping[str, str] = field(default_factory=dict)


class Analyser:
    """Analyses the nodes that are asked for. It imports sqlglot only if the cache lacks one."""

    _caution: Caution | None = None

    def __init__(self, project: CompiledProject, cache: Mapping[str, Analysis] = {}) -> None:
        self.project = project
        self._cache = cache
        self._found: dict[str, Analysis] = {}
        # The nodes that wait for their ancestors. In a cycle, one of them is met again.
        self._begun: set[str] = set()
        self._tables: dict[int, Mapping[str, list[Node]]] = {}
        # The analyses that were used, each by a digest of all that it was made from.
        self.used: dict[str, Analysis] = {}

    @property
    def has_new(self) -> bool:
        return not self.used.keys() <= self._cache.keys()

    def of(self, node_id: str) -> Analysis:
        if node_id not in self._found:
            self._found[node_id] = self.with_sql(node_id, self.project.sql.get(node_id))
        return self._found[node_id]

    def with_sql(self, node_id: str, sql: str | None, graph: Graph | None = None) -> Analysis:
        """The analysis that a node would have with this SQL, as compiled in this graph."""
        project = self.project
        graph = graph or project.compiled_in.get(node_id, project.graph)
        node = graph.node(node_id)
        if model := project.stands_for.get(node_id):
            return Analysis(rest=(Rest(model, (), Formula()),), tables=(model,), rows=_rows(model))
        if node.is_source or node.resource_type == "seed":
            columns = dict.fromkeys(project.columns.get(node_id, ()), Formula())
            return Analysis(columns, () if columns else (Rest(None, (), Formula()),))
        if (node.path or "").endswith(".py"):
            return Analysis(unknown="it is a Python model")
        if not sql or not sql.strip():
            return Analysis(unknown=NOT_COMPILED)
        try:
            return self._analysed(node, sql, graph)
        except Exception as error:
            # sqlglot has hundreds of kinds of node. One in an odd place must cost no other model.
            return Analysis(unknown=f"its SQL could not be followed ({type(error).__name__})")

    def _analyse_above(self, node: Node, graph: Graph) -> None:
        """Analyses the ancestors that give its parents their columns. A chain of them can be
        longer than Python's recursion allows."""
        project, begun = self.project, self._begun
        begun.add(node.node_id)
        path = [(node.node_id, iter(self._parents(node, graph)))]
        while path:
            node_id, parents = path[-1]
            if (parent := next((p for p in parents if self._is_needed(p)), None)) is not None:
                begun.add(parent.node_id)
                own = project.compiled_in.get(parent.node_id, project.graph)
                path.append((parent.node_id, iter(self._parents(parent, own))))
                continue
            path.pop()
            if path:
                self.of(node_id)
            begun.discard(node_id)

    def _is_needed(self, node: Node) -> bool:
        node_id = node.node_id
        is_new = node_id not in self._found and node_id not in self._begun
        return is_new and node.resource_type in WITH_SQL and bool(self.project.sql.get(node_id))

    def _parents(self, node: Node, graph: Graph) -> list[Node]:
        return graph.parents(node.node_id)

    def _chosen(self, matches: list[Node], known: Mapping[str, KnownTable]) -> KnownTable | None:
        """The table that a name stands for, of those that it fits. The likeliest comes first."""
        return known.get(matches[0].node_id, KnownTable(matches[0].node_id))

    def _as_table(self, node: Node) -> KnownTable:
        node_id, read = node.node_id, self.project.columns.get(node.node_id, ())
        if node_id in self.project.stands_for:
            return KnownTable(node_id)
        if node.resource_type not in WITH_SQL:
            return KnownTable(node_id, read, not read, node.is_source)
        analysis = self._found.get(node_id)
        if analysis is None or analysis.unknown:
            return KnownTable(node_id, read, not read, may_be_stale=True)
        exact = tuple(analysis.exact_names.items())
        return KnownTable(node_id, tuple(analysis.columns), bool(analysis.rest), exact_names=exact)

    def _named_in(self, sql: str, graph: Graph) -> list[Node]:
        """The nodes whose schema and table the SQL may name, with or without `ref`."""
        if id(graph) not in self._tables:
            self._tables[id(graph)] = tables = defaultdict(list)
            for node in graph.nodes.values():
                if node.is_asset or node.is_source:
                    tables[node.table_key[-1]].append(node)
        by_name, words = self._tables[id(graph)], set(_WORD.findall(sql.lower()))
        return [node for word in sorted(words & by_name.keys()) for node in by_name[word]]

    def _analysed(self, node: Node, sql: str, graph: Graph) -> Analysis:
        self._analyse_above(node, graph)
        parents = self._parents(node, graph)
        for parent in parents:
            sql = _with_table_for_file(sql, parent)
        # A table that is named without `ref` may be built later, so its columns count as unknown.
        known = {parent.node_id: self._as_table(parent) for parent in parents}
        others = [other for other in self._named_in(sql, graph) if other.node_id not in known]
        # `{{ this }}` is the node's own table, even if a source is on it too.
        others.sort(key=lambda other: (other is not node, other.is_source))
        reachable = [*parents, *others]
        names = [(other.node_id, other.table_key) for other in reachable]
        facts = (RULES_VERSION, graph.adapter_type, node.resource_type, names, known)
        key = digest(facts, sql)

        @cache
        def find(name: Name) -> KnownTable | None:
            matches = [other for other in reachable if _is_called(other, name)]
            return self._chosen(matches, known) if matches else None

        if (analysis := self._cache.get(key)) is None:
            from dbt_obs_dagster.sql.columns.queries import analyse_sql

            analysis = analyse_sql(sql, graph.adapter_type, find, self._caution)
            if analysis.unknown:
                named = (n.node_id for n in reachable if n.table_key[1] in sql.lower())
                analysis = structs.replace(analysis, tables=tuple(named))
            elif node.resource_type == "snapshot":
                analysis = _as_snapshot(analysis)
        self.used[key] = analysis
        return analysis


def _with_table_for_file(sql: str, parent: Node) -> str:
    """dbt-duckdb writes a source's `external_location` in place of its name. This undoes that."""
    if not parent.is_source or "external_location" not in (parent.meta or ""):
        return sql
    location = str(json.loads(parent.meta or "{}").get("external_location"))
    for key in ("name", "identifier", "schema", "database"):
        location = location.replace(f"{{{key}}}", getattr(parent, key) or "")
    written = location if "(" in location or location.startswith("'") else f"'{location}'"
    return sql.replace(written, ".".join(f'"{part}"' for part in parent.table_key if part))


def _rows(node_id: str) -> Formula:
    return Formula(digest(node_id), ((node_id, ROWS),))


def _is_called(node: Node, name: Name) -> bool:
    if node.is_ephemeral:
        called = (node.name.lower(), (node.identifier or "").lower())
        is_cte = len(name) == 1 and name[0].startswith(EPHEMERAL_PREFIX)
        return is_cte and name[0].removeprefix(EPHEMERAL_PREFIX) in called
    if not (node.is_asset or node.is_source):
        return False
    pairs = zip(reversed(name), reversed(node.table_key), strict=False)
    return all(written == own or not own for written, own in pairs)


def _as_snapshot(analysis: Analysis) -> Analysis:
    """Adds dbt's own columns, which follow from when a row changed."""
    extra = dict.fromkeys(_SNAPSHOT_COLUMNS, Formula())
    return structs.replace(analysis, columns=analysis.columns | extra)
