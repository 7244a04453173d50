"""Every setting, with its default."""

import keyword
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
)

from dbt_obs_dagster.domain.errors import did_you_mean
from dbt_obs_dagster.domain.jobs import ALL, CADENCES, HOURLY, MANUAL, NIGHTLY, SOURCE_FRESHNESS
from dbt_obs_dagster.domain.records import Policy
from dbt_obs_dagster.domain.timetables import Timetable
from dbt_obs_dagster.settings.executable import Executable
from dbt_obs_dagster.settings.fields import (
    ChannelName,
    ChannelNames,
    Count,
    Cron,
    DbtSelection,
    Encoding,
    HttpUrl,
    LocalPath,
    Location,
    OneOrMany,
    Section,
    SlackId,
    Timezone,
)
from dbt_obs_dagster.settings.sections.advice import Advice, Minutes, Report
from dbt_obs_dagster.settings.sections.catalog import Catalog
from dbt_obs_dagster.settings.sections.costs import Costs
from dbt_obs_dagster.settings.sections.store import Retention, StoreOptions
from dbt_obs_dagster.settings.variables import UI_VARIABLE

_DBT_JOBS = (*CADENCES, ALL, SOURCE_FRESHNESS, MANUAL)
# A lane cannot take the name of one of our jobs, or a name that Dagster reserves.
_TAKEN_JOB_NAMES = (
    *_DBT_JOBS,
    "ad_hoc",
    "record",
    "report",
    "docs",
    "catalog",
    "dbt_build",
    "config",
    "context",
    "input",
    "output",
)


class Schedule(Section):
    cron: Cron
    timezone: Timezone | None = None
    grace_minutes: NonNegativeInt = 60


class HourlySchedule(Schedule):
    cron: Cron = "0 * * * *"


class NightlySchedule(Schedule):
    cron: Cron = "30 2 * * *"
    grace_minutes: NonNegativeInt = 240


class FreshnessSchedule(Schedule):
    cron: Cron = "45 * * * *"


class Schedules(Section):
    hourly: HourlySchedule = HourlySchedule()
    nightly: NightlySchedule = NightlySchedule()
    source_freshness: FreshnessSchedule = FreshnessSchedule()


class Lane(Schedule):
    select: DbtSelection
    exclude: DbtSelection = ""
    threads: Count | None = None


class Manual(Section):
    protected: Annotated[list[DbtSelection], OneOrMany] = []
    macros: Annotated[list[Annotated[str, Field(pattern=r"^\w+(\.\w+)?$")]], OneOrMany] = []


class Domain(Section):
    channels: ChannelNames = []
    slack_group: SlackId | None = None
    alert_on_warnings: bool = False
    alert_on_regressions: bool | None = None
    max_model_seconds: PositiveFloat | None = None
    daily_budget: PositiveFloat | None = None


class Slack(Section):
    default_channel: ChannelName | None = None
    api_url: HttpUrl = "https://slack.com/api/"
    owners: dict[str, SlackId] = {}


class Alerts(Section):
    remind_after_hours: Annotated[float, Field(gt=0, le=1e6)] = 24
    silence: bool = True
    regressions: bool = False
    sla_breaches: bool = True
    heartbeat_url: HttpUrl | None = None


class CsvFormat(Section):
    encoding: Encoding = "utf-8"
    date_format: str | None = None
    timestamp_format: str | None = None
    decimal_separator: Literal[".", ","] = "."


class Source(Section):
    """Where a source's files land."""

    path: Location
    pattern: str = "*"
    load: Literal["append", "replace"] | None = None
    settle_seconds: NonNegativeInt = 5
    csv: CsvFormat = CsvFormat()

    @field_validator("load", mode="before")
    @classmethod
    def _yes_means_append(cls, given: Any) -> Any:
        return ("append" if given else None) if isinstance(given, bool) else given


