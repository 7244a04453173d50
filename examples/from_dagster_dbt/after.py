"""The same project on dbt-obs. Run it with `dagster dev -f after.py`."""

import dagster as dg
from team import HERE, ShopTranslator, team_definitions

from dbt_obs_dagster import build_definitions

defs = dg.Definitions.merge(
    team_definitions(),
    build_definitions(HERE / "dbt_obs.yml", translator=ShopTranslator()),
)
