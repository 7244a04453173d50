"""Turns the results of an attempt into the facts for the next one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

from msgspec import structs

from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.project.session_states import ANY_TABLE, Name, may_be
from dbt_obs_dagster.domain.project.table_states import TableState
from dbt_obs_dagster.domain.records import NodeResult, Record, WholeStatement
from dbt_obs_dagster.runs.reuse.rules.decide import Decisions
from dbt_obs_dagster.runs.reuse.rules.facts import FAULTS, UNFINISHED, Fact, Mark, Reason, Verdict
from dbt_obs_dagster.runs.reuse.rules.knowledge import Knowledge, is_view
from dbt_obs_dagster.runs.reuse.rules.side_effects import may_write_anything
from dbt_obs_dagster.runs.reuse.rules.verdicts import Sent

_OVERWRITTEN = Reason("table_changed", "something else wrote to it during its last run")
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
    # None if some were lost.
    statements: Sequence[WholeStatement] | None = ()

    @cached_property
    def _results(self) -> dict[str, NodeResult]:
        """Those of the nodes and hooks that dbt ran."""
        ran = (r for r in self.record.results if r.outcome != "skipped")
        return {r.node_id: r for r in ran if r.node_id not in self.decided.reused}

    @cached_property
    def _sent(self) -> Sent:
        return Sent(self.before, self.record.compiled_sql, self.statements)

    @cached_property
    def _writes(self) -> dict[str, frozenset[Name]]:
        # dbt 1.8 reports no result for a hook that fails.
        ran = self._results.keys() | {hook.node_id for hook in self.before.hooks}
        nodes = map(self.before.graph.node, sorted(ran & self.before.codes.keys()))
        return {node.node_id: self._sent.writes(node) for node in nodes}

    def facts(self) -> dict[str, Fact]:
        """Returns a fact for each hook and each judged node that dbt ran."""
        facts = dict(self.before.facts)
        after = replace(self.before, facts=facts, marks=marks_of(self.states))
        for node in after.flow.in_order:
            result = self._results.get(node.node_id)
            if result and (node.node_id in self.decided.reasons or node in after.hooks):
                facts[node.node_id] = self._fact(node, result, after)
        return {i: fact for i, fact in facts.items() if fact is not self.before.facts.get(i)}

    def _fact(self, node: Node, result: NodeResult, after: Knowledge) -> Fact:
        node_id = node.node_id
        last, code = self.before.facts.get(node_id) or Fact(), after.codes[node_id]
        if result.outcome != "success":
            return last.voided(FAULTS.get(result.outcome, UNFINISHED))
        writes = self._writes[node_id].union(last.writes if last.scripts == code.scripts else ())
        fact = Fact(attempt_id=self.record.attempt_id)
        if writes or code.writes:
            fact = structs.replace(fact, writes=tuple(sorted(writes)), scripts=code.scripts)
        if node.is_hook:
            return fact
        verdict = self._verdict(node, last.verdict, after)
        if node.is_asset and (fault := self._fault_of_table(node_id)):
            return structs.replace(fact, fault=fault, verdict=verdict)
        mark, was_needless = after.marks.get(node_id), self.decided.reasons[node_id] is None
        differs = was_needless and (
            verdict.digest != last.verdict.digest or self._has_other_rows(node_id)
        )
        steady = [i for i in after.inputs(node_id) if self._was_steady(i, result)]
        # A change that came during the build explains other rows, and says nothing of the model.
        is_erratic = (
            differs and len(steady) == len(after.inputs(node_id)) and self._same_inputs(node_id)
        )
        return structs.replace(
            fact,
            verdict=verdict,
            code=code.digest,
            version=last.version if was_needless and not differs else self.record.attempt_id,
            started_at=self.record.envelope.started_at,
            duration_s=result.duration_s,
            table=mark,
            inputs={i: found for i in steady if (found := after.input(i))},
            is_settled=not code.reads_itself or self._changed_nothing(node_id, result),
            is_erratic=is_erratic or (last.is_erratic and last.code == code.digest),
        )

    def _verdict(self, node: Node, last: Verdict, after: Knowledge) -> Verdict:
        verdict = self._sent.verdict(node, last)
        # The list of tables was read before dbt started, and may not be the one that it saw.
        is_stale = after.codes[node.node_id].looks_up and self._added_relation
        context = "" if is_stale else after.context(node.node_id, verdict.names)
        return structs.replace(verdict, context=context)

    @cached_property
    def _added_relation(self) -> bool:
        return any(self.before.adds_relation(*own) for own in self._writes.items())

    @cached_property
    def _writers(self) -> dict[str, frozenset[Name]]:
        """What wrote to a table not its own, once nodes had begun to run."""
        known = self.before
        later = (own for own in self._writes.items() if not known.graph.node(own[0]).is_start_hook)
        writers = {i: known.with_spread(i, writes) for i, writes in later if writes}
        return writers | {"": self._sent.writes_of_no_node()}

    def _written_by_other(self, node_id: str) -> Reason | None:
        key = self.before.graph.node(node_id).table_key
        for writer, writes in self._writers.items():
            if writer != node_id and ANY_TABLE in writes:
                return may_write_anything(self.before.graph.node(writer))
            if writer != node_id and any(may_be(name, key) for name in writes):
                return _OVERWRITTEN
        return None

    def _fault_of_table(self, node_id: str) -> Reason | None:
        """Whether anything is known to have written to the table between its build and our read."""
        node, result = self.before.graph.node(node_id), self._results[node_id]
        state, code = self.states.get(node_id), self.before.codes.get(node_id)
        if (fault := self._written_by_other(node_id)) or state is None:
            return fault
        is_as_built = True
        if state.changed_at and result.finished_at:
            is_as_built = state.changed_at <= result.finished_at + _SKEW
        elif (
            state.token
            and node.materialized == "table"
            and code
            and not (code.doubts or code.has_scripts)
        ):
            has_its_rows = result.rows_affected in (None, state.row_count)
            is_as_built = state.has_one_writer is not False and has_its_rows
        return None if is_as_built else _OVERWRITTEN

    def _was_steady(self, node_id: str, reader: NodeResult) -> bool:
        """Whether the relation was in its present state for as long as the reader ran."""
        before, after = self.states_before.get(node_id), self.states.get(node_id)
        marks = [Mark.of(state) for state in (before, after) if state]
        if not (result := self._results.get(node_id)):
            return len(marks) == 2 and marks[0] == marks[1] and not self._written_by_other(node_id)
        if result.outcome != "success" or self._fault_of_table(node_id):
            return False
        # dbt does not wait for a table that a node reads as a source.
        ended, began = result.finished_at, reader.started_at
        if node_id not in self._twins or (ended and began and ended <= began):
            return True
        node, code = self.before.graph.node(reader.node_id), self.before.codes[reader.node_id]
        needs_rows = not is_view(node) or code.asks or code.has_scripts
        return len(marks) == 2 and len({(m.columns, needs_rows and m.content) for m in marks}) == 1

    @cached_property
    def _twins(self) -> set[str]:
        """The tables that are read as sources, and those that are seen through such views."""
        twins = self.before.twins.values()
        views = (i for i in twins if is_view(self.before.graph.node(i)))
        return {*twins, *self.before.flow.tables_seen(*views)}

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
        # dbt's count is of its own statement, and not of a hook's.
        wrote_none = result.rows_affected == 0 and not self.before.codes[node_id].has_scripts
        return before.token == after.token or (bool(after.changed_at) and wrote_none)
