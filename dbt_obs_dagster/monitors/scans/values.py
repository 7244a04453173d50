"""Measures a table's values: its new rows if it has a timestamp, and else all of them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from dbt_obs_dagster.domain.errors import DeniedError, ObsError
from dbt_obs_dagster.domain.project.graph import Column
from dbt_obs_dagster.domain.text import digest, listed
from dbt_obs_dagster.monitors.rules.values.figures import ENOUGH_ROWS, Slice, Values
from dbt_obs_dagster.monitors.rules.values.query import (
    Bounds,
    Measured,
    Query,
    has_a_level,
    has_distinct_values,
)
from dbt_obs_dagster.monitors.rules.values.usual import DAY, DAYS_KEPT
from dbt_obs_dagster.monitors.scans.table import MASKED, Table
from dbt_obs_dagster.warehouses.session import StatementError

_VALUES, _BY_TIME = "values", "its new rows apart from the others"
_MOST_COLUMNS = 50
# More rows than this are sampled, and a table's past is cut short at about ten times as many.
_MOST_ROWS = 200_000
_MOST_PAST_ROWS = 2_000_000
_REFUSALS = (StatementError, DeniedError)


def measure_values(table: Table) -> None:
    found = table.scans.found
    found.values[table.node_id] = None
    if why := table.why_paused(_VALUES):
        return table.leave_out(_VALUES, why)
    with table.trying(_VALUES):
        if table.require_size():
            found.values[table.node_id] = _measure(table)
    if masked := table.bookmark.masked:
        table.leave_out(f"the level of {listed(masked, 3)}", MASKED)
    for what in table.bookmark.paused:
        if (what == _BY_TIME or what.startswith(_column(""))) and (why := table.why_paused(what)):
            table.leave_out(what, why)
    return None


def _measure(table: Table) -> Values | None:
    rows = replace(table.rows, timestamp=None) if table.why_paused(_BY_TIME) else table.rows
    chosen, run = _chosen(table), table.scans.run
    # The last two decide what is sensitive.
    about = (rows.timestamp, rows.filter, chosen, run.record.manifest_id, run.settings.failing_rows)
    asked = table.state.token and digest(table.state.token, about)
    if not chosen or (asked and asked == table.bookmark.asked):
        return None
    # The table that has waited longest goes first. One that gets only the rest keeps its place.
    table.scans.budget.time_limit()
    if table.scans.budget.is_mostly_left:
        table.mark(tried_at=table.now)
    query = _planned(table, Query(rows, _measured(table, chosen), looked_at=table.last_look))
    try:
        slices = _slices(table, query)
    except _REFUSALS:
        query, slices = _without_what_fails(table, query)
    if not slices and query.bounds:
        # Its last loads are gone, as when it was filled again with older rows.
        slices = _slices(table, query := _of_the_past(table, query))
    if not slices:
        raise ObsError("none of the rows that may be read has a timestamp")
    timestamp = query.rows.timestamp
    table.mark(tried_at=table.now, asked=asked, timestamp=timestamp, table_rows=table.count)
    if timestamp:
        table.mark(bounds=_bounds(slices), last_rows=slices[-1].rows * query.step)
    return Values(timestamp, slices, table.last_look)


def _column(name: str) -> str:
    return f"the values of {name}"


def _chosen(table: Table) -> list[Column]:
    """Leaves out the timestamp and a loader's own columns, which differ when a load is repeated."""
    named = set(re.findall(r"[\w$]+", (table.timestamp or "").lower()))
    ignored = ["_*", *(pattern.lower() for pattern in table.options.ignore_columns)]
    documented = {column.name.lower() for column in table.node.columns}
    chosen = [
        column
        for column in table.state.columns
        if not (column.name.lower() in named and not has_distinct_values(column.data_type))
        and column.name.lower() != (table.timestamp or "").lower()
        and not any(fnmatchcase(column.name.lower(), pattern) for pattern in ignored)
        and not table.why_paused(_column(column.name))
    ]
    chosen.sort(key=lambda column: column.name.lower() not in documented)
    if more := tuple(column.name for column in chosen[_MOST_COLUMNS:]):
        table.leave_out(_column(listed(more, 3)), f"only {_MOST_COLUMNS} columns are measured")
    return chosen[:_MOST_COLUMNS]


