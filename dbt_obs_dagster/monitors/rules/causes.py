"""Finds the anomaly that explains another, upstream or in its table, so that one is alerted."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from math import inf

from dbt_obs_dagster.domain.project.column_lineage import ColumnLineage
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.monitors.rules.inputs import Inputs
from dbt_obs_dagster.monitors.rules.results import Monitor, Result, Standing

# The monitors that tell the same of one table, or of one column, and tell it better.
_TOLD_BY: dict[Monitor, tuple[Monitor, ...]] = {
    "volume": ("repeated_rows", "freshness"),
    "freshness": ("volume",),
    "distinct_share": ("repeated_rows", "zero_share"),
    "null_rate": ("null_share",),
    "distinct_count": ("distinct_share", "null_share"),
    **dict.fromkeys(("min", "max", "mean"), ("level", "zero_share")),
}
# A model below takes a little longer than its source to settle at a new level.
_LINGERS_S = 26 * 3600

# Until when an anomaly lasted, and its node.
Cause = tuple[float, str]


class Causes:
    def __init__(
        self, standing: Standing, graph: Graph, lineage: Callable[[], ColumnLineage]
    ) -> None:
        self._standing, self._graph, self._lineage = standing, graph, lineage
        # One that was itself explained has no alert, and so cannot stand in for another's.
        ended = (ending for ending in standing.endings if not ending.anomaly.explained_by)
        self._anomalies = [(ending.anomaly, ending.at.timestamp()) for ending in ended]
        self._anomalies += [(anomaly, inf) for anomaly in standing.anomalies]

    def upstream(self, anomaly: Result, last_built_at: float, earlier: str | None) -> str | None:
        """A cause that is over still counts if the table had not been built since it ended."""
        above = self._gone_above if anomaly.kind == "schema" else self._rows_above
        causes = [*filter(None, [above.get(anomaly.node_id)]), *self._columns_above(anomaly)]
        if not causes:
            return None
        until, cause = max(causes, key=lambda one: (one[0], -self._depths[one[1]]))
        lingers = cause == earlier and anomaly.measured_at.timestamp() - until < _LINGERS_S
        return cause if until >= last_built_at or lingers else None

    def is_told_by_its_table(self, anomaly: Result) -> bool:
        """Whether an open anomaly of the same table, which began no later, is the same event."""
        began = anomaly.since or anomaly.measured_at
        return any(
            other.is_anomaly
            and other.monitor in _TOLD_BY.get(anomaly.monitor, ())
            and other.column_name in (None, anomaly.column_name)
            and (other.since or began) <= began
            and not (other.monitor == "freshness" and other.since == began)
            for other in self._standing.results[anomaly.node_id]
        )

    @cached_property
    def _rows_above(self) -> Mapping[str, Cause]:
        """Missing or repeated rows can change anything below."""
        return self._latest_above(lambda a: a.kind != "schema" and not a.column_name)

    @cached_property
    def _gone_above(self) -> Mapping[str, Cause]:
        return self._latest_above(lambda a: a.kind == "schema" and not a.column_name)

    def _columns_above(self, anomaly: Result) -> Iterator[Cause]:
        is_schema, column = anomaly.kind == "schema", (anomaly.column_name or "").lower()
        causes = [c for c in self._of_columns if (c[0].kind == "schema") == is_schema]
        above = self._graph.ancestors(anomaly.node_id) if causes else set()
        if not (causes := [cause for cause in causes if cause[0].node_id in above]):
            return
        inputs = Inputs.of([(anomaly.node_id, column or None)], self._graph, self._lineage())
        for cause, until in causes:
            # A column that is gone has no lineage. It came through a `*`, at most with a prefix.
            has_its_name = is_schema and (cause.column_name or "").lower() in column
            if has_its_name or inputs.has(cause.node_id, cause.column_name):
                yield until, cause.node_id

    @cached_property
    def _of_columns(self) -> list[tuple[Result, float]]:
        return [cause for cause in self._anomalies if cause[0].column_name]

    @cached_property
    def _depths(self) -> Mapping[str, int]:
        return {node.node_id: place for place, node in enumerate(self._graph.in_order)}

    def _latest_above(self, counts: Callable[[Result], bool]) -> dict[str, Cause]:
        """For each node, the ancestor whose anomaly lasted longest. The higher one wins a tie."""
        own: dict[str, float] = {}
        for anomaly, until in self._anomalies:
            if counts(anomaly) and anomaly.node_id in self._graph.nodes:
                own[anomaly.node_id] = max(until, own.get(anomaly.node_id, until))
        above: dict[str, Cause] = {}
        for node in self._graph.in_order if own else ():
            found = [above[parent] for parent in node.parents if parent in above]
            found += [(own[parent], parent) for parent in node.parents if parent in own]
            if found:
                above[node.node_id] = max(found, key=lambda cause: cause[0])
        return above
