"""Which nodes of one project are staged on each side, and which of those are compared."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property

from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.project.table_states import TableState
from dbt_obs_dagster.domain.text import listed
from dbt_obs_dagster.lineage.rules.impact.comparison import Comparison
from dbt_obs_dagster.lineage.rules.impact.versions import Version, types_of
from dbt_obs_dagster.sql.words import mentions_clock

BEFORE, AFTER = SIDES = (0, 1)


@dataclass(frozen=True)
class Scope:
    graphs: tuple[Graph, Graph]
    # The affected tables and tests, in any project.
    affected: Set[str]
    # Those that may differ although all the tables that they read are the same.
    edited: Set[str]
    # Those whose columns come or go, so that they differ for sure.
    reshaped: Set[str] = frozenset()
    # The affected tables that a node reads in production, whatever is staged.
    by_name: Mapping[str, Set[str]] = field(default_factory=dict)
    # The parents that only a node's hooks name, which write them and are left out.
    only_written: Mapping[str, Set[str]] = field(default_factory=dict)
    # Why each node that cannot be staged cannot.
    refused: Mapping[str, str] = field(default_factory=dict)
    # Those of them that the edit reaches in a way that no table above them shows.
    out_of_reach: Set[str] = frozenset()
    # The unaffected tables for which production's cannot stand, and the views on the clock.
    lacking: Set[str] = frozenset()
    clocked: Set[str] = frozenset()
    # The inputs that are being written, of which both sides read one copy.
    frozen: Set[str] = frozenset()
    selected: Set[str] | None = None

    def _chosen(self, node_ids: Iterable[str]) -> set[str]:
        return {i for i in node_ids if self.selected is None or i in self.selected}

    @cached_property
    def compared(self) -> set[str]:
        return self._chosen(self.affected & self.graphs[AFTER].built)

    @cached_property
    def removed(self) -> set[str]:
        """The tables that are no longer built. A selection can name none of them."""
        return self._chosen(self._gone)

    @cached_property
    def _gone(self) -> frozenset[str]:
        return self.graphs[BEFORE].built - self.graphs[AFTER].built

    @cached_property
    def tests(self) -> set[str]:
        graph = self.graphs[AFTER]
        return {
            node.node_id
            for node in graph.nodes.values()
            if node.is_test and not node.never_runs
            if self._chosen({node.node_id} & self.edited)
            or self.compared.intersection(graph.tables_read(node.node_id))
        }

    def tests_of(self, side: int) -> set[str]:
        return (self.tests & self.graphs[side].nodes.keys()) - self.refused.keys()

    @cached_property
    def _tables(self) -> set[str]:
        found, wanted = set[str](), self.compared | self.tests
        # dbt runs a unit test only with its model, and in that model's schema.
        for test in map(self.graphs[AFTER].node, self.tests):
            wanted |= set(test.parents) if test.resource_type == "unit_test" else set()
        for graph in self.graphs:
            above = (graph.ancestors(*wanted) | wanted) & graph.built
            starts = above & {*self.affected, *self._gone}
            # A spared model between two affected ones would be older in production than they are.
            between = graph.descendants(*starts) & graph.ancestors(*starts, *self.compared)
            found |= starts | (wanted & graph.built) | (between & above)
        waiting = [*found, *self.tests]
        while waiting:
            new = set(self._also_needed(waiting.pop())) - found
            found |= new
            waiting += new - self.frozen
        return found

    def _also_needed(self, node_id: str) -> Iterable[str]:
        special = {*self.clocked, *self.frozen}
        for graph in self.graphs:
            for parent in (i for i in graph.tables_read(node_id) if i in graph.built):
                is_view = graph.node(parent).materialized == "view"
                sees_one = is_view and special.intersection(graph.tables_seen(parent))
                if parent in self.lacking or parent in special or sees_one:
                    yield parent

    def staged(self, side: int) -> set[str]:
        """The tables. One that is frozen is only copied, so nothing can keep it from that."""
        return (self._tables & self.graphs[side].built) - (self.refused.keys() - self.frozen)

    def moved(self, side: int) -> set[str]:
        tests = self.tests_of(side)
        return self.staged(side) | tests | self.graphs[side].unit_tested_ephemerals(tests)

    @cached_property
    def inputs(self) -> list[Node]:
        """Production's tables that the stage reads, also through views."""
        found = {
            node_id: graph.node(node_id)
            for side, graph in enumerate(self.graphs)
            for node_id in graph.tables_seen(*(self.moved(side) - self.frozen))
            if node_id not in self.staged(side) | self.frozen
        }
        return [node for _, node in sorted(found.items()) if node.materialized != "view"]


