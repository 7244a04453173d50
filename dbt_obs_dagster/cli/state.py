"""Loads the settings and checks the archive, for the commands that work on earlier records."""

from pathlib import Path

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.health import ArchiveHealth
from dbt_obs_dagster.cli.output import note
from dbt_obs_dagster.domain.errors import EmptyStoreError
from dbt_obs_dagster.settings import FILE_NAME, Settings, load_settings


def recorded_settings() -> Settings:
    """Loads the settings. With no settings file and no records it raises, and creates nothing."""
    settings = load_settings(optional=True)
    if not (settings.project_dir or settings.archive or settings.state_dir.exists()):
        raise EmptyStoreError(
            f"{Path.cwd()}: nothing has been recorded yet, and there is no {FILE_NAME} here or in "
            "a folder above. Run `dbt-obs init DBT_PROJECT_DIR`, or `dbt-obs ingest TARGET_FOLDER`."
        )
    return settings


def archive_health(settings: Settings) -> ArchiveHealth | None:
    """Returns the archive's health, or warns and returns None if it cannot be reached.

    That is only a warning, because the answers come from the store.
    """
    try:
        return ArchiveHealth.of(Archive(settings))
    except OSError as error:
        note(f"Warning: the store may lack some attempts. {error}")
        return None


def warn_of_archive(settings: Settings) -> None:
    health = archive_health(settings)
    for warning in health.warnings() if health else ():
        note(warning)
