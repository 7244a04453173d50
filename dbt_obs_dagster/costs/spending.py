"""Reads from the marts what statements cost and what reuse saved, for `rules` to add up further."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from dbt_obs_dagster.costs.rules.savings import Decided
from dbt_obs_dagster.costs.rules.totals import Total, Use, totals_by
from dbt_obs_dagster.store.marts.reading import read_sums
from dbt_obs_dagster.store.store import Reader

_KEYS = {
    "cost_date": "cast(started_at as date)",
    "is_for_audit": "case when matched_by = 'audit' then 1 else 0 end",
}
# In the order of the fields of `Total`.
_SUMS = (
    *(f"sum({name})" for name in ("cost", "credits", "execution_s", "slot_ms", "bytes_billed")),
    "sum(query_count)",
    "sum(unknown_cost_count)",
    "sum(case when credits is null then query_count else 0 end)",
)


def read_spending(
    reader: Reader,
    columns: Sequence[str],
    starts: Sequence[datetime],
    end: datetime,
    only: Mapping[str, str | None] | None = None,
    apart: Sequence[str] = (),
) -> dict[Use, Total]:
    """Totals for each period and each value of `columns`, which are fields of `Use`.

    The other arguments are those of `read_sums`.
    """
    rows = read_sums(
        reader,
        "fct_queries",
        ["cost_method", "used_by", *(_KEYS.get(name, name) for name in columns)],
        _SUMS,
        time="started_at",
        starts=starts,
        end=end,
        only=only,
        apart=[_KEYS.get(name, name) for name in apart],
    )
    by_method = {}
    for period, method, used_by, *values in rows:
        use = Use(period, used_by, **dict(zip(columns, values, strict=False)))
        cost, credits, seconds, slot_ms, billed, *counts = values[len(columns) :]
        count, unknown_costs, unknown_credits = map(int, counts)
        methods = frozenset([method] if method else [])
        by_method[use, method] = Total(
            cost, credits, seconds, slot_ms, billed, count, unknown_costs, unknown_credits, methods
        )
    return totals_by(by_method, lambda key: key[0])


def read_decisions(
    reader: Reader,
    starts: Sequence[datetime],
    end: datetime,
    only: Mapping[str, str | None] | None = None,
) -> list[Decided]:
    seconds, cost = "coalesce(saved_s, duration_s)", "coalesce(saved_cost, cost)"
    obstacle = "case when not reusable then reason end"
    unknown_costs = f"count(case when {cost} is null then {seconds} end)"
    rows = read_sums(
        reader,
        "fct_reuse_decisions",
        ["project_name", "target_name", "node_id", "reusable", "reused", obstacle],
        ["count(*)", unknown_costs, f"sum({seconds})", f"sum({cost})"],
        time="attempt_started_at",
        starts=starts,
        end=end,
        only=only,
        # This bound leaves nothing out, and lets a database skip the blocks of older results.
        where="reported_at >= ?",
        values=[starts[-1] - timedelta(days=1)],
    )
    return [Decided(*row) for row in rows]
