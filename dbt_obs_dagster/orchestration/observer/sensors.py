"""Launches `record` once any dbt run has ended, however it ended."""

from itertools import islice

import dagster as dg

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.orchestration import runs
from dbt_obs_dagster.orchestration.names import RECORD
from dbt_obs_dagster.orchestration.observer.reconcile import Reconciler
from dbt_obs_dagster.runs.attempts.recover import dead_attempts
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.load import has_pending


def record_sensor(settings: Settings) -> dg.SensorDefinition:
    # The sensor polls state rather than following events, so it misses nothing while it is down.
    @dg.sensor(
        job_name=RECORD, minimum_interval_seconds=10, default_status=dg.DefaultSensorStatus.RUNNING
    )
    def record_ended_runs(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Launches `record` once any dbt run has ended, however it ended."""
        archive, instance = Archive(settings), context.instance
        reconciler = Reconciler(settings, archive, instance)
        reconciler.end_lost_runs()
        if run := runs.unfinished_run(instance, settings, RECORD):
            return dg.SkipReason(f"Record run {run.run_id[:8]} is unfinished.")
        recent = list(islice(runs.record_runs(instance, settings), 8))
        if runs.is_backing_off(recent):
            return dg.SkipReason("The last record run failed; waiting before the next try.")
        if (
            (recent and recent[0].dagster_run.is_failure)
            or has_pending(archive)
            or dead_attempts(archive)
            or reconciler.unaccounted_runs()
        ):
            return dg.RunRequest()
        return dg.SkipReason("Every attempt is recorded.")

    return record_ended_runs
