"""Loads the settings and checks the archive, for the commands."""

from pathlib import Path

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.health import ArchiveHealth
from dbt_obs_dagster.cli.output import note
from dbt_obs_dagster.domain.errors import EmptyStoreError
from dbt_obs_dagster.settings import FILE_NAME, Settings, load_settings, with_overrides
from dbt_obs_dagster.settings.projects import require_projects


def recorded_settings() -> Settings:
    """Loads the settings. With no settings file and no records it raises, and creates nothing."""
    settings = load_settings(optional=True)
    if not (settings.project_dir or settings.archive or settings.state_dir.exists()):
        raise EmptyStoreError(
            f"{Path.cwd()}: nothing has been recorded yet, and there is no {FILE_NAME} here or in "
            "a folder above. Run `dbt-obs init DBT_PROJECT_DIR`, or `dbt-obs ingest TARGET_FOLDER`."
        )
    return settings


def project_settings() -> Settings:
    """Loads the settings for a command that needs a dbt project."""
    settings = with_overrides(load_settings())
    require_projects(settings)
    return settings


def warn_of_archive(settings: Settings) -> None:
    """An archive that cannot be reached is only a warning, for a command that reads the store."""
    try:
        warnings = ArchiveHealth.of(Archive(settings)).warnings()
    except OSError as error:
        warnings = [f"Warning: the store may lack some attempts. {error}"]
    for warning in warnings:
        note(warning)
