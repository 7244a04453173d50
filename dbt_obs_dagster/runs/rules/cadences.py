"""Which cadence or lane builds each node, and which tests run with it."""

from collections.abc import Iterable, Set
from dataclasses import dataclass

from dbt_obs_dagster.domain.jobs import (
    ALL,
    AUTOMATED,
    CADENCES,
    EXTERNAL,
    HOURLY,
    NIGHTLY,
    SOURCE_FRESHNESS,
)
from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.records import Policy
from dbt_obs_dagster.domain.timetables import ticks_a_day


@dataclass(frozen=True)
class Placement:
    """A node's cadence, and its `hosts`: the assets of that cadence that the node runs with."""

    cadence: str
    hosts: frozenset[str]


class Cadences:
    """Gives every asset, test and function exactly one cadence: the most frequent that claims it.

    With a policy, each lane counts as a cadence too, and an asset in a lane leaves the cadence that
    its tags name.
    """

    def __init__(self, graph: Graph, policy: Policy | None = None) -> None:
        self._graph = graph
        self._placements: dict[str, Placement] = {}
        policy = policy or Policy()
        lanes, timetables = policy.lanes, policy.timetables
        # Reversed, so that the first of two overlapping lanes wins.
        self._lane_of = {node: lane for lane in reversed(lanes) for node in lanes[lane]}
        self._selected = {name: frozenset(ids) for name, ids in policy.cadences.items()}
        self._only = None if policy.only is None else frozenset(policy.only)
        self._left_out = frozenset(policy.left_out)
        self._built_elsewhere = frozenset(policy.built_elsewhere)
        self._kept = {own.node.node_id: own.job for own in policy.kept}
        self.default = policy.default_cadence or NIGHTLY
        own = [name for name in policy.cadences if name not in CADENCES]
        scheduled = [HOURLY, *lanes, *own, NIGHTLY]
        if lanes or own:
            scheduled.sort(key=lambda job: -ticks_a_day(timetables[job].cron))
        # Every cadence and lane, most frequent first, and the cadences alone.
        self.order = [*scheduled, EXTERNAL]
        self.names = [job for job in self.order if job not in lanes]
        self._automated = frozenset(policy.automated)
        if (self._automated or self.default == AUTOMATED) and AUTOMATED not in self.order:
            self.order.append(AUTOMATED)

    def claims(self, node: Node) -> list[str]:
        """The cadences that the node is tagged with or selected by, most frequent first."""
        return [
            name
            for name in self.names
            if name in node.tags or node.node_id in self._selected.get(name, ())
        ]

    def _claimed(self, node: Node) -> str:
        unclaimed = AUTOMATED if node.node_id in self._automated else self.default
        return next(iter(self.claims(node)), unclaimed)

    def is_ours(self, node_id: str) -> bool:
        """Whether this deployment runs the node, which its selector may leave out."""
        return self._only is None or node_id in self._only

    def within(self, job: str) -> frozenset[str]:
        """Returns the cadences that a job runs in full."""
        return frozenset(self.order if job == ALL else {job})

    def sources(self) -> list[Node]:
        read = self._graph.ancestors(*self._only or ())
        return [s for s in self._graph.sources if self.is_ours(s.node_id) or s.node_id in read]

    def nodes(self, job: str) -> set[str]:
        """Returns every node that a full run of the job passes to dbt."""
        if job == SOURCE_FRESHNESS:
            return {source.node_id for source in self.sources() if source.has_freshness}
        assets = self.assets(job)
        return assets | self.tests_and_functions(assets, job)

    def of(self, node_id: str) -> str | None:
        """Returns the node's cadence, or None for a source, an exposure or a node left out."""
        if node_id in self._kept:
            return self._kept[node_id]
        node = self._graph.nodes.get(node_id)
        if node is None or self._is_left_out(node, self.default):
            return None
        if node.is_ephemeral and self.claims(node):
            return self._claimed(node)
        runs = node.is_asset or node.is_ephemeral or _runs_with_an_asset(node)
        return self.placement(node).cadence if runs else None

    def assets(self, job: str) -> set[str]:
        whole = self.within(job)
        return {
            i
            for i in self._graph.assets
            if self.of(i) in whole
            and self.is_ours(i)
            and not self._is_left_out(self._graph.nodes[i], job)
        }

    def _is_left_out(self, node: Node, job: str) -> bool:
        """Whether another project builds the node, or the default selector keeps it out of the job.

        `all` is a plain `dbt build`, so it follows that selector exactly.

        In other jobs a tag or a lane is a selection of its own, which overrides the default
        selector as `--select` does in dbt.
        """
        if node.node_id in self._built_elsewhere:
            return True
        if node.node_id not in self._left_out or job not in (ALL, *self.order):
            return False
        placed_with = map(self._graph.node, {node.node_id, *self.placement(node).hosts})
        return job == ALL or not any(
            self.claims(other) or other.node_id in self._lane_of for other in placed_with
        )

    def triggered_by(self, source_ids: Iterable[str]) -> set[str]:
        """The external assets to build when data arrives in these sources."""
        below = self._graph.descendants(*source_ids) & self._graph.assets
        return {i for i in below if self.of(i) == EXTERNAL and self.is_ours(i)}

    def tests_and_functions(self, assets: Set[str], job: str = "") -> set[str]:
        """The tests and functions that run with `assets`, in a run of `job`.

        A test or function with no asset to run with, such as a test on an unused source, runs with
        its cadence's job.
        """
        found, whole = set(), self.within(job)
        for node in filter(_runs_with_an_asset, self._graph.nodes.values()):
            if self._is_left_out(node, job):
                continue
            place = self.placement(node)
            # A function has to exist for each of its callers, whatever their cadence.
            hosts = place.hosts if node.is_test else self._graph.consumers(node.node_id)
            # A default selector can also choose a test without its model.
            if job == ALL:
                hosts = hosts - self._left_out
            if (
                (not hosts.isdisjoint(assets))
                if hosts
                else (place.cadence in whole and self.is_ours(node.node_id))
            ):
                found.add(node.node_id)
        return found

    def placement(self, node: Node) -> Placement:
        if node.node_id not in self._placements:
            self._placements[node.node_id] = self._place(node)
        return self._placements[node.node_id]

    def _place(self, node: Node) -> Placement:
        if node.is_asset and node.node_id not in self._built_elsewhere:
            cadence = self._lane_of.get(node.node_id) or self._claimed(node)
            return Placement(cadence, frozenset({node.node_id}))
        # A test needs each of its last parents to exist, so it takes the least frequent of their
        # cadences. A source or an ephemeral model has to be sound for its first reader, so it takes
        # the most frequent of its readers' cadences.
        if node.is_test:
            last = self._graph.last_parents(node)
            related, pick = [p for p in self._graph.parents(node.node_id) if p.node_id in last], max
        else:
            related = [self._graph.nodes[c] for c in self._graph.consumers(node.node_id)]
            pick = min
        places = [self.placement(other) for other in related]
        if not places:
            return Placement(self.default if node.is_source else self._claimed(node), frozenset())
        cadence = pick((place.cadence for place in places), key=self.order.index)
        hosts = frozenset().union(*(place.hosts for place in places if place.cadence == cadence))
        return Placement(cadence, hosts)


def _runs_with_an_asset(node: Node) -> bool:
    return node.is_test or node.resource_type == "function"
