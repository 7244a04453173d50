"""Finds each model's latest known cost, and which of these have changed since last reported."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from msgspec import Struct

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.costs.pricing.stored import literal
from dbt_obs_dagster.costs.rules.spans import HOUR
from dbt_obs_dagster.costs.rules.totals import Total
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.store import ReadOnlyStore

_REPORTED = "latest_costs"
# Metering arrives well within this time, and after that a cost is final.
_RECENT = timedelta(hours=24)
# Every recording reads this. It is no view, because only a literal bound on each table's own time
# keeps a warehouse from reading the older rows.
_LATEST = """
with costs as (
    select attempt_id, node_id, sum(cost) as total_cost, sum(credits) as total_credits,
        sum(query_count) as total_count, sum(unknown_cost_count) as unknown_costs,
        sum(case when credits is null then query_count else 0 end) as unknown_credits,
        min(nullif(cost_method, 'no_warehouse')) as one_method,
        max(nullif(cost_method, 'no_warehouse')) as other_method
    from int_statement_costs
    where started_at >= {earlier}
    group by attempt_id, node_id
),
ranked as (
    select costs.*, attempts.dagster_run_id, results.duration_s,
        row_number() over (
            partition by results.node_id
            order by attempts.started_at desc, attempts.attempt_id desc, results.result_index desc
        ) as recency
    from raw_node_results as results
    inner join raw_attempts as attempts on results.attempt_id = attempts.attempt_id
    inner join costs on results.attempt_id = costs.attempt_id and results.node_id = costs.node_id
    where attempts.started_at >= {since} and attempts.dagster_run_id is not null
        and results.reported_at >= {earlier} and results.status = 'success'
        and results.resource_type in ('model', 'seed', 'snapshot')
        and (total_cost != 0 or total_credits != 0 or unknown_costs = 0 or unknown_credits = 0)
)
select * from ranked where recency = 1 order by node_id"""


class NodeCost(Struct, frozen=True):
    node_id: str
    attempt_id: str
    cost: float | None
    credits: float | None
    cost_method: str
    duration_s: float | None
    query_count: int
    unknown_cost_count: int
    dagster_run_id: str

    @property
    def figure(self) -> str:
        """The cost as text to compare.

        It is rounded, as warehouses add floats in no fixed order.
        """
        amounts = [None if a is None else f"{a:.9g}" for a in (self.cost, self.credits)]
        return f"{self.attempt_id} {self.cost_method} {amounts}"


def has_costs(settings: Settings, store: ReadOnlyStore) -> bool:
    return settings.costs.hourly_rate is not None or bool(store.adapter.history)


@contextmanager
def changed_costs(
    settings: Settings, archive: Archive, store: ReadOnlyStore, now: datetime
) -> Iterator[list[NodeCost]]:
    """Yields the costs that have changed.

    They count as reported once the block ends without error.
    """
    if not has_costs(settings, store):
        yield []
        return
    latest = latest_costs(store, now)
    figures = {cost.node_id: cost.figure for cost in latest}
    reported = archive.cursor(_REPORTED, dict[str, str]).get() or {}
    yield [cost for cost in latest if reported.get(cost.node_id) != cost.figure]
    if figures != reported:
        archive.cursor(_REPORTED, dict[str, str]).put(figures)


def latest_costs(store: ReadOnlyStore, now: datetime) -> list[NodeCost]:
    """Returns the latest cost of each model that Dagster built in the last 24 hours."""
    # The extra hour allows for a warehouse's clock.
    sql = _LATEST.format(since=literal(now - _RECENT), earlier=literal(now - _RECENT - HOUR))
    names, rows = store.query(sql)
    return [_node_cost(dict(zip(names, row, strict=True))) for row in rows]


def _node_cost(row: Mapping[str, Any]) -> NodeCost:
    sums = Total(
        cost=row["total_cost"],
        credits=row["total_credits"],
        query_count=int(row["total_count"]),
        unknown_cost_count=int(row["unknown_costs"]),
        unknown_credits_count=int(row["unknown_credits"]),
        methods=frozenset(filter(None, (row["one_method"], row["other_method"]))),
    )
    total = Total.of([sums])
    return NodeCost(
        node_id=row["node_id"],
        attempt_id=row["attempt_id"],
        cost=total.cost,
        credits=total.credits,
        cost_method=total.method or "",
        duration_s=row["duration_s"],
        query_count=total.query_count,
        unknown_cost_count=total.unknown_cost_count,
        dagster_run_id=row["dagster_run_id"],
    )
