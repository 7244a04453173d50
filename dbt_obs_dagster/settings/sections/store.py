"""Settings for the store, and for how long things are kept."""

from datetime import UTC, datetime, time, timedelta
from typing import Annotated, Any

from pydantic import Field, PositiveInt, model_validator

from dbt_obs_dagster.settings.fields import Count, Section

Days = Annotated[Count, Field(le=36_500)]


class StoreOptions(Section):
    # Another target of the same profile, such as one with a smaller warehouse or its own database.
    target: str | None = None
    # Keeps the store in a DuckDB file, whatever the profile's warehouse.
    local: bool = False
    connect_timeout_seconds: PositiveInt = 30
    # For this long after a run, Snowflake or BigQuery is taken to be awake, and `record` may start.
    awake_seconds: PositiveInt = 180


class Retention(Section):
    archive_days: Days | None = None
    store_days: Days | None = None
    dagster_days: Days | None = None

    @model_validator(mode="before")
    @classmethod
    def _a_number_is_for_all(cls, given: Any) -> Any:
        return dict.fromkeys(cls.model_fields, given) if isinstance(given, int | str) else given

    @property
    def keeps_everything(self) -> bool:
        """Whether the archive and the store keep everything."""
        return self.archive_days is None and self.store_days is None


def retention_start(now: datetime, days: int | None) -> datetime | None:
    """Returns the start of the retention: a midnight, so that no day's costs are left in part."""
    if days is None:
        return None
    return datetime.combine(now.astimezone(UTC).date() - timedelta(days=days), time.min, UTC)
