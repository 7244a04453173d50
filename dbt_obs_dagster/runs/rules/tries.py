"""Whether a run goes on with a further try, and with which nodes.

It does after a transient error, and after dbt had to be stopped for one node's time limit.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from msgspec import structs

from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.records import (
    Fault,
    FreshnessResult,
    FurtherTry,
    NodeResult,
    Record,
    WholeStatement,
    failure_summary,
)
from dbt_obs_dagster.domain.row_values.harmless import HEADER
from dbt_obs_dagster.domain.statuses import HELD, REJECTED, SUCCEEDED, TIMED_OUT, executes_nodes
from dbt_obs_dagster.runs.rules.launch import COMMANDS
from dbt_obs_dagster.runs.rules.repeating import (
    BuildConfig,
    Sent,
    Writers,
    may_have_committed,
    repeated_hook,
    repeated_write,
)
from dbt_obs_dagster.runs.rules.root_causes import blocked_by
from dbt_obs_dagster.warehouses.facts import Faults, TransientError

R = TypeVar("R", NodeResult, FreshnessResult)

# What dbt puts before the warehouse's own words.
_PREAMBLE = re.compile(
    r"\s*(?:ERROR|PARTIAL SUCCESS.*|.* failed, error:|Encountered an error:)?\s*"
)
_NO_LOG = "dbt's log does not show what it had sent"


def transient_error(error: str | None, faults: Faults) -> TransientError | None:
    kind = None
    for line in (error or "").splitlines():
        if header := HEADER.fullmatch(line):
            kind = header["kind"]
        elif not _PREAMBLE.fullmatch(line):
            # A macro can raise any words.
            known = () if kind == "Compilation" else faults.transient
            return next((one for one in known if one.matches(line.strip())), None)
    return None


@dataclass(frozen=True, kw_only=True)
class Tried:
    """All that is known of a try that did not succeed."""

    record: Record
    graph: Graph
    faults: Faults
    # dbt's errors with nothing masked: each node's, and the one that ended the command.
    errors: Mapping[str, str | None] = field(default_factory=dict)
    command_error: str | None = None
    # They match the record's statements, or are None if some may be missing.
    sent: Sequence[WholeStatement] | None = ()
    config_of: Callable[[str], BuildConfig] = lambda _: BuildConfig()
    writers: Callable[[], Writers] = frozenset
    in_transaction: bool = False
    has_idempotent_hooks: bool = False
    # Whether dbt was stopped only because nothing else would stop a node that was over its limit.
    was_stopped_for_a_node: bool = False


@dataclass(frozen=True)
class NextTry:
    nodes: frozenset[str]
    link: FurtherTry
    # The transient errors that it follows. With none, it only finishes what a stop cut short.
    causes: tuple[str, ...]


def decide(tried: Tried, no_try: str | None, no_retry: str | None) -> tuple[Record, NextTry | None]:
    """Returns the record with its transient errors noted, and the try that follows, if any.

    `no_try` is why dbt must not start again, and `no_retry` why no error may be tried again.
    """
    return _Decision(tried, no_try, no_retry).made()


def with_earlier_ending(record: Record) -> Record:
    """The last try stands for its run, so it does not succeed if an earlier one failed for good."""
    link, ending = record.envelope.further_try, record.ending
    if not (link and link.status and ending and ending.status == "success"):
        return record
    ending = structs.replace(ending, status=link.status, error_message=link.error_message)
    return structs.replace(record, ending=ending)


class _Decision:
    def __init__(self, tried: Tried, no_try: str | None, no_retry: str | None) -> None:
        self._tried, self._record, self._graph = tried, tried.record, tried.graph
        self._no_try, self._no_retry = no_try, no_retry
        results = self._record.verdicts
        self._failed = [r.node_id for r in results if r.outcome == "failure"]
        self._passed = {r.node_id for r in results if r.outcome in SUCCEEDED}
        self._kept_back = {r.node_id for r in results if r.status == HELD}
        self._whole = transient_error(tried.command_error, tried.faults)
        self._transient = {
            r.node_id: found
            for r in results
            if r.outcome == "failure" and r.status not in ("fail", TIMED_OUT)
            if (found := transient_error(tried.errors.get(r.node_id), tried.faults))
        }

    def made(self) -> tuple[Record, NextTry | None]:
        if not (self._transient or self._whole or self._tried.was_stopped_for_a_node):
            return self._record, None
        obstacles = {i: self._no_retry or self._own_obstacle(i) for i in self._transient}
        lasting = [i for i in self._failed if i not in obstacles or obstacles[i]]
        left = self._left(lasting)
        general = self._no_try or self._general_obstacle(lasting)
        if not (general or left):
            general = "no node was left to run"
        faults = {i: _fault(self._transient[i], own or general) for i, own in obstacles.items()}
        whole = _fault(self._whole, self._no_retry or general) if self._whole else None
        causes = [f.name for f in (*faults.values(), whole) if f and f.is_retried]
        goes_on = not general and bool(causes or self._tried.was_stopped_for_a_node)
        if self._tried.was_stopped_for_a_node:
            faults |= {i: Fault("a time limit", self._repeated_write(i)) for i in self._unsafe}
        record = self._noted(faults, whole, has_next_try=goes_on)
        if not goes_on:
            return record, None
        return record, NextTry(frozenset(left), self._link(lasting), tuple(dict.fromkeys(causes)))

    def _own_obstacle(self, node_id: str) -> str | None:
        node = self._graph.node(node_id)
        if node.is_hook:
            built = self._passed & self._graph.assets
            return "dbt cannot run it again for the nodes that were built" if built else None
        if node.continues_on_error and self._passed & self._graph.descendants(node_id):
            return "the nodes below it were built without it"
        return self._repeated_write(node_id)

    def _general_obstacle(self, lasting: list[str]) -> str | None:
        tried, envelope = self._tried, self._record.envelope
        if tried.command_error and not self._whole:
            return "dbt then failed as a whole"
        if any(self._graph.node(node_id).is_start_hook for node_id in lasting):
            return "a hook at the start failed too"
        if "--fail-fast" in envelope.arguments and (lasting or self._unsafe):
            return "the run stops at its first failure"
        if tried.has_idempotent_hooks:
            return None
        if tried.sent is None:
            return _NO_LOG if any(node.is_hook for node in self._graph.nodes.values()) else None
        invocation_id = self._record.ending.invocation_id if self._record.ending else None
        # dbt does not always say which hook sent a statement.
        hooks = (self._graph.node(i) for i in self._sent if not i or self._graph.node(i).is_hook)
        found = (
            repeated_hook(h, self._committed(h.node_id), invocation_id, self._writers)
            for h in hooks
        )
        return next(filter(None, found), None)

    def _left(self, lasting: list[str]) -> set[str]:
        if not executes_nodes(self._record.envelope.command):
            return set(self._record.envelope.planned or self._graph.assets)
        roots = [*lasting, *self._unsafe]
        gone = set(roots).union(*(blocked_by(self._graph, i) for i in roots))
        # A rejected model is built again only if what kept it back is.
        rejected = [r for r in self._record.results if r.status == REJECTED]
        while more := {r.node_id for r in rejected if gone.intersection(r.kept_by)} - gone:
            gone |= more | self._graph.descendants(*more)
        return self._unfinished - gone

    @cached_property
    def _unfinished(self) -> set[str]:
        envelope = self._record.envelope
        acts_on = COMMANDS.get(envelope.command or "")
        nodes = map(self._graph.node, set(envelope.planned) - self._passed - self._kept_back)
        return {node.node_id for node in nodes if acts_on and acts_on(node) and not node.never_runs}

    @cached_property
    def _unsafe(self) -> list[str]:
        """The nodes that were stopped from outside, at a point from which they cannot run again."""
        begun = self._sent.keys() | {r.node_id for r in self._record.results if r.started_at}
        stopped = (self._unfinished & begun) - set(self._failed)
        return [node_id for node_id in sorted(stopped) if self._repeated_write(node_id)]

    def _repeated_write(self, node_id: str) -> str | None:
        node = self._graph.node(node_id)
        if self._tried.sent is None:
            return _NO_LOG if node.is_asset else None
        config = self._tried.config_of(node_id)
        return repeated_write(node, config, self._committed(node_id), self._writers)

    @cached_property
    def _writers(self) -> Writers:
        return self._tried.writers()

    def _committed(self, node_id: str) -> list[str]:
        error = self._transient.get(node_id)
        return may_have_committed(
            self._sent.get(node_id, ()),
            # dbt runs the project's hooks outside any transaction.
            in_transaction=self._tried.in_transaction and node_id in self._record.envelope.planned,
            last_is_undone=error is not None and error.is_undone,
        )

    @cached_property
    def _sent(self) -> dict[str, list[Sent]]:
        """Statements that belong to no node are under ''."""
        found = defaultdict(list)
        for whole, logged in zip(self._tried.sent or (), self._record.statements, strict=False):
            found[logged.node_id or ""].append(Sent(whole.sql, logged.status == "success"))
        return dict(found)

    def _noted(
        self, faults: dict[str, Fault], whole: Fault | None, *, has_next_try: bool
    ) -> Record:
        def noted(results: list[R]) -> list[R]:
            return [
                structs.replace(r, fault=faults[r.node_id]) if r.node_id in faults else r
                for r in results
            ]

        record = self._record
        assert record.ending
        return structs.replace(
            record,
            results=noted(record.results),
            freshness=noted(record.freshness),
            ending=structs.replace(record.ending, fault=whole, has_next_try=has_next_try),
        )

    def _link(self, lasting: list[str]) -> FurtherTry:
        record, envelope = self._record, self._record.envelope
        link = envelope.further_try or FurtherTry(1, envelope.attempt_id)
        link = structs.replace(
            link, number=link.number + 1, first_started_at=envelope.run_started_at
        )
        if link.status or not lasting:
            return link
        results = [r for r in record.results if r.node_id in lasting]
        checks = [check for check in record.freshness if check.node_id in lasting]
        is_late = any(r.status == TIMED_OUT and r.node_id in lasting for r in record.verdicts)
        return structs.replace(
            link,
            status=TIMED_OUT if is_late else "failed",
            error_message=f"In try {envelope.try_number}, {failure_summary(results, checks)}",
        )


def _fault(error: TransientError, obstacle: str | None) -> Fault:
    return Fault(error.name, obstacle, may_run_on=not error.is_undone)
