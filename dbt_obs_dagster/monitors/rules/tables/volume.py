"""Judges a table's row count: its rows, or the rows added if it is a table that grows.

Jobs read a table at uneven times, and more or less often than it is loaded. So the counts are
first thinned to one for each usual gap between loads, counting back from now.
"""

from collections.abc import Callable
from math import ceil, floor
from typing import NamedTuple

import numpy as np

from dbt_obs_dagster.monitors.rules.detector.arrays import Floats, median, quantile
from dbt_obs_dagster.monitors.rules.detector.calendar import DAY, DAYS_COMPARED, HOUR, WEEK
from dbt_obs_dagster.monitors.rules.detector.judge import judge
from dbt_obs_dagster.monitors.rules.tables.counts import LEAST_CHANGES, Counts, Indices
from dbt_obs_dagster.monitors.rules.tables.history import Clock, TableHistory
from dbt_obs_dagster.monitors.rules.tables.plain import comes_and_goes
from dbt_obs_dagster.monitors.rules.verdicts import Verdict
from dbt_obs_dagster.settings.sections.monitors import Sensitivity

_WINDOWS = [hours * HOUR for hours in (1, 2, 3, 4, 6, 8, 12, 24)]
_MOST_WINDOWS = (DAYS_COMPARED + 1) * 24
# A span within this share of a whole number of windows holds that many loads.
_NEARLY = 0.15
# Even rows that flow may pause for a shorter time than this.
SHORTEST_SPAN_S = 9 * 60
# A table that sometimes gains nothing may also lose this share of its rows.
_SMALL_LOSS = 0.01
# The times of events are an hour or so off those of their loads, until looks have replaced them.
_PAST_COUNTS_S = 3 * WEEK
# This share of an average load may be rows of much earlier events.
_LATE_ROWS = 0.2


class Gain(NamedTuple):
    verdict: Verdict
    # The share of it that is since the last look.
    share: float = 1
    # After a pause in the loads: the rows that it would take to catch up.
    due: float | None = None


def judge_rows(
    counts: Counts, at: float, rows: int, clock: Clock, sensitivity: Sensitivity
) -> Verdict:
    times, values = counts.times, counts.values
    if not len(times):
        return Verdict(rows)
    is_static = len(counts.changes) <= LEAST_CHANGES
    window = HOUR if is_static else _window(times[counts.changes])
    # A count that stays for longer than usual is a measurement too.
    last_change = counts.changes[counts.changes.searchsorted(np.arange(len(times)), "right") - 1]
    ages = times - times[last_change]
    points = np.flatnonzero((ages == 0) | (ages > 1.5 * window))
    if rows == values[-1] and at - times[last_change[-1]] <= 1.5 * window:
        # It is still the last load's count, which belongs to that load's time.
        at = float(times[last_change[-1]])
    chosen = points[_thinned(times[points], at, window)]
    verdict = judge(
        clock.local(times[chosen]), values[chosen], clock.local_at(at), rows, sensitivity
    )
    if verdict.status == "anomaly" and comes_and_goes(counts, at):
        return Verdict(rows, 0, 3 * float(values.max()))
    # Nothing is known yet of how much a table that hardly ever changes may gain.
    return (
        Verdict(rows) if is_static and verdict.high is not None and rows > verdict.high else verdict
    )


