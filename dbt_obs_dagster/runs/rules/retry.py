"""What a retry has left to do."""

from collections.abc import Callable, Sequence, Set

from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.domain.statuses import SUCCEEDED


def left_to_do(
    wanted: Set[str],
    earlier: Sequence[Record],
    graph: Graph,
    outdated_since: Callable[[Record], Set[str]] = lambda _: frozenset(),
) -> set[str]:
    """Returns the wanted or planned nodes that have not passed, or whose pass is out of date.

    `earlier` are the attempts of the failed run, and of the runs that it retried in turn, newest
    first. `outdated_since` returns the nodes that have failed since a given attempt, or whose SQL
    may have changed.
    """
    scope = set(wanted).union(*(record.envelope.planned for record in earlier))
    seen: set[str] = set()
    done: set[str] = set()
    outdated: set[str] = set()
    for record in earlier:
        results = record.verdicts
        latest = [result for result in results if result.node_id not in seen]
        seen |= {*record.envelope.planned, *(result.node_id for result in results)}
        passed = {r.node_id for r in latest if r.outcome in SUCCEEDED}
        done |= passed
        outdated |= passed & outdated_since(record) if passed else set()
        failed = (graph.node(r.node_id) for r in latest if r.outcome == "failure")
        # A test often fails because of its model's rows, which only a build can change.
        for test in (node for node in failed if node.resource_type == "test"):
            outdated.update(test.declared_on, graph.tested(test))
    left = (scope - done) | (outdated & scope)
    # What was built from a table, or tested on it, is out of date once that is built again. With
    # `on_error: continue`, that includes what passed below a model that failed.
    left |= graph.descendants(*left) & scope
    # If every node passed, a hook or the worker failed, so everything runs again. With no nodes dbt
    # would do nothing at all, and report a success.
    return left or scope
