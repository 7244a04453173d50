"""Where each node of a stage goes, and the proof from two manifests that dbt puts it there."""

from collections import Counter
from collections.abc import Iterable, Mapping

from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.text import listed


def schemas_for(nodes: Iterable[Node], schema: str) -> dict[str, str]:
    """Tables of one name from several schemas cannot share one, so the later get further ones."""
    taken, found = Counter[str](), {}
    for node in sorted(nodes, key=lambda node: node.node_id):
        taken[name := node.table_key[2]] += 1
        found[node.node_id] = schema if taken[name] == 1 else f"{schema}_{taken[name]}"
    return found


def left_behind(real: Graph, staged: Graph, schemas: Mapping[str, str]) -> dict[str, str]:
    """Returns the chosen nodes that are not as planned, each with a reason.

    It raises an `ObsError` if anything else is not as it is in the real project.
    """
    before, after = (
        {i: node for i, node in graph.nodes.items() if not node.is_hook} for graph in (real, staged)
    )
    others = [
        before.get(i) or after[i]
        for i in sorted(before.keys() | after.keys())
        if i not in before or i not in after or (i not in schemas and _differs(before[i], after[i]))
    ]
    if others:
        raise ObsError(
            f"Moving the chosen nodes also changed {listed(node.label for node in others)}, "
            "so nothing was built. Their names or their parents differ from one parse to the next."
        )
    found = {}
    for node_id, schema in schemas.items():
        was, now = before[node_id], after[node_id]
        # A unit test has no table, and uses its model's schema.
        if now.schema != schema and now.resource_type != "unit_test":
            found[node_id] = f"dbt would still build it in {now.schema}"
        elif _rest(was) != _rest(now):
            found[node_id] = "in another schema it has another name, kind or parent"
    return found


def _rest(node: Node) -> tuple[object, ...]:
    return node.identifier, node.materialized, sorted(node.parents)


def _differs(was: Node, now: Node) -> bool:
    is_moved = was.table_key != now.table_key and was.resource_type != "unit_test"
    return is_moved or _rest(was) != _rest(now)
