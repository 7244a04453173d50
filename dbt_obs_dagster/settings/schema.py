"""Every setting, with its default."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveInt,
    PrivateAttr,
    ValidationInfo,
    field_validator,
)

from dbt_obs_dagster.domain.errors import did_you_mean
from dbt_obs_dagster.domain.jobs import AUTOMATED, CADENCES, EXTERNAL, SOURCE_FRESHNESS
from dbt_obs_dagster.domain.project.domains import DomainFallback
from dbt_obs_dagster.domain.records import GivenValues, Policy
from dbt_obs_dagster.domain.timetables import Timetable
from dbt_obs_dagster.settings.fields import (
    Count,
    DbtSelection,
    Executable,
    HttpUrl,
    LocalPath,
    Location,
    OneOrMany,
    Section,
    Timezone,
)
from dbt_obs_dagster.settings.sections.advice import Advice, Minutes, Report
from dbt_obs_dagster.settings.sections.alerts import Alerts, Domain, Slack
from dbt_obs_dagster.settings.sections.audit import Audit
from dbt_obs_dagster.settings.sections.catalog import Catalog
from dbt_obs_dagster.settings.sections.costs import Costs
from dbt_obs_dagster.settings.sections.dbt_vars import ANY_TIME, PartitionVars, Vars, vars_at
from dbt_obs_dagster.settings.sections.diff import Diff
from dbt_obs_dagster.settings.sections.limits import Hold, Limit, Retries, Wait
from dbt_obs_dagster.settings.sections.monitors import FailingRows, Monitors
from dbt_obs_dagster.settings.sections.reuse import Reuse, TableStateOptions
from dbt_obs_dagster.settings.sections.schedules import (
    DBT_JOBS,
    Lane,
    Schedule,
    Schedules,
    check_job_name,
)
from dbt_obs_dagster.settings.sections.sources import Source
from dbt_obs_dagster.settings.sections.store import Retention, StoreOptions

# Set by `dbt-obs dev`, which knows its port.
UI_VARIABLE = "DBT_OBS_DAGSTER_URL"


class Manual(Section):
    protected: Annotated[list[DbtSelection], OneOrMany] = []
    macros: Annotated[list[Annotated[str, Field(pattern=r"^\w+(\.\w+)?$")]], OneOrMany] = []


class Check(Section):
    ignore: Annotated[list[DbtSelection], OneOrMany] = []
    ignore_packages: bool = True


@dataclass(frozen=True)
class Place:
    """Where settings that were derived for one project or one job sit in their deployment."""

    deployment: "Settings"
    # The project's name under `projects`. None for the only project, or the one at the top.
    project: str | None = None
    job: str | None = None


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
    default_cadence: str | None = None
    default_domain: str | None = None
    given_vars: Vars = Field({}, alias="vars")
    check: Check = Check()
    partition_microbatch: bool = False
    partition_vars: PartitionVars = PartitionVars()
    sla_minutes: dict[str, Minutes] = {}
    selector: DbtSelection | None = None
    threads: Count | None = None
    batch_size: Count | None = None
    retries: Retries = 2
    retry_wait_seconds: Wait = 10
    # The project's hooks do no harm if they run again in a further try.
    idempotent_hooks: bool = False
    timeout_minutes: Limit | None = None
    model_timeout_minutes: Limit | None = None
    hold: Hold = Hold()
    audit: Audit = Audit()
    reuse: Reuse = Reuse()
    table_state: TableStateOptions = TableStateOptions()
    monitors: Monitors = Monitors()
    failing_rows: FailingRows = FailingRows()
    diff: Diff = Diff()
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

    _place: Place | None = PrivateAttr(None)
    # Each of several projects, by name. The name of a project at the top of the file is ''.
    _projects: dict[str, "Settings"] = PrivateAttr({})

    _resources: Mapping[str, Any] = PrivateAttr({})
    _extra_vars: dict[str, Any] = PrivateAttr({})

    @field_validator("domains", mode="before")
    @classmethod
    def _domain_names(cls, given: Any, info: ValidationInfo) -> Any:
        if isinstance(given, list) and all(isinstance(name, str) for name in given):
            given = dict.fromkeys(given)
        if not isinstance(given, dict):
            return given
        if clash := given.keys() & set(_cadences_in(info)):
            raise ValueError(f"{min(clash)!r} is a deployment tag, so it cannot be a domain.")
        if (default := info.data.get("default_domain")) and default not in given:
            if hint := did_you_mean(default, map(str, given), cutoff=0.8):
                raise ValueError(f"default_domain {default!r} is not among them.{hint}")
            return given | {default: None}
        return given

    @field_validator("lanes")
    @classmethod
    def _lane_names(cls, lanes: dict[str, Lane], info: ValidationInfo) -> dict[str, Lane]:
        for name, lane in lanes.items():
            check_job_name(name, "lane")
            if name in _cadences_in(info):
                raise ValueError(f"{name!r} already names a cadence under schedules.")
            if not lane.select.strip():
                raise ValueError(f"lane {name} needs a selection in select.")
        return lanes

    @field_validator("default_cadence")
    @classmethod
    def _known_cadence(cls, name: str | None, info: ValidationInfo) -> str | None:
        if (
            name
            and "schedules" in info.data
            and name not in (known := [*_cadences_in(info), AUTOMATED])
        ):
            hint = did_you_mean(name, known) or " Give it a cron under schedules."
            raise ValueError(f"there is no cadence {name!r}.{hint}")
        return name

    @field_validator("sla_minutes")
    @classmethod
    def _sla_jobs(cls, slas: dict[str, float], info: ValidationInfo) -> dict[str, float]:
        jobs = [*DBT_JOBS, *_cadences_in(info), *info.data.get("lanes", slas)]
        # An SLA holds for the job of that name in every project, so one project may lack the job.
        jobs += (info.context or {}).get("jobs", ())
        for job in slas.keys() - set(jobs) if "schedules" in info.data else ():
            raise ValueError(f"there is no job {job!r}.{did_you_mean(job, jobs)}")
        return slas

    @property
    def deployment(self) -> "Settings":
        """The settings that were loaded, which say where the store is."""
        return self._place.deployment if self._place else self

    @property
    def project_name(self) -> str | None:
        """The name under `projects` that starts this project's job names and asset keys."""
        return self._place.project if self._place else None

    @property
    def job(self) -> str | None:
        """The job whose own vars or target these settings hold, if any."""
        return self._place.job if self._place else None

    @property
    def projects(self) -> list["Settings"]:
        """The settings of each of the deployment's projects, in the order of the file."""
        top = self.deployment
        named = [top._derived(own, name or None) for name, own in top._projects.items()]
        return named or ([top] if top.project_dir else [])

    def project(self, name: str | None) -> "Settings":
        """The settings of the project that has this name under `projects`, or else the first's."""
        return next((own for own in self.projects if own.project_name == name), self.deployment)

    def with_projects(self, projects: Mapping[str, "Settings"]) -> "Settings":
        copy = self.model_copy()
        copy._projects = dict(projects)
        return copy

    def resource(self, kind: str) -> Any:
        """The Dagster resource for `snowflake`, `bigquery` or `slack`, inside an op or a sensor."""
        return self._resources.get(kind)

    def with_resources(self, resources: Mapping[str, Any]) -> "Settings":
        copy = self.model_copy()
        copy._resources = resources
        return copy

    def with_changes(self, changes: Mapping[str, Any]) -> "Settings":
        """Changes these settings, and those of every project if they are a deployment's."""
        return self.model_copy(update=changes).with_projects(
            {name: own.model_copy(update=changes) for name, own in self._projects.items()}
        )

    def for_job(self, job: str, given: GivenValues, dbt_vars: dict[str, Any]) -> "Settings":
        """Returns the settings with which one run of the job starts dbt."""
        changes = {
            "given_vars": dbt_vars,
            "target": given.target or self.target,
            "threads": given.threads or self.threads,
            "batch_size": None if "batch_size" in self.own_vars(job) else self.batch_size,
        }
        own = self.model_copy(update=changes)
        is_usual = (own.vars, own.target) == (self.vars, self.target)
        return self.deployment._derived(own, self.project_name, None if is_usual else job)

    def with_vars(self, extra: Mapping[str, Any], job: str | None = None) -> "Settings":
        """Adds vars that the settings do not give, such as a launch's. They are not rendered."""
        if not extra:
            return self
        own = self.deployment._derived(self, self.project_name, job or self.job)
        own._extra_vars = self._extra_vars | dict(extra)
        return own

    def _derived(self, own: "Settings", project: str | None, job: str | None = None) -> "Settings":
        derived = own.with_projects({})
        derived._place = Place(self, project, job)
        return derived

    def dagster_name(self, name: str) -> str:
        """Returns the name of one of this project's jobs, ops or sensors in Dagster."""
        return f"{self.project_name}_{name}" if self.project_name else name

    @property
    def vars(self) -> dict[str, Any]:
        """The dbt vars of every run."""
        batch_size = {"batch_size": self.batch_size} if self.batch_size else {}
        return vars_at(self.given_vars, ANY_TIME) | batch_size | self._extra_vars

    @property
    def has_extra_vars(self) -> bool:
        return bool(self._extra_vars)

    @property
    def vars_of_jobs(self) -> dict[str, Any]:
        """Every var that some job is given. Where they differ, the top's or the first job's."""
        usual, found = self.project(self.project_name), dict[str, Any]()
        for job in usual.scheduled:
            found = vars_at(usual.own_vars(job), ANY_TIME) | found
        return found | usual.vars

    @property
    def scheduled(self) -> dict[str, Schedule]:
        """The schedule of each scheduled dbt job, by the job's name."""
        freshness = {SOURCE_FRESHNESS: self.schedules.source_freshness}
        return {**self.schedules.cadences, **freshness, **self.lanes}

    def own_vars(self, job: str) -> dict[str, Any]:
        return self.scheduled[job].vars if job in self.scheduled else {}

    def threads_for(self, job: str) -> int | None:
        """Returns the job's number of threads, or None to use the profile's."""
        return (self.scheduled[job].threads if job in self.scheduled else None) or self.threads

    @property
    def archive_location(self) -> str:
        return self.archive or str(self.state_dir / "archive")

    def timetable(self, job: str) -> Timetable:
        schedule = self.scheduled[job]
        return Timetable(schedule.cron, schedule.timezone or self.timezone, schedule.grace)

    @property
    def timetables(self) -> dict[str, Timetable]:
        """The timetable of each scheduled dbt job, by the job's name."""
        return {job: self.timetable(job) for job in self.scheduled}

    @property
    def ui_url(self) -> str:
        return self.dagster_url or os.environ.get(UI_VARIABLE) or "http://127.0.0.1:3000"

    @property
    def report_location(self) -> str:
        return str(self.report.path or self.state_dir / "report.html")

    def run_url(self, dagster_run_id: str | None) -> str | None:
        return dagster_run_id and f"{self.ui_url.rstrip('/')}/runs/{dagster_run_id}"

    def alerts_on_regressions(self, domain: str | None) -> bool:
        own = self.domains[domain].alert_on_regressions if domain in self.domains else None
        return self.alerts.regressions if own is None else own

    @property
    def domain_fallback(self) -> DomainFallback:
        groups = {group: name for name, own in self.domains.items() for group in own.groups}
        return DomainFallback(groups, self.default_domain)

    @property
    def policy(self) -> Policy:
        cadences = self.schedules.cadences
        return Policy(
            tuple(self.domains),
            {job: self.timetable(job) for job in (*cadences, *self.lanes)},
            cadences={name: () for name in cadences if name not in CADENCES},
            default_cadence=self.default_cadence,
            domain_fallback=self.domain_fallback,
        )


def _cadences_in(info: ValidationInfo) -> list[str]:
    schedules: Schedules = info.data.get("schedules") or Schedules()
    return [*schedules.cadences, EXTERNAL]
