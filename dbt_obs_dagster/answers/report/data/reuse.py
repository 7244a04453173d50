"""What reuse saved and could save in each period, for `assets/reuse.js`."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from dbt_obs_dagster.answers.report.data.target import TargetData
from dbt_obs_dagster.answers.report.periods import PERIODS
from dbt_obs_dagster.answers.report.rows import Json, short
from dbt_obs_dagster.costs.rules.savings import (
    Saving,
    Sum,
    dearest_obstacles,
    savings_by_node,
    summary,
)
from dbt_obs_dagster.costs.spending import read_decisions
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.domain.text import amount
from dbt_obs_dagster.store.marts.rows import scope_of
from dbt_obs_dagster.store.store import Reader

# Each list of each period has this many models, which keeps the file small.
_LISTED = 50


def add_reuse(
    reader: Reader,
    scopes: Mapping[ProjectTarget, TargetData],
    starts: Sequence[datetime],
    now: datetime,
    currency: str,
) -> dict[ProjectTarget, Json]:
    """Puts the figures on the nodes, and returns each scope's summary for each period."""
    decided = read_decisions(reader, starts, now)
    summaries: dict[ProjectTarget, Json] = {key: {} for key in scopes}
    for key, scope in scopes.items():
        for place, period in enumerate(PERIODS):
            if not (own := [d for d in decided if scope_of(d) == key and d.period <= place]):
                continue
            summaries[key][period] = summary(own, currency)
            savings = savings_by_node(own)
            for saving in [*savings[:_LISTED], *dearest_obstacles(savings)[:_LISTED]]:
                scope.node(saving.node_id).setdefault("reuse", {})[period] = _figures(saving)
    return summaries


def _figures(saving: Saving) -> Json:
    sums = {"saved": saving.saved, "needless": saving.needless, "needed": saving.needed}
    return {name: _sum(own) for name, own in sums.items() if own.runs} | {
        "obstacle": saving.obstacle
    }


def _sum(own: Sum) -> Json:
    text = None if own.cost is None else amount(own.cost)
    return {
        "runs": own.runs,
        "seconds": short(own.seconds),
        "cost": short(own.cost),
        "costText": text,
    }
