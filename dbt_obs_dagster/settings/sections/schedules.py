"""The cadences and lanes: when each job runs, what it selects, and what it gives dbt."""

import keyword
import re
from typing import Any, Self

from pydantic import ConfigDict, Field, NonNegativeInt, model_validator

from dbt_obs_dagster.domain.errors import did_you_mean
from dbt_obs_dagster.domain.jobs import (
    ALL,
    AUTOMATED,
    CADENCES,
    HOURLY,
    MANUAL,
    NIGHTLY,
    SOURCE_FRESHNESS,
)
from dbt_obs_dagster.domain.timetables import ticks_a_day
from dbt_obs_dagster.settings.fields import Count, Cron, DbtSelection, Section, Timezone
from dbt_obs_dagster.settings.sections.dbt_vars import Vars
from dbt_obs_dagster.settings.sections.limits import Limit, Retries
from dbt_obs_dagster.settings.sections.reuse import Mode

DBT_JOBS = (*CADENCES, AUTOMATED, ALL, SOURCE_FRESHNESS, MANUAL)
# A cadence or lane cannot take the name of one of our jobs, or a name that Dagster reserves.
_TAKEN_JOB_NAMES = (
    *(job for job in DBT_JOBS if job != AUTOMATED),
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


def check_job_name(name: str, kind: str) -> None:
    if (
        name in _TAKEN_JOB_NAMES
        or keyword.iskeyword(name)
        or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_]*", name)
    ):
        raise ValueError(
            f"{name!r} cannot name a {kind}'s job. Use letters, digits and _, and none of: "
            f"{', '.join(_TAKEN_JOB_NAMES)}."
        )


class Schedule(Section):
    cron: Cron
    timezone: Timezone | None = None
    grace_minutes: NonNegativeInt | None = 60
    vars: Vars = Field(default_factory=dict)
    target: str | None = None
    threads: Count | None = None
    reuse: Mode | None = None
    retries: Retries | None = None
    timeout_minutes: Limit | None = None
    model_timeout_minutes: Limit | None = None

    @property
    def grace(self) -> int:
        """The grace in minutes. By default a daily or rarer job, which builds more, gets longer."""
        if self.grace_minutes is not None:
            return self.grace_minutes
        return 240 if ticks_a_day(self.cron) <= 1 else 60


class Cadence(Schedule):
    grace_minutes: NonNegativeInt | None = None
    select: DbtSelection = ""
    exclude: DbtSelection = ""

    @model_validator(mode="after")
    def _excludes_from_a_selection(self) -> Self:
        if self.exclude.strip() and not self.select.strip():
            raise ValueError("exclude narrows select, so it needs one")
        return self


class Hourly(Cadence):
    cron: Cron = "0 * * * *"
    grace_minutes: NonNegativeInt = 60


class Nightly(Cadence):
    cron: Cron = "30 2 * * *"
    grace_minutes: NonNegativeInt = 240


class FreshnessSchedule(Schedule):
    cron: Cron = "45 * * * *"


class Lane(Schedule):
    select: DbtSelection
    exclude: DbtSelection = ""


class Schedules(Section):
    """Any key besides these three is a cadence of the team's own."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Cadence] = Field(init=False)

    hourly: Hourly = Hourly()
    nightly: Nightly = Nightly()
    source_freshness: FreshnessSchedule = FreshnessSchedule()

    @model_validator(mode="before")
    @classmethod
    def _cadence_names(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for name in map(str, given.keys() - cls.model_fields.keys()):
            # A slip in one of our names would make an empty cadence, and leave ours as it was.
            near = [ours for ours in cls.model_fields if ours not in name]
            if hint := did_you_mean(name.lower(), near, cutoff=0.85):
                raise ValueError(f"{name!r} is too close to a built-in schedule's name.{hint}")
            check_job_name(name, "cadence")
        return given

    @property
    def cadences(self) -> dict[str, Cadence]:
        """The cadences that have a schedule, by name."""
        return {HOURLY: self.hourly, NIGHTLY: self.nightly, **self.__pydantic_extra__}
