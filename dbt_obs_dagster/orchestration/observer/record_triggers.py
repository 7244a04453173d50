"""What launches `record`: the end of any dbt run, and a schedule for costs that arrive late."""

from datetime import UTC, datetime, timedelta
from heapq import nlargest
from itertools import islice

import dagster as dg

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.costs.rules import wakes
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.orchestration import runs
from dbt_obs_dagster.orchestration.names import RECORD
from dbt_obs_dagster.orchestration.observer.idle import RESTING, looked, may_rest
from dbt_obs_dagster.orchestration.observer.reconcile import Reconciler
from dbt_obs_dagster.orchestration.schedules import job_schedule
from dbt_obs_dagster.runs.attempts.recover import dead_attempts
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.load import has_pending
from dbt_obs_dagster.store.store import read_store

# While the store is down, the waiting attempts pile up. A tick reads this many of them.
_MOST_READS = 50


def has_metered_store(settings: Settings) -> bool:
    try:
        return read_store(settings).adapter.is_metered
    except ObsError:
        # `record` explains a broken profile, and reaches no warehouse with it.
        return False


def record_sensor(settings: Settings) -> dg.SensorDefinition:
    sealed_at: dict[str, datetime | None] = {}

    # The sensor polls state rather than following events, so it misses nothing while it is down.
    @dg.sensor(
        job_name=RECORD, minimum_interval_seconds=10, default_status=dg.DefaultSensorStatus.RUNNING
    )
    def record_ended_runs(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Launches `record` once any dbt run has ended, however it ended."""
        if may_rest(context, settings):
            return dg.SkipReason(RESTING)
        reason = why_not_record(settings, context.instance, datetime.now(UTC), sealed_at)
        looked(context, settings, is_done=reason is not None)
        return dg.SkipReason(reason) if reason else dg.RunRequest()

    return record_ended_runs


def why_not_record(
    settings: Settings,
    instance: dg.DagsterInstance,
    now: datetime,
    sealed_at: dict[str, datetime | None] | None = None,
) -> str | None:
    """`sealed_at` keeps what earlier ticks have read of the waiting attempts."""
    sealed_at = {} if sealed_at is None else sealed_at
    archive = Archive(settings)
    reconciler = Reconciler(settings, archive, instance)
    reconciler.end_lost_runs()
    if run := runs.unfinished_run(instance, settings, RECORD):
        return f"Record run {run.run_id[:8]} is unfinished."
    failures = runs.failures_in_a_row(
        islice(runs.record_runs(instance, settings), wakes.MOST_FAILURES)
    )
    was_killed = bool(dead_attempts(archive))
    has_work = was_killed or has_pending(archive) or reconciler.has_unaccounted_run()
    is_metered = bool(has_work or failures) and has_metered_store(settings)
    facts = wakes.RecordFacts(
        now,
        has_work,
        now if was_killed else _last_use(archive, sealed_at) if is_metered or failures else None,
        failures,
        next(runs.record_runs(instance, settings)).update_timestamp if failures else None,
    )
    awake_for = timedelta(seconds=settings.store.awake_seconds) if is_metered else None
    return wakes.why_not_record(facts, awake_for)


def _last_use(archive: Archive, sealed_at: dict[str, datetime | None]) -> datetime | None:
    """When the newest waiting attempt was sealed, among those that reached the warehouse."""
    waiting = set(archive.to_load.names())
    for loaded in sealed_at.keys() - waiting:
        del sealed_at[loaded]
    for attempt_id in islice(waiting - sealed_at.keys(), _MOST_READS):
        sealed_at[attempt_id] = archive.to_load.get(attempt_id)
    for at, attempt_id in nlargest(_MOST_READS, ((at, i) for i, at in sealed_at.items() if at)):
        record = archive.record(attempt_id)
        if record and (record.results or record.freshness or record.status == "killed"):
            return at
    return None


def history_schedule(settings: Settings) -> dg.ScheduleDefinition:
    """History and metering arrive hours after a run, when no other run may launch `record`."""

    def skip_reason(instance: dg.DagsterInstance) -> str | None:
        try:
            if not read_store(settings).adapter.history:
                return "This database keeps no query history."
        except ObsError as error:
            return str(error)
        if "cron" in settings.costs.model_fields_set:
            return None
        recent = islice(runs.record_runs(instance, settings), 50)
        ends = [record.update_timestamp for record in recent if record.dagster_run.is_success]
        is_needless = wakes.runs_collect_costs(datetime.now(UTC), ends)
        return "Runs are frequent, and each one collects the late costs." if is_needless else None

    return job_schedule(
        settings,
        RECORD,
        settings.costs.cron,
        name="costs_schedule",
        description="Runs `record` to collect the query history that came late.",
        skip_reason=skip_reason,
    )
