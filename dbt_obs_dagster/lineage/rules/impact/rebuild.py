"""Which tables to build after a change, and what that takes, judged by their earlier builds."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.lineage.rules.impact.answer import Rebuild
from dbt_obs_dagster.lineage.rules.impact.findings import VIEWS
from dbt_obs_dagster.runs.rules.bottlenecks import critical_path
from dbt_obs_dagster.warehouses.adapters import adapter_for


class Figures(NamedTuple):
    seconds: float | None = None
    cost: float | None = None


class PastBuilds(NamedTuple):
    """What each node usually takes, by its id."""

    usual: Mapping[str, Figures] = {}
    full_refresh: Mapping[str, Figures] = {}
    currency: str | None = None


def to_build(
    graph: Graph, affected: Iterable[str], adapters: Mapping[str, str | None]
) -> list[Node]:
    chosen = set(affected) & graph.built
    for node in graph.in_order:
        if node.node_id in chosen and adapter_for(adapters.get(node.node_id)).drops_views:
            chosen |= {
                i for i in graph.consumers(node.node_id) if graph.nodes[i].materialized in VIEWS
            }
    return [node for node in graph.in_order if node.node_id in chosen]


def rebuild_of(
    graph: Graph,
    nodes: Sequence[Node],
    refreshed: Sequence[Node],
    history: PastBuilds,
    project_options: Mapping[str, str],
    before: Graph,
) -> Rebuild:
    """`project_options` has what `--project` takes for each node, if there are several projects."""
    if not nodes:
        return Rebuild()
    node_ids, full = [node.node_id for node in nodes], {node.node_id for node in refreshed}
    figures = {i: history.usual.get(i, Figures()) for i in node_ids}
    figures |= {i: history.full_refresh[i] for i in full if i in history.full_refresh}
    # `dbt build` runs the tests of whatever it builds.
    tests = {test.node_id for i in node_ids for test in graph.children(i) if test.is_test}
    everything = figures | {i: history.usual.get(i, Figures()) for i in tests}
    times = {i: own.seconds for i, own in everything.items() if own.seconds is not None}
    costs = [own.cost for own in everything.values() if own.cost is not None]
    return Rebuild(
        node_ids=node_ids,
        selection=_selection(nodes),
        full_refresh=_selection(refreshed),
        commands=_commands(nodes, full, project_options),
        seconds=sum(times.values()) if times else None,
        longest_chain_s=sum(times.get(i, 0) for i in critical_path(graph, times))
        if times
        else None,
        cost=sum(costs) if costs else None,
        currency=history.currency if costs else None,
        # Only its owner knows whether its sources still have every row that it has gathered.
        loses_history=[
            node.node_id
            for node in (nodes if full else ())
            if node.materialized == before.node(node.node_id).materialized == "incremental"
            and node.full_refresh is None
        ],
        without_time=[i for i in node_ids if figures[i].seconds is None],
        without_cost=[i for i in node_ids if figures[i].cost is None],
        untimed_full_refresh=[i for i in node_ids if i in full and i not in history.full_refresh],
    )


def _selection(nodes: Iterable[Node]) -> str:
    return " ".join(node.label for node in nodes)


def _commands(nodes: Sequence[Node], full: set[str], options: Mapping[str, str]) -> list[str]:
    """One launch for each project. A full refresh does to a table or view what any build does."""
    by_project: dict[str | None, list[Node]] = {}
    for node in nodes:
        by_project.setdefault(options.get(node.node_id), []).append(node)
    commands = []
    for project, own in by_project.items():
        words = ["dbt-obs", "launch", "--command", "build"]
        words += ["--project", project] if project else []
        words += ["--full-refresh"] if any(node.node_id in full for node in own) else []
        commands.append(shlex.join([*words, "--select", _selection(own)]))
    return commands
