"""The schedule that collects costs.

Query history and metering arrive hours after a run, when there may be no other run whose end would
launch `record`.
"""

import dagster as dg

from dbt_obs_dagster.costs.history.sources import has_history
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.orchestration.names import RECORD
from dbt_obs_dagster.orchestration.schedules import job_schedule
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.store import open_store


def history_schedule(settings: Settings) -> dg.ScheduleDefinition:
    def skip_reason() -> str | None:
        try:
            store = open_store(settings)
            return None if has_history(store) else "This database keeps no query history."
        except ObsError as error:
            return str(error)

    return job_schedule(
        settings,
        RECORD,
        settings.costs.cron,
        name="costs_schedule",
        description="Runs `record` to collect the query history that came late.",
        skip_reason=skip_reason,
    )
