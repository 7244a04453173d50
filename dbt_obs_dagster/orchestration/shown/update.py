"""Compares what Dagster shows with what is recorded, and reports what differs.

It needs only the archive, and looks at the outcome and not at how a run ended. So a refusal, a
kill and a cancel are all put right in the same way, and a look that is cut short can be repeated.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from math import inf
from typing import Any, NamedTuple

import dagster as dg

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.dagster_facts import checked_assets
from dbt_obs_dagster.orchestration import runs
from dbt_obs_dagster.orchestration.names import DEPLOYMENT_TAG
from dbt_obs_dagster.orchestration.observer.run_plans import OurPart, our_part
from dbt_obs_dagster.orchestration.runs import Status
from dbt_obs_dagster.orchestration.shown.plans import (
    NO_RUN,
    checks_left_out,
    keep_last_result,
    plan_again,
    report_without_run,
)
from dbt_obs_dagster.orchestration.shown.verdicts import BLAMED_RUN, Verdict, Verdicts
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import scrubber_for

# A model also becomes overdue, and a command accepts an anomaly, while no run ends.
_LONGEST_REST = timedelta(minutes=10)
# Dagster commits a run a little after the time that it records, so each search overlaps the last.
_LOOKBACK = timedelta(seconds=5)
_ASSETS_AT_ONCE = 100
_ENDED = [Status.SUCCESS, Status.FAILURE, Status.CANCELED]


def try_to_show_states(
    settings: Settings, instance: dg.DagsterInstance, budget_s: float = inf
) -> str | None:
    """Returns what went wrong, if anything, since no run or alert may fail for the UI's sake."""
    try:
        show_states(settings, instance, budget_s)
    except Exception as error:
        cause = scrubber_for(settings).text(f"{type(error).__name__}: {error}")
        return f"The assets' states in Dagster could not be brought up to date: {cause}"
    return None


def cursor_of(settings: Settings) -> str:
    """The key under which Dagster's storage has the time of the last complete look."""
    return f"dbt_obs/shown_states/{runs.deployment_tags(settings)[DEPLOYMENT_TAG]}"


def show_states(settings: Settings, instance: dg.DagsterInstance, budget_s: float = inf) -> None:
    """Writes for about `budget_s`, and leaves the rest to the next look."""
    cursors, now = instance.daemon_cursor_storage, datetime.now(UTC)
    cursor = cursor_of(settings)
    stored = cursors.get_cursor_values({cursor}).get(cursor)
    last = datetime.fromisoformat(stored) if stored else now - timedelta(days=1)
    among = dg.RunsFilter(statuses=_ENDED, updated_after=last - _LOOKBACK)
    ended = [
        (record.dagster_run, part)
        for record in runs.newest_first(instance, among, most=runs.RECENT)
        if (part := our_part(instance, settings, record.dagster_run))
    ]
    if not ended and now - last < _LONGEST_REST:
        return
    archive = Archive(settings)
    with archive.leases.hold("shown states", "another update of the assets' states"):
        deadline = inf
        for _ in _Look(settings, archive, instance, now).corrections(ended):
            deadline = min(deadline, time.monotonic() + budget_s)
            if time.monotonic() > deadline:
                return
    cursors.set_cursor_values({cursor: now.isoformat()})


class _Result(NamedTuple):
    """The latest entry in a check's history."""

    run_id: str | None = None
    created_at: float = 0
    # None if the check was only planned.
    description: str | None = None
    blamed_run: str | None = None

    @classmethod
    def of(cls, record: Any) -> "_Result":
        if record is None:
            return cls()
        if not isinstance(found := record.evaluation, dg.AssetCheckEvaluation):
            return cls(record.run_id, record.create_timestamp)
        blamed = str(found.metadata[BLAMED_RUN].value) if BLAMED_RUN in found.metadata else None
        return cls(record.run_id, record.create_timestamp, found.description, blamed)

    def says(self, verdict: Verdict) -> bool:
        return (self.description, self.blamed_run) == (verdict.description, verdict.blamed_run)

    def is_shown_for(self, built: dg.EventLogEntry | None) -> bool:
        """Dagster shows only a result that is no older than the asset's last materialization."""
        return built is None or built.run_id == self.run_id or built.timestamp < self.created_at

    def gives_way_to(self, run: dg.RunRecord) -> bool:
        """Whether a new result can belong to this run, and so be pruned with it.

        Dagster keeps one result for each run, in the place that the first one took.
        """
        if self.run_id == run.dagster_run.run_id:
            return self.description is None
        return self.created_at <= run.create_timestamp.timestamp()


