"""Query history and metering arrive hours after a run, when no run may be ending."""

import dagster as dg

from dbt_obs_dagster.costs.history.sources import has_history
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.orchestration.names import RECORD
from dbt_obs_dagster.orchestration.runs import unfinished_run
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.store import open_store


def history_schedule(settings: Settings) -> dg.ScheduleDefinition:
    @dg.schedule(
        job_name=RECORD,
        cron_schedule=settings.costs.cron,
        execution_timezone=settings.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def costs_schedule(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Runs `record` to collect the query history that came late."""
        try:
            if not has_history(open_store(settings)):
                return dg.SkipReason("This database keeps no query history.")
        except ObsError as error:
            return dg.SkipReason(str(error))
        if run := unfinished_run(context.instance, settings, RECORD):
            return dg.SkipReason(f"Record run {run.run_id[:8]} is unfinished.")
        return dg.RunRequest()

    return costs_schedule
