"""Settings for the store."""

from dbt_obs_dagster.settings.fields import Section


class StoreOptions(Section):
    pass