class _Look:
    def __init__(
        self, settings: Settings, archive: Archive, instance: dg.DagsterInstance, began: datetime
    ) -> None:
        self._settings, self._archive, self._instance = settings, archive, instance
        self._began = began
        self._verdicts = Verdicts(settings, archive)
        self._run: Callable[[str], dg.RunRecord | None] = cache(instance.get_run_record_by_id)
        # The runs that are the last to have planned an asset, and did not materialize it.
        self._unfulfilled: set[str] = set()

    def corrections(self, ended: Sequence[tuple[dg.DagsterRun, OurPart]]) -> Iterator[None]:
        """Makes the corrections, and yields after each."""
        for project in self._settings.projects:
            if paths := checked_assets(self._archive, project.project_name).read():
                verdicts = self._verdicts.of(project, paths)
                for start in range(0, len(verdicts), _ASSETS_AT_ONCE):
                    yield from self._correct_assets(verdicts[start : start + _ASSETS_AT_ONCE])
        for run, part in ended:
            # Reading the events of every run would cost as much as writing them did.
            if not run.is_success or runs.retried_run(run) or run.run_id in self._unfulfilled:
                for planned in checks_left_out(self._instance, run.run_id, part).values():
                    if keep_last_result(self._instance, run, planned):
                        yield

    def _correct_assets(self, verdicts: Sequence[Verdict]) -> Iterator[None]:
        instance, keys = self._instance, [verdict.key for verdict in verdicts]
        records = instance.get_asset_records([key.asset_key for key in keys])
        entries = {record.asset_entry.asset_key: record.asset_entry for record in records}
        results = instance.event_log_storage.get_latest_asset_check_execution_by_key(keys)
        plans = {}
        for verdict in verdicts:
            entry = entries.get(verdict.key.asset_key)
            built = entry.last_materialization if entry else None
            # This is the last run that planned the asset or materialized it.
            last = self._run(entry.last_run_id) if entry and entry.last_run_id else None
            if last and self._is_too_new(last):
                continue
            blamed = NO_RUN
            if last and not (built and built.run_id == last.dagster_run.run_id):
                self._unfulfilled.add(last.dagster_run.run_id)
                blamed = last.dagster_run.run_id if last.dagster_run.is_failure else NO_RUN
            # A source is materialized by a step of its own, so its run does tell of it.
            is_source = verdict.row.resource_type == "source"
            if not is_source and (failed_in := self._failed_in(verdict, built)) != blamed:
                plans[verdict.key.asset_key] = failed_in
            result = _Result.of(results.get(verdict.key))
            if result.is_shown_for(built) and result.says(verdict):
                continue
            if verdict.is_known or result.description:
                self._report(verdict, built, last if last and result.gives_way_to(last) else None)
                yield
        if plans:
            plan_again(instance, plans)
            yield

    def _is_too_new(self, run: dg.RunRecord) -> bool:
        """Whether the run may have results that were not recorded when this look began."""
        return not run.dagster_run.is_finished or (run.end_time or 0) > self._began.timestamp()

    def _failed_in(self, verdict: Verdict, built: dg.EventLogEntry | None) -> str:
        run = self._run(verdict.failed_in) if verdict.failed_in else None
        if run is None or not run.dagster_run.is_failure:
            return NO_RUN
        # A person may have reported a materialization since.
        is_mended = built and (
            built.run_id == run.dagster_run.run_id or built.timestamp > (run.end_time or inf)
        )
        return NO_RUN if is_mended else run.dagster_run.run_id

    def _report(
        self, verdict: Verdict, built: dg.EventLogEntry | None, record: dg.RunRecord | None
    ) -> None:
        evaluation = dg.AssetCheckEvaluation(**self._verdicts.check_fields(verdict))
        # A run's page opens at the end of its log, where a failed run must show its error.
        if record and (run := record.dagster_run).is_success:
            event = dg.DagsterEvent(
                dg.DagsterEventType.ASSET_CHECK_EVALUATION.value,
                run.job_name,
                event_specific_data=evaluation,
            )
            self._instance.report_dagster_event(event, run.run_id)
        else:
            report_without_run(self._instance, evaluation, built)
