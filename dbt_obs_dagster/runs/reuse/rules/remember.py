"""Turns the results of an attempt into the facts for the next one."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.project.table_states import TableState
from dbt_obs_dagster.domain.records import NodeResult, Record
from dbt_obs_dagster.domain.secrets import MASK, MASKED
from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.runs.reuse.rules.decide import Decisions, Knowledge
from dbt_obs_dagster.runs.reuse.rules.facts import FAULTS, UNFINISHED, Fact, Mark, Reason, Verdict
from dbt_obs_dagster.sql.words import written_tables

_OVERWRITTEN = Reason("table_changed", "something else wrote to it during its last run")
_NOT_JUDGED = Verdict(doubts=(Reason("no_good_build", "its SQL has not been judged yet"),))
# How far the warehouse's clock may be ahead of ours.
_SKEW = timedelta(seconds=2)


def marks_of(states: Mapping[str, TableState]) -> dict[str, Mark | None]:
    return {i: Mark.of(state) if state.exists else None for i, state in states.items()}


@dataclass(frozen=True)
class Outcome:
    """An attempt whose dbt has ended."""

    before: Knowledge
    # The tables that were really read before dbt started, and those read after it ended.
    states_before: Mapping[str, TableState]
    states: Mapping[str, TableState]
    decided: Decisions
    record: Record
    scrub: Callable[[str], str] = str

    @cached_property
    def _results(self) -> dict[str, NodeResult]:
        results = self.record.results
        return {r.node_id: r for r in results if r.node_id not in self.decided.reused}

    def facts(self) -> dict[str, Fact]:
        """Returns a fact for each judged node that dbt ran."""
        facts = dict(self.before.facts)
        after = replace(self.before, facts=facts, marks=marks_of(self.states))
        judged = self.decided.reasons.keys() - self.decided.reused
        for node in after.graph.in_order:
            if node.node_id in judged and (fact := self._fact(node, after)):
                facts[node.node_id] = fact
        return {i: fact for i, fact in facts.items() if fact is not self.before.facts.get(i)}

    def _fact(self, node: Node, after: Knowledge) -> Fact | None:
        """Returns None for a node that dbt left alone, whose last fact still holds."""
        node_id, result = node.node_id, self._results.get(node.node_id)
        if result is None or result.outcome == "skipped":
            return None
        last, code = self.before.facts.get(node_id) or Fact(), after.codes[node_id]
        if result.outcome != "success":
            return Fact(fault=FAULTS.get(result.outcome, UNFINISHED), verdict=last.verdict)
        verdict = self._verdict(node, last.verdict)
        if node.is_asset and not self._is_as_built(node_id):
            return Fact(fault=_OVERWRITTEN, verdict=verdict)
        mark, was_needless = after.marks.get(node_id), self.decided.reasons[node_id] is None
        differs = was_needless and (verdict != last.verdict or self._has_other_rows(node_id))
        steady = [i for i in after.inputs(node_id) if self._was_steady(i)]
        # A change that came during the build explains other rows, and says nothing of the model.
        is_erratic = (
            differs and len(steady) == len(after.inputs(node_id)) and self._same_inputs(node_id)
        )
        return Fact(
            verdict=verdict,
            code=code.digest,
            attempt_id=self.record.attempt_id,
            version=last.version if was_needless and not differs else self.record.attempt_id,
            started_at=self.record.envelope.started_at,
            duration_s=result.duration_s,
            table=mark,
            inputs={i: found for i in steady if (found := after.input(i))},
            is_settled=not code.reads_itself or self._changed_nothing(node_id, result),
            is_erratic=is_erratic or (last.is_erratic and last.code == code.digest),
        )

    def _verdict(self, node: Node, last: Verdict) -> Verdict:
        known = self.before
        code, sql = known.codes[node.node_id], self.record.compiled_sql.get(node.node_id)
        if not code.has_sql:
            return Verdict()
        # SQL that is ruled out already may be new in each run, and is not worth parsing.
        if sql is None or set(code.doubts).intersection(known.doubts(node.node_id)):
            return _NOT_JUDGED
        read = [*known.graph.tables_read(node.node_id), *[node.node_id] * code.reads_itself]
        names = sorted(known.graph.node(node_id).table_key for node_id in read)
        if (key := digest(sql, names)) == last.digest:
            return last
        from dbt_obs_dagster.sql.volatility import judge_sql

        doubts, reads_date = judge_sql(sql, known.graph.adapter_type or "", set(names))
        return Verdict(key, tuple(Reason(*doubt) for doubt in doubts), reads_date)

    @cached_property
    def _writers(self) -> dict[str, set[str | None]]:
        """The nodes and hooks whose statements wrote to each table, by the table's name."""
        writers = defaultdict(set)
        for statement in self.record.statements:
            code = self.before.codes.get(statement.node_id or "")
            if code is None or code.doubts:
                for name in written_tables(statement.sql.replace(MASK, MASKED)):
                    writers[name].add(statement.node_id)
        return writers

    def _is_as_built(self, node_id: str) -> bool:
        """Whether nothing is known to have written to the table between its build and our read."""
        node, result = self.before.graph.node(node_id), self._results[node_id]
        # A statement comes from dbt's log, where a name that equals a secret is masked.
        logged = self.scrub(node.identifier or node.name).replace(MASK, MASKED)
        if self._writers.get(logged.strip('"`').lower(), set()) - {node_id}:
            return False
        if (state := self.states.get(node_id)) is None:
            return True
        if state.changed_at and result.finished_at:
            return state.changed_at <= result.finished_at + _SKEW
        code = self.before.codes.get(node_id)
        if state.token and node.materialized == "table" and code and not code.doubts:
            return state.has_one_writer is not False and result.rows_affected in (
                None,
                state.row_count,
            )
        return True

    def _was_steady(self, node_id: str) -> bool:
        """Whether the relation was in its present state for as long as its readers ran."""
        result = self._results.get(node_id)
        if result and result.outcome != "skipped":
            return result.outcome == "success" and self._is_as_built(node_id)
        before, after = self.states_before.get(node_id), self.states.get(node_id)
        return before is not None and after is not None and Mark.of(before) == Mark.of(after)

    def _has_other_rows(self, node_id: str) -> bool:
        """Only a checksum can tell. The warehouses that keep the time of a write have none."""
        before, after = self.states_before.get(node_id), self.states.get(node_id)
        if not (before and after and before.token and after.token) or after.changed_at:
            return False
        return before.token != after.token

    def _same_inputs(self, node_id: str) -> bool:
        return not any(map(self._has_other_rows, self.before.inputs(node_id)))

    def _changed_nothing(self, node_id: str, result: NodeResult) -> bool:
        """A build that changed nothing will change nothing again, given the same inputs."""
        before, after = self.states_before.get(node_id), self.states.get(node_id)
        if not (before and after and after.token) or self.record.envelope.full_refresh:
            return False
        if (before.columns, before.row_count) != (after.columns, after.row_count):
            return False
        return before.token == after.token or (bool(after.changed_at) and result.rows_affected == 0)
