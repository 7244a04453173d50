"""Makes the store ready for the commands that read it."""

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.cli.output import note
from dbt_obs_dagster.cli.state import recorded_settings
from dbt_obs_dagster.costs.collect import price_history
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.marts.build import ensure_marts
from dbt_obs_dagster.store.store import Store, store_warehouse
from dbt_obs_dagster.warehouses.duckdb.warehouse import DuckDb


def settings_for_reading() -> Settings:
    """Loads the settings, and upgrades a store that is a local file of an earlier release.

    A store in a warehouse may be production's, and is left to `record`.
    """
    settings = recorded_settings()
    file = store_warehouse(settings)
    if isinstance(file, DuckDb) and (store := Store(file)).is_from_earlier_release():
        note("The store is from an earlier release of dbt-obs. Bringing it up to date.")
        try:
            price_history(settings, Archive(settings), store)
            ensure_marts(settings, Archive(settings), store)
        except (ObsError, OSError) as error:
            note(f"Warning: {error}\n`dbt-obs record` does this, given the right to write.")
    return settings
