"""The dbt process. This is the only module that imports dbt-core.

Running dbt through `dbtRunner`, in a process of our own making, gives three things that its
executable cannot: it stops when its parent dies, it takes any number of exact node ids, and it
writes the few events that we need in place of a debug log of many megabytes.
"""

import os
import re
import signal
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.dbt_io.results import node_result
from dbt_obs_dagster.domain.memory import collect_rarely
from dbt_obs_dagster.domain.records import session_name
from dbt_obs_dagster.domain.secrets import Scrubber

# How long dbt gets to cancel its queries.
GRACE_S = 20
_SQL_KEPT = 1000
# What the incremental_batch macro logs.
_BATCH_NOTE = re.compile(r"dbt_obs batch_size=(\d{1,18})")


class EventRecorder:
    """A dbt callback, called from all of dbt's threads."""

    def __init__(self, path: str, scrubber: Scrubber) -> None:
        self.write = events.Log(path).write
        self._scrub = scrubber
        self._lock = threading.Lock()
        self._depth: Counter[str] = Counter()
        self._started: dict[str, datetime] = {}
        self._batch_sizes: dict[str, int] = {}
        self._finished: set[str] = set()
        # By microbatch model: the SQL that each thread last compiled, and its first failed batch.
        self._batch_sql: dict[str, dict[str, str]] = defaultdict(dict)
        self._batch_errors: dict[str, tuple[str, str | None]] = {}

    def __call__(self, message: Any) -> None:
        info, data, now = message.info, message.data, datetime.now(UTC)
        if info.level != "debug" and info.msg.strip():
            self.write(events.ConsoleLine(now, info.level, self._scrub.text(info.msg)))
        match info.name:
            case "MainReportVersion":
                self.write(events.DbtStarted(now, info.invocation_id, data.version.lstrip("=")))
            case "ConcurrencyLine":
                self.write(events.Connected(now, data.target_name, data.num_threads))
            case "SQLQuery":
                sql = self._scrub.text(data.sql).strip()[:_SQL_KEPT]
                node_id = data.node_info.unique_id or None
                self.write(events.StatementSent(now, info.thread, node_id, sql))
            case "SQLQueryStatus":
                elapsed = round(data.elapsed, 6)
                self.write(events.StatementDone(now, info.thread, elapsed, data.query_id or None))
            case "JinjaLogDebug" if size := _BATCH_NOTE.fullmatch(data.msg):
                self._batch_sizes[data.node_info.unique_id] = int(size[1])
            case "GenericExceptionOnRun" | "CatchableExceptionOnRun":
                self._note_batch_error(data.node_info.unique_id, data.exc, info.thread)
            case "NodeStart" if self._nest(data.node_info, +1) == 1:
                self._started[data.node_info.unique_id] = now
                self.write(events.NodeStarted(now, data.node_info.unique_id, info.thread))
            case "NodeFinished" if self._nest(data.node_info, -1) == 0:
                self._finish(data.node_info, data.run_result, now)

    def note_batch(self, node_id: str, sql: str) -> None:
        self._batch_sql[node_id][threading.current_thread().name] = sql

    def _note_batch_error(self, node_id: str, error: str, thread: str) -> None:
        """A microbatch model's own result says only ERROR, so its first batch's error is kept."""
        if self._depth[node_id] > 1:
            self._batch_errors.setdefault(node_id, (error, self._batch_sql[node_id].get(thread)))

    def finish_the_rest(self, results: Iterable[Any]) -> None:
        """Logs the results that dbt sends no event for, and that sources.json leaves out.

        Those are the hooks, and the nodes whose thread raised, as it does for a late source when
        warnings are errors.
        """
        # The result of `run-operation` is about a macro, and has no node.
        for run in (result for result in results if hasattr(result, "node")):
            node_id, status = run.node.unique_id, str(run.status)
            is_hook = run.node.resource_type == "operation"
            if node_id not in self._finished and (is_hook or status == "error"):
                result = node_result(
                    node_id,
                    status,
                    {},
                    message=self._scrub.text(run.message or "") or None,
                    started_at=self._started.get(node_id),
                )
                self.write(events.NodeFinished(datetime.now(UTC), result))

    def _nest(self, node: Any, step: int) -> int | None:
        """Tracks a node's depth of nested events, and returns it, or None for an ephemeral model.

        Each batch of a microbatch model starts and finishes inside the model's own events.
        """
        if node.materialized == "ephemeral":
            return None
        with self._lock:
            self._depth[node.unique_id] += step
            return self._depth[node.unique_id]

    def _finish(self, node: Any, run: Any, now: datetime) -> None:
        counted = node.resource_type in ("test", "unit_test") and run.status not in (
            "error",
            "skipped",
        )
        error, sql = self._batch_errors.get(node.unique_id, ("", None))
        if sql := sql or next(reversed(self._batch_sql[node.unique_id].values()), None):
            self.write(events.BatchCompiled(now, node.unique_id, self._scrub.text(sql)))
        self._finished.add(node.unique_id)
        result = node_result(
            node.unique_id,
            run.status,
            dict(run.adapter_response.items()),
            message=self._scrub.text("\n".join(filter(None, [run.message, error]))) or None,
            thread=run.thread,
            started_at=self._started.get(node.unique_id),
            finished_at=now,
            duration_s=round(run.execution_time, 6),
            batch_size=self._batch_sizes.get(node.unique_id),
            failures=run.num_failures if counted else None,
        )
        self.write(events.NodeFinished(now, result))