def judge_rows_added(
    counts: Counts,
    history: TableHistory,
    at: float,
    rows: int,
    clock: Clock,
    sensitivity: Sensitivity,
    is_told: bool,
) -> Gain:
    """Learns what one window brings, and stretches that to the time since the last change."""
    times, values, changes = counts.times, counts.values, counts.changes
    change_times, unseen = times[changes], at - times.item(-1)
    # After a pause in the runs, the past is cut into pieces as long as the pause.
    window = max(_window(change_times), _nearest_window(min(unseen, DAY)))
    chosen = changes[_thinned(change_times, at, window)]
    if len(chosen) < 2:
        return Gain(Verdict(rows - values.item(-1)))
    ends, totals = times[chosen], values[chosen]
    added, spans = totals[1:] - totals[:-1], ends[1:] - ends[:-1]
    # What piled up while nobody looked is not one load.
    is_load = (added >= 0) & (ends[1:] - times[chosen[1:] - 1] <= 4 * window)
    load_times, loads = ends[1:][is_load], added[is_load]
    if not len(loads):
        return Gain(Verdict(rows - values.item(-1)))

    # A long span is usual where the same time a week ago had one, as after a night or a weekend.
    peer = int(np.abs(load_times - (at - WEEK)).argmin())
    peer_span = spans[is_load].item(peer) * (abs(load_times[peer] - (at - WEEK)) <= window / 2)
    is_rest = min(peer_span, at - change_times.item(-1)) > 1.5 * window
    unit = peer_span if is_rest else window
    # A table that changes many times in a window is judged by the whole of the last one.
    recent = change_times[-13:]
    is_dense = median(recent[1:] - recent[:-1]) < 0.6 * window and window == HOUR
    earliest = max(history.settled_at, counts.watched_since)
    start = chosen.item(-1) if is_dense and ends[-1] >= earliest else changes.item(-1)
    # Where most looks find no change, each change is a whole load.
    is_whole = window > HOUR and len(times) - changes.item(max(len(changes) - 5, 0)) > 12
    load_gap = 0 if is_dense else window if is_whole else history.load_gap
    stretch = (at - times.item(start)) / unit
    is_late = stretch > 1.5 and unseen < 0.75 * stretch * unit

    def of_a_window(shift: float) -> Verdict:
        # The detector may try other clocks for a value that is out of range.
        value = (rows - values.item(start)) / stretch
        # Rows belong to the middle of their window: Monday's early look finds Sunday's.
        local, now = clock.local(load_times) - window / 2, clock.local_at(at) - window / 2 + shift
        return judge(local, loads, now, value, sensitivity, is_eager=history.past_until > 0)

    one = of_a_window(0)
    if one.low is None or one.high is None or one.usual is None:
        return Gain(Verdict(rows - values.item(-1)))
    low, high, usual = one.low, one.high, one.usual
    if stretch > 1.5 or (window >= DAY and abs(stretch - 1) > _NEARLY):
        # The loads may then be those of another hour or weekday.
        low, high = min(low, 0.9 * quantile(loads, 0.05)), max(high, quantile(loads, 0.95))

    if np.count_nonzero(np.abs(ends[1:][added < 0] - (at - WEEK)) <= window / 2):
        # A purge has always hidden what this time of the week brings.
        low = 0

    def since(point: int, low: float, high: float) -> Verdict:
        span, value = at - times.item(point), rows - values.item(point)
        least, most = _loads_within(span, unit, load_gap)
        even = span / unit
        if span > unseen and point == changes[-1]:
            # Looks have found it unchanged, so it need not make up for that time.
            least, even = 0 if is_late else min(least, 1), min(even, 1)
        # A part of a window varies more than the whole.
        fewest = least * (low if least >= 1 or not least else usual - (usual - low) / least**0.5)
        likely = usual * min(max(value / max(usual, 1), least, even), most)
        if fewest < 1:
            fewest = -_SMALL_LOSS * values.item(point) if value < 0 and low < 1 else 0
        return Verdict(value, floor(fewest), ceil(high * most), likely, one.is_new_level)

    def within(low: float, high: float) -> tuple[Verdict, int]:
        # Looks by hand cut a load in parts, of which only the sum may show that it is short.
        first = change_times.searchsorted(max(earliest, at - (1 + _NEARLY) * window))
        points = changes[first:-1].tolist()
        if rows < values[-1] and stretch < _NEARLY:
            # Rows that are taken back so soon were part of the last load.
            points = [chosen.item(-1)]
        for point in () if is_told else points:
            if (longer := since(point, low, high)).value < (longer.low or 0):
                return longer, point
        return since(start, low, high), start

    verdict, point = within(low, high)
    is_of_events = not history.past_is_of_loads and at < history.past_until + _PAST_COUNTS_S
    is_odd = abs((at - times.item(point)) / unit - 1) > _NEARLY
    if verdict.status == "anomaly" and window < DAY and (is_odd or is_of_events):
        low, high = _with_neighbours(of_a_window, window, low, high)
        verdict, point = within(low, high + _LATE_ROWS * float(loads.mean()) * is_of_events)
    is_part = is_told and point != changes[-1]
    share = unseen / (at - times.item(point)) if is_part else 1
    return Gain(verdict, share, stretch * median(loads) if is_late else None)


def _loads_within(span: float, window: float, load_gap: float | None) -> tuple[float, float]:
    """The least and the most that a span which has a change can hold, in windows.

    Unless the gap between loads is known, rows may come evenly or all at once.
    """
    stretch = span / window
    whole, most = floor(stretch + _NEARLY), max(ceil(stretch - _NEARLY), stretch, 1)
    if load_gap is None:
        return min(whole, stretch), most
    if load_gap >= HOUR:
        return min(whole, stretch) or load_gap / window, most
    return (span - load_gap) / window * (span >= SHORTEST_SPAN_S), most if load_gap else max(
        stretch, 0.5
    )


def _with_neighbours(
    of_a_window: Callable[[float], Verdict], window: float, low: float, high: float
) -> tuple[float, float]:
    for verdict in map(of_a_window, (-window, window)):
        if verdict.low is not None and verdict.high is not None:
            low, high = min(low, verdict.low), max(high, verdict.high)
    return low, high


def _window(change_times: Floats) -> float:
    """The usual gap between loads. Nights and weekends without any are too few to count."""
    recent = change_times[-25:]
    gap = quantile(recent[1:] - recent[:-1], 0.7)
    return _nearest_window(gap) if gap < 1.5 * DAY else round(gap / DAY) * DAY


def _nearest_window(gap: float) -> float:
    return min(_WINDOWS, key=lambda window: abs(window - gap))


def _thinned(times: Floats, at: float, window: float) -> Indices:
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
