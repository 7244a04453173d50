"""Fills a table's history from the times of its rows."""

import re

import numpy as np

from dbt_obs_dagster.monitors.rules.detector.calendar import DAYS_COMPARED, HOUR
from dbt_obs_dagster.monitors.rules.measurements import Past
from dbt_obs_dagster.monitors.rules.tables.history import Series, TableHistory

# Many a `loaded_at_field` says when things happened, so the name has to say that it is a load's.
_LOAD_TIME = re.compile(
    r"(?<!up)(?<!down)load|sync|ingest|insert|import|etl|extract|emit|batch|land", re.IGNORECASE
)
# Rows flow if they have never paused for more than these minutes, right up to the look.
_LONGEST_PAUSE = 5


def learn_past(history: TableHistory, past: Past, at: float, rows: int) -> None:
    if not past.rows_by_age:
        return
    # What came after an earlier look was seen by the looks themselves.
    seen = history.counts.times >= int(past.as_of or at)
    seen_times, seen_counts = history.counts.times[seen], history.counts.values[seen]
    if past.as_of and len(seen_times):
        # Rows of those times may have come since, as when an empty table gets its first load.
        at, rows = seen_times.item(0), max(int(seen_counts.item(0)), sum(past.rows_by_age.values()))
        seen_counts = np.maximum(seen_counts, rows)
    elif past.as_of:
        return
    oldest = max(past.rows_by_age) + 1
    by_age = np.zeros(max(oldest, DAYS_COMPARED * 24 * past.has_older_rows) + 1)
    by_age[list(past.rows_by_age)] = list(past.rows_by_age.values())
    # The table as it stood an hour ago, two hours ago, and so on. Its first hour may be a part.
    counts = np.maximum(rows - by_age.cumsum(), 0)[: len(by_age) - 2][::-1]
    times = at - HOUR * np.arange(len(counts), 0, -1, dtype=np.float64)
    times, counts = np.append(times, seen_times), np.append(counts, seen_counts)
    history.counts = Series.of(times, counts)
    history.changes = Series.of(times[1:][counts[1:] != counts[:-1]], np.array([]))
    history.past_until, history.token = at, None
    history.load_gap = _load_gap(past)
    # Rows that are stamped once an hour, right up to the look, are stamped by their loader.
    history.past_is_of_loads = bool(_LOAD_TIME.search(past.column)) or history.load_gap == HOUR


def learn_from_first_load(history: TableHistory, at: float, rows: int) -> None:
    """Rows that never rest are not loaded daily if the first load seen has only some hours' worth.

    Their timestamps may still look hours old, as they do in a zone west of UTC.
    """
    changes, last = history.changes.times[-168:], history.counts.last_value or 0
    if history.past_is_of_loads or len(changes) < 168 or changes[-1] > history.past_until:
        return
    a_day = np.diff(np.interp(changes[[-25, -1]], history.counts.times, history.counts.values))
    is_restless = np.diff(changes).max() <= HOUR and at - history.past_until < 6 * HOUR
    history.is_loaded_often = bool(is_restless and 0 < rows - last < a_day.item() / 4)


def _load_gap(past: Past) -> float | None:
    pauses = np.diff([-1, *sorted(past.minutes), Past.MINUTES])
    if pauses.max() <= _LONGEST_PAUSE + 1:
        return 60.0 * int(pauses.max())
    between = pauses[1:-1][pauses[1:-1] > _LONGEST_PAUSE]
    is_hourly = len(between) >= Past.MINUTES // 60 - 2 and between.min() >= 40
    return HOUR if is_hourly else None
