"""Each model's latest known cost, told only when it has changed."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from msgspec import Struct

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.warehouses.history import has_history
from dbt_obs_dagster.warehouses.store import Store

_TOLD = "latest_costs"
# Metering is in well before this, and then a figure is final.
_RECENT = timedelta(hours=24)
_MOST_ATTEMPTS = 500


class NodeCost(Struct, frozen=True):
    node_id: str
    attempt_id: str
    cost: float | None
    credits: float | None
    cost_method: str
    duration_s: float | None
    query_count: int
    dagster_run_id: str

    @property
    def figure(self) -> str:
        """Rounded, because a warehouse adds floats in no fixed order."""
        amounts = [None if a is None else f"{a:.9g}" for a in (self.cost, self.credits)]
        return f"{self.attempt_id} {self.cost_method} {amounts}"


@contextmanager
def changed_costs(
    settings: Settings, archive: Archive, store: Store, now: datetime
) -> Iterator[list[NodeCost]]:
    """They count as told once the block has ended well."""
    if settings.costs.hourly_rate is None and not has_history(store):
        yield []
        return
    latest = _latest(store, now)
    figures = {cost.node_id: cost.figure for cost in latest}
    told = archive.cursors.get(_TOLD, dict[str, str]) or {}
    yield [cost for cost in latest if told.get(cost.node_id) != cost.figure]
    if figures != told:
        archive.cursors.put(_TOLD, figures)


def _latest(store: Store, now: datetime) -> list[NodeCost]:
    sql = f"""select attempt_id, dagster_run_id from fct_invocations
        where dagster_run_id is not null and finished_at >= ?
        order by finished_at desc limit {_MOST_ATTEMPTS}"""
    runs: dict[str, str] = {}
    for attempt_id, run_id in store.query(sql, [(now - _RECENT).replace(tzinfo=None)])[1]:
        runs[attempt_id] = run_id
    if not runs:
        return []
    # Naming the attempts lets the database leave the rest of history unread.
    sql = f"""select node_id, attempt_id, cost, credits, cost_method, duration_s, query_count
        from (
            select costs.*,
                row_number() over (partition by node_id order by attempt_started_at desc) as recency
            from fct_node_costs as costs
            where attempt_id in ({", ".join("?" * len(runs))})
                and resource_type in ('model', 'seed', 'snapshot') and status = 'success'
                and coalesce(cost, credits) is not null
        ) as ranked
        where recency = 1 order by node_id"""
    return [NodeCost(*(*row, runs[row[1]])) for row in store.query(sql, list(runs))[1]]
