"""Which failure each skipped node was waiting on."""

from collections.abc import Sequence

from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.records import NodeResult
from dbt_obs_dagster.domain.statuses import REJECTED


def blockers(graph: Graph, results: Sequence[NodeResult]) -> dict[str, str]:
    """Maps each blocked node to its root failure, the first to be reported if it has several."""
    waiting = {result.node_id for result in results if result.outcome == "skipped"}
    failures = [result.node_id for result in results if result.outcome == "failure"]
    interrupted = [result.node_id for result in results if result.outcome == "interrupted"]
    blocked = {result.node_id: result.kept_by[0] for result in results if result.kept_by}
    waiting -= blocked.keys()
    for root in [i for i in failures if not graph.node(i).continues_on_error] + interrupted:
        if not waiting:
            break
        reached = waiting & blocked_by(graph, root)
        blocked |= dict.fromkeys(reached, root)
        waiting -= reached
    # The nodes below a rejected model wait on what kept that back.
    for result in (result for result in results if result.status == REJECTED and result.kept_by):
        reached = waiting & graph.descendants(result.node_id)
        blocked |= dict.fromkeys(reached, result.kept_by[0])
        waiting -= reached

    # --fail-fast and a failed on-run-start hook stop nodes that do not depend on the failure.
    hook = failed_start_hook(graph, results)
    for result in results:
        if result.node_id not in waiting:
            continue
        if failures and "fail_fast" in (result.message or ""):
            blocked[result.node_id] = failures[0]
        elif hook:
            blocked[result.node_id] = hook
    return blocked


def failed_start_hook(graph: Graph, results: Sequence[NodeResult]) -> str | None:
    """Returns the on-run-start hook that failed. dbt skips later hooks, so there is at most one."""
    failed = (graph.node(result.node_id) for result in results if result.outcome == "failure")
    return next((node.node_id for node in failed if node.is_start_hook), None)


def blocked_by(graph: Graph, root: str) -> set[str]:
    """The nodes that `dbt build` holds back when `root` fails.

    If `root` continues on error, dbt builds them all the same, from its old table.
    """
    node = graph.nodes.get(root)
    if node is None or not node.is_test:
        return graph.descendants(root)
    if node.resource_type == "unit_test":
        # A unit test runs before its model, which dbt lists first among the test's parents.
        blocked_first = set(node.parents[:1])
    elif node.parents:
        # A data test blocks the nodes that descend from all of its parents, but not those parents'
        # other tests.
        below_all = set.intersection(*(graph.descendants(parent) for parent in node.parents))
        blocked_first = {node_id for node_id in below_all if not graph.nodes[node_id].is_test}
    else:
        blocked_first = set()
    return (blocked_first | graph.descendants(*blocked_first)) - {root}
