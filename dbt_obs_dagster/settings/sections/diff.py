"""The limits of `impact --diff`, and what it may build although that cannot be shown to be safe."""

from pydantic import Field, PositiveFloat

from dbt_obs_dagster.settings.fields import Section
from dbt_obs_dagster.settings.sections.reuse import Selections


class Diff(Section):
    # In `costs.currency`.
    max_cost: PositiveFloat = 5
    max_minutes: PositiveFloat = 30
    # The nodes that write only their own table once their hooks are left out.
    vouch_for: Selections = Field(default_factory=list)
