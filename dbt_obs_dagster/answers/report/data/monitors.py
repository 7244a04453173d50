"""The monitors' series and the samples of failing rows, for `assets/monitors.js`."""

import json
from collections import defaultdict
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from dbt_obs_dagster.answers.on_call import OnCallLookup, muted_until
from dbt_obs_dagster.answers.report.data.target import TargetData
from dbt_obs_dagster.answers.report.rows import Json, seconds
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.monitors.listing import Listed
from dbt_obs_dagster.monitors.rules.results import Result, Standing
from dbt_obs_dagster.monitors.stored import standings
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.marts.reading import latest, one_of
from dbt_obs_dagster.store.marts.rows import TargetHealth
from dbt_obs_dagster.store.store import Reader

# The series share this many points, and each gets a number between the other two.
_ALL_POINTS = 80_000
_LEAST_POINTS, _MOST_POINTS = 14, 400
_MOST_SAMPLED_ROWS = 5_000
_STATUSES = ("learning", "pass", "anomaly")
_SERIES = "project_name, target_name, node_id, monitor, column_name"
_SAMPLES = """select project_name, target_name, node_id, attempt_id, row_json from fct_failing_rows
    where {attempts} order by place limit {rows}"""


def add_monitors(
    settings: Settings,
    reader: Reader,
    scopes: Mapping[ProjectTarget, TargetData],
    alerts: OnCallLookup | None,
) -> None:
    """Where each monitor stands comes from the archive, as it does for `status`."""
    try:
        found = [own for own in standings(Archive(settings)) if own.scope in scopes]
    except OSError:
        found = []
    for own in found:
        for node_id, gaps in own.gaps.items():
            scopes[own.scope].node(node_id)["notWatched"] = [[gap.what, gap.why] for gap in gaps]
    results = [(own, r) for own in found for some in own.results.values() for r in some]
    if not results:
        return
    # A table has dozens of value monitors, so only those with a recent anomaly get a chart.
    troubled = {e.anomaly.key for own in found for e in own.endings}
    charted = [r for _, r in results if not r.is_of_values or r.is_anomaly or r.key in troubled]
    series, keys = _series(reader, charted), {result.key for result in charted}
    for own, result in results:
        node = scopes[own.scope].node(result.node_id)
        if result.key in keys:
            # A chart has one unit, and a table's volume changes its unit once it is seen to grow.
            points = series.get((*own.scope, *result.key, result.unit), [])
            node.setdefault("monitors", []).append(
                _monitor(own, result, alerts) | {"points": points}
            )
        else:
            column = node.setdefault("values", {}).setdefault(result.column_name or "", {})
            column[result.monitor] = None if result.status == "learning" else _short(result.value)


def _series(reader: Reader, results: list[Result]) -> dict[tuple[Any, ...], list[list[Any]]]:
    if not (results := [result for result in results if result.monitor != "schema"]):
        return {}
    points = min(max(_ALL_POINTS // len(results), _LEAST_POINTS), _MOST_POINTS)
    newest = max(result.measured_at for result in results).replace(tzinfo=None)
    since = newest - timedelta(days=min(points, 42))
    plain = sorted({result.monitor for result in results if not result.is_of_values})
    nodes = sorted({result.node_id for result in results if result.is_of_values})
    chosen = [one_of(name, some) for name, some in (("monitor", plain), ("node_id", nodes)) if some]
    recent = f"attempt_finished_at >= ? and monitor != 'schema' and ({' or '.join(chosen)})"
    sql = f"""select {_SERIES}, unit, measured_at, value, expected_low, expected_high, status
        from {latest(points, "fct_monitor_results", recent, per=_SERIES, time="measured_at")}
        order by measured_at"""
    series = defaultdict(list)
    for *key, at, value, low, high, status in reader.query(sql, [since, *plain, *nodes])[1]:
        figures = [None if f is None else _short(f) for f in (value, low, high)]
        series[tuple(key)].append([seconds(at), *figures, _STATUSES.index(status)])
    return series


def _short(figure: float) -> float:
    return round(figure) if abs(figure) >= 1000 or figure % 1 == 0 else float(f"{figure:.4g}")


def _monitor(standing: Standing, result: Result, alerts: OnCallLookup | None) -> Json:
    shown: Json = {"title": result.title, "unit": result.unit, "status": result.status}
    if result.is_anomaly:
        shown |= {"since": seconds(result.since), "cause": Listed(standing, result).cause}
        told = alerts.about(standing.scope, result.node_id, result.kind) if alerts else []
        shown["mutedUntil"] = seconds(muted_until(told))
    return shown | {"words": result.words, "isRate": result.is_a_share}


def add_failing_rows(
    settings: Settings,
    reader: Reader,
    targets: list[TargetHealth],
    scopes: Mapping[ProjectTarget, TargetData],
) -> None:
    """Adds the sample of each test whose last run failed or warned."""
    failing = {
        (*target.scope, row.node_id, row.last_attempt_id)
        for target in targets
        for row in target.health.values()
        if row.resource_type == "test" and row.last_status in ("fail", "warn")
    }
    if not (failing and any(own.failing_rows.keep for own in settings.projects or [settings])):
        return
    ids = sorted({attempt_id for *_, attempt_id in failing if attempt_id})
    sql = _SAMPLES.format(attempts=one_of("attempt_id", ids), rows=_MOST_SAMPLED_ROWS)
    for project, target, node_id, attempt_id, text in reader.query(sql, ids)[1]:
        if (project, target, node_id, attempt_id) in failing:
            row = json.loads(text)
            blank = {"columns": list(row), "rows": []}
            sample = scopes[project, target].node(node_id).setdefault("sample", blank)
            # As text, since the page would round a long id.
            sample["rows"].append([None if cell is None else str(cell) for cell in row.values()])
