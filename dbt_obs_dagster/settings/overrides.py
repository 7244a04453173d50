"""The variables that override how dbt is run. Only commands that run dbt read them."""

import os
from collections.abc import Mapping

from dbt_obs_dagster.domain.arguments import check_selection, positive
from dbt_obs_dagster.settings.schema import Settings


def with_overrides(settings: Settings, environ: Mapping[str, str] = os.environ) -> Settings:
    changes: dict[str, object] = {}
    for key, variable in (("threads", "DBT_THREADS"), ("batch_size", "DBT_BATCH_SIZE")):
        if value := environ.get(variable, "").strip():
            changes[key] = positive(variable, value)
    if selector := environ.get("DBT_SELECTOR", "").strip():
        check_selection("DBT_SELECTOR", selector)
        changes["selector"] = selector
    return settings.with_changes(changes)