def _select_exactly(planned: frozenset[str]) -> None:
    """Adds a selector for exact node ids, which dbt lacks.

    dbt matches names by prefix, and the time that takes grows with names times nodes.
    """
    from dbt.graph.selector_methods import FileSelectorMethod, MethodManager, MethodName

    class PlannedOrFile(FileSelectorMethod):  # type: ignore[misc]
        def search(self, included_nodes: set[str], selector: str) -> Iterator[str]:
            if f"file:{selector}" == events.PLANNED_SELECTOR:
                yield from planned.intersection(included_nodes)
            else:
                yield from super().search(included_nodes, selector)

    MethodManager.SELECTOR_METHODS[MethodName.File] = PlannedOrFile


def _write_no_sql_files(log: EventRecorder) -> None:
    """Stops dbt from writing its `compiled/` and `run/` files.

    The manifest has the SQL, and errors would point at files that are deleted with the folder.
    """
    from dbt.contracts.graph.nodes import ParsedNode

    def write_node(node: Any, *_: object, **__: object) -> None:
        # Each batch is a copy of its model, so its SQL never reaches the manifest.
        if getattr(node, "batch", None):
            log.note_batch(node.unique_id, node.compiled_code)

    ParsedNode.get_target_write_path = lambda *_, **__: None
    ParsedNode.write_node = write_node


def _name_sessions(message: Any, tag: str) -> None:
    """Names dbt's Postgres sessions after the attempt, so that they can be found and ended.

    Postgres carries on with a query even after its client has died.
    """
    # This waits until the parse is done, because a changed profile would void dbt's parse cache.
    if message.info.name == "FoundStats":
        from dbt.adapters.factory import FACTORY

        if adapter := FACTORY.adapters.get("postgres"):
            credentials = adapter.config.credentials
            credentials.application_name = session_name(credentials.application_name, tag)


def _list(manifest: Any, arguments: list[str]) -> events.ListResult:
    from dbt.cli.main import dbtRunner

    unmatched: list[str] = []

    def notice(message: Any) -> None:
        if message.info.name in ("NoNodesForSelectionCriteria", "SelectorReportInvalidSelector"):
            data = message.data
            unmatched.append(getattr(data, "spec_raw", None) or data.raw_spec)

    outcome = dbtRunner(manifest=manifest, callbacks=[notice]).invoke(arguments)
    if isinstance(outcome.exception, KeyboardInterrupt):
        raise outcome.exception
    node_ids = [msgspec.json.decode(line)["unique_id"] for line in outcome.result or ()]
    error = str(outcome.exception) if outcome.exception else None
    return events.ListResult(node_ids, list(dict.fromkeys(unmatched)), error)


def _stop_with_parent(log: EventRecorder) -> None:
    """Interrupts dbt when standard input closes: the parent has died, or wants dbt to stop."""
    stopping = threading.Event()

    def interrupt(*_: object) -> None:
        if not stopping.is_set():
            stopping.set()
            log.write(events.Interrupted(datetime.now(UTC)))
            raise KeyboardInterrupt

    def watch_parent(main_thread: int) -> None:
        while os.read(sys.stdin.fileno(), 1):
            pass
        signal.pthread_kill(main_thread, signal.SIGINT)

    def enforce() -> None:
        stopping.wait()
        time.sleep(GRACE_S)
        os.killpg(0, signal.SIGKILL)

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    threading.Thread(target=watch_parent, args=[threading.get_ident()], daemon=True).start()
    threading.Thread(target=enforce, daemon=True).start()


def main() -> int:
    collect_rarely()
    request = msgspec.json.decode(sys.stdin.buffer.readline(), type=events.Request)
    scrubber = Scrubber(request.secrets)
    log = EventRecorder(request.log, scrubber)
    _stop_with_parent(log)

    from dbt.cli.main import dbtRunner

    _select_exactly(frozenset(request.planned))
    _write_no_sql_files(log)
    # The work folder is named after the attempt.
    name_sessions = partial(_name_sessions, tag=Path(request.log).parent.name)
    outcome = dbtRunner(callbacks=[log, name_sessions]).invoke(request.arguments)
    log.finish_the_rest(getattr(outcome.result, "results", ()))
    for label, arguments in request.listings.items() if outcome.success else ():
        log.write(events.Selected(datetime.now(UTC), label, _list(outcome.result, arguments)))
    if isinstance(outcome.exception, KeyboardInterrupt):
        log.write(events.Interrupted(datetime.now(UTC)))
    error = outcome.exception and (str(outcome.exception).strip() or repr(outcome.exception))
    log.write(events.DbtEnded(datetime.now(UTC), outcome.success, error and scrubber.text(error)))
    return 0 if outcome.success else 1


if __name__ == "__main__":
    sys.exit(main())
