"""The `observer` code location."""

from collections.abc import Mapping
from typing import Any

import dagster as dg

from dbt_obs_dagster.domain.memory import collect_rarely
from dbt_obs_dagster.orchestration.names import RECORD
from dbt_obs_dagster.orchestration.observer.alerts import alert_sensors
from dbt_obs_dagster.orchestration.observer.assets import (
    history_assets,
    mart_assets,
    raw_table_assets,
)
from dbt_obs_dagster.orchestration.observer.catalog import catalog_definitions
from dbt_obs_dagster.orchestration.observer.report import report_definitions
from dbt_obs_dagster.orchestration.observer.resources import SLACK, observer_resources
from dbt_obs_dagster.orchestration.observer.schedules import history_schedule
from dbt_obs_dagster.orchestration.observer.sensors import record_sensor
from dbt_obs_dagster.orchestration.runs import job_tags
from dbt_obs_dagster.settings import Settings, load_settings


def build_definitions(
    settings: Settings, *, resources: Mapping[str, Any] | None = None
) -> dg.Definitions:
    """Builds the location. A Snowflake, BigQuery or Slack resource of yours replaces ours."""
    ours = observer_resources(settings, resources or {})
    for_store = ours.keys() - {SLACK}
    assets = [make(settings, for_store) for make in (raw_table_assets, history_assets, mart_assets)]
    record = dg.define_asset_job(
        RECORD,
        assets,
        description="Persists every attempt that has ended, collects costs and builds the marts.",
        tags=job_tags(settings, RECORD) | {"dagster/priority": "1"},
        executor_def=dg.in_process_executor,
    )
    recording = dg.Definitions(
        assets=assets,
        jobs=[record],
        schedules=[history_schedule(settings)],
        sensors=[record_sensor(settings), *alert_sensors(settings, takes_slack=SLACK in ours)],
        resources=ours,
    )
    return dg.Definitions.merge(
        recording, report_definitions(settings, for_store), catalog_definitions(settings)
    )


@dg.definitions
def defs() -> dg.Definitions:
    collect_rarely()
    own_process = dg.Definitions(executor=dg.in_process_executor)
    return dg.Definitions.merge(build_definitions(load_settings()), own_process)
