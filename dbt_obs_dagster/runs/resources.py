"""The names under which leases hold what an attempt writes."""

from collections.abc import Iterable

from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile


def database_resource(settings: Settings) -> str:
    """DuckDB has one writer, so whoever writes to it holds the whole database."""
    return "database"


def table_resources(settings: Settings, node_ids: Iterable[str]) -> frozenset[str]:
    profile = Profile.of(settings)
    if profile.connection("type") == "duckdb":
        return frozenset({database_resource(settings)})
    return frozenset(f"{profile.target_name}:{node}" for node in node_ids)
