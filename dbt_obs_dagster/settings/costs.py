"""Settings for costs."""

from dbt_obs_dagster.settings.fields import Section


class Costs(Section):
    pass
