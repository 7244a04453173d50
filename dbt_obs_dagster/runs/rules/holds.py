"""Which nodes are held back from a source that is stale or anomalous."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from datetime import datetime
from typing import Final

from msgspec import structs

from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.records import FreshnessResult, NodeResult, SourceVerdict
from dbt_obs_dagster.domain.statuses import HELD, SUCCEEDED
from dbt_obs_dagster.domain.text import listed, span

# The label under which a parse lists the selection.
HOLD: Final = "hold.select"
SPOILED: Final = "has left bad data in"
_NO_ROWS_OF_ITS_OWN = " It is a view, so it still shows what the tables below it have now."


def covered_by(graph: Graph, selected: Set[str], planned: Set[str]) -> dict[str, set[str]]:
    """For each source above a selected model, the planned nodes that its trouble would hold."""
    models = {i for i in selected if (node := graph.node(i)).is_asset or node.is_ephemeral}
    found = {}
    for source in graph.sources if models else ():
        if below := models & graph.descendants(source.node_id):
            nodes = (below | graph.descendants(*below)) & planned
            # A run that only tests cannot spoil a table.
            if nodes & graph.assets:
                found[source.node_id] = nodes
    return found


def verdict_on(by_monitors: SourceVerdict, check: FreshnessResult | None) -> SourceVerdict:
    """Adds dbt's check of a source's freshness, if it has a limit, to what the monitors found."""
    node_id, trouble = by_monitors.node_id, by_monitors.trouble
    # When warnings are errors, dbt gives a late source the same status, with a message and no age.
    if check and check.status == "error" and (check.age_s is not None or not check.message):
        age = f"its newest row is {span(check.age_s or 0)} old" if check.max_loaded_at else None
        limit = f", and the limit is {span(check.error_after_s)}" if check.error_after_s else ""
        stale = f"is stale: {age}{limit}" if age else "is stale: it has no rows"
        return SourceVerdict(node_id, trouble or stale)
    if trouble or check is None:
        return by_monitors
    if check.outcome in SUCCEEDED:
        return SourceVerdict(node_id)
    return SourceVerdict(node_id, doubt="could not be checked for freshness")


def left_between(
    graph: Graph, selected: Set[str], covered: Set[str], planned: Set[str]
) -> set[str]:
    """The tables from which a run would build the covered nodes, without building them first.

    One that a hold covers is left out, or two jobs could each wait for the other.
    """
    feeding = (covered | graph.ancestors(*covered)) & planned
    tables = {i for i in graph.tables_seen(*feeding) if graph.node(i).materialized != "view"}
    return tables - planned - selected - graph.descendants(*selected)


def with_spoiled(graph: Graph, verdict: SourceVerdict, spoiled: Set[str]) -> SourceVerdict:
    """A source that is sound again has not yet repaired a table that was built while it was not."""
    if verdict.trouble or not spoiled:
        return structs.replace(verdict, spoiled=())
    names = listed(sorted(graph.node(node_id).label for node_id in spoiled), 3)
    trouble = f"{SPOILED} {names}, which must be built again first"
    return SourceVerdict(verdict.node_id, trouble, spoiled=tuple(sorted(spoiled)))


def held_results(
    graph: Graph,
    covered: Mapping[str, Set[str]],
    verdicts: Sequence[SourceVerdict],
    planned: Set[str],
    at: datetime,
    *,
    drops_views: bool,
) -> list[NodeResult]:
    """Returns a result for each held node, parents first."""
    troubles = {verdict.node_id: verdict.trouble for verdict in verdicts if verdict.trouble}
    held: dict[str, list[str]] = defaultdict(list)
    for verdict in sorted((v for v in verdicts if v.trouble), key=lambda v: v.node_id):
        for node_id in covered[verdict.node_id] & graph.descendants(
            *verdict.spoiled or [verdict.node_id]
        ):
            held[node_id].append(verdict.node_id)
    for_views = _spare_views(graph, held, planned) if drops_views else {}
    results = []
    for node in (node for node in graph.in_order if node.node_id in held):
        sources = held[node.node_id]
        causes = "; ".join(f"{graph.node(i).label} {troubles[i]}" for i in sources[:3])
        if view := for_views.get(node.node_id):
            causes = f"building it would drop {view}, which is held because {causes}"
        message = f"Held because {causes}."
        results.append(
            NodeResult(
                node_id=node.node_id,
                status=HELD,
                message=message + _NO_ROWS_OF_ITS_OWN * (node.materialized == "view"),
                finished_at=at,
                kept_by=tuple(sources),
            )
        )
    return results


def _spare_views(graph: Graph, held: dict[str, list[str]], planned: Set[str]) -> dict[str, str]:
    """Where replacing a table drops the views on it, a held view would be lost with its parent.

    A materialized view has rows to keep, so its parents are held too. A plain view is made again.
    Returns the name of the view for which each such parent is held.
    """
    for_views = {}
    for node in reversed(graph.in_order):
        if node.node_id in held and node.materialized == "materialized_view":
            for parent in graph.assets.intersection(graph.tables_seen(node.node_id), planned):
                if parent not in held:
                    held[parent], for_views[parent] = held[node.node_id], node.label
    for node in graph.in_order:
        if node.node_id in held and node.materialized == "view":
            parents = graph.assets.intersection(graph.tables_read(node.node_id), planned)
            if parents - held.keys():
                del held[node.node_id]
    return for_views


def doubts_by_node(
    graph: Graph, covered: Mapping[str, Set[str]], verdicts: Sequence[SourceVerdict]
) -> dict[str, str]:
    found = defaultdict(list)
    for verdict in (verdict for verdict in verdicts if verdict.doubt):
        for node_id in covered[verdict.node_id] & graph.assets:
            found[node_id].append(f"{graph.node(verdict.node_id).label} {verdict.doubt}")
    return {node_id: listed(doubts, 3) for node_id, doubts in found.items()}
