"""An attempt's timeline: when its nodes ran, its critical path, and how busy its threads were."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from msgspec import structs

from dbt_obs_dagster.domain.project.graph import Graph, Node, node_from_id
from dbt_obs_dagster.domain.records import NodeResult, Record, Statement
from dbt_obs_dagster.domain.statuses import INTERRUPTED, REUSED

# In these commands no node waits for another.
_IN_ANY_ORDER = ("test", "clone")


@dataclass(frozen=True)
class Bottleneck:
    # The nodes' durations added up, and the time from the first start to the last end.
    busy_s: float | None = None
    span_s: float | None = None
    threads_used: int | None = None
    # The longest chain of nodes that each wait for the one before. Unknown without a manifest.
    path: tuple[str, ...] = ()
    path_s: float | None = None


def with_true_times(record: Record) -> Record:
    """Returns the record with each node's time covering all that it did.

    dbt announces a hook only after rendering it, which is when a macro sends its statements. dbt
    1.8 also leaves that time out of the hook's duration, and logs no end for a hook that fails.
    """
    sent: dict[str | None, list[Statement]] = defaultdict(list)
    for statement in record.statements:
        sent[statement.node_id].append(statement)

    def corrected(result: NodeResult) -> NodeResult:
        if result.status == REUSED:
            return structs.replace(result, started_at=None)
        if result.started_at is None or not node_from_id(result.node_id).is_hook:
            return result
        own, end = sent[result.node_id], result.finished_at
        if end is None and own and result.status != INTERRUPTED:
            end = own[-1].started_at + timedelta(seconds=own[-1].duration_s or 0)
        start = min([result.started_at, *(statement.started_at for statement in own)])
        if end:
            start = min(start, end - timedelta(seconds=result.duration_s or 0))
        seconds = (end - start).total_seconds() if end else result.duration_s
        return structs.replace(
            result, thread="main", started_at=start, finished_at=end, duration_s=seconds
        )

    return structs.replace(record, results=list(map(corrected, record.results)))


def find_bottleneck(graph: Graph, record: Record) -> Bottleneck:
    timed = []
    for result in record.results:
        if result.status == INTERRUPTED and result.started_at and result.duration_s is None:
            # It has no duration of its own, but it held its thread until the attempt ended.
            seconds = max((record.at - result.started_at).total_seconds(), 0)
            result = structs.replace(result, finished_at=record.at, duration_s=seconds)
        # Hooks run alone, before and after the threads.
        if result.duration_s is not None and not result.node_id.startswith("operation."):
            timed.append(result)
    if not timed:
        return Bottleneck()
    durations = {result.node_id: result.duration_s or 0.0 for result in timed}
    starts = [result.started_at for result in timed if result.started_at]
    ends = [result.finished_at for result in timed if result.finished_at]
    path = (
        (max(durations, key=durations.__getitem__),)
        if record.envelope.command in _IN_ANY_ORDER
        else critical_path(graph, durations)
    )
    return Bottleneck(
        busy_s=sum(durations.values()),
        span_s=(max(ends) - min(starts)).total_seconds() if starts and ends else None,
        threads_used=len({result.thread for result in timed if result.thread}) or None,
        path=path,
        path_s=sum(durations[node_id] for node_id in path) if path else None,
    )


def critical_path(graph: Graph, durations: Mapping[str, float]) -> tuple[str, ...]:
    """Returns the longest chain of nodes in `dbt build`'s order, where nodes wait for tests.

    A node that did not run takes no time, but its children still wait for its parents.
    """
    built = {node.node_id: node for node in graph.in_order if not node.is_test}
    tests = [node for i in durations if (node := graph.nodes.get(i)) and node.is_test]
    gates, chains = _Gates(built, tests), _Chains(durations)
    for node_id, node in built.items():
        waits = [parent for parent in node.parents if parent in built]
        for test in gates.before(node_id, waits):
            waits.append(chains.add(test.node_id, test.parents))
        # A model's unit tests run one after another, on the model's own thread.
        for unit in gates.unit_tests[node_id]:
            waits = [chains.add(unit.node_id, waits)]
        chains.add(node_id, waits)
    for test in tests:
        chains.add(test.node_id, test.parents)
    return chains.longest()


class _Gates:
    """Finds the tests that each node waits for.

    A data test blocks what descends from all of its parents, and a unit test blocks its model.
    """

    def __init__(self, order: Iterable[str], tests: Iterable[Node]) -> None:
        # Sets of nodes are stored as bit masks for speed, since each node is compared with every
        # test that has several parents.
        self._bits = {node_id: 1 << place for place, node_id in enumerate(order)}
        self._ancestors: dict[str, int] = {}
        self._on_one: dict[str, list[Node]] = defaultdict(list)
        self._on_several: list[tuple[int, Node]] = []
        self.unit_tests: dict[str, list[Node]] = defaultdict(list)
        for test in tests:
            known = [parent for parent in dict.fromkeys(test.parents) if parent in self._bits]
            if known and test.resource_type == "unit_test":
                self.unit_tests[known[0]].append(test)
            elif len(known) == 1:
                self._on_one[known[0]].append(test)
            elif known:
                self._on_several.append((sum(self._bits[parent] for parent in known), test))

    def before(self, node_id: str, parents: Sequence[str]) -> list[Node]:
        """The data tests that a node waits for. Ask for parents before their children."""
        above = 0
        for parent in parents:
            above |= self._bits[parent] | self._ancestors.get(parent, 0)
        self._ancestors[node_id] = above
        direct = [test for parent in parents for test in self._on_one[parent]]
        return direct + [test for needs, test in self._on_several if above & needs == needs]


class _Chains:
    """Works out when each node would end if there were a thread for every node."""

    def __init__(self, durations: Mapping[str, float]) -> None:
        self._durations = durations
        self._ends: dict[str, float] = {}
        self._previous: dict[str, str | None] = {}

    def add(self, node_id: str, waits: Iterable[str]) -> str:
        if node_id not in self._ends:
            last = max(filter(self._ends.__contains__, waits), key=self._end, default=None)
            self._previous[node_id] = last
            self._ends[node_id] = self._end(last) + self._durations.get(node_id, 0.0)
        return node_id

    def _end(self, node_id: str | None) -> float:
        return 0.0 if node_id is None else self._ends[node_id]

    def longest(self) -> tuple[str, ...]:
        ran = filter(self._durations.__contains__, self._ends)
        chain, node_id = [], max(ran, key=self._end, default=None)
        while node_id is not None:
            chain.append(node_id)
            node_id = self._previous[node_id]
        return tuple(filter(self._durations.__contains__, reversed(chain)))
