"""One validated `Settings`, built at the entry point and passed down."""

from dbt_obs_dagster.settings.reading import FILE_NAME, load_settings, settings_path, with_overrides
from dbt_obs_dagster.settings.schema import Settings
from dbt_obs_dagster.settings.sections.alerts import Slack
from dbt_obs_dagster.settings.sections.sources import CsvFormat, Source
from dbt_obs_dagster.settings.variables import (
    CONFIG_VARIABLE,
    HEARTBEAT_VARIABLE,
    TOKEN_VARIABLE,
    UI_VARIABLE,
    WEBHOOK_VARIABLE,
)

__all__ = [
    "CONFIG_VARIABLE",
    "FILE_NAME",
    "HEARTBEAT_VARIABLE",
    "TOKEN_VARIABLE",
    "UI_VARIABLE",
    "WEBHOOK_VARIABLE",
    "CsvFormat",
    "Settings",
    "Slack",
    "Source",
    "load_settings",
    "settings_path",
    "with_overrides",
]
