"""What reuse saved and could save in each period, for `assets/reuse.js`."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from dbt_obs_dagster.answers.report.data.target import TargetData
from dbt_obs_dagster.answers.report.periods import Choice
from dbt_obs_dagster.answers.report.rows import Json, ReuseRow, short, table, written
from dbt_obs_dagster.costs.rules.savings import (
    Saving,
    Sum,
    dearest_obstacles,
    savings_by_node,
    summary,
)
from dbt_obs_dagster.costs.spending import read_decisions
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.store.marts.rows import scope_of
from dbt_obs_dagster.store.store import Reader


def reuse_views(
    reader: Reader,
    scopes: Mapping[ProjectTarget, TargetData],
    choices: Sequence[Choice],
    now: datetime,
    currency: str,
) -> dict[ProjectTarget, list[Json]]:
    """Periods that are cut short at the same day share a view."""
    starts = sorted({choice.cost_start for choice in choices}, reverse=True)
    decided = read_decisions(reader, starts, now)
    views: dict[ProjectTarget, list[Json]] = {key: [] for key in scopes}
    for key, scope in scopes.items():
        for place, start in enumerate(starts):
            if own := [d for d in decided if scope_of(d) == key and d.period <= place]:
                savings = savings_by_node(own)
                views[key].append(
                    {
                        "periods": [c.name for c in choices if c.cost_start == start],
                        "summary": summary(own, currency),
                        "saved": _rows(scope, ((s, s.saved) for s in savings)),
                        "needless": _rows(scope, ((s, s.needless) for s in savings)),
                        "needed": _rows(scope, ((s, s.needed) for s in dearest_obstacles(savings))),
                    }
                )
    return views


def _rows(scope: TargetData, sums: Iterable[tuple[Saving, Sum]]) -> Json:
    rows = (
        ReuseRow(
            scope.place(saving.node_id),
            own.runs,
            short(own.seconds),
            short(own.cost),
            written(own.cost),
            scope.texts.add(saving.obstacle) if own is saving.needed else None,
        )
        for saving, own in sorted(sums, key=lambda pair: pair[1].size, reverse=True)
        if own.runs
    )
    return table(ReuseRow, rows)
