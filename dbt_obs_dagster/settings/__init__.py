"""One validated `Settings`, built at the entry point and passed down."""

from dbt_obs_dagster.settings.reading import FILE_NAME, load_settings, settings_path, with_overrides
from dbt_obs_dagster.settings.schema import Settings

__all__ = ["FILE_NAME", "Settings", "load_settings", "settings_path", "with_overrides"]
