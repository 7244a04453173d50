"""Lays a series out by day and time of day, counting back from the moment that is judged.

Counting back puts a run that starts a little early or late in the same cell as its peers.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from math import inf, log

import numpy as np

from dbt_obs_dagster.monitors.rules.detector.arrays import Floats, Mask, quantile

HOUR = 3600
DAY = 24 * HOUR
WEEK = 7 * DAY
DAYS_COMPARED = 42

_CELLS_IN_A_DAY = (1, 2, 3, 4, 6, 8, 12, 24, 48, 96, 144, 288)
# A series with longer gaps, such as a weekly one, has no pattern within the week.
_SPARSE = 5 * DAY
# One week shows each weekday once, which is enough only if each day has many points.
_DAYS_TO_LEARN = {1: 21, 2: 14, 3: 14}
_LEAST_DAYS, _EAGER_DAYS = 7, 12
_LEAST_POINTS = 8


@dataclass(frozen=True)
class Calendar:
    # One row for each 24 hours, newest first, in whole weeks. The last column is the present time
    # of day, so the last cell of each seventh row is the present time of the week.
    days: Floats
    # Which cells fall on a Saturday or a Sunday, or None if the series has no weekly pattern.
    weekend: Mask | None


def calendar_of(times: Floats, values: Floats, at: float, is_eager: bool) -> Calendar | None:
    """Returns None while the series is too short to judge by."""
    if len(times) < _LEAST_POINTS:
        return None
    recent = times[-25:]
    step = max(quantile(recent[1:] - recent[:-1], 0.25), 1)
    if step > _SPARSE:
        return in_order(values)

    per_day = min(_CELLS_IN_A_DAY, key=lambda cells: abs(log(cells * step / DAY)))
    days_to_learn = min(_DAYS_TO_LEARN.get(per_day, _LEAST_DAYS), _EAGER_DAYS if is_eager else inf)
    if round((at - times[0]) * per_day / DAY) < days_to_learn * per_day:
        return None
    cell_s = DAY / per_day
    start, end = times.searchsorted((at - DAYS_COMPARED * DAY - 0.49 * cell_s, at - 0.51 * cell_s))
    if end - start < _LEAST_POINTS:
        return in_order(values)
    ages, values = (at - times[start:end]) / cell_s, values[start:end]
    cells = np.rint(ages).astype(np.intp)
    days = np.full(-(-int(cells[0]) // (7 * per_day)) * 7 * per_day, np.nan)
    if np.count_nonzero(cells[1:] == cells[:-1]):
        # Of several points in one cell, the nearest to its middle is written last, and stays.
        order = np.argsort(-np.abs(ages - cells), kind="stable")
        cells, values = cells[order], values[order]
    days[cells - 1] = values
    by_day = days.reshape(-1, per_day)
    has_zeros = np.count_nonzero(values) < len(values)
    weekend = _weekend(int(at // cell_s), per_day)
    return Calendar(_without_outages(by_day) if has_zeros else by_day, weekend)


@lru_cache(maxsize=16)
def _weekend(present_cell: int, per_day: int) -> Mask:
    days_since_1970 = (present_cell - np.arange(1, 7 * per_day + 1)) // per_day
    # 1 January 1970 was a Thursday.
    return (days_since_1970 + 3) % 7 >= 5


def in_order(values: Floats) -> Calendar:
    """Ignores the clock, and lays the newest values out as if they were one a day."""
    newest = values[::-1][:DAYS_COMPARED]
    days = np.full(-(-len(newest) // 7) * 7, np.nan)
    days[: len(newest)] = newest
    return Calendar(days.reshape(-1, 1), None)


def _without_outages(days: Floats) -> Floats:
    """Forgets more than a week of zeros in a busy series, so that they do not become usual."""
    is_alive = np.count_nonzero(days > 0, axis=1) > 0
    if not 7 <= is_alive.sum() <= len(days) - 8:
        return days
    is_outage = np.zeros(len(days), dtype=bool)
    edges = [-1, *np.flatnonzero(is_alive), len(days)]
    for last, following in pairwise(edges):
        if following - last > 8:
            is_outage[last + 1 : following] = True
    if is_alive[~is_outage].mean() > 0.6:
        days[is_outage] = np.nan
    return days
