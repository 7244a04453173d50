"""The vars, target and threads that the settings give one run of a job."""

from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from typing import Any
from zoneinfo import ZoneInfo

import yaml
from msgspec import structs

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io.command import as_yaml
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.records import GivenValues, Partitions
from dbt_obs_dagster.runs.attempts.ids import attempt_ids
from dbt_obs_dagster.runs.rules.backfills import partition_vars, told_by_vars
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.settings.sections.dbt_vars import vars_at


@dataclass(frozen=True)
class JobValues:
    # The settings with which dbt starts, and what the attempt's envelope keeps of them.
    settings: Settings
    given: GivenValues | None = None

    @property
    def partitions(self) -> Partitions | None:
        return self.given.partitions if self.given else None

    def for_partitions(self, job: str, partitions: Partitions, graph: Graph) -> "JobValues":
        """Notes the run's partitions, and adds the vars for them if a model needs those."""
        names, is_needed = self.settings.partition_vars, told_by_vars(partitions, graph)
        return JobValues(
            self.settings.with_vars(partition_vars(partitions, names) if is_needed else {}, job),
            self.given and structs.replace(self.given, partitions=partitions),
        )


def job_values(
    settings: Settings, archive: Archive, job: str, scheduled_time: datetime, retry_of: str | None
) -> JobValues:
    """A retry gets the values of the run that it retries, whatever the settings say by now."""
    profile = Profile.of(settings)
    given = _given_to(retry_of, profile.project_name, archive) or _from_settings(
        settings, job, scheduled_time, profile.target_name
    )
    dbt_vars = job_vars(settings, job, given)
    text = as_yaml(dbt_vars)
    if not profile.scrubber(dbt_vars).found_in(text):
        given = structs.replace(given, vars=text)
    return JobValues(settings.for_job(job, given, dbt_vars), given)


def job_vars(settings: Settings, job: str, given: GivenValues) -> dict[str, Any]:
    """The vars that were stored, or else those that the settings give at the same time."""
    if given.vars is not None:
        return dict(yaml.safe_load(given.vars))
    zone = settings.timetable(job).timezone if job in settings.scheduled else settings.timezone
    local_time = given.scheduled_time.astimezone(ZoneInfo(zone))
    return vars_at(settings.given_vars | settings.own_vars(job), local_time)


def _from_settings(
    settings: Settings, job: str, scheduled_time: datetime, usual_target: str | None
) -> GivenValues:
    schedule = settings.scheduled.get(job)
    target = schedule.target if schedule and schedule.target != usual_target else None
    return GivenValues(
        scheduled_time.replace(microsecond=0),
        threads=schedule.threads if schedule else None,
        target=target,
        deployment_target=usual_target if target else None,
    )


def _given_to(run_id: str | None, project: str | None, archive: Archive) -> GivenValues | None:
    for attempt_id in takewhile(archive.holds, attempt_ids(run_id)) if run_id else ():
        record = archive.record(attempt_id) if archive.is_sealed(attempt_id) else None
        envelope = record.envelope if record else archive.envelope(attempt_id)
        if envelope and envelope.given and envelope.project_name == project:
            return envelope.given
    return None
