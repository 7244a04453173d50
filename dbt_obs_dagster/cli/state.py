"""Loads the settings and checks the archive, for the commands that work on earlier records."""

from pathlib import Path
from typing import TYPE_CHECKING

from dbt_obs_dagster.cli.output import note
from dbt_obs_dagster.domain.errors import EmptyStoreError, ObsError

if TYPE_CHECKING:
    from dbt_obs_dagster.archive.health import ArchiveHealth
    from dbt_obs_dagster.settings import Settings


def recorded_settings() -> "Settings":
    """Loads the settings. With no settings file and no records it raises, and creates nothing."""
    from dbt_obs_dagster.settings import FILE_NAME, load_settings

    settings = load_settings(optional=True)
    if not (settings.project_dir or settings.archive or settings.state_dir.exists()):
        raise EmptyStoreError(
            f"{Path.cwd()}: nothing has been recorded yet, and there is no {FILE_NAME} here or in "
            "a folder above. Run `dbt-obs init DBT_PROJECT_DIR`, or `dbt-obs ingest TARGET_FOLDER`."
        )
    return settings


def settings_for_reading() -> "Settings":
    """Loads the settings, and upgrades a store that is a local file of an earlier release.

    A store in a warehouse may be production's, and is left to `record`.
    """
    from dbt_obs_dagster.store.store import Store, store_warehouse
    from dbt_obs_dagster.warehouses.duckdb.warehouse import DuckDb

    settings = recorded_settings()
    file = store_warehouse(settings)
    if isinstance(file, DuckDb) and (store := Store(file)).is_from_earlier_release():
        from dbt_obs_dagster.archive.archive import Archive
        from dbt_obs_dagster.costs.collect import price_history
        from dbt_obs_dagster.store.marts.build import ensure_marts

        note("The store is from an earlier release of dbt-obs. Bringing it up to date.")
        try:
            price_history(settings, Archive(settings), store)
            ensure_marts(settings, Archive(settings), store)
        except (ObsError, OSError) as error:
            note(f"Warning: {error}\n`dbt-obs record` does this, given the right to write.")
    return settings


def archive_health(settings: "Settings") -> "ArchiveHealth | None":
    """Returns the archive's health, or warns and returns None if it cannot be reached.

    That is only a warning, because the answers come from the store.
    """
    from dbt_obs_dagster.archive.archive import Archive
    from dbt_obs_dagster.archive.health import ArchiveHealth

    try:
        return ArchiveHealth.of(Archive(settings))
    except OSError as error:
        note(f"Warning: the store may lack some attempts. {error}")
        return None


def warn_of_archive(settings: "Settings") -> None:
    health = archive_health(settings)
    for warning in health.warnings() if health else ():
        note(warning)