class Settings(Section):
    project_dir: LocalPath | None = None
    profiles_dir: LocalPath | None = None
    working_dir: LocalPath | None = None
    dbt_executable: Executable | None = None
    target: str | None = None
    state_dir: LocalPath = Path(".dbt_obs")
    archive: Location | None = None
    timezone: Timezone = "UTC"
    schedules: Schedules = Schedules()
    lanes: dict[str, Lane] = {}
    sla_minutes: dict[str, Minutes] = {}
    selector: DbtSelection | None = None
    threads: Count | None = None
    batch_size: Count | None = None
    manual: Manual = Manual()
    domains: dict[str, Domain] = {}
    sources: dict[str, Source] = {}
    slack: Slack = Slack()
    store: StoreOptions = StoreOptions()
    retention: Retention = Retention()
    costs: Costs = Costs()
    alerts: Alerts = Alerts()
    advice: Advice = Advice()
    report: Report = Report()
    catalog: Catalog = Catalog()
    dagster_url: HttpUrl | None = None
    lease_seconds: PositiveInt = 120
    lock_wait_seconds: NonNegativeInt = 20

    @field_validator("domains", mode="before")
    @classmethod
    def _domain_names(cls, given: Any) -> Any:
        if isinstance(given, list) and all(isinstance(name, str) for name in given):
            given = dict.fromkeys(given)
        if isinstance(given, dict) and (clash := given.keys() & set(CADENCES)):
            raise ValueError(f"{min(clash)!r} is a deployment tag, so it cannot be a domain.")
        return given

    @field_validator("lanes")
    @classmethod
    def _lane_names(cls, lanes: dict[str, Lane]) -> dict[str, Lane]:
        for name, lane in lanes.items():
            if (
                name in _TAKEN_JOB_NAMES
                or keyword.iskeyword(name)
                or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name)
            ):
                raise ValueError(
                    f"{name!r} cannot name a lane's job. Use letters, digits and _, and none of: "
                    f"{', '.join(_TAKEN_JOB_NAMES)}."
                )
            if not lane.select.strip():
                raise ValueError(f"lane {name} needs a selection in select.")
        return lanes

    @field_validator("sla_minutes")
    @classmethod
    def _sla_jobs(cls, slas: dict[str, float], info: ValidationInfo) -> dict[str, float]:
        jobs = [*_DBT_JOBS, *info.data.get("lanes", slas)]
        for job in slas.keys() - set(jobs):
            raise ValueError(f"there is no job {job!r}.{did_you_mean(job, jobs)}")
        return slas

    @property
    def vars(self) -> dict[str, Any]:
        """The dbt vars of every run."""
        return {"batch_size": self.batch_size} if self.batch_size else {}

    def threads_for(self, job: str) -> int | None:
        """Returns the job's number of threads, or None to use the profile's."""
        return (self.lanes[job].threads if job in self.lanes else None) or self.threads

    @property
    def archive_location(self) -> str:
        return self.archive or str(self.state_dir / "archive")

    def timetable(self, job: str) -> Timetable:
        schedule: Schedule = self.lanes.get(job) or getattr(self.schedules, job)
        return Timetable(schedule.cron, schedule.timezone or self.timezone, schedule.grace_minutes)

    @property
    def timetables(self) -> dict[str, Timetable]:
        """The timetable of each scheduled dbt job, by the job's name."""
        return {job: self.timetable(job) for job in (*Schedules.model_fields, *self.lanes)}

    @property
    def ui_url(self) -> str:
        return self.dagster_url or os.environ.get(UI_VARIABLE) or "http://127.0.0.1:3000"

    def run_url(self, dagster_run_id: str | None) -> str | None:
        return dagster_run_id and f"{self.ui_url.rstrip('/')}/runs/{dagster_run_id}"

    def alerts_on_regressions(self, domain: str | None) -> bool:
        own = self.domains[domain].alert_on_regressions if domain in self.domains else None
        return self.alerts.regressions if own is None else own

    @property
    def policy(self) -> Policy:
        return Policy(
            tuple(self.domains),
            {job: self.timetable(job) for job in (HOURLY, NIGHTLY, *self.lanes)},
        )
