"""Makes the store ready for the commands that read it."""

from contextlib import suppress

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.cli.output import note
from dbt_obs_dagster.cli.state import recorded_settings
from dbt_obs_dagster.costs.collect import price_history
from dbt_obs_dagster.costs.rules.wakes import is_metered
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.load import load_pending
from dbt_obs_dagster.store.marts.build import ensure_marts
from dbt_obs_dagster.store.store import Store, open_store


def settings_for_reading() -> Settings:
    """Loads the settings, and first brings the store up to date where that has been put off."""
    settings = recorded_settings()
    if (store := open_store(settings)).is_from_earlier_release():
        note("The store is from an earlier release of dbt-obs. Bringing it up to date.")
        try:
            price_history(settings, Archive(settings), store)
            ensure_marts(settings, Archive(settings), store)
        except (ObsError, OSError) as error:
            note(f"Warning: {error}\n`dbt-obs record` does this, given the right to write.")
    if is_metered(store.kind):
        _load_what_waits(settings, store)
    return settings


def _load_what_waits(settings: Settings, store: Store) -> None:
    """An attempt that never reached the warehouse waits for a wake, and this command causes one."""
    # A reader that may not write is told afterwards that the store lacks some attempts.
    with suppress(ObsError, OSError):
        archive = Archive(settings)
        if archive.waiting(archive.to_load):
            load_pending(archive, store)