def scope_of(
    comparison: Comparison,
    versions: tuple[Version, Version],
    affected: Set[str],
    states: Mapping[str, TableState],
    selected: Set[str] | None,
    only_written: Mapping[str, Set[str]],
) -> Scope:
    """`versions` are those of one project, and `states` those of its tables in production."""
    graph = versions[AFTER].graph
    own = [node for node in graph.in_order if node.node_id in affected]
    tables = {i for i in affected if comparison.graph.node(i).is_asset}
    read = {
        node.node_id: set(comparison.graph.tables_read(node.node_id)).difference(
            only_written.get(node.node_id, ())
        )
        for node in own
    }
    refused = {
        n.node_id: why for n in own if (why := _out_of_reach(comparison, n, read[n.node_id]))
    }
    return Scope(
        (versions[BEFORE].graph, graph),
        affected,
        edited={node.node_id for node in own if _is_edited(comparison, node.node_id)},
        reshaped={
            i for i, e in comparison.effects.items() if e.added or e.removed or e.retyped
        }.union(graph.built - versions[BEFORE].graph.built),
        by_name={
            n.node_id: found
            for n in own
            if (found := _by_name(comparison, graph, n, read[n.node_id]) & tables)
        },
        only_written=only_written,
        refused=refused,
        out_of_reach=set(refused),
        lacking={i for i, state in states.items() if _is_lacking(comparison, i, state)},
        clocked={i for i in graph.built if _is_view_on_clock(versions[AFTER], i)},
        selected=selected,
    )


def _is_edited(comparison: Comparison, node_id: str) -> bool:
    own = comparison.after.with_inlined(node_id)
    sources = (
        i for i in comparison.graph.tables_read(node_id) if comparison.graph.node(i).is_source
    )
    return any(
        i not in comparison.edits or comparison.own.get(i) or comparison.edited(i) for i in own
    ) or any(i not in comparison.edits or comparison.own.get(i) for i in sources)


def _by_name(comparison: Comparison, graph: Graph, node: Node, read: Set[str]) -> set[str]:
    found, stands_for = set[str](), comparison.reach.stands_for
    for own in comparison.after.with_inlined(node.node_id):
        found.update(comparison.new.of(own).tables if own in comparison.after.sql else ())
    # Its SQL also holds that of each ephemeral model above it, with that one's refs.
    found -= set(graph.tables_read(node.node_id))
    # A source may be on a model's table, and a parent may be built by another project.
    found |= {i for i in read if i not in graph.built}
    return {stands_for.get(i, i) for i in found} - {node.node_id}


def _out_of_reach(comparison: Comparison, node: Node, read: Set[str]) -> str | None:
    """An effect that only running something in production would show."""
    reach, graph = comparison.reach, comparison.graph
    if reach.start_hook:
        return "an on-run-start hook that may write is edited, and such a hook is not run"
    sources = [i for i in sorted(read) if graph.node(i).is_source]
    for table in (node.node_id, *sources):
        if writers := reach.changed_writers(table, comparison.effects.keys()):
            names = listed({graph.node(i).label for i in writers})
            return f"a hook of {names} may write {graph.node(table).label}, and is not run"
    for own in comparison.after.with_inlined(node.node_id):
        for parent in graph.parents(own):
            if parent.resource_type == "function" and parent.node_id in comparison.effects:
                return f"it calls the function {parent.name}, which is edited and is not staged"
    return None


def _is_lacking(comparison: Comparison, node_id: str, state: TableState) -> bool:
    """Production may not have run the base's code yet."""
    bound = comparison.before.bound.get(node_id)
    if not state.exists or not (bound and bound.is_checked):
        return not state.exists
    return not types_of(bound.table).keys() <= types_of(state.columns).keys()


def _is_view_on_clock(version: Version, node_id: str) -> bool:
    """Staging it gives its SQL, which tells which of its readers' columns follow the clock."""
    if version.graph.node(node_id).materialized != "view":
        return False
    parts = (item for i in version.with_inlined(node_id) for item in version.of(i).parts.items())
    return any(mentions_clock(str(text)) for part, text in parts if part.kind in ("code", "macro"))