def _measured(table: Table, chosen: Sequence[Column]) -> list[Measured]:
    scans = table.scans
    quote = scans.run.session.quote
    sql = {column.name: quote(column.name) for column in chosen}
    # Postgres's money is a number only once it is cast.
    sql |= {c.name: f"cast({sql[c.name]} as numeric)" for c in chosen if c.data_type == "money"}
    chosen = [Column(c.name, "numeric") if c.data_type == "money" else c for c in chosen]
    numbers = [column.name for column in chosen if has_a_level(column.name, column.data_type)]
    masked = scans.masked(table.node_id, numbers)
    table.mark(masked=tuple(masked))
    levels = set(numbers) - set(masked)
    return [
        Measured(c.name, sql[c.name], has_distinct_values(c.data_type), c.name in levels)
        for c in chosen
    ]


def _planned(table: Table, query: Query) -> Query:
    mark, count = table.bookmark, table.count or 0
    if not query.rows.timestamp:
        return replace(query, bounds=None, step=_step(count))
    if not (mark.bounds and mark.timestamp == query.rows.timestamp):
        return _of_the_past(table, query)
    bounds = Bounds(*mark.bounds)
    results = table.scans.standing.results.get(table.node_id, ())
    if mark.last_rows < ENOUGH_ROWS and not any(r.is_anomaly and r.is_of_values for r in results):
        bounds = Bounds(bounds.earlier, bounds.earlier, bounds.last)
    expected = mark.last_rows + max(count - mark.table_rows, 0)
    return replace(query, bounds=bounds, step=_step(expected))


def _of_the_past(table: Table, query: Query) -> Query:
    count, days = table.count or 0, DAYS_KEPT if table.options.learn_from_past else 1
    if count <= _MOST_ROWS:
        return replace(query, bounds=None, days=days, step=1)
    past = table.scans.found.pasts.get(table.node_id)
    recent = sum(n for age, n in past.rows_by_age.items() if age < 24 * days) if past else 0
    expected = recent or count
    if expected > _MOST_PAST_ROWS:
        days, expected = max(days * _MOST_PAST_ROWS // expected, 1), _MOST_PAST_ROWS
    since = table.now - days * DAY if recent else 0
    return replace(query, bounds=None, days=days, since=since, step=_step(expected))


def _step(rows: int) -> int:
    """A power of two, so that it stays the same while a table grows."""
    return 1 << ((max(rows, 1) - 1) // _MOST_ROWS).bit_length()


def _slices(table: Table, query: Query) -> list[Slice]:
    return query.slices(table.scan(query.sql))


def _bounds(slices: Sequence[Slice]) -> tuple[int, int, int]:
    *before, last = slices
    # A very large load is not read a third time only to find its repeats.
    earlier = before[-1] if before and before[-1].rows * last.step <= _MOST_ROWS else last
    return earlier.after or 0, last.after or 0, last.newest or 0


def _without_what_fails(table: Table, query: Query) -> tuple[Query, list[Slice]]:
    try:
        _slices(table, replace(query, columns=()))
    except _REFUSALS as error:
        whole = _planned(table, replace(query, rows=replace(query.rows, timestamp=None)))
        if not query.rows.timestamp:
            raise
        _slices(table, replace(whole, columns=()))
        table.pause(_BY_TIME, table.cause(error))
        query = whole
    query = replace(query, columns=list(_working(table, query, query.columns)))
    return query, _slices(table, query)


def _working(table: Table, query: Query, columns: Sequence[Measured]) -> Iterator[Measured]:
    try:
        _slices(table, replace(query, columns=columns))
    except _REFUSALS as error:
        if half := len(columns) // 2:
            yield from _working(table, query, columns[:half])
            yield from _working(table, query, columns[half:])
        else:
            table.pause(_column(columns[0].name), table.cause(error))
    else:
        yield from columns
