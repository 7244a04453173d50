"""Judges the row count of a table that does not grow.

Jobs read a table at uneven times, and more or less often than it is loaded. So the counts are
first thinned to one for each usual gap between loads, counting back from now.
"""

import numpy as np

from dbt_obs_dagster.monitors.rules.detector.arrays import Floats, quantile
from dbt_obs_dagster.monitors.rules.detector.calendar import DAY, DAYS_COMPARED, HOUR
from dbt_obs_dagster.monitors.rules.detector.judge import judge
from dbt_obs_dagster.monitors.rules.tables.counts import LEAST_CHANGES, Counts, Indices
from dbt_obs_dagster.monitors.rules.tables.history import Clock
from dbt_obs_dagster.monitors.rules.tables.plain import comes_and_goes
from dbt_obs_dagster.monitors.rules.verdicts import Verdict
from dbt_obs_dagster.settings.sections.monitors import Sensitivity

_WINDOWS = [hours * HOUR for hours in (1, 2, 3, 4, 6, 8, 12, 24)]
_MOST_WINDOWS = (DAYS_COMPARED + 1) * 24


def judge_rows(
    counts: Counts, at: float, rows: int, clock: Clock, sensitivity: Sensitivity
) -> Verdict:
    times, values = counts.times, counts.values
    if not len(times):
        return Verdict(rows)
    is_static = len(counts.changes) <= LEAST_CHANGES
    window = HOUR if is_static else usual_window(times[counts.changes])
    # A count that stays for longer than usual is a measurement too.
    last_change = counts.changes[counts.changes.searchsorted(np.arange(len(times)), "right") - 1]
    ages = times - times[last_change]
    points = np.flatnonzero((ages == 0) | (ages > 1.5 * window))
    if rows == values[-1] and at - times[last_change[-1]] <= 1.5 * window:
        # It is still the last load's count, which belongs to that load's time.
        at = float(times[last_change[-1]])
    chosen = points[thinned(times[points], at, window)]
    verdict = judge(
        clock.local(times[chosen]), values[chosen], clock.local_at(at), rows, sensitivity
    )
    if verdict.status == "anomaly" and comes_and_goes(counts):
        return Verdict(rows, 0, 3 * float(values.max()))
    # Nothing is known yet of how much a table that hardly ever changes may gain.
    return (
        Verdict(rows) if is_static and verdict.high is not None and rows > verdict.high else verdict
    )


def usual_window(change_times: Floats) -> float:
    """The usual gap between loads. Nights and weekends without any are too few to count."""
    recent = change_times[-25:]
    gap = quantile(recent[1:] - recent[:-1], 0.7)
    return nearest_window(gap) if gap < 1.5 * DAY else round(gap / DAY) * DAY


def nearest_window(gap: float) -> float:
    return min(_WINDOWS, key=lambda window: abs(window - gap))


def thinned(times: Floats, at: float, window: float) -> Indices:
    """The points nearest to one window ago, two windows ago and so on, oldest first."""
    times = times[: times.searchsorted(at - window / 2, "right")]
    if not len(times):
        return np.array([], dtype=np.intp)
    gaps = times[1:] - times[:-1]
    if at - times[-1] >= 0.75 * window and not np.count_nonzero(gaps < 0.75 * window):
        # No two are close, as when a table is only read on its schedule.
        return np.arange(len(times))
    marks = at - window * np.arange(min(round((at - times[0]) / window), _MOST_WINDOWS), 0, -1)
    nearest = ((times[1:] + times[:-1]) / 2).searchsorted(marks)
    return np.concatenate([nearest[:1], nearest[1:][nearest[1:] != nearest[:-1]]])
