"""Runs dbt once, and accounts for it however it ends."""

import signal
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

import psutil
from msgspec import structs

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.table_states import TABLE_STATES
from dbt_obs_dagster.archive.files import BucketError
from dbt_obs_dagster.archive.leases import Lease
from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.dbt_io.command import Command
from dbt_obs_dagster.dbt_io.git import read_revision
from dbt_obs_dagster.dbt_io.process import LOST_LEASE, DbtProcess
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.project.session_states import SessionState
from dbt_obs_dagster.domain.records import (
    Ending,
    Envelope,
    FurtherTry,
    GivenValues,
    NodeResult,
    Policy,
    Record,
    SourceVerdict,
    WholeStatement,
)
from dbt_obs_dagster.domain.row_values.records import of_command
from dbt_obs_dagster.runs.attempts.hold import Hold, HoldRequest, SourceJudge
from dbt_obs_dagster.runs.attempts.ids import attempt_ids
from dbt_obs_dagster.runs.attempts.inspection import Inspection, Inspector
from dbt_obs_dagster.runs.attempts.recover import end_orphans
from dbt_obs_dagster.runs.attempts.seal import (
    SOURCE_CHECK,
    StopReason,
    TargetFolderContents,
    conclude,
    note_left_out,
    note_verdicts,
    read_contents,
    seal,
    source_check_in,
    with_source_check,
)
from dbt_obs_dagster.runs.attempts.staged import StagedBuild, relayed
from dbt_obs_dagster.runs.attempts.tables import Tables, touched
from dbt_obs_dagster.runs.attempts.timekeeper import RunClock, Timekeeper
from dbt_obs_dagster.runs.attempts.work_folders import parse_cache, work_folder
from dbt_obs_dagster.runs.reuse.attempt import Reuse
from dbt_obs_dagster.runs.reuse.request import ReuseRequest
from dbt_obs_dagster.runs.rules.audit_groups import AuditRequest
from dbt_obs_dagster.runs.rules.limits import Limits
from dbt_obs_dagster.runs.rules.publications import (
    sent_for_retries,
    sent_for_reuse,
    without_tests_of_unpublished,
)
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.warehouses.adapters import adapter_for


def new_envelope(settings: Settings, attempt_id: str, job: str, run_id: str) -> Envelope:
    profile = Profile.of(settings)
    return Envelope(
        attempt_id=attempt_id,
        started_at=datetime.now(UTC),
        policy=settings.policy,
        project_name=profile.project_name,
        target_name=profile.target_name,
        job_name=job,
        dagster_run_id=run_id,
    )


Stager = Callable[[Settings, Archive, "Plan", Command], AbstractContextManager[StagedBuild]]


@dataclass(frozen=True)
class CallingRun:
    """The Dagster run that an attempt belongs to."""

    job_name: str
    run_id: str
    warn: Callable[[str], None]
    explain: Callable[[BaseException], StopReason]
    retry_of: str | None = None
    # Takes what belongs in the run's log, but needs nobody's attention.
    note: Callable[[str], None] = lambda _: None
    inspectors: Sequence[Inspector] = ()
    judge_sources: SourceJudge = lambda _: {}
    clock: RunClock = field(default_factory=RunClock)
    # Readies the stage for a command that builds audited nodes.
    stage: Stager | None = None


@dataclass(frozen=True)
class Plan:
    command: Command
    policy: Policy
    manifest_id: str | None
    # What the attempt's lease has to hold, so that no other attempt writes the same tables.
    resources: frozenset[str]
    # Why the project cannot run at all. The attempt then fails with this error, without starting
    # dbt.
    error: str | None = None
    variables: dict[str, str] | None = None
    # The guard's final check, called once the attempt has its lease. It raises an `ObsError` to
    # refuse the attempt.
    check: Callable[[], None] = lambda: None
    given: GivenValues | None = None
    # The project as parsed with the attempt's own vars and target.
    graph: Graph = field(default_factory=lambda: Graph({}))
    reuse: ReuseRequest = field(default_factory=ReuseRequest)
    limits: Limits = field(default_factory=Limits)
    hold: HoldRequest = field(default_factory=HoldRequest)
    # For any try but the first: its link to that, and how long it waits before it begins.
    further_try: FurtherTry | None = None
    wait_s: float = 0
    audit: AuditRequest = field(default_factory=AuditRequest)
    # Does the work in place of dbt, and returns the node's result.
    instead: Callable[[], NodeResult] | None = None


