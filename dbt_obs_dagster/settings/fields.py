"""The kinds of value that settings hold."""

import codecs
import os
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from dbt_obs_dagster.domain.errors import InputError, check_selection, did_you_mean, positive

_CRON_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
}


def beside_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    try:
        return (folder / path.expanduser()).resolve()
    except RuntimeError as error:
        # The path names the home folder of an unknown user, or is a loop of links.
        raise ValueError(f"the path cannot be followed: {error}") from None


def _folder_or_url(location: str, info: ValidationInfo) -> str:
    return location if "://" in location else str(beside_file(Path(location), info))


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


def _slack_id(given: str) -> str:
    slack_id = re.sub(r"^<(@|!subteam\^)|(\|.*)?>$", "", given.strip())
    if not re.fullmatch(r"[SUW][A-Z0-9_]+", slack_id):
        raise ValueError("Slack mentions by id, such as S0123ABCD; a name would notify nobody")
    return slack_id


def _http_url(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s<>|]+", url):
        raise ValueError("it must be a URL that starts with http:// or https://")
    return url


def _one_or_many(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


def _selection(selection: str) -> str:
    try:
        check_selection("it", selection)
    except InputError as error:
        raise ValueError(str(error)) from None
    return selection


def _count(given: Any) -> int:
    try:
        return positive("it", given)
    except InputError as error:
        raise ValueError(str(error)) from None


OneOrMany = BeforeValidator(_one_or_many)
Count = Annotated[int, BeforeValidator(_count)]
DbtSelection = Annotated[str, AfterValidator(_selection)]
SlackId = Annotated[str, AfterValidator(_slack_id)]
HttpUrl = Annotated[str, AfterValidator(_http_url)]
Encoding = Annotated[str, AfterValidator(_encoding)]
LocalPath = Annotated[Path, AfterValidator(beside_file)]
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
        """Gives a key with no value its default. YAML reads such a key as null."""
        if isinstance(given, dict):
            return {k: v for k, v in given.items() if v is not None or k not in cls.typed_keys()}
        return {} if given is None else given

    @classmethod
    def typed_keys(cls) -> list[str]:
        """The keys as they are typed in the file."""
        return [field.alias or name for name, field in cls.model_fields.items()]


def _program(given: str, info: ValidationInfo) -> str:
    """Resolves a path against the settings file's folder. A bare name is left for PATH."""
    if os.sep not in given:
        return given
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    # Links are kept, because a version manager's shim looks at the name that it was called by.
    return os.path.abspath(folder / os.path.expanduser(given))  # noqa: PTH100, PTH111


Executable = Annotated[str, Field(min_length=1), AfterValidator(_program)]
