"""Schedules that never pile runs up."""

import dagster as dg

from dbt_obs_dagster.domain.timetables import Timetable
from dbt_obs_dagster.orchestration.runs import unfinished_run
from dbt_obs_dagster.settings import Settings


def job_schedule(
    settings: Settings, job: str, *, is_empty: bool, timetable: Timetable | None = None
) -> dg.ScheduleDefinition:
    timetable = timetable or settings.timetable(job)

    @dg.schedule(
        name=f"{job}_schedule",
        job_name=job,
        cron_schedule=timetable.cron,
        execution_timezone=timetable.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description=f"Runs {job}, unless its previous run is unfinished.",
    )
    def tick(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        if is_empty:
            return dg.SkipReason(f"Nothing to run: the {job} job is empty.")
        if run := unfinished_run(context.instance, settings, job):
            state = run.status.value.lower().replace("_", " ")
            return dg.SkipReason(
                f"The previous {job} run, {run.run_id[:8]}, is unfinished ({state})."
            )
        return dg.RunRequest()

    return tick