@dataclass(frozen=True)
class Ended:
    """A try that did not succeed, though nothing from outside the run stopped it."""

    record: Record
    contents: TargetFolderContents
    # The whole of each statement, or None if some are missing.
    sent: Sequence[WholeStatement] | None
    session_state: Callable[[], SessionState | None]


class Attempt:
    def __init__(
        self,
        settings: Settings,
        archive: Archive,
        caller: CallingRun,
        plan: Plan,
        before_sealing: Callable[[Ended], Record] = lambda ended: ended.record,
    ) -> None:
        self._settings = settings
        self._archive = archive
        self._caller = caller
        self._plan = plan
        self._before_sealing = before_sealing
        self._profile = Profile.of(settings)
        self._scrubber = self._profile.scrubber(*plan.command.given)
        self._tables = Tables(
            settings, plan.graph, lambda text: caller.note(self._scrubber.text(text))
        )
        self._reuse = Reuse(settings, archive, plan.graph, plan.reuse, self._tables)
        self._hold = Hold(plan.graph, plan.hold, plan.command)
        self._timekeeper = Timekeeper(
            settings, archive, plan.graph, plan.limits, caller.clock, self._warn
        )
        self._stack = ExitStack()
        self._opened: tuple[Envelope, Lease] | None = None
        self._dbt: DbtProcess | None = None
        self._staged: StagedBuild | None = None
        self.record: Record | None = None
        self.succeeded = False
        self.attempt_id = ""
        self.try_number = plan.further_try.number if plan.further_try else 1

    def open(self) -> tuple[Envelope, Lease]:
        """Writes the envelope, after which the attempt leaves a record whatever happens."""
        archive, caller, command = self._archive, self._caller, self._plan.command
        if self._opened:
            return self._opened
        # Steps of one run can start together under a host project's executor.
        with archive.leases.hold(f"run:{caller.run_id}", "another step of this run"):
            attempt_id = next(i for i in attempt_ids(caller.run_id) if not archive.holds(i))
            purpose = f"{caller.job_name} run {caller.run_id[:8]}"
            lease = self._stack.enter_context(archive.leases.open(purpose, attempt_id))
            envelope = structs.replace(
                new_envelope(self._settings, attempt_id, caller.job_name, caller.run_id),
                command=command.name,
                arguments=tuple(map(self._scrubber.text, command.options)),
                full_refresh="--full-refresh" in command.flags,
                policy=self._plan.policy,
                retry_of=caller.retry_of,
                planned=tuple(sorted(command.planned or ())),
                manifest_id=self._plan.manifest_id,
                variables=self._plan.variables,
                given=self._plan.given,
                further_try=self._plan.further_try,
            )
            archive.open_attempt(envelope)
        self.attempt_id, self._opened = attempt_id, (envelope, lease)
        self._stack.callback(self._tables.close)
        return self._opened

    def close(self) -> None:
        self._stack.close()

    def run(self) -> Generator[events.Event | NodeResult]:
        """Yields dbt's events, and our own results, each before those of the nodes below it.

        Once the generator ends or is closed, `record` has the outcome.
        """
        with self._stack:
            yield from self._run(*self.open())

    def _run(self, envelope: Envelope, lease: Lease) -> Generator[events.Event | NodeResult]:
        folder, stop = work_folder(self._settings, envelope.attempt_id), None
        try:
            time.sleep(self._plan.wait_s)
            began_waiting = time.monotonic()
            if not self._plan.error:
                lease.acquire(self._plan.resources, self._caller.warn)
            self._caller.clock.resume(time.monotonic() - began_waiting)
            # The project may be edited during the wait, so git is asked after it.
            revision = read_revision(self._profile.project_dir, self._scrubber)
            envelope = structs.replace(envelope, revision=revision)
            if self._plan.error:
                raise ObsError(self._plan.error)
            self._plan.check()
            # Waiting for another run is not part of this one's duration.
            envelope = structs.replace(envelope, started_at=datetime.now(UTC))
            self._archive.open_attempt(envelope)
            if self._plan.instead:
                yield from note_left_out(folder, [self._plan.instead()])
                return
            yield from self._check_sources(envelope, lease, folder)
            if not self._timekeeper.stop or self._timekeeper.has_stopped_for_a_node:
                yield from self._hold_back(envelope, folder)
                yield from self._build(envelope, lease, folder)
        except ObsError as error:
            stop = StopReason("failed", str(error))
        except BaseException as error:
            stop = self._caller.explain(error)
            raise
        finally:
            self._finish(envelope, folder, stop)

    def _check_sources(
        self, envelope: Envelope, lease: Lease, folder: Path
    ) -> Iterator[events.ConsoleLine]:
        if command := self._hold.freshness_command():
            for event in self._follow(command, envelope, lease, folder / SOURCE_CHECK):
                if isinstance(event, events.ConsoleLine):
                    yield event
            assert self._dbt
            self._dbt.stop()
            self._scrubber, self._dbt = self._dbt.scrubber, None

    def _hold_back(self, envelope: Envelope, folder: Path) -> Iterator[NodeResult]:
        if sources := self._hold.sources:
            check = source_check_in(envelope, folder, self._scrubber)
            verdicts: Mapping[str, SourceVerdict] = {}
            with self._tables.noting("The sources were not judged by the monitors"):
                so_far = Record(
                    envelope=envelope,
                    ending=Ending(status="success", finished_at=datetime.now(UTC)),
                    manifest_id=envelope.manifest_id,
                    source_verdicts=list(map(SourceVerdict, sources)),
                )
                if inspection := self._inspection(so_far, {}):
                    verdicts = self._caller.judge_sources(inspection)
            self._hold.decide(check.freshness if check else [], verdicts)
            note_verdicts(folder, self._hold.verdicts)
        for warning in self._hold.warnings():
            self._warn(warning)
        yield from note_left_out(folder, self._hold.results)

    def _build(
        self, envelope: Envelope, lease: Lease, folder: Path
    ) -> Iterator[events.Event | NodeResult]:
        command, reuse = self._plan.command.without(self._hold.held), self._reuse
        with self._tables.noting("Reuse was not judged, so everything is built"):
            reuse.decide(envelope, command)
        command = command.without(reuse.reused)
        given, refused = command.planned or frozenset(), list[NodeResult]()
        if not given.isdisjoint(self._plan.audit.selected):
            self._staged = staged = self._stage(command, folder)
            command, refused = staged.command, note_left_out(folder, staged.left_out)
            yield from refused
        # dbt's results, and the kinds of its events.
        ran, seen = refused, set()
        if command.planned or command == self._plan.command:
            self._tables.before_dbt(reuse.unaffected())
            for event in self._follow(command, envelope, lease, folder):
                if isinstance(event, events.NodeFinished):
                    ran.append(event.result)
                    yield from note_left_out(folder, reuse.results_before(event.result))
                seen.add(type(event))
                yield event
        if self._dbt is None or (events.DbtEnded in seen and events.Interrupted not in seen):
            yield from note_left_out(folder, reuse.remaining_results(given, ran))

    def _stage(self, command: Command, folder: Path) -> StagedBuild:
        assert self._caller.stage
        self._tables.before_dbt(self._reuse.unaffected())
        staging = self._caller.stage(self._settings, self._archive, self._plan, command)
        staged = self._stack.enter_context(staging)
        staged.note_in(folder)
        for result in (result for result in staged.left_out if result.message):
            self._warn(f"{self._plan.graph.node(result.node_id).label}: {result.message}")
        scrubbed = (
            structs.replace(result, message=result.message and self._scrubber.text(result.message))
            for result in staged.left_out
        )
        return replace(staged, left_out=list(scrubbed))

    def _follow(
        self, command: Command, envelope: Envelope, lease: Lease, folder: Path
    ) -> Iterator[events.Event]:
        staged = self._staged
        if staged and staged.project:
            scrubber, cache = self._profile.scrubber(*command.given), staged.parse_cache
            dbt = DbtProcess(command, staged.project, folder, scrubber, cache, staged.variables)
        else:
            dbt = DbtProcess.of(
                command, self._profile, folder, parse_cache(self._settings, command)
            )
        self._dbt = dbt
        lease.cover(dbt)
        followed = self._timekeeper.follow(dbt, envelope, folder, len(command.planned or ()))
        for event in relayed(followed, staged.staging) if staged and staged.staging else followed:
            if isinstance(event, events.DbtWrapped):
                with suppress(psutil.NoSuchProcess):
                    lease.share_with(event.pid)
            yield event

    def _warn(self, message: str) -> None:
        self._caller.warn(self._scrubber.text(message))

    def _finish(self, envelope: Envelope, folder: Path, stop: StopReason | None) -> None:
        dbt, timekeeper, may_go_on = self._dbt, self._timekeeper, stop is None
        code = dbt.stop() if dbt else None
        timekeeper.close()
        stop = stop or timekeeper.stop
        self.succeeded = code == 0 and stop is None
        self._scrubber = dbt.scrubber if dbt else self._scrubber
        try:
            contents = read_contents(envelope, folder, self._scrubber)
            check = source_check_in(envelope, folder, self._scrubber)
            if contents.dbt_finished:
                stop = None
            elif stop is None and dbt and code is not None:
                stop = _unexpected_end(code, contents, dbt)
            if stop:
                may_go_on &= timekeeper.has_stopped_for_a_node
                stop = StopReason(stop.status, self._scrubber.text(stop.reason))
            self.record = self._hold.with_doubts(conclude(contents, stop))
            self.succeeded = self.record.status == "success"
            try:
                sent = events.whole_statements(folder, len(self.record.statements))
                staging = self._staged.staging if self._staged else None
                # What had finished before dbt was stopped for one node is not run again.
                if contents.dbt_finished or (may_go_on and timekeeper.has_stopped_for_a_node):
                    read = self._table_files(self.record, contents)
                    contents = replace(contents, files=contents.files | read)
                if contents.dbt_finished:
                    with self._tables.noting("Nothing was learnt for reuse"):
                        self._learn(self.record, sent)
                        contents = replace(contents, files=contents.files | self._reuse.files())
                if may_go_on and not self.succeeded:
                    with self._tables.noting("No further try was considered"):
                        sent = sent_for_retries(sent, staging) if sent and staging else sent
                        ended = Ended(self.record, contents, sent, self._tables.session_state)
                        self.record = self._before_sealing(ended)
                if self._staged and contents.dbt_finished:
                    self._tables.close()
                    with self._tables.noting("The stage was not emptied"):
                        self.record = self._staged.tidy(self.record)
            finally:
                # The attempt is sealed even if the run is canceled while the tables are read.
                self.record = with_source_check(self._reuse.with_decisions(self.record), check)
                self._seal(self.record, contents, folder)
        except Exception as error:
            # The envelope and the folder remain, and `record` seals them later.
            self._warn(f"Could not seal the attempt yet: {error}")
        if self.record:
            end_orphans(self._settings, self.record)

    def _learn(self, record: Record, sent: Sequence[WholeStatement] | None) -> None:
        if self._staged and (staging := self._staged.staging):
            record = without_tests_of_unpublished(record, staging, self._plan.graph)
            sent = sent and sent_for_reuse(sent, staging)
        self._reuse.learn(record, sent)

    def _table_files(self, record: Record, contents: TargetFolderContents) -> dict[str, bytes]:
        """Returns what the bundle keeps of the attempt's tables, once dbt has ended."""
        if not (inspection := self._inspection(record, contents.unmasked_sql)):
            return {}
        files = TABLE_STATES.holding(dict(inspection.states))
        for inspect in self._caller.inspectors:
            with self._tables.noting("The tables were not inspected"):
                files |= inspect(inspection)
        return files

    def _inspection(self, record: Record, unmasked_sql: Mapping[str, str]) -> Inspection | None:
        tables, graph = self._tables, self._plan.graph
        if not (states := tables.states(touched(record, graph))) or not tables.reader:
            return None
        return Inspection(
            self._settings,
            self._archive,
            record,
            graph,
            states,
            tables.paths(states),
            tables.reader.session,
            adapter_for(graph.adapter_type),
            self._caller.warn,
            self._scrubber,
            unmasked_sql,
            self._staged.unpublished(record) if self._staged else {},
        )

    def _seal(self, record: Record, contents: TargetFolderContents, folder: Path) -> None:
        """Seals the attempt, waiting out a bucket's outage, as the worker's disk may be lost."""
        deadline = time.monotonic() + self._settings.lease_seconds
        while True:
            try:
                return seal(self._archive, record, contents, folder)
            except BucketError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(1)


def _unexpected_end(code: int, contents: TargetFolderContents, dbt: DbtProcess) -> StopReason:
    log_summary = contents.log_summary
    if log_summary.lost_lease:
        return StopReason("killed", LOST_LEASE)
    if log_summary.interrupted:
        return StopReason("killed", "dbt was stopped by a signal from outside the run.")
    if code < 0:
        return StopReason(
            "killed", f"dbt was killed by signal {-code} ({signal.strsignal(-code)})."
        )
    if error := dbt.early_error():
        return StopReason("failed", error)
    output = (
        of_command(contents.record, dbt.console_tail())
        or "It left no output, as happens when the state folder's disk is full."
    )
    return StopReason("failed", f"dbt crashed with exit code {code}.\n{output}")
