"""The distilled log: one JSON line for each of dbt's events that we need, written as it happens.

It is what remains of a run that was killed, since dbt writes its results only at the end.
"""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from dbt_obs_dagster.domain.records import NodeResult, Statement, WholeStatement
from dbt_obs_dagster.domain.statuses import INTERRUPTED

FILE_NAME = "events.jsonl"
# It lies beside the log, which has only the start of each statement, and is not archived.
STATEMENTS_FILE = "statements.jsonl"


class Request(Struct):
    """The instructions that the supervisor reads from its standard input."""

    program: list[str]
    arguments: list[str]
    secrets: list[list[str]]
    log: str
    is_bundled: bool = False
    # When dbt is interrupted unless the lease is renewed, by `time.monotonic`, and how much later
    # it is then killed.
    run_until: float | None = None
    last_grace_s: float = 0


class _Event(Struct, frozen=True, tag_field="event", tag=True, omit_defaults=True):
    at: datetime


# A tag is the event's name in stored logs, so it stays the same when a class is renamed.
class DbtStarted(_Event, frozen=True, tag="Began"):
    invocation_id: str
    dbt_version: str


class DbtWrapped(_Event, frozen=True):
    """dbt runs as a child of the executable that was started."""

    pid: int


class AdapterLoaded(_Event, frozen=True):
    name: str
    version: str


class Connected(_Event, frozen=True):
    target: str
    threads: int


class ConsoleLine(_Event, frozen=True, tag="Said"):
    """A line of dbt's console output."""

    level: str
    text: str


class NodeStarted(_Event, frozen=True):
    node_id: str
    thread: str


class NodeFinished(_Event, frozen=True):
    result: NodeResult


class BatchCompiled(_Event, frozen=True):
    """The SQL of one batch of a microbatch model, which dbt leaves out of the manifest."""

    node_id: str
    sql: str


class StatementSent(_Event, frozen=True):
    thread: str
    node_id: str | None
    sql: str


class StatementDone(_Event, frozen=True):
    thread: str
    duration_s: float
    query_id: str | None


class ListResult(Struct, frozen=True):
    """The nodes that a selection matches. `unmatched` lists its words that match nothing."""

    node_ids: list[str]
    unmatched: list[str] = []
    error: str | None = None

    @property
    def problem(self) -> str | None:
        if self.error:
            return f"dbt cannot read the selection: {' '.join(self.error.split())}"
        if self.unmatched:
            return f"Nothing in the project matches {', '.join(map(repr, self.unmatched))}."
        return None if self.node_ids else "The selection is empty."


class Selected(_Event, frozen=True):
    listed: ListResult


class Interrupted(_Event, frozen=True):
    lost_lease: bool = False


class DbtEnded(_Event, frozen=True, tag="Ended"):
    """dbt ended without being killed. `error` is what stopped it, other than a node's failure."""

    success: bool
    error: str | None = None
    # The error is ours: the executable could not or must not run.
    refused: bool = False


Event = (
    DbtStarted
    | DbtWrapped
    | AdapterLoaded
    | Connected
    | ConsoleLine
    | NodeStarted
    | NodeFinished
    | BatchCompiled
    | StatementSent
    | StatementDone
    | Selected
    | Interrupted
    | DbtEnded
)
_DECODER = msgspec.json.Decoder(Event)


class Log:
    """Writes whole lines in order. If the disk is full, a line is retried at the next event."""

    def __init__(self, path: str) -> None:
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._unwritten: deque[bytes] = deque()

    def write(self, event: Event) -> None:
        lines = self._unwritten
        lines.append(msgspec.json.encode(event) + b"\n")
        with suppress(OSError):
            while lines:
                lines[0] = lines[0][os.write(self._file, lines[0]) :]
                if not lines[0]:
                    lines.popleft()


