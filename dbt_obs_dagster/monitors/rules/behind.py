"""Says what changed in the data above a node that failed, since it last succeeded."""

from collections.abc import Iterator, Mapping
from datetime import datetime

from dbt_obs_dagster.domain.project.column_lineage import ANY, ColumnLineage, NodeLineage
from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.text import listed, moment
from dbt_obs_dagster.lineage.rules.paths import Place
from dbt_obs_dagster.lineage.rules.project import Analyser
from dbt_obs_dagster.monitors.rules.inputs import Inputs
from dbt_obs_dagster.monitors.rules.results import Result, Standing

_MOST_LINES, _MOST_NAMES = 5, 4


def inputs_of(node: Node, analyser: Analyser, lineage: ColumnLineage) -> Inputs:
    """A model has the lineage of its last build. A test has none, so its SQL is read."""
    graph, node_id = analyser.project.graph, node.node_id
    starts: list[Place] = [(node_id, ANY), *lineage.nodes.get(node_id, NodeLineage()).mentions]
    if node.is_test and not (analysis := analyser.of(node_id)).unknown:
        # What a test selects does not decide whether it fails.
        starts = [(i, column or None) for i, column in analysis.rows.inputs]
        starts += [(parent, ANY) for parent in node.parents if parent not in analysis.tables]
    return Inputs.of(starts, graph, lineage)


def lines_on(
    node: Node,
    inputs: Inputs,
    since: datetime,
    graph: Graph,
    standing: Standing,
    changed_at: Mapping[str, float],
) -> list[str]:
    """`changed_at` has the tables whose rows are followed."""
    reached = graph.ancestors(node.node_id)
    above = [n for n in graph.in_order if n.node_id in reached and (n.is_source or n.is_asset)]
    depths = {table.node_id: depth for depth, table in enumerate(above)}
    found = [
        result
        for result in _unusual(standing, since)
        if result.node_id in depths
        # A column that is gone has no lineage, and a new one may make a name ambiguous.
        and (result.kind == "schema" or inputs.has(result.node_id, result.column_name))
    ]
    # One that another explains is named only if that other is not.
    named = {result.node_id for result in found if not result.explained_by}
    found = [r for r in found if r.explained_by not in named or r.explained_by == r.node_id]
    found.sort(key=lambda result: (not result.is_anomaly, depths[result.node_id]))
    if lines := list(dict.fromkeys(map(_line, found))):
        more = len(lines) - _MOST_LINES
        return lines[:_MOST_LINES] + [f"And {more:,} more: see `dbt-obs monitor`"] * (more > 0)
    sources = [table for table in above if table.is_source or not graph.tables_read(table.node_id)]
    changed = tuple(t.label for t in above if changed_at.get(t.node_id, 0) > since.timestamp())
    gaps = [gap for table in sources for gap in standing.gaps.get(table.node_id, ())]
    unseen = [f"{gap.name} ({gap.what})" for gap in gaps]
    unseen += [
        t.label for t in sources if t.node_id not in changed_at and t.node_id not in standing.gaps
    ]
    if changed:
        lines = [
            "The monitors found nothing unusual in the data that it reads since its last success. "
            f"Rows changed in {listed(changed, _MOST_NAMES)}"
        ]
    elif any(table.node_id in changed_at for table in above):
        which = "watched source or model" if unseen else "source or model"
        lines = [f"No {which} above it has changed since its last success"]
    return lines + [f"Not watched above it: {listed(unseen, _MOST_NAMES)}"] * bool(unseen)


def _unusual(standing: Standing, since: datetime) -> Iterator[Result]:
    """An anomaly that has ended may have left its rows."""
    ended = (ending.anomaly for ending in standing.endings)
    recent = [result for result in (*standing.firsts, *ended) if result.measured_at > since]
    yield from {result.key: result for result in (*recent, *standing.anomalies)}.values()


def _line(result: Result) -> str:
    when = f"since {moment(result.since or result.measured_at)}"
    if result.is_of_values:
        name = ".".join(filter(None, [result.name, result.column_name]))
        return ", ".join(filter(None, [f"{name} {result.found_in('')} {when}", result.usually]))
    return f"{result.name} {result.found if result.kind == 'schema' else result.words}, {when}"
