"""Judges every table that one attempt read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from msgspec import structs

from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.project.table_states import TableState
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.monitors.rules.causes import Causes
from dbt_obs_dagster.monitors.rules.measurements import Measurements
from dbt_obs_dagster.monitors.rules.options import Options
from dbt_obs_dagster.monitors.rules.results import Result, Standing
from dbt_obs_dagster.monitors.rules.tables.history import Clock, TableHistory
from dbt_obs_dagster.monitors.rules.tables.monitors import judge_read
from dbt_obs_dagster.monitors.rules.tables.watch import Read, Watch
from dbt_obs_dagster.runs.rules.backfills import backfilled
from dbt_obs_dagster.settings.sections.monitors import TableMonitors

# A table's history is by its node id, and then by the relation. Jobs with targets of their own may
# find one source in different places.
Histories = dict[str, dict[str, TableHistory]]
# A node may be missing from one parse only, so its history waits this long for it.
_KEPT_UNREAD_S = 100 * 86400


@dataclass(frozen=True)
class AttemptJudge:
    record: Record
    graph: Graph
    states: Mapping[str, TableState]
    measured: Measurements | None
    # These two are brought up to date.
    standing: Standing
    histories: Histories
    # The error of each table that could not be judged, by node id.
    errors: dict[str, Exception] = field(default_factory=dict)

    def judgements(self, options: Options, zone: str) -> list[Result]:
        """A read that is no newer than the last is passed over, so repeating this is harmless."""
        standing, at = self.standing, self.record.at
        clock = Clock(zone, at.timestamp())
        causes_before = {r.key: r.explained_by for r in standing.anomalies}
        found: list[Result] = []
        built_before = {}
        for node in (node for node in self.graph.in_order if node.node_id in self.states):
            try:
                history = self._history(node)
                if not (own := options.of(node)).enabled:
                    self._forget(node.node_id)
                elif self.states[node.node_id].read_at.timestamp() > history.read_at:
                    found += self._judge(node, history, own, clock)
                    built_before[node.node_id] = history.built_at
            except Exception as error:
                self.errors[node.node_id] = error
        if built_before:
            self._tidy()
        causes = Causes(standing, self.graph)
        for place, result in enumerate(found):
            if result.is_anomaly:
                cause = causes.of(
                    result, built_before[result.node_id], causes_before.get(result.key)
                )
                found[place] = explained = structs.replace(result, explained_by=cause)
                results = standing.results[result.node_id]
                results[results.index(result)] = explained
        return found

    def _judge(
        self, node: Node, before: TableHistory, own: TableMonitors, clock: Clock
    ) -> list[Result]:
        # It works on a copy, so that an error leaves nothing of the table half changed.
        history = structs.replace(before, measures=dict(before.measures))
        standing = self.standing
        read, last = self._read(node, history), standing.results.get(node.node_id, ())
        watch = Watch(read, history, own, clock, {result.key: result for result in last})
        found = judge_read(watch)
        standing.results[node.node_id] = list(watch.standing.values())
        for anomaly, words in watch.ended:
            standing.end(anomaly, self.record.at, words)
        if read.past:
            standing.pasts_read[node.node_id] = read.past.column
        if read.is_built:
            history.built_at, history.checksum = history.read_at, node.checksum
            history.manifest_id = self._manifest_id
        self.histories.setdefault(node.node_id, {})[_relation(node)] = history
        return found

    def _history(self, node: Node) -> TableHistory:
        return self.histories.get(node.node_id, {}).get(_relation(node)) or TableHistory()

    def _read(self, node: Node, history: TableHistory) -> Read:
        node_id, measured = node.node_id, self.measured
        state, is_built = self.states[node_id], node_id in self._built
        rows = None if state.is_estimate else state.row_count
        return Read(
            node,
            state,
            measured.row_counts.get(node_id, rows) if measured else rows,
            is_built,
            lambda: not node.is_source and self._is_edited(node, history),
            self._excuses.get(node_id) if is_built else None,
            measured.pasts.get(node_id) if measured else None,
            measured.columns.get(node_id, {})
            if measured and (is_built or node.is_source)
            else None,
        )

    def _is_edited(self, node: Node, history: TableHistory) -> bool:
        """Any edit to the project counts, since a macro or a config changes columns too."""
        return history.manifest_id != self._manifest_id or any(
            above.edited_at > history.built_at
            for parent in self.graph.tables_read(node.node_id)
            for above in self.histories.get(parent, {}).values()
        )

    @property
    def _manifest_id(self) -> str | None:
        return self.record.envelope.manifest_id or self.record.manifest_id

    @cached_property
    def _built(self) -> set[str]:
        return {r.node_id for r in self.record.results if r.outcome == "success"}

    @cached_property
    def _excuses(self) -> dict[str, str]:
        """The tables whose rows someone changed on purpose, and those below them."""
        built = [self.graph.node(node_id) for node_id in self._built]
        is_refresh = self.record.envelope.full_refresh
        starts = {
            "an edit to a seed": [
                node.node_id
                for node in built
                if node.resource_type == "seed"
                and self._history(node).checksum not in (None, node.checksum)
            ],
            "a backfill": list(backfilled(self.record, self.graph)),
            "a full refresh": [
                node.node_id for node in built if is_refresh and node.materialized == "incremental"
            ],
        }
        return {
            node_id: excuse
            for excuse, node_ids in starts.items()
            for node_id in (*node_ids, *self.graph.descendants(*node_ids))
        }

    def _tidy(self) -> None:
        self.standing.forget_old_endings(self.record.at)
        for node_id in self.standing.results.keys() - self.graph.nodes.keys():
            self._forget(node_id)
        oldest = self.record.at.timestamp() - _KEPT_UNREAD_S
        for node_id in self.histories.keys() - self.standing.results.keys():
            if all(history.read_at < oldest for history in self.histories[node_id].values()):
                del self.histories[node_id]

    def _forget(self, node_id: str) -> None:
        self.standing.pasts_read.pop(node_id, None)
        for result in self.standing.results.pop(node_id, ()):
            if result.is_anomaly:
                self.standing.end(result, self.record.at, None)


def _relation(node: Node) -> str:
    return f"{node.database}.{node.schema}.{node.identifier or node.name}"
