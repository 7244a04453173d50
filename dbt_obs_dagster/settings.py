"""The settings file, validated once at the entry point and passed down."""

import codecs
import os
from collections.abc import Hashable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

import yaml
from cronsim import CronSim, CronSimError
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails

from dbt_obs_dagster.domain.cadences import CADENCES, HOURLY, NIGHTLY
from dbt_obs_dagster.domain.deadlines import Timetable
from dbt_obs_dagster.domain.errors import InputError, did_you_mean
from dbt_obs_dagster.domain.records import Policy

FILE_NAME = "dbt_obs.yml"
CONFIG_VARIABLE = "DBT_OBS_CONFIG"

_CRON_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
}


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return (folder / path.expanduser()).resolve()


def _folder_or_url(location: str, info: ValidationInfo) -> str:
    return location if "://" in location else str(_beside_file(Path(location), info))


def _cron(cron: str) -> str:
    fields = _CRON_NICKNAMES.get(cron.strip(), cron).split()
    try:
        if len(fields) != 5:
            raise CronSimError("it needs five fields")
        next(CronSim(" ".join(fields), datetime.now(UTC)))
    except (CronSimError, StopIteration) as error:
        raise ValueError(f"{cron!r} is not a cron schedule: {error}.") from None
    return " ".join(fields)


def _timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        hint = did_you_mean(name, available_timezones())
        raise ValueError(f"{name!r} is not a time zone.{hint}") from None
    return name


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding, such as utf-16 or cp1252.") from None


LocalPath = Annotated[Path, AfterValidator(_beside_file)]
Location = Annotated[str, Field(min_length=1), AfterValidator(_folder_or_url)]
Cron = Annotated[str, AfterValidator(_cron)]
Timezone = Annotated[str, AfterValidator(_timezone)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, validate_default=True, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_means_default(cls, given: Any) -> Any:
        """YAML reads a key with nothing after it as null."""
        if isinstance(given, dict):
            return {k: v for k, v in given.items() if v is not None or k not in cls.model_fields}
        return {} if given is None else given


class Schedule(Section):
    cron: Cron
    timezone: Timezone | None = None
    grace_minutes: PositiveInt = 60


class HourlySchedule(Schedule):
    cron: Cron = "0 * * * *"


class NightlySchedule(Schedule):
    cron: Cron = "30 2 * * *"
    grace_minutes: PositiveInt = 240


class FreshnessSchedule(Schedule):
    cron: Cron = "45 * * * *"


class Schedules(Section):
    hourly: HourlySchedule = HourlySchedule()
    nightly: NightlySchedule = NightlySchedule()
    source_freshness: FreshnessSchedule = FreshnessSchedule()


class Domain(Section):
    channels: list[str] = []
    slack_group: str | None = None


class Slack(Section):
    default_channel: str | None = None
    api_url: str = "https://slack.com/api/"


class CsvFormat(Section):
    encoding: Annotated[str, AfterValidator(_encoding)] = "utf-8"
    date_format: str | None = None
    timestamp_format: str | None = None
    decimal_separator: Literal[".", ","] = "."


class Source(Section):
    """Where a source's files land."""

    path: Location
    pattern: str = "*"
    load: Literal["append", "replace"] | None = None
    settle_seconds: Annotated[int, Field(ge=0)] = 5
    csv: CsvFormat = CsvFormat()

    @field_validator("load", mode="before")
    @classmethod
    def _yes_means_append(cls, given: Any) -> Any:
        return ("append" if given else None) if isinstance(given, bool) else given


class Settings(Section):
    project_dir: LocalPath | None = None
    profiles_dir: LocalPath | None = None
    target: str | None = None
    state_dir: LocalPath = Path(".dbt_obs")
    archive: Location | None = None
    timezone: Timezone = "UTC"
    schedules: Schedules = Schedules()
    domains: dict[str, Domain] = {}
    sources: dict[str, Source] = {}
    slack: Slack = Slack()
    lease_seconds: PositiveInt = 120
    lock_wait_seconds: Annotated[int, Field(ge=0)] = 20

    @field_validator("domains", mode="before")
    @classmethod
    def _domain_names(cls, given: Any) -> Any:
        if isinstance(given, list) and all(isinstance(name, str) for name in given):
            given = dict.fromkeys(given)
        if isinstance(given, dict) and (clash := given.keys() & set(CADENCES)):
            raise ValueError(f"{min(clash)!r} is a deployment tag, so it cannot be a domain.")
        return given

    @property
    def archive_location(self) -> str:
        return self.archive or str(self.state_dir / "archive")

    def timetable(self, job: str) -> Timetable:
        schedule: Schedule = getattr(self.schedules, job)
        return Timetable(schedule.cron, schedule.timezone or self.timezone, schedule.grace_minutes)

    @property
    def policy(self) -> Policy:
        return Policy(tuple(self.domains), {job: self.timetable(job) for job in (HOURLY, NIGHTLY)})


def settings_path(environ: Mapping[str, str] = os.environ) -> Path:
    return Path(environ.get(CONFIG_VARIABLE) or FILE_NAME).absolute()


def load_settings(path: Path | None = None, *, optional: bool = False) -> Settings:
    """Reads the settings. With `optional`, a folder with no settings file gets the defaults."""
    named = path is not None or bool(os.environ.get(CONFIG_VARIABLE))
    path = path or settings_path()
    if not path.exists():
        if optional and not named:
            return Settings()
        raise InputError(
            f"{path}: no such settings file. Run `dbt-obs init DBT_PROJECT_DIR`, "
            f"or name the file in {CONFIG_VARIABLE}."
        )
    try:
        given = yaml.load(path.read_bytes(), _NoRepeatedKeys)
        settings = Settings.model_validate(given, context={"folder": path.parent})
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise InputError(f"{path}, line {line}: not valid YAML: {error.problem}.") from None
    except yaml.YAMLError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path}: not valid YAML: {cause}. Save it as UTF-8.") from None
    except ValidationError as error:
        problems = (f"{path}: {_explain(problem)}" for problem in error.errors())
        raise InputError("\n".join(problems)) from None
    if settings.project_dir is None:
        raise InputError(f"{path}: project_dir is required: the folder with dbt_project.yml.")
    return settings


class _NoRepeatedKeys(yaml.SafeLoader):
    """YAML keeps the last of two equal keys, which would silently drop settings."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"{key.value!r} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _explain(problem: ErrorDetails) -> str:
    """Never repeats the value, which may be a secret in the wrong place."""
    where = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        *section, key = problem["loc"]
        return f"unknown setting {where!r}.{did_you_mean(str(key), _keys_at(section), cutoff=0)}"
    if problem["type"] in ("model_type", "dict_type"):
        return f"{where or 'the file'} must hold `key: value` lines."
    message = problem["msg"].removeprefix("Value error, ")
    if problem["input"] is None and problem["type"] == "string_type":
        message = 'is empty. Put a value that starts with # in quotes: "#name"'
    return f"{where}: {message.rstrip('.')}{'' if message.endswith('?') else '.'}"


def _keys_at(location: list[str | int]) -> list[str]:
    kind: Any = Settings
    for part in location:
        is_section = isinstance(kind, type) and issubclass(kind, Section)
        kind = kind.model_fields[part].annotation if is_section else get_args(kind)[-1]
    return list(kind.model_fields)
