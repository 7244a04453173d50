"""Which models are published together, and which tests stand between them and production."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import datetime
from graphlib import CycleError, TopologicalSorter
from typing import Final

from msgspec import Struct

from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.records import NodeResult

# The label under which a parse lists the selection.
AUDIT: Final = "audit.select"


class Group(Struct, frozen=True):
    # What is built in the stage, parents first.
    members: tuple[str, ...]
    # The tests that must not fail.
    tests: tuple[str, ...]
    # What lies between the members and is not built: ephemeral models, and other runs' tables.
    between: tuple[str, ...] = ()


@dataclass(frozen=True)
class AuditRequest:
    # The models, seeds and snapshots that `audit.select` matches.
    selected: frozenset[str] = frozenset()
    # Returns the tests that a scheduled run would run with these assets.
    tests_for: Callable[[Set[str]], Set[str]] = lambda _: frozenset()

    def completed(self, graph: Graph, planned: Set[str]) -> frozenset[str]:
        """Adds what the audited nodes cannot be published without, whatever was asked for."""
        nodes = frozenset(planned)
        while groups := groups_of(graph, self.selected, nodes):
            members = {i for group in groups for i in group.members}
            between = {i for group in groups for i in group.between}
            tests = _tests_of(graph, members | between, self.tests_for(members) - nodes)
            tests -= graph.premature_tests(nodes | tests).keys()
            # In production, such a view would show the rows that are about to be replaced.
            views = {i for i in between & graph.built if graph.node(i).materialized == "view"}
            if not (tests or views):
                break
            nodes |= tests | views
        return nodes


def groups_of(graph: Graph, selected: Set[str], planned: Set[str]) -> list[Group]:
    """A model below a group waits for its publication, so one that the group needs must join it."""
    sets = [{i} for i in sorted(selected & planned & graph.built)]
    if not sets:
        return []
    tests_on = defaultdict(set)
    for test in (node for node in map(graph.node, planned) if node.is_test):
        for node_id in graph.tested(test):
            tests_on[node_id].add(test.node_id)

    def tests_of(nodes: Set[str]) -> set[str]:
        own = (i for i in nodes if i in planned or graph.node(i).is_ephemeral)
        return {test for node_id in own for test in tests_on[node_id]}

    while joined := _tied(graph, sets, tests_of, planned) or _cycle(graph, sets, tests_of):
        touched = [own for own in sets if own & joined]
        sets = [own for own in sets if not own & joined] + [joined.union(*touched)]
    order = [node.node_id for node in graph.in_order]
    groups = (
        Group(
            tuple(i for i in order if i in own and i in planned and i in graph.built),
            tuple(sorted(tests_of(own))),
            tuple(sorted(own - (planned & graph.built))),
        )
        for own in sets
    )
    return sorted(groups, key=lambda group: group.members)


_TestsOf = Callable[[Set[str]], set[str]]


def _tied(graph: Graph, sets: list[set[str]], tests_of: _TestsOf, planned: Set[str]) -> set[str]:
    """Returns a set with nodes that must join it, or nothing."""
    grouped = set[str]().union(*sets)
    for own in sets:
        # Publishing a table changes the rows of a view on it, so that view's tests come first.
        views = (i for i in own if graph.node(i).materialized == "view")
        others = grouped.intersection(
            table for i in (*tests_of(own), *views) for table in graph.tables_read(i)
        )
        # dbt compiles an ephemeral model once, so all its readers read the stage if one does.
        others |= {
            child.node_id
            for i in own
            if graph.node(i).is_ephemeral
            for child in graph.children(i)
            if child.is_ephemeral or (child.is_built and child.node_id in planned)
        }
        if others - own:
            return own | others
    return set()


def _cycle(graph: Graph, sets: list[set[str]], tests_of: _TestsOf) -> set[str]:
    """Returns nodes that would wait for each other, if each set were one node."""
    leader = {i: min(own) for own in sets for i in own}
    waits: dict[str, set[str]] = defaultdict(set)
    edges = [(node.node_id, node.parents) for node in graph.nodes.values() if not node.is_test]
    edges += [(min(own), graph.node(test).parents) for own in sets for test in tests_of(own)]
    for node_id, parents in edges:
        own = leader.get(node_id, node_id)
        waits[own] |= {leader.get(parent, parent) for parent in parents} - {own}
    try:
        TopologicalSorter(waits).prepare()
    except CycleError as error:
        return set(error.args[1])
    return set()


def _tests_of(graph: Graph, nodes: Set[str], among: Iterable[str]) -> set[str]:
    tests = (node for node in map(graph.node, among) if node.is_test)
    return {test.node_id for test in tests if not nodes.isdisjoint(graph.tested(test))}


def left_out(
    graph: Graph,
    groups: Sequence[Group],
    refused: Mapping[str, str],
    planned: Set[str],
    at: datetime,
) -> list[NodeResult]:
    """An error for each node that cannot be audited, and a skip for what needs it, in order."""
    gone: set[str] = set()
    more = set(refused)
    while more:
        gone |= more | graph.descendants(*more)
        broken = (group for group in groups if gone.intersection((*group.members, *group.tests)))
        more = {i for group in broken for i in group.members} - gone
    return [
        NodeResult(node_id=i, status="error", message=refusal_in_words(refused[i]), finished_at=at)
        if i in refused
        else NodeResult(node_id=i, status="skipped", finished_at=at)
        for i in (node.node_id for node in graph.in_order)
        if i in gone and i in planned
    ]


def refusal_in_words(reason: str) -> str:
    """An error that the reason quotes starts on a line of its own, and is masked like any other."""
    end = "" if "\n" in reason else "."
    return f"It cannot be audited, and so was not built, because {reason}{end}"
