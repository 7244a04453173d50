"""Reads from the marts what each node usually takes and costs."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from statistics import median

from msgspec import Struct

from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.lineage.rules.impact.rebuild import Figures, PastBuilds
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.marts.reading import latest, one_of, read_rows
from dbt_obs_dagster.store.marts.rows import UsualDuration
from dbt_obs_dagster.store.store import Reader, read_store

_OURS = "project_name = ? and coalesce(target_name, '') = ?"
# The last few builds of each node, with full refreshes apart.
_BUILDS = latest(
    10,
    "fct_node_executions",
    f"{_OURS} and reported_at >= ? and status in ('success', 'pass', 'warn') and not is_backfill",
    per="node_id, full_refresh",
    time="reported_at",
)


class _Build(Struct):
    attempt_id: str
    node_id: str
    full_refresh: bool
    duration_s: float | None


def read_past_builds(settings: Settings, scopes: list[ProjectTarget]) -> PastBuilds:
    builds: dict[tuple[bool, str], list[Figures]] = defaultdict(list)
    medians: dict[str, float] = {}
    since = datetime.now(UTC) - timedelta(days=settings.advice.history_days)
    with read_store(settings).reader() as reader:
        for project, target in scopes:
            ours = [project, target or ""]
            last = read_rows(reader, _Build, _BUILDS, [*ours, since])
            costs = _costs(reader, sorted({build.attempt_id for build in last}))
            for build in last:
                figures = Figures(build.duration_s, costs.get((build.attempt_id, build.node_id)))
                builds[build.full_refresh, build.node_id].append(figures)
            usual = read_rows(reader, UsualDuration, f"model_durations where {_OURS}", ours)
            medians |= {row.node_id: row.median_s for row in usual}
    found: dict[bool, dict[str, Figures]] = {False: {}, True: {}}
    for (is_full, node_id), own in builds.items():
        known = (
            [value for value in values if value is not None] for values in zip(*own, strict=True)
        )
        found[is_full][node_id] = Figures(*(median(values) if values else None for values in known))
    # A model's usual time is the one that `why` and the report show.
    for node_id, seconds in medians.items():
        found[False][node_id] = found[False].get(node_id, Figures())._replace(seconds=seconds)
    return PastBuilds(found[False], found[True], settings.costs.currency)


def _costs(reader: Reader, attempt_ids: list[str]) -> dict[tuple[str, str], float | None]:
    sql = f"""select attempt_id, node_id, cost from fct_node_costs
        where unknown_cost_count = 0 and {one_of("attempt_id", attempt_ids)}"""
    return {(row[0], row[1]): row[2] for row in reader.query(sql, attempt_ids)[1]}
