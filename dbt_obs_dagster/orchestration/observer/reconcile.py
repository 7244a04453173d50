"""Brings Dagster's runs and the archive's attempts into agreement after a kill."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from typing import Any

import dagster as dg
from msgspec import structs

from dbt_obs_dagster.archive.archive import Archive, Bundle
from dbt_obs_dagster.domain.jobs import MANUAL, SOURCE_FRESHNESS
from dbt_obs_dagster.domain.records import Ending, Envelope, NodeResult, Record
from dbt_obs_dagster.domain.statuses import FRESHNESS, LOAD
from dbt_obs_dagster.orchestration import runs
from dbt_obs_dagster.orchestration.names import (
    DEPLOYMENT_TAG,
    DOCS,
    FAILED_LOAD_TAG,
    JOB_TAG,
    MANUAL_OP,
)
from dbt_obs_dagster.orchestration.observer.run_plans import OurPart, our_part
from dbt_obs_dagster.orchestration.observer.run_walk import RunWalk
from dbt_obs_dagster.orchestration.runs import Status
from dbt_obs_dagster.runs.attempts.attempt import new_envelope
from dbt_obs_dagster.runs.attempts.ids import MOST_ATTEMPTS, attempt_ids
from dbt_obs_dagster.runs.attempts.other_vars import with_nodes_of_other_vars
from dbt_obs_dagster.runs.attempts.recover import KILLED, seal_dead_attempts
from dbt_obs_dagster.runs.attempts.seal import StopReason
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import scrubber_for

# How long a run may go without a lease, a visible process or an event before it counts as lost.
# Each step of our jobs holds a lease, so once the worker is up only moments pass without one.
_BETWEEN_STEPS = timedelta(minutes=1)
_LONG_SILENCE = timedelta(minutes=15)
# Dagster commits a run a little after the time that it records, so each search overlaps the last.
_LOOKBACK = timedelta(seconds=60)
_RECENT_RUNS = 5000
_CANCELED = StopReason("canceled", "The run was canceled.")
_NEVER_BEGAN = StopReason("killed", "The run's worker went silent before dbt started.")


class Reconciler:
    def __init__(self, settings: Settings, archive: Archive, instance: dg.DagsterInstance) -> None:
        self._settings = settings
        self._archive = archive
        self._instance = instance
        self._tags = runs.deployment_tags(settings)
        # The cursor over ended runs is kept in Dagster's storage and not in the archive. A command
        # in a pod has a Dagster instance of its own, and must not make the daemon skip runs.
        self._cursor = f"dbt_obs/ended_runs/{self._tags[DEPLOYMENT_TAG]}"
        self._ended = RunWalk(instance, f"{self._cursor}/place")
        self._working = RunWalk(instance, f"dbt_obs/working_runs/{self._tags[DEPLOYMENT_TAG]}")

    @property
    def is_behind(self) -> bool:
        """Whether the last search left runs for the next one."""
        return not (self._ended.complete_as_of and self._working.complete_as_of)

    def reconcile(self) -> list[Record]:
        """Seals the attempts that have ended unsealed, and returns their records."""
        with self._archive.leases.hold("reconcile", "another search for killed runs"):
            sealed = seal_dead_attempts(
                self._settings,
                self._archive,
                explain=self._explain,
                reported=self._reported,
                restore=self._restore,
            )
            for record in sealed:
                run = self._run(record.envelope)
                worker = run and runs.worker_of(run)
                if run and not run.is_finished and not (worker and worker.is_alive()):
                    self._end(run)
            return sealed + self.end_lost_runs() + self._account_for_runs()

    def end_lost_runs(self) -> list[Record]:
        """Ends the runs whose worker is gone, so that they do not block their schedules.

        A run with steps of the team's own is not ours to end. It gets a killed attempt all the
        same, and the records of those are returned.
        """
        sealed = []
        working = dg.RunsFilter(statuses=[Status.NOT_STARTED, *runs.WORKING])
        for stored in self._working.stretch(working):
            run = stored.dagster_run
            if not (part := our_part(self._instance, self._settings, run)):
                continue
            if part.is_whole and self._is_lost(run, part):
                self._end(run)
            elif not part.is_whole and self._has_no_attempt(run) and self._is_lost(run, part):
                sealed.append(self._seal(stored, part, _NEVER_BEGAN))
        return sealed

    def _is_lost(self, run: dg.DagsterRun, part: OurPart) -> bool:
        worker = runs.worker_of(run)
        alive = worker.is_alive() if worker else None
        if alive is not None:
            return not alive
        ids = attempt_ids(run.run_id)
        attempt_id = [next(ids), *takewhile(self._archive.holds, ids)][-1]
        if any(map(self._archive.leases.is_live, (run.run_id, attempt_id))):
            return False
        patience = max(_BETWEEN_STEPS, timedelta(seconds=self._settings.lease_seconds))
        # Three cases get a longer wait. A pod can be slow to start. Outside our jobs, each step may
        # have a pod of its own. And a run with an open attempt is ended when the attempt is sealed,
        # which first gives a heartbeat that an outage delayed one more chance.
        if (
            run.status in (Status.NOT_STARTED, Status.STARTING)
            or JOB_TAG not in run.tags
            or self._archive.envelope(attempt_id)
        ):
            patience = max(patience, _LONG_SILENCE)
        last = self._instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
        if not last or datetime.now(UTC) - _time(last[0].timestamp) <= patience:
            return False
        if last[0].event_log_entry.dagster_event_type == dg.DagsterEventType.STEP_UP_FOR_RETRY:
            # A team's job may wait for as long as it likes between tries.
            return False
        # A step of the team's holds no lease, and may be silent for hours.
        begun = [] if part.is_whole else self._instance.get_run_step_stats(run.run_id)
        return all(step.end_time or part.has_step(step.step_key) for step in begun)

    def _end(self, stale: dg.DagsterRun) -> None:
        # The run is read again, because the worker may have ended it and exited since the first
        # read.
        run = self._instance.get_run_by_id(stale.run_id)
        if run and run.status == Status.CANCELING:
            self._instance.report_run_canceled(run)
        elif run and not run.is_finished:
            self._instance.report_run_failed(run, KILLED.reason)

    def has_unaccounted_run(self) -> bool:
        return next(self._unaccounted_runs(), None) is not None

    def _unaccounted_runs(self) -> Iterator[tuple[dg.RunRecord, OurPart]]:
        """Yields the next ended runs that have no attempt, as they stopped before reaching dbt."""
        since = self._read_until()
        ended = dg.RunsFilter(
            statuses=[Status.FAILURE, Status.CANCELED],
            updated_after=since - _LOOKBACK if since else None,
        )
        for stored in self._ended.stretch(ended):
            part = our_part(self._instance, self._settings, stored.dagster_run)
            if part and self._has_no_attempt(stored.dagster_run):
                yield stored, part
        if until := self._ended.complete_as_of:
            cursors = self._instance.daemon_cursor_storage
            cursors.set_cursor_values({self._cursor: until.isoformat()})

    def _has_no_attempt(self, run: dg.DagsterRun) -> bool:
        return runs.tried_dbt(run) and not self._archive.holds(next(attempt_ids(run.run_id)))

    def _read_until(self) -> datetime | None:
        stored = self._instance.daemon_cursor_storage.get_cursor_values({self._cursor})
        if self._cursor in stored:
            return datetime.fromisoformat(stored[self._cursor])
        # Version 1 of the archive holds the cursor. With no cursor, all runs are read, except those
        # whose attempts may have been pruned.
        days = self._settings.retention.archive_days
        kept_since = datetime.now(UTC) - timedelta(days=days) if days else None
        return self._archive.cursor("ended_runs", datetime).get() or kept_since

    def _account_for_runs(self) -> list[Record]:
        records = []
        for stored, part in self._unaccounted_runs():
            run = stored.dagster_run
            if unclaimed := dict(part.tags.items() - run.tags.items()):
                # `retry` finds a run by its tags.
                self._instance.add_run_tags(run.run_id, unclaimed)
            records.append(self._seal(stored, part, self._why_it_ended(run, part)))
        return records

    def _why_it_ended(self, run: dg.DagsterRun, part: OurPart) -> StopReason:
        if run.status == Status.CANCELED:
            return _CANCELED
        failures = self._instance.all_logs(run.run_id, of_type=dg.DagsterEventType.STEP_FAILURE)
        if failures and not part.has_step(step := failures[0].step_key):
            # The error is left in Dagster, since it may hold secrets that we cannot know of.
            return StopReason("failed", f"The step {step} failed, and dbt did not start.")
        message, is_error = runs.failure_message(self._instance, run.run_id)
        return StopReason("failed" if is_error else "killed", message)

    def _seal(self, stored: dg.RunRecord, part: OurPart, stop: StopReason) -> Record:
        run = stored.dagster_run.with_tags(part.tags)
        envelope = self._envelope_of(stored, run, next(attempt_ids(run.run_id)))
        started, manifest_id = envelope.started_at, None
        if failed_load := runs.own_tag(run, FAILED_LOAD_TAG):
            manifest_id, _, source = failed_load.partition(" ")
            envelope = structs.replace(envelope, command=LOAD, planned=(source,))
        record = Record(
            manifest_id=manifest_id,
            envelope=envelope,
            ending=Ending(
                status=stop.status,
                error_message=scrubber_for(self._settings).text(stop.reason),
                finished_at=max(started, _time(stored.end_time) if stored.end_time else started),
            ),
        )
        self._archive.seal(Bundle(with_nodes_of_other_vars(self._archive, record)))
        return record

    def _envelope_of(self, stored: dg.RunRecord, run: dg.DagsterRun, attempt_id: str) -> Envelope:
        return structs.replace(
            new_envelope(
                runs.project_of(run, self._settings), attempt_id, runs.job_of(run), run.run_id
            ),
            started_at=_time(stored.start_time) if stored.start_time else stored.create_timestamp,
            retry_of=runs.retried_run(run),
        )

    def _restore(self, attempt_id: str) -> Envelope | None:
        """Rebuilds a damaged envelope from the recent run that the attempt's id is derived from."""
        recent = runs.tagged_runs(self._instance, self._tags, dg.RunsFilter(), most=_RECENT_RUNS)
        for stored in recent:
            if attempt_id in islice(attempt_ids(stored.dagster_run.run_id), MOST_ATTEMPTS):
                envelope = self._envelope_of(stored, stored.dagster_run, attempt_id)
                return structs.replace(envelope, command=_command_of(stored.dagster_run))
        return None

    def _run(self, envelope: Envelope) -> dg.DagsterRun | None:
        return self._instance.get_run_by_id(envelope.dagster_run_id or "")

    def _explain(self, envelope: Envelope) -> StopReason:
        run = self._run(envelope)
        if run and run.status in (Status.CANCELING, Status.CANCELED):
            return _CANCELED
        # A worker that could not reach the archive still ends its run, and then loses its disk.
        if run and run.is_finished and self._ended_the_run(envelope, run):
            if run.is_success:
                return StopReason("success", "")
            message, is_error = runs.failure_message(self._instance, run.run_id)
            if is_error:
                return StopReason("failed", scrubber_for(self._settings).text(message))
        return KILLED

    def _ended_the_run(self, envelope: Envelope, run: dg.DagsterRun) -> bool:
        """Whether the run made no attempt but this and its earlier tries."""
        ids = list(islice(attempt_ids(run.run_id), envelope.try_number + 1))
        return envelope.attempt_id == ids[-2] and not self._archive.holds(ids[-1])

    def _reported(self, envelope: Envelope) -> list[NodeResult]:
        return list(self._results_in_events(envelope)) if self._run(envelope) else []

    def _results_in_events(self, envelope: Envelope) -> Iterator[NodeResult]:
        kinds = {
            dg.DagsterEventType.ASSET_MATERIALIZATION,
            dg.DagsterEventType.ASSET_OBSERVATION,
            dg.DagsterEventType.ASSET_CHECK_EVALUATION,
        }
        for entry in self._instance.all_logs(envelope.dagster_run_id or "", of_type=kinds):
            event = (
                entry.asset_materialization
                or entry.asset_observation
                or entry.get_dagster_event().event_specific_data
            )
            facts = {
                name: entry_value.value
                for name, entry_value in getattr(event, "metadata", {}).items()
            }
            if facts.get("attempt_id") == envelope.attempt_id:
                duration, finished = facts.get("Execution Duration"), _time(entry.timestamp)
                yield NodeResult(
                    node_id=facts["unique_id"],
                    status=facts["status"],
                    message=facts.get("message"),
                    duration_s=duration,
                    started_at=finished - timedelta(seconds=duration or 0),
                    finished_at=finished,
                )


def _command_of(run: dg.DagsterRun) -> str:
    job = runs.job_of(run)
    if job == MANUAL:
        config: Any = run.run_config
        return str(config["ops"][MANUAL_OP]["config"].get("dbt_command", "run"))
    return {SOURCE_FRESHNESS: FRESHNESS, DOCS: "docs generate"}.get(job, "build")


def _time(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)
