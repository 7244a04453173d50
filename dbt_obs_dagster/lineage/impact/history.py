"""Reads from the marts what each node usually takes and costs."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from statistics import median

from dbt_obs_dagster.lineage.recorded import Scope
from dbt_obs_dagster.lineage.rules.impact.rebuild import Figures, History
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.store import read_store

# The last few builds of each node, with full refreshes apart.
_BUILDS = """select node_id, full_refresh, duration_s, cost from (
        select runs.node_id, attempts.full_refresh, runs.duration_s,
            case when costs.unknown_cost_count = 0 then costs.cost end as cost,
            row_number() over (
                partition by runs.node_id, attempts.full_refresh order by runs.reported_at desc
            ) as recency
        from fct_node_executions as runs
        inner join fct_invocations as attempts on runs.attempt_id = attempts.attempt_id
        left join fct_node_costs as costs
            on runs.attempt_id = costs.attempt_id and runs.node_id = costs.node_id
        where runs.status in ('success', 'pass', 'warn') and not runs.is_backfill
            and runs.project_name = ? and coalesce(runs.target_name, '') = ?
            and runs.reported_at >= ?
    ) as builds
    where recency <= 10"""
_USUAL = """select node_id, median_s from model_durations
    where project_name = ? and coalesce(target_name, '') = ?"""


def read_history(settings: Settings, scopes: list[Scope]) -> History:
    builds: dict[tuple[bool, str], list[Figures]] = defaultdict(list)
    medians: dict[str, float] = {}
    since = datetime.now(UTC) - timedelta(days=settings.advice.history_days)
    with read_store(settings).reader() as reader:
        for project, target in scopes:
            for node_id, is_full, *figures in reader.query(_BUILDS, [project, target or "", since])[
                1
            ]:
                builds[bool(is_full), node_id].append(Figures(*figures))
            medians |= dict(reader.query(_USUAL, [project, target or ""])[1])
    found: dict[bool, dict[str, Figures]] = {False: {}, True: {}}
    for (is_full, node_id), own in builds.items():
        known = (
            [value for value in values if value is not None] for values in zip(*own, strict=True)
        )
        found[is_full][node_id] = Figures(*(median(values) if values else None for values in known))
    # A model's usual time is the one that `why` and the report show.
    for node_id, seconds in medians.items():
        found[False][node_id] = found[False].get(node_id, Figures())._replace(seconds=seconds)
    return History(found[False], found[True], settings.costs.currency)
