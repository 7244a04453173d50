"""Settings for the store, and for how long things are kept."""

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


class Retention(Section):
    archive_days: Days | None = None
    store_days: Days | None = None

    @model_validator(mode="before")
    @classmethod
    def _a_number_is_for_both(cls, given: Any) -> Any:
        return dict.fromkeys(cls.model_fields, given) if isinstance(given, int | str) else given

    @property
    def keeps_everything(self) -> bool:
        return self.archive_days is None and self.store_days is None
