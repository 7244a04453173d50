"""Where a source's files land, and how they are read."""

from typing import Any, Literal

from pydantic import NonNegativeInt, field_validator

from dbt_obs_dagster.settings.fields import Encoding, Location, Section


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
