"""Reuse in one attempt: the decisions before dbt starts, and the facts once it has ended."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property, partial

import msgspec
from msgspec import structs

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.node_states import REUSE_FACTS
from dbt_obs_dagster.dbt_io.command import Command
from dbt_obs_dagster.dbt_io.project_files import ProjectFiles
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.project.table_states import TableState
from dbt_obs_dagster.domain.records import (
    Envelope,
    NodeResult,
    Record,
    ReuseDecision,
    WholeStatement,
)
from dbt_obs_dagster.domain.statuses import REUSED
from dbt_obs_dagster.domain.text import moment
from dbt_obs_dagster.runs.attempts.tables import Tables
from dbt_obs_dagster.runs.reuse.last_runs import last_facts, last_sql
from dbt_obs_dagster.runs.reuse.project_code import CodeReader
from dbt_obs_dagster.runs.reuse.request import ReuseRequest
from dbt_obs_dagster.runs.reuse.rules.decide import Decisions, Judge, carrier, held_back
from dbt_obs_dagster.runs.reuse.rules.facts import Fact, Reason
from dbt_obs_dagster.runs.reuse.rules.knowledge import Knowledge
from dbt_obs_dagster.runs.reuse.rules.remember import Outcome, marks_of
from dbt_obs_dagster.runs.reuse.rules.side_effects import reason_of_hooks
from dbt_obs_dagster.runs.rules.launch import BUILDING
from dbt_obs_dagster.runs.states import BRIEFLY_S, States
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.sections.reuse import Mode

_UNCHANGED = "nothing that it depends on had changed since its last run"
_BLOCKED = Reason("blocked", "a failure above it held it back")
_CARRIES_HOOKS = Reason("project_hook", "dbt runs the project's hooks only with at least one node")
_DIFFERED = Reason("volatile", "its result differed, although nothing was seen to change")


class Reuse:
    """Until `decide` has returned, nothing counts as reused or judged."""

    def __init__(
        self,
        settings: Settings,
        archive: Archive,
        graph: Graph,
        request: ReuseRequest,
        tables: Tables,
        cache: Archive | None = None,
    ) -> None:
        """`cache` keeps what is read from the code, if the archive is only to be read."""
        self._settings, self._archive, self._cache = settings, archive, cache or archive
        self._graph, self._request, self._tables = graph, request, tables
        self._decided = Decisions()
        self._known: Knowledge | None = None
        self._states: dict[str, TableState] = {}
        self._facts: dict[str, Fact] = {}
        self._unstated: dict[str, Fact] = {}
        self._unreported: set[str] = set()
        self._reused_sql: dict[str, str] = {}

    @property
    def reused(self) -> set[str]:
        return self._decided.reused

    @property
    def reusable(self) -> set[str]:
        """The nodes that `skip` would leave out."""
        return {node_id for node_id, reason in self._decided.reasons.items() if reason is None}

    def decide(self, envelope: Envelope, command: Command) -> None:
        request = self._request
        if command.name not in (*BUILDING, "test") or not (
            request.manifest and request.fingerprint
        ):
            return
        modes = request.modes(
            self._settings, envelope.job_name or "", command.planned or frozenset()
        )
        if not (judged := {node_id for node_id, mode in modes.items() if mode != "never"}):
            return
        reader = CodeReader(self._settings, self._cache)
        read = partial(reader.codes, request.manifest, self._graph, request.fingerprint, command)
        hooks = {node.node_id for node in self._graph.nodes.values() if node.is_hook}
        trusted = hooks if self._settings.reuse.vouch_for_hooks else ()
        vouched = request.selected("vouch_for").union(trusted)
        known = Knowledge(self._graph, read(frozenset()), {}, {}, vouched)
        judged &= known.codes.keys()
        if obstacle := self._obstacle(known):
            self._decided = Decisions(dict.fromkeys(judged, obstacle))
            return
        if session := self._tables.session_state():
            codes = read(session.writers) if session.writers else known.codes
            known = replace(known, codes=codes, session=session)
        states = States(self._archive, BRIEFLY_S)
        state = states.of((envelope.project_name, envelope.deployment_target))
        facts = last_facts(self._archive, state, envelope.attempt_id, reader.name)
        # A state that is still being made may lack the failure that voids a fact.
        known = replace(known, facts=facts if states.is_whole else {})
        known, decided = self._judge(known, modes)
        if forced := request.forced or (
            (label := request.wrong_exception()) and f"the selection in {label} is wrong"
        ):
            decided = Decisions(dict.fromkeys(judged, Reason("forced", forced)))
        elif decided.reused == modes.keys() and hooks:
            seconds = {i: known.facts[i].duration_s or 0 for i in decided.reused}
            chosen = carrier(self._graph, decided.reused, seconds)
            # If it is a model, its unit tests are all that follows it.
            for node_id in {chosen} | (self._graph.descendants(chosen) & decided.reused):
                decided.reused.remove(node_id)
                decided.reasons[node_id] = _CARRIES_HOOKS
        self._unstated = {i: f for i, f in known.facts.items() if not state.node(i).reuse_fact}
        self._reused_sql = last_sql(self._archive, state, decided.reused)
        self._known, self._decided, self._unreported = known, decided, set(decided.reused)

    def _obstacle(self, known: Knowledge) -> Reason | None:
        """Returns why no node can be judged, if that is so whatever the last runs did."""
        lasting = {i: code for i, code in known.codes.items() if not code.repeats_writes}
        if reason := reason_of_hooks(replace(known, codes=lasting)):
            return reason
        if not self._settings.table_state.enabled:
            return Reason("input_unknown", "table_state is turned off")
        if self._was_edited():
            return Reason("code_changed", "the project was edited while the run waited")
        return None

    def _was_edited(self) -> bool:
        return ProjectFiles.of(self._settings).fingerprint() != self._request.fingerprint

    def _judge(self, known: Knowledge, modes: dict[str, Mode]) -> tuple[Knowledge, Decisions]:
        """Judges twice, so that no table is scanned whose model has to be built anyway.

        The first round takes each planned table to be as its last build left it.
        """
        inputs = {
            i for node_id in modes if modes[node_id] != "never" for i in known.inputs(node_id)
        }
        own = self._graph.assets & modes.keys()
        self._states = self._tables.states((inputs - own) | (inputs & {*known.twins.values()}))
        hoped = {i: known.facts[i].table for i in own if i in known.facts and known.facts[i].table}
        known = replace(known, marks=hoped | marks_of(self._states))
        first = Judge(known, modes).decide()
        unread = {
            node_id
            for node_id in own & first.reasons.keys()
            if first.reasons[node_id] is None or known.codes[node_id].reads_itself
        }
        self._states |= self._tables.states(unread)
        hoped = {i: mark for i, mark in hoped.items() if i not in unread}
        policies = self._tables.policies(inputs)
        known = replace(known, marks=hoped | marks_of(self._states), policies=policies)
        return known, Judge(known, modes).decide()

    def unaffected(self) -> set[str]:
        """The tables whose state need not be read again once dbt has ended."""
        if not self._known or any(self._known.writes(hook.node_id) for hook in self._known.hooks):
            return set()
        built = self._decided.reasons.keys() - self.reused
        return self.reused.difference(*map(self._known.inputs, built))

    def results_before(self, finished: NodeResult) -> Iterator[NodeResult]:
        """Yields the reused ancestors of a node that dbt ran, since Dagster wants parents first."""
        is_unit_test = self._graph.node(finished.node_id).resource_type == "unit_test"
        if self._unreported and finished.outcome != "skipped" and not is_unit_test:
            yield from self._report(self._graph.ancestors(finished.node_id), set())

    def remaining_results(
        self, given: frozenset[str], ran: list[NodeResult]
    ) -> Iterator[NodeResult]:
        """Yields the other reused nodes, once dbt has ended by itself."""
        ran = [result for result in ran if result.node_id in given]
        # Where dbt ran nothing, as after a failed hook, it would have run none of these either.
        if self._unreported and (not given or any(r.outcome != "skipped" for r in ran)):
            yield from self._report(set(self._unreported), held_back(self._graph, given, ran))

    def _report(self, node_ids: set[str], held: set[str]) -> Iterator[NodeResult]:
        assert self._known
        for node_id in sorted(node_ids & self._unreported, key=self._places.__getitem__):
            self._unreported.remove(node_id)
            fact = self._known.facts[node_id]
            if node_id in held:
                decision = ReuseDecision(False, _BLOCKED.cause, _BLOCKED.text)
                yield NodeResult(node_id=node_id, status="skipped", reuse=decision)
                continue
            reason = (
                f"{_UNCHANGED}, at {moment(fact.started_at)}" if fact.started_at else _UNCHANGED
            )
            yield NodeResult(
                node_id=node_id,
                status=REUSED,
                message=f"Reused: {reason}.",
                finished_at=datetime.now(UTC),
                reuse=ReuseDecision(True, "unchanged", reason, fact.duration_s, fact.attempt_id),
            )

    @cached_property
    def _places(self) -> dict[str, int]:
        return {node.node_id: place for place, node in enumerate(self._graph.in_order)}

    def learn(self, record: Record, statements: Sequence[WholeStatement] | None) -> None:
        """Works out the new facts. Call it only if dbt has ended by itself."""
        built = self._decided.reasons.keys() - self.reused
        if self._known and built and not self._was_edited():
            tables = (built & self._graph.assets).union(*map(self._known.inputs, built))
            states = self._tables.states(tables | self.reused & self._graph.assets)
            known = self._known
            if known.session is None and (session := self._tables.session_state()):
                # dbt has only now made the database, so none of its tables was there before.
                known = replace(known, session=replace(session, relations=session.relations and {}))
            outcome = Outcome(known, self._states, states, self._decided, record, statements)
            self._facts = outcome.facts()

    def with_decisions(self, record: Record) -> Record:
        if not self._decided.reasons:
            return record
        results = [
            structs.replace(result, reuse=result.reuse or self._decision(result, record))
            for result in record.results
        ]
        sql = {r.node_id: self._reused_sql.get(r.node_id) for r in results if r.status == REUSED}
        compiled = record.compiled_sql | {node_id: text for node_id, text in sql.items() if text}
        return structs.replace(record, results=results, compiled_sql=compiled)

    def _decision(self, result: NodeResult, record: Record) -> ReuseDecision | None:
        if result.node_id not in self._decided.reasons:
            return None
        reason, fact = self._decided.reasons[result.node_id], self._facts.get(result.node_id)
        if reason is None and result.outcome in ("skipped", "interrupted"):
            reason = _BLOCKED
        elif reason is None and fact and (fact.fault or fact.version == record.attempt_id):
            reason = _DIFFERED
        if reason:
            return ReuseDecision(False, reason.cause, reason.text)
        return ReuseDecision(True, "unchanged", _UNCHANGED, result.duration_s)

    def files(self) -> dict[str, bytes]:
        """The facts that the attempt's bundle states, from which the nodes' state takes them."""
        # A fact that was never in a bundle, as one from version 2 of the archive, is stated now.
        facts = self._unstated | self._facts
        encoded = {i: msgspec.Raw(msgspec.json.encode(fact)) for i, fact in facts.items()}
        return REUSE_FACTS.holding(encoded) if encoded else {}
