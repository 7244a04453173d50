"""Counts the rows that a table's state does not: all of them now, and once by their age."""

from collections import Counter
from dataclasses import replace
from math import ceil

from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.monitors.rules.measurements import Past
from dbt_obs_dagster.monitors.scans.table import Table
from dbt_obs_dagster.warehouses.scans import OverBudgetError

ROWS = "volume and freshness"
_NEW_ROWS = "new rows"
# Long enough for the detector's weeks, and for the ends of three months.
_PAST_HOURS = 100 * 24
_NEARLY_A_DAY_S = 20 * 3600


def count_rows(table: Table) -> None:
    state = table.state
    if table.count is not None:
        return None
    # A view or a foreign table may take any time to count, and load another system.
    if not (state.is_estimate or table.scans.options.asks_for_rows(table.node) or table.measures):
        kind = "a view" if state.is_view else "a table with no count of its rows"
        return table.leave_out(ROWS, f"it is {kind}, and was not given `volume: true`")
    paused, rows = table.why_paused(ROWS), table.rows
    by_time = bool(rows.timestamp and (paused or rows.filter) and not state.is_view)
    if why := table.why_paused(_NEW_ROWS) if by_time else paused:
        return table.leave_out(ROWS, why)
    with table.trying(ROWS):
        count = _by_timestamp(table) if by_time else _all(table)
        table.scans.found.row_counts[table.node_id] = count
    return None


def _all(table: Table) -> int:
    [(count,)] = table.scan(f"select count(*) from {table.rows.source()}")
    if table.bookmark.counted:
        table.mark(counted=None)
    return int(count)


def _by_timestamp(table: Table) -> int:
    """Adds the new rows to the last count, where a filter or the budget forbids a whole one."""
    rows, estimate = table.rows, table.state.row_count
    after, count = table.bookmark.counted or (int(table.now) - 86400, None)
    had_room = table.scans.budget.is_mostly_left
    try:
        [(new, newest)] = table.scan(
            f"select count(*), max({rows.moment}) from {rows.source(after)}"
        )
    except OverBudgetError as error:
        if had_room:
            table.pause(_NEW_ROWS, table.cause(error))
        raise
    # Only the warehouse's estimate shows that rows were removed.
    if count is None or (estimate is not None and estimate < count / 2 and not new):
        count = max(estimate or 0, new)
    else:
        count += new
    table.mark(counted=(int(newest or after), int(count)))
    return int(count)


def read_past(table: Table) -> None:
    node_id, scans, options = table.node_id, table.scans, table.options
    results = scans.standing.results.get(node_id, ())
    has_learnt = any(r.unit == "rows added" and r.status != "learning" for r in results)
    if not (options.learn_from_past and (options.volume or options.freshness)) or has_learnt:
        return
    if not 0 < (table.count or 0) <= options.max_scan_rows:
        return
    if not (timestamp := table.timestamp) or scans.standing.pasts_read.get(node_id) == timestamp:
        return
    # Dates do not say how a day's rows come, which matters unless the looks are a day apart.
    is_daily = table.now - (table.last_look or table.now) > _NEARLY_A_DAY_S
    if table.bookmark.dates_only == timestamp and not is_daily:
        return
    past, had_room = Past(timestamp), scans.budget.is_mostly_left
    try:
        if table.rows.timestamp:
            past, has_times = _past(table, timestamp)
            if not (has_times or is_daily):
                table.mark(dates_only=timestamp)
                return
    except ObsError as error:
        # What there is no time for now is read after the next attempt.
        if isinstance(error, OverBudgetError) and not had_room:
            return
        why = table.cause(error)
        scans.warn(f"The past of {table.node.label} was not read from {timestamp}: {why}")
    # A past that cannot be read counts as read, so that it costs one try and no more.
    scans.found.pasts[node_id] = past


def _past(table: Table, timestamp: str) -> tuple[Past, bool]:
    """Also says whether it has times of day.

    The newest hours are read by the minute, which shows whether rows flow or come in loads.
    """
    rows, oldest = table.rows, 60 * _PAST_HOURS
    age = f"floor(({ceil(table.last_look or table.now)} - {rows.moment}) / 60)"
    midnight = replace(rows, timestamp=f"cast({rows.timestamp} as date)").moment
    has_time = f"case when {rows.moment} != {midnight} then 1 end"
    found = table.scan(
        f"""select case when age > {oldest} then {oldest} when age < {Past.MINUTES} then age
            else 60 * floor(age / 60) end, count(*), count(has_time)
        from (select {age} as age, {has_time} as has_time from {rows.source()}) as aged
        where age >= 0 group by 1"""
    )
    by_hour = Counter[int]()
    for minutes, count, _ in found:
        by_hour[int(minutes) // 60] += int(count)
    has_older_rows = bool(by_hour.pop(_PAST_HOURS, 0))
    newest = sorted(int(minutes) for minutes, *_ in found if minutes < Past.MINUTES)
    past = Past(timestamp, dict(by_hour), has_older_rows, newest, table.last_look)
    return past, not found or any(timed for *_, timed in found)
