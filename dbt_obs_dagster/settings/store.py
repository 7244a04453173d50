"""Settings for the store."""

from pydantic import PositiveInt

from dbt_obs_dagster.settings.fields import Section


class StoreOptions(Section):
    # Another target of the same profile, such as one with a smaller warehouse or its own database.
    target: str | None = None
    # Keeps the store in a DuckDB file, whatever the profile's warehouse.
    local: bool = False
    connect_timeout_seconds: PositiveInt = 30
