"""Watches the clock while dbt runs: stops what is over its limit, and tells of a long run."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path

from msgspec import structs

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.index import stored_index
from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.dbt_io.process import DbtProcess
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.records import Envelope, NodeResult
from dbt_obs_dagster.domain.statuses import SUCCEEDED, TIMED_OUT
from dbt_obs_dagster.domain.text import listed, span
from dbt_obs_dagster.runs.attempts.seal import StopReason, note_timed_out
from dbt_obs_dagster.runs.rules.limits import Limits, long_after_s, usual_run_s, usually
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.warehouses.choose import adapter_of, warehouse_of
from dbt_obs_dagster.warehouses.running import Unfinished

# How long a node may go on while its queries are being canceled, before all of dbt is stopped.
_PATIENCE_S, _PATIENCE_IF_SLOW_S = 10, 45
_CANCEL_EVERY_S = 1


@dataclass(frozen=True)
class LongRun:
    envelope: Envelope
    graph: Graph
    elapsed_s: float
    usual_s: float
    # For how long each node has been running, the longest first.
    waiting_on: dict[str, float]


@dataclass
class RunClock:
    """The time of a whole run, which its attempts share. Waiting for another run is left out."""

    # A node's usual duration, if that is known.
    usual_s: Callable[[str], float | None] = lambda _: None
    # None if the run is like no earlier one, or has been told already.
    tell_of_long_run: Callable[[LongRun], None] | None = None
    _began: float | None = field(default=None, init=False)

    def resume(self, waited_s: float) -> None:
        self._began = time.monotonic() if self._began is None else self._began + waited_s

    @property
    def elapsed_s(self) -> float:
        return 0 if self._began is None else time.monotonic() - self._began


class Timekeeper:
    """What needs the warehouse or the archive runs on threads, so that it delays no limit."""

    def __init__(
        self,
        settings: Settings,
        archive: Archive,
        graph: Graph,
        limits: Limits,
        clock: RunClock,
        warn: Callable[[str], None],
    ) -> None:
        self._settings, self._archive, self._graph = settings, archive, graph
        self._limits, self._clock, self._warn = limits, clock, warn
        # When each running node began, and its limit.
        self._running: dict[str, tuple[float, float]] = {}
        self._timed_out: dict[str, NodeResult] = {}
        self._log = events.LogSummary()
        self._threads: dict[str, threading.Thread] = {}
        self._cancel_at = 0.0
        self._node_count = 0
        # The index is read only once a run could be long, and this is infinite if it cannot say.
        self._usual_s: float | None = None
        # Why dbt was stopped, if it was.
        self.stop: StopReason | None = None
        self.has_stopped_for_a_node = False

    def follow(
        self, dbt: DbtProcess, envelope: Envelope, folder: Path, node_count: int
    ) -> Iterator[events.Event]:
        """Yields dbt's events. A node that we stopped has our result, and not dbt's error."""
        self._log, self._node_count = events.LogSummary(), node_count
        self.stop, self.has_stopped_for_a_node = None, False
        self._running.clear()
        for event in dbt.follow(partial(self._look, dbt, envelope, folder)):
            self._log.add(event)
            if isinstance(event, events.NodeStarted):
                limit = self._limits.of_node(self._graph.node(event.node_id))
                self._running[event.node_id] = time.monotonic(), limit or math.inf
            elif isinstance(event, events.NodeFinished):
                node_id = event.result.node_id
                self._running.pop(node_id, None)
                result = self._log.results[node_id]
                if result.outcome not in SUCCEEDED:
                    event = structs.replace(event, result=self._timed_out.get(node_id, result))
            yield event

    def close(self) -> None:
        for thread in self._threads.values():
            thread.join(_PATIENCE_IF_SLOW_S)

    def _look(self, dbt: DbtProcess, envelope: Envelope, folder: Path) -> None:
        if self._log.ended or self.stop:
            return
        now, limit, elapsed = time.monotonic(), self._limits.run_s, self._clock.elapsed_s
        if limit and elapsed > limit:
            cause = f"the run reached its limit of {span(limit)} (timeout_minutes)"
            for node_id in self._running.keys() - self._timed_out.keys():
                self._time_out(node_id, folder, f"when {cause}")
            self._stop(dbt, f"{cause[0].upper()}{cause[1:]}{self._during(list(self._running))}.")
            return
        over = {i: now - at - most for i, (at, most) in self._running.items() if now - at > most}
        for node_id in over.keys() - self._timed_out.keys():
            own = span(self._running[node_id][1])
            self._time_out(node_id, folder, f"at its limit of {own} (model_timeout_minutes)")
        if over and max(over.values()) >= self._patience_s:
            self.has_stopped_for_a_node = True
            first = self._timed_out[next(iter(over))]
            self._stop(dbt, f"{first.node_id}: {first.message}")
        elif over and now >= self._cancel_at:
            self._cancel_at = now + _CANCEL_EVERY_S
            self._cancel(list(over))
        if elapsed > 60 * self._settings.alerts.long_run_minutes:
            self._tell_if_long(envelope, now)

    def _during(self, node_ids: list[str]) -> str:
        labels = [self._graph.node(node_id).label for node_id in node_ids]
        return f", while it waited on {listed(labels, 5)}" if labels else ""

    def _stop(self, dbt: DbtProcess, reason: str) -> None:
        self.stop = StopReason(TIMED_OUT, reason)
        dbt.interrupt()

    def _time_out(self, node_id: str, folder: Path, when: str) -> None:
        seconds = time.monotonic() - self._running[node_id][0]
        usual = usually(self._clock.usual_s(node_id))
        self._timed_out[node_id] = result = structs.replace(
            self._log.results[node_id],
            status=TIMED_OUT,
            message=f"It was stopped after {span(seconds)}, {when}. {usual}.",
            finished_at=datetime.now(UTC),
            duration_s=round(seconds, 6),
        )
        note_timed_out(folder, result)
        self._warn(f"{self._graph.node(node_id).label} timed out. {result.message}")

    @cached_property
    def _patience_s(self) -> float:
        adapter = adapter_of(Profile.of(self._settings))
        if adapter.warehouse is None:
            return 0
        return _PATIENCE_IF_SLOW_S if adapter.is_slow_to_sign_in else _PATIENCE_S

    def _cancel(self, node_ids: list[str]) -> None:
        log = self._log
        if not (running := [statement for i in node_ids for statement in log.running_for(i)]):
            return
        invocation_id = log.began.invocation_id if log.began else None
        unfinished = Unfinished.among(log.statements, running, invocation_id, has_ended=False)

        def cancel() -> None:
            if warehouse := warehouse_of(Profile.of(self._settings), self._settings):
                warehouse.end_queries(unfinished)

        self._aside("A query could not be canceled", cancel)

    def _tell_if_long(self, envelope: Envelope, now: float) -> None:
        if not (tell := self._clock.tell_of_long_run):
            return
        usual = self._usual_s = self._usual_s or self._usual_run_s(envelope) or math.inf
        if (elapsed := self._clock.elapsed_s) > long_after_s(usual, self._settings):
            self._clock.tell_of_long_run = None
            waiting = {node_id: now - at for node_id, (at, _) in self._running.items()}
            run = LongRun(envelope, self._graph, elapsed, usual, waiting)
            self._aside("The long run could not be told", partial(tell, run))

    def _usual_run_s(self, envelope: Envelope) -> float | None:
        try:
            index = stored_index(self._archive)
        except (ObsError, OSError):
            return None
        own = (envelope.project_name, envelope.target_name, envelope.job_name, envelope.command)
        earlier = [
            (
                sum(e.outcomes.get(name, 0) for name in SUCCEEDED),
                (e.at - e.started_at).total_seconds(),
            )
            for e in sorted(index.values(), key=lambda entry: entry.at)
            if (e.project_name, e.target_name, e.job_name, e.command) == own
            and (e.status, e.try_number, e.full_refresh) == ("success", 1, False)
        ]
        return usual_run_s(earlier, self._node_count)

    def _aside(self, failure: str, work: Callable[[], None]) -> None:
        """Starts the work, unless the last of its kind is still going."""

        def run() -> None:
            try:
                work()
            except Exception as error:
                self._warn(f"{failure}: {error}")

        if failure not in self._threads or not self._threads[failure].is_alive():
            self._threads[failure] = threading.Thread(target=run, daemon=True)
            self._threads[failure].start()
