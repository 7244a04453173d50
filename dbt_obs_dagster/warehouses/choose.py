"""Finds the warehouse that a dbt profile names."""

from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.warehouses.bigquery.warehouse import BigQuery
from dbt_obs_dagster.warehouses.postgres.warehouse import Postgres
from dbt_obs_dagster.warehouses.remote import RemoteWarehouse
from dbt_obs_dagster.warehouses.snowflake.warehouse import Snowflake

_BY_KIND: dict[str, type[RemoteWarehouse]] = {w.kind: w for w in (BigQuery, Postgres, Snowflake)}


def warehouse_of(profile: Profile, settings: Settings) -> RemoteWarehouse | None:
    """Returns the profile's remote warehouse, or None if its adapter is not one of these."""
    found = _BY_KIND.get(profile.connection("type") or "")
    timeout_s = settings.store.connect_timeout_seconds
    return found(profile, timeout_s, settings.resource(found.kind)) if found else None
