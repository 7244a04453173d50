"""Finds each model's latest known cost, and which of these have changed since last reported."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from msgspec import Struct

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.costs.history.sources import has_history
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.store import Store

_REPORTED = "latest_costs"
# Metering arrives well within this time, and after that a cost is final.
_RECENT = timedelta(hours=24)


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


@contextmanager
def changed_costs(
    settings: Settings, archive: Archive, store: Store, now: datetime
) -> Iterator[list[NodeCost]]:
    """Yields the costs that have changed.

    They count as reported once the block ends without error.
    """
    if settings.costs.hourly_rate is None and not has_history(store):
        yield []
        return
    latest = latest_costs(store, now)
    figures = {cost.node_id: cost.figure for cost in latest}
    reported = archive.cursors.get(_REPORTED, dict[str, str]) or {}
    yield [cost for cost in latest if reported.get(cost.node_id) != cost.figure]
    if figures != reported:
        archive.cursors.put(_REPORTED, figures)


def latest_costs(store: Store, now: datetime) -> list[NodeCost]:
    """Returns the latest cost of each model that Dagster built in the last 24 hours."""
    sql = """select node_id, attempt_id, cost, credits, cost_method, duration_s, query_count,
            unknown_cost_count, dagster_run_id
        from int_latest_costs where attempt_started_at >= ? order by node_id"""
    return [NodeCost(*row) for row in store.query(sql, [now - _RECENT])[1]]