def whole_statements(folder: Path, count: int) -> list[WholeStatement] | None:
    """Returns None unless the file has all the `count` statements that dbt logged."""
    with suppress(OSError, msgspec.DecodeError):
        lines = (folder / STATEMENTS_FILE).read_bytes() if count else b""
        statements = msgspec.json.Decoder(WholeStatement).decode_lines(lines)
        return statements if len(statements) == count else None
    return None


def decode(lines: Iterable[bytes]) -> Iterator[Event]:
    for line in lines:
        # A kill or a full disk can cut a line short.
        with suppress(msgspec.DecodeError):
            yield _DECODER.decode(line)


@dataclass
class LogSummary:
    """The state of an attempt, as far as its logged events show it."""

    began: DbtStarted | None = None
    connected: Connected | None = None
    ended: DbtEnded | None = None
    interrupted: bool = False
    lost_lease: bool = False
    last_at: datetime | None = None
    results: dict[str, NodeResult] = field(default_factory=dict)
    statements: list[Statement] = field(default_factory=list)
    batch_sql: dict[str, str] = field(default_factory=dict)
    # The place in `statements` of the one that each thread has sent last, until its end is seen.
    _in_flight: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, events: Iterable[Event]) -> "LogSummary":
        log_summary = cls()
        for event in events:
            log_summary.add(event)
        if log_summary.ended and not log_summary.interrupted:
            while log_summary._in_flight:
                index = log_summary._in_flight.popitem()[1]
                log_summary._fail_statement(index, log_summary.ended.at)
        return log_summary

    def running_for(self, node_id: str) -> list[Statement]:
        sent = (self.statements[index] for index in self._in_flight.values())
        return [statement for statement in sent if statement.node_id == node_id]

    def add(self, event: Event) -> None:
        """Nodes and statements count as interrupted until their end is seen."""
        self.last_at, in_flight = event.at, self._in_flight
        match event:
            case DbtStarted():
                self.began = event
            case Connected():
                self.connected = event
            case DbtEnded():
                self.ended = event
            case Interrupted():
                self.interrupted, self.lost_lease = True, event.lost_lease
            case ConsoleLine(at=at):
                # A hook or an operation runs outside any node, and the console line that follows
                # it is the only sign of its end. It stays in flight in case its result comes.
                for index in in_flight.values():
                    if self.statements[index].node_id not in self.results:
                        self._fail_statement(index, at)
            case NodeStarted(at=at, node_id=node_id, thread=thread):
                self.results[node_id] = NodeResult(
                    node_id=node_id, status=INTERRUPTED, thread=thread, started_at=at
                )
            case NodeFinished(result=result):
                if self.interrupted and result.status in ("error", "runtime error"):
                    # The error is only the cancelled query.
                    result = structs.replace(result, status=INTERRUPTED)
                self.results[result.node_id] = result
                # The batches of a microbatch model run on other threads than the model's own.
                for thread, index in list(in_flight.items()):
                    if thread == result.thread or self.statements[index].node_id == result.node_id:
                        self._fail_statement(in_flight.pop(thread), event.at)
            case BatchCompiled():
                self.batch_sql[event.node_id] = event.sql
            case StatementSent(at=at, thread=thread, node_id=node_id, sql=sql):
                self._fail_statement(in_flight.get(thread), at)
                in_flight[thread] = len(self.statements)
                self.statements.append(
                    Statement(node_id=node_id, status=INTERRUPTED, started_at=at, sql=sql)
                )
            case StatementDone() if event.thread in in_flight:
                index = in_flight.pop(event.thread)
                self.statements[index] = structs.replace(
                    self.statements[index],
                    status="success",
                    duration_s=event.duration_s,
                    query_id=event.query_id,
                )

    def _fail_statement(self, index: int | None, at: datetime) -> None:
        """Ends a failed statement at the first sign that it is over, which dbt does not log."""
        if index is not None and self.statements[index].duration_s is None:
            statement = self.statements[index]
            self.statements[index] = structs.replace(
                statement,
                status=INTERRUPTED if self.interrupted else "error",
                duration_s=(at - statement.started_at).total_seconds(),
            )
