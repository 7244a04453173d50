"""Reads from the marts what statements cost, in groups that `rules.totals` adds up further."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from dbt_obs_dagster.costs.rules.totals import Total, Use, totals_by
from dbt_obs_dagster.store.store import Reader

_SQL = """with statements as (
        select queries.*, cast(queries.started_at as date) as cost_date,
            case {periods} end as period_place
        from fct_queries as queries
        where queries.started_at >= ? and queries.started_at <= ? {conditions}
    )
    select sum(cost) as total_cost, sum(credits) as total_credits, sum(execution_s) as total_s,
        sum(slot_ms) as total_slot_ms, sum(bytes_billed) as total_billed,
        sum(query_count) as total_count, sum(unknown_cost_count) as unknown_costs,
        sum(case when credits is null then query_count else 0 end) as unknown_credits,
        cost_method, period_place, used_by, {columns}
    from statements
    group by cost_method, period_place, used_by, {columns}"""


def read_spending(
    reader: Reader,
    columns: Sequence[str],
    starts: Sequence[datetime],
    end: datetime,
    only: Mapping[str, str | None] | None = None,
) -> dict[Use, Total]:
    """Totals for each period and each value of `columns`, which are fields of `Use`.

    `starts` are the periods' starts, the latest first. `only` gives values that columns must have.
    """
    required = {column: value for column, value in (only or {}).items() if value}
    sql = _SQL.format(
        periods=" ".join(f"when queries.started_at >= ? then {n}" for n in range(len(starts))),
        conditions="".join(f" and queries.{column} = ?" for column in required),
        columns=", ".join(columns),
    )
    by_method = {}
    for row in reader.query(sql, [*starts, starts[-1], end, *required.values()])[1]:
        cost, credits, seconds, slot_ms, billed, *counts = row[:8]
        method, period, used_by, *values = row[8:]
        use = Use(period, used_by, **dict(zip(columns, values, strict=True)))
        count, unknown_costs, unknown_credits = map(int, counts)
        by_method[use, method] = Total(
            cost=cost,
            credits=credits,
            execution_s=seconds,
            slot_ms=slot_ms,
            bytes_billed=billed,
            query_count=count,
            unknown_cost_count=unknown_costs,
            unknown_credits_count=unknown_credits,
            methods=frozenset([method] if method else []),
        )
    return totals_by(by_method, lambda key: key[0])
