"""Judges every table that one attempt read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from msgspec import structs

from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.project.table_states import TableState
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.monitors.rules.causes import Causes
from dbt_obs_dagster.monitors.rules.earlier import Earlier
from dbt_obs_dagster.monitors.rules.measurements import Measurements, relation_of
from dbt_obs_dagster.monitors.rules.options import Options
from dbt_obs_dagster.monitors.rules.results import Key, Result, Standing
from dbt_obs_dagster.monitors.rules.tables.edits import Edits
from dbt_obs_dagster.monitors.rules.tables.gaps import gaps_of
from dbt_obs_dagster.monitors.rules.tables.history import Clock, TableHistory
from dbt_obs_dagster.monitors.rules.tables.monitors import judge_read
from dbt_obs_dagster.monitors.rules.tables.schema import ColumnChange
from dbt_obs_dagster.monitors.rules.tables.tokens import token_of
from dbt_obs_dagster.monitors.rules.tables.watch import Read, Watch, recovery
from dbt_obs_dagster.runs.rules.backfills import backfilled
from dbt_obs_dagster.settings.sections.monitors import TableMonitors
from dbt_obs_dagster.warehouses.adapters import adapter_for

# A table's history is by its node id, and then by the relation.
Histories = dict[str, dict[str, TableHistory]]
# A node may be missing from one parse only, so its history waits this long for it.
_KEPT_UNREAD_S = 100 * 86400
# A job that holds nothing may be the first to see what has happened to the source of a monthly one.
_HELD_ON_FOR_S = 35 * 86400


@dataclass(frozen=True)
class AttemptJudge:
    record: Record
    graph: Graph
    states: Mapping[str, TableState]
    measured: Measurements | None
    # These two are brought up to date.
    standing: Standing
    histories: Histories
    earlier: Earlier = field(default_factory=Earlier)
    # What was found, and the error of each table that could not be judged, by node id.
    results: list[Result] = field(default_factory=list)
    errors: dict[str, Exception] = field(default_factory=dict)

    def judgements(self, options: Options, zone: str) -> list[Result]:
        """A read that is no newer than the last is passed over, so repeating this is harmless."""
        clock = Clock(zone, self.record.at.timestamp())
        causes_before = {r.key: r.explained_by for r in self.standing.anomalies}
        built_before = {}
        for node in (node for node in self.graph.in_order if node.node_id in self.states):
            try:
                history = self._history(node)
                if not (own := options.of(node)).enabled:
                    self._forget(node.node_id)
                elif self.states[node.node_id].read_at.timestamp() > history.read_at:
                    self.results.extend(self._judge(node, history, own, clock))
                    built_before[node.node_id] = history.built_at
            except Exception as error:
                self.errors[node.node_id] = error
        if built_before:
            self._tidy(options)
            self._explain(built_before, causes_before)
        return self.results

    def _explain(self, built_at: Mapping[str, float], before: Mapping[Key, str | None]) -> None:
        causes, explained = Causes(self.standing, self.graph, self.earlier.lineage), {}
        judged = {result.key for result in self.results if result.is_anomaly}
        for anomaly in self.standing.anomalies:
            node_id, cause = anomaly.node_id, anomaly.explained_by
            if anomaly.key in judged:
                cause = causes.upstream(anomaly, built_at[node_id], before.get(anomaly.key))
            if node_id in built_at and cause in (None, node_id):
                cause = node_id if causes.is_told_by_its_table(anomaly) else None
            results = self.standing.results[node_id]
            explained[anomaly.key] = structs.replace(anomaly, explained_by=cause)
            results[results.index(anomaly)] = explained[anomaly.key]
        self.results[:] = [explained.get(r.key, r) if r.is_anomaly else r for r in self.results]

    def _judge(
        self, node: Node, before: TableHistory, own: TableMonitors, clock: Clock
    ) -> list[Result]:
        # It works on a copy, so that an error leaves nothing of the table half changed.
        history = structs.replace(before, measures=dict(before.measures))
        if any(verdict.node_id == node.node_id for verdict in self.record.source_verdicts):
            history.held_on_at = self.states[node.node_id].read_at.timestamp()
        read, last = self._read(node, history), self.standing.results.get(node.node_id, ())
        watch = Watch(read, history, own, clock, {result.key: result for result in last})
        found = judge_read(watch)
        state = self.states[node.node_id]
        is_other = read.rows is not None and before.counts.last_value not in (None, read.rows)
        if is_other or (read.state.token and before.token and read.state.token != before.token):
            history.changed_at = history.read_at
        history.write_token = state.token
        if read.is_built or not before.read_at:
            history.checksum, history.manifest_id = node.checksum, self._manifest_id
        if read.is_built:
            history.built_at = history.read_at
            if node.node_id in self.record.compiled_sql:
                history.compiled_in = self.record.attempt_id
        self.histories.setdefault(node.node_id, {})[relation_of(node)] = history
        self._stand(watch)
        return found

    def _stand(self, watch: Watch) -> None:
        standing, read = self.standing, watch.read
        node, node_id = read.node, read.node.node_id
        standing.results[node_id] = results = list(watch.standing.values())
        self._note_gaps(node, watch.options)
        for anomaly, words in watch.ended:
            is_partly_known = read.has_value_monitors and node_id in standing.gaps
            standing.end(anomaly, self.record.at, recovery(words, results, is_partly_known))
        now = (r for r in results if r.measured_at == read.state.read_at and r.status == "pass")
        standing.firsts += [result for result in now if result.is_a_first]
        if read.past:
            standing.pasts_read[node_id] = read.past.column
        if bookmark := self._measured.bookmarks.get(node_id):
            standing.bookmarks.setdefault(node_id, {})[relation_of(node)] = bookmark

    def _note_gaps(self, node: Node, options: TableMonitors) -> None:
        left_out = self._measured.gaps.get(node.node_id, {})
        if gaps := gaps_of(node, self.states.get(node.node_id), options, left_out):
            self.standing.gaps[node.node_id] = gaps
        else:
            self.standing.gaps.pop(node.node_id, None)

    def _history(self, node: Node) -> TableHistory:
        return self.histories.get(node.node_id, {}).get(relation_of(node)) or TableHistory()

    def _read(self, node: Node, history: TableHistory) -> Read:
        node_id, measured = node.node_id, self._measured
        state, is_built = self.states[node_id], node_id in self._built
        values = measured.values.get(node_id)
        if (token := token_of(node, state, history, values, self._has_checksums)) != state.token:
            state = structs.replace(state, token=token)

        def is_edited(change: ColumnChange) -> bool:
            parents = map(self.graph.node, self.graph.tables_read(node_id))
            above = {parent.node_id: self._history(parent) for parent in parents}
            edits = Edits(node, history, above, self.record, self.graph, self.earlier, is_built)
            return edits.reach(change)

        past = measured.pasts.get(node_id)
        # Two attempts both read it if `record` has not run between them.
        if past and history.past_until and self.standing.pasts_read.get(node_id) == past.column:
            past = None
        has_values = node_id in measured.values if self.measured else bool(history.values)
        was_measured = self.measured and (is_built or node.is_source)
        return Read(
            node,
            state,
            measured.row_counts.get(node_id, None if state.is_estimate else state.row_count),
            is_built,
            is_edited,
            self._excuses.get(node_id) if is_built else None,
            past,
            measured.columns.get(node_id, {}) if was_measured else None,
            has_value_monitors=has_values,
            values=values,
            dialect=self.graph.adapter_type,
            needs_rows=state.read_at.timestamp() - history.held_on_at < _HELD_ON_FOR_S,
        )

    @cached_property
    def _measured(self) -> Measurements:
        return self.measured or Measurements()

    @cached_property
    def _has_checksums(self) -> bool:
        kind = self.graph.adapter_type
        return kind is None or adapter_for(kind).tokens_are_checksums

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

    def _tidy(self, options: Options) -> None:
        standing = self.standing
        standing.forget_old_endings(self.record.at)
        for node_id in (standing.results.keys() | standing.gaps.keys()) - self.graph.nodes.keys():
            self._forget(node_id)
        for node in self.graph.nodes.values():
            is_unread = node.node_id not in standing.results and (node.is_source or node.is_built)
            was_missed = node.node_id in self._measured.gaps and node.node_id not in self.states
            if is_unread or was_missed:
                self._note_gaps(node, options.of(node))
        oldest = self.record.at.timestamp() - _KEPT_UNREAD_S
        for node_id in self.histories.keys() - self.standing.results.keys():
            if all(history.read_at < oldest for history in self.histories[node_id].values()):
                del self.histories[node_id]

    def _forget(self, node_id: str) -> None:
        for by_node in (self.standing.pasts_read, self.standing.bookmarks, self.standing.gaps):
            by_node.pop(node_id, None)
        for result in self.standing.results.pop(node_id, ()):
            if result.is_anomaly:
                self.standing.end(result, self.record.at, None)
