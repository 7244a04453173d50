"""The anomalies of a row count that need no learning, and the losses that are a table's habit."""

from datetime import UTC, datetime

import numpy as np

from dbt_obs_dagster.domain.text import counted
from dbt_obs_dagster.monitors.rules.detector.arrays import median
from dbt_obs_dagster.monitors.rules.detector.calendar import DAY, HOUR, WEEK
from dbt_obs_dagster.monitors.rules.tables.counts import Counts

# A table has lost most of its rows if less than this share is left. One whose count goes up and
# down, as a day's extract does at the weekend, must lose more.
_LEFT, _LEFT_IF_RESTLESS = 0.45, 0.22
_DOUBLED = 1.9
_STILL = 0.1
# A smaller table comes and goes by chance, as does one of ten times that which often loses rows.
_TINY = 10
# Looks that are closer than this were made by hand, and hardly ever straddle a scheduled purge.
_SCHEDULED_S = 45 * 60
# The days between two purges: a day, a week or two, a month, or a month's same weekday.
_PURGE_GAPS = (1, 7, 14, 28, 29, 30, 31, 35)


def plain_anomaly(counts: Counts, at: float, rows: int) -> str | None:
    """What has plainly gone wrong since the last count, to follow the table's name."""
    values, had = counts.values, int(counts.values[-1])
    if not had or had / 2 <= rows < _DOUBLED * had:
        return None
    was_always_so = len(counts.changes) == 1 and at - counts.times[0] >= DAY
    if had < _TINY * (10 if len(counts.falls()) > 1 else 1) and (rows or not was_always_so):
        return None
    before = f"it had {counted(had, 'row')}"
    if rows > had:
        week = values[min(int(counts.times.searchsorted(at - 8 * DAY)), len(values) - 2) :]
        is_still = len(week) > 1 and np.ptp(week) <= _STILL * had
        if not is_still or rows < 1.5 * values.max():
            return None
        verb = "doubled" if rows < 2.5 * had else "multiplied"
        return f"{verb} after standing still: {before}, and has {rows:,}"
    left = _LEFT_IF_RESTLESS if is_restless(counts) and not counts.grows else _LEFT
    # The end of a peak is no loss.
    if rows and rows >= left * min(had, median(values[-7:])):
        return None
    if _is_often_so_low(counts, at, left if rows else _LEFT_IF_RESTLESS):
        return None
    return _lost_most(had, rows) if rows else emptied(had)


def still_short(had: float, rows: int) -> str | None:
    """What is wrong with a table that has got back too few of the rows that it had."""
    return _lost_most(had, rows) if had >= _TINY and rows < _LEFT * had else None


def _lost_most(had: float, rows: int) -> str:
    return f"lost most of its rows: it had {counted(int(had), 'row')}, and has {rows:,}"


def emptied(had: float) -> str:
    return f"was emptied: it had {counted(int(had), 'row')}"


def is_restless(counts: Counts) -> bool:
    """Whether it has had ordinary losses. Those of half or more were incidents, or repairs."""
    return len(counts.falls(0.97)) > len(counts.falls(1 / _DOUBLED))


def _is_often_so_low(counts: Counts, at: float, share: float) -> bool:
    """As a queue or a staging table is. An earlier incident, or two in a day, make no habit."""
    times = counts.times
    falls = [t for t in times[counts.falls(share)].tolist() if not _month_turns(t, t)]
    if len(falls) >= (2 if falls and at - falls[0] > 20 * HOUR else 3):
        return True
    seen = times >= counts.watched_since
    is_low = counts.values[seen] < share * counts.values[-1]
    return bool(is_low[:2].sum() == 2 and at - times[seen][is_low][-1] < 2 * DAY)


def comes_and_goes(counts: Counts) -> bool:
    """Whether it is drained on so many days of the week that any look may find it so."""
    weekdays = counts.times[counts.falls(_LEFT_IF_RESTLESS)] // DAY % 7
    return len(set(weekdays.tolist())) >= 3


def is_purge(counts: Counts, at: float, rows: int) -> bool:
    """Whether a loss of rows is that of a schedule, as in a month-to-date table.

    Even the first that is seen gives itself away: it takes what one period has brought.
    """
    times, had, watched = counts.times, counts.values[-1], at - counts.watched_since
    if watched < _SCHEDULED_S or not (gain := counts.gain_a_day):
        return False
    days_lost = (had - rows) / gain
    # A night or a weekend says little of what a week brings.
    known_for = times[-1] - times[0]
    doubt = 1 if known_for > 6 * DAY else 2 if known_for > 2.5 * DAY else 4
    if _month_turns(times[-1], at) and 20 / doubt < days_lost < 40 * doubt:
        return True
    is_most = rows < _LEFT * had
    if watched < WEEK + DAY and not is_most and 0.1 / doubt < days_lost < 9 * doubt:
        return True
    gaps = np.array([DAY * gap for gap in _PURGE_GAPS if gap / 6 < days_lost < 2 * gap])
    offsets = np.abs((at - times[counts.falls(_LEFT if is_most else 1)])[:, None] - gaps)
    return bool((offsets < max(at - times[-1], 1.5 * HOUR) / 2 + HOUR).any())


def rolls(counts: Counts) -> bool:
    """Whether it keeps losing a few rows, as a table does that holds only its newest days."""
    changes = counts.changes[1:][-12:]
    shares = counts.values[changes] / np.maximum(counts.values[changes - 1], 1)
    is_scheduled = counts.times[changes] - counts.times[changes - 1] > _SCHEDULED_S
    return bool(np.count_nonzero((shares < 1) & (shares > _LEFT) & is_scheduled) >= 3)


def _month_turns(since: float, until: float) -> bool:
    """Whether a month's first night, or its first working day, is in the span in some zone."""
    day = datetime.fromtimestamp(until + 14 * HOUR, UTC)
    first = datetime(day.year, day.month, 1, tzinfo=UTC)
    return since < first.timestamp() + 36 * HOUR + {5: 2, 6: 1}.get(first.weekday(), 0) * DAY
