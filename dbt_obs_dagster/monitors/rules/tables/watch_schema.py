"""The schema monitor of one read."""

from collections.abc import Iterator
from datetime import timedelta

from msgspec import structs

from dbt_obs_dagster.monitors.rules.results import NOW_USUAL, Result
from dbt_obs_dagster.monitors.rules.tables.schema import column_changes
from dbt_obs_dagster.monitors.rules.tables.watch import Watch
from dbt_obs_dagster.monitors.rules.verdicts import Verdict

# After this long, a lost column is taken as the way things are.
SCHEMA_SETTLES = timedelta(days=7)


def watch_schema(watch: Watch) -> Iterator[Result]:
    read, history = watch.read, watch.history
    before, now = history.columns, {c.name: c.data_type or "?" for c in read.state.columns}
    # A model's table may be missing because its build failed, which has an alert of its own.
    if not now and (read.state.exists or not read.node.is_source or not before):
        return
    changes = column_changes(before, now) if before and now else []
    harmful = [change for change in changes if not change.is_harmless(read.dialect)]
    lost = [change for change in harmful if not read.is_edited(change)]
    intact = Verdict(len(before) - len(lost), len(before), len(before))
    found = []
    for change in changes:
        is_lost, detail = change in lost, change.words
        if change in harmful and not is_lost:
            detail += ", after an edit"
            history.edits = history.edits | {change.name.lower(): read.state.read_at.timestamp()}
        verdict = intact if is_lost else structs.replace(intact, value=len(before))
        found.append(watch.result("schema", verdict, change.name, unit="columns", detail=detail))
    if not now:
        gone = Verdict(0, len(before), len(before))
        found = [watch.result("schema", gone, unit="columns", detail="no longer exists")]
    elif not found:
        verdict = intact if before else Verdict(len(now))
        found = [watch.result("schema", verdict, unit="columns")]

    history.columns = (now or before) | {c.name: before[c.name] for c in lost}
    for key in [k for k in watch.standing if k[1] == "schema" and k not in {r.key for r in found}]:
        if (last := watch.standing.pop(key)).is_anomaly:
            words = f"has the column {key[2]} as before" if key[2] else "exists again"
            watch.ended.append((last, words if now else None))
    for result in found:
        since = watch.standing[result.key].since if result.key in watch.standing else None
        if result.is_anomaly and since and result.measured_at - since >= SCHEMA_SETTLES:
            history.columns = expecting(history.columns, result.column_name, now)
            result = structs.replace(result, status="pass", expected_low=result.value)
            yield watch.settle(result, f"{result.found}. {NOW_USUAL}")
        else:
            yield watch.settle(result)
    history.seen_columns = now if history.columns != now else {}


def expecting(expected: dict[str, str], column: str | None, seen: dict[str, str]) -> dict[str, str]:
    """The expected columns, once the change to one of them, or to all, is taken as right."""
    if column is None:
        return dict(seen)
    kept = {name: kind for name, kind in expected.items() if name != column}
    return kept | ({column: seen[column]} if column in seen else {})
