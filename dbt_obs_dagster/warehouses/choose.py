"""Finds the warehouse that a dbt profile names, and opens its tables or binds queries."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import TYPE_CHECKING

from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.warehouses.adapters import adapter_for
from dbt_obs_dagster.warehouses.facts import Adapter
from dbt_obs_dagster.warehouses.remote import RemoteWarehouse
from dbt_obs_dagster.warehouses.table_states import TableReader

if TYPE_CHECKING:
    from dbt_obs_dagster.warehouses.binding import Binder
    from dbt_obs_dagster.warehouses.stages import StageSchemas


def adapter_of(profile: Profile) -> Adapter:
    return adapter_for(profile.connection("type"))


def warehouse_of(profile: Profile, settings: Settings) -> RemoteWarehouse | None:
    """Returns the profile's remote warehouse, or None if dbt-obs cannot connect to one."""
    adapter, timeout_s = adapter_of(profile), settings.store.connect_timeout_seconds
    if adapter.warehouse is None:
        return None
    return adapter.warehouse()(profile, timeout_s, settings.resource(adapter.name))


@contextmanager
def table_reader(settings: Settings) -> Iterator[TableReader | None]:
    """Yields None if dbt-obs cannot open the profile's database."""
    profile = Profile.of(settings)
    if warehouse := warehouse_of(profile, settings):
        with warehouse.connect(read_only=True) as session:
            yield warehouse.tables(session)
    elif local_tables := adapter_of(profile).local_tables:
        with local_tables(profile) as reader:
            yield reader
    else:
        yield None


@contextmanager
def binder(settings: Settings) -> Iterator["Binder | None"]:
    """Yields None for an adapter that dbt-obs cannot connect to."""
    profile = Profile.of(settings)
    if not (load := adapter_of(profile).binder):
        yield None
        return
    warehouse = warehouse_of(profile, settings)
    with closing(load()(profile, warehouse) if warehouse else load()(profile)) as found:
        yield found


def stage_schemas(settings: Settings) -> "AbstractContextManager[StageSchemas]":
    profile = Profile.of(settings)
    adapter = adapter_of(profile)
    if not adapter.stages:
        raise ObsError(f"dbt-obs cannot connect to {adapter.name}, so it builds no stage there.")
    return adapter.stages().open(profile, warehouse_of(profile, settings))
