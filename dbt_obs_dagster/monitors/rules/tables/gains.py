"""Judges the rows that a growing table has gained.

The detector learns what one window brings, which is the usual gap between loads. That is then
stretched to the time over which the gain was measured.
"""

from dataclasses import dataclass
from math import ceil, floor
from typing import NamedTuple

from dbt_obs_dagster.monitors.rules.detector.arrays import median, quantile
from dbt_obs_dagster.monitors.rules.detector.calendar import DAY, HOUR, WEEK
from dbt_obs_dagster.monitors.rules.detector.judge import judge
from dbt_obs_dagster.monitors.rules.tables.counts import Counts
from dbt_obs_dagster.monitors.rules.tables.forecast import forecast_of, foreseen
from dbt_obs_dagster.monitors.rules.tables.volume import nearest_window, thinned, usual_window
from dbt_obs_dagster.monitors.rules.tables.watch import Watch
from dbt_obs_dagster.monitors.rules.verdicts import Verdict

# A span within this share of a whole number of windows holds that many loads.
_NEARLY = 0.15
# Even rows that flow may pause for a shorter time than this.
SHORTEST_SPAN_S = 9 * 60
# A table with this many changes in a window is judged by the whole of the last window.
_DENSE = 1.4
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
    # After a stop: the rows that it would take to catch up.
    due: float | None = None


class _Range(NamedTuple):
    low: float
    high: float
    usual: float
    # As the detector gave it.
    verdict: Verdict


def judge_gain(watch: Watch, counts: Counts, rows: int, is_told: bool) -> Gain:
    history, last = watch.history, counts.changes.item(-1)
    since, gain = counts.times.item(last), rows - counts.values.item(last)
    if (
        history.forecast
        and not is_told
        and (ok := foreseen(history.forecast, since, watch.at, gain))
    ):
        return Gain(ok)
    loads, history.forecast = _Loads(watch, counts), None
    span = _Span.of(watch, counts, loads, rows) if len(loads.sizes) else None
    if not span or not (one := loads.range_of_one(span)):
        return Gain(Verdict(gain))
    verdict, start = span.judged(one, is_told)
    if verdict.status == "pass" and loads.window == HOUR and not is_told:
        history.forecast = forecast_of(one.verdict, watch.at, watch.read.node.node_id)
    is_of_events = not history.past_is_of_loads and watch.at < history.past_until + _PAST_COUNTS_S
    is_odd = abs(span.stretch(start) - 1) > _NEARLY
    if verdict.status == "anomaly" and loads.window < DAY and (is_odd or is_of_events):
        # Its rows may be those of the window before or after.
        near = [one, *filter(None, (loads.range_of_one(span, shift) for shift in (-1, 1)))]
        late = _LATE_ROWS * float(loads.sizes.mean()) * is_of_events
        one = one._replace(low=min(r.low for r in near), high=max(r.high for r in near) + late)
        verdict, start = span.judged(one, is_told)
    had_stopped = any(anomaly.monitor == "freshness" for anomaly, _ in watch.ended)
    is_part = is_told and start != counts.changes[-1]
    return Gain(
        verdict,
        span.unseen / span.stretch(start) if is_part else 1,
        span.stretch(span.start) * median(loads.sizes) if had_stopped else None,
    )


class _Loads:
    """A table's past, cut into windows that count back from now."""

    def __init__(self, watch: Watch, counts: Counts) -> None:
        self._watch, at, times = watch, watch.at, counts.times
        change_times = times[counts.changes]
        # After a pause in the runs, the past is cut into pieces as long as the pause.
        pause = nearest_window(min(at - times.item(-1), DAY))
        self.window = window = max(usual_window(change_times), pause)
        self.cuts = cuts = counts.changes[thinned(change_times, at, window)]
        ends, totals = times[cuts], counts.values[cuts]
        added, spans, ends = totals[1:] - totals[:-1], ends[1:] - ends[:-1], ends[1:]
        # What piled up while nobody looked is not one load.
        is_load = (added >= 0) & (ends - times[cuts[1:] - 1] <= 4 * window)
        self.ends, self.sizes = ends[is_load], added[is_load]
        # The piece that ended at this time a week ago.
        peers = slice(*ends.searchsorted((at - WEEK - window / 2, at - WEEK + window / 2)))
        self.peer_span = max(spans[peers].tolist(), default=0.0)
        self._is_after_a_purge = min(added[peers].tolist(), default=0) < 0

    def range_of_one(self, span: "_Span", windows_later: int = 0) -> _Range | None:
        watch, window, stretch = self._watch, self.window, span.stretch(span.start)
        # Rows belong to the middle of their window: Monday's early look finds Sunday's.
        one = judge(
            watch.clock.local(self.ends) - window / 2,
            self.sizes,
            watch.clock.local_at(watch.at) + (windows_later - 0.5) * window,
            span.gained(span.start) / stretch,
            watch.options.sensitivity,
            is_eager=watch.history.past_until > 0,
        )
        if one.low is None or one.high is None or one.usual is None:
            return None
        low, high = one.low, one.high
        if stretch > 1.5 or (window >= DAY and abs(stretch - 1) > _NEARLY):
            # The loads may then be those of another hour or weekday.
            low = min(low, 0.9 * quantile(self.sizes, 0.05))
            high = max(high, quantile(self.sizes, 0.95))
        elif window == HOUR and self.sizes[-1] < 2 * one.usual < high:
            # Where a doubled load would pass, one busy hour is no news either. A second one is.
            high *= 2
        # A purge hides what its time of the week brings.
        return _Range(0 if self._is_after_a_purge else low, high, one.usual, one)


@dataclass(frozen=True)
class _Span:
    """The time up to now over which a gain is measured. Its starts are points of the counts."""

    counts: Counts
    at: float
    rows: int
    # The seconds in which a window's rows come, and those between two loads if they are known.
    unit: float
    load_gap: float | None
    start: int
    # Looks by hand cut a load in parts, of which only the sum may show that it is short.
    earlier_starts: list[int]

    @classmethod
    def of(cls, watch: Watch, counts: Counts, loads: _Loads, rows: int) -> "_Span":
        times, changes, history = counts.times, counts.changes, watch.history
        at, window, cut, last = watch.at, loads.window, loads.cuts.item(-1), changes.item(-1)
        # A long span is usual where the same time a week ago had one, as a night or a weekend.
        is_rest = min(loads.peer_span, at - times.item(last)) > 1.5 * window
        first, latest = changes.searchsorted(loads.cuts[-9:][[0, -1]])
        is_dense = latest - first >= _DENSE * (len(loads.cuts[-9:]) - 1)
        load_gap = history.load_gap
        if is_dense:
            load_gap = 0 if window == HOUR else load_gap if history.flows else None
        elif window > HOUR and len(times) - changes.item(max(len(changes) - 5, 0)) > 12:
            # Most looks find no change, so each change is a whole load.
            load_gap = window
        if rows == counts.values[-1] and (load_gap or 0) >= HOUR:
            load_gap = None
        since = max(history.settled_at, counts.watched_since, at - (1 + _NEARLY) * window)
        earlier = changes[changes.searchsorted(times.searchsorted(since)) : -1].tolist()
        if rows < counts.values[-1] and at - times[last] < _NEARLY * window:
            # Rows that are taken back so soon were part of the last load.
            earlier = [cut]
        start = cut if is_dense and times[cut] >= history.settled_at else last
        unit = loads.peer_span if is_rest else window
        return cls(counts, at, rows, unit, load_gap, start, earlier)

    def stretch(self, start: int) -> float:
        return max(self.at - self.counts.times.item(start), 1.0) / self.unit

    def gained(self, start: int) -> float:
        return self.rows - float(self.counts.values[start])

    @property
    def unseen(self) -> float:
        return self.stretch(-1)

    @property
    def is_late(self) -> bool:
        stretch = self.stretch(self.counts.changes.item(-1))
        return stretch > 1.5 and self.unseen < 0.75 * stretch

    def judged(self, one: _Range, is_told: bool) -> tuple[Verdict, int]:
        for start in () if is_told else self.earlier_starts:
            if (longer := self._since(start, one)).value < (longer.low or 0):
                return longer, start
        return self._since(self.start, one), self.start

    def _since(self, start: int, one: _Range) -> Verdict:
        value, even = self.gained(start), self.stretch(start)
        least, most = self._windows_within(even)
        if even > self.unseen and start == self.counts.changes[-1]:
            # Looks have found it unchanged, so it need not make up for that time.
            least, even = 0 if self.is_late else min(least, 1), min(even, 1)
        # A part of a window varies more than the whole.
        low = least * one.usual - max(least, least**0.5) * (one.usual - one.low)
        if low < 1:
            low = -_SMALL_LOSS * (self.rows - value) if value < 0 and one.low < 1 else 0
        likely = one.usual * min(max(value / max(one.usual, 1), least, even), most)
        high = ceil(one.high * most)
        return Verdict(value, floor(low + 1e-6), high, likely, one.verdict.is_new_level)

    def _windows_within(self, stretch: float) -> tuple[float, float]:
        """The least and the most. With no known gap, rows may come evenly or all at once."""
        gap, whole = self.load_gap, min(floor(stretch + _NEARLY), stretch)
        most = max(ceil(stretch - _NEARLY), stretch, 1)
        if gap is None:
            return whole, most
        if gap >= HOUR:
            return whole or min(gap / self.unit, 1), most
        least = stretch - gap / self.unit if stretch * self.unit >= SHORTEST_SPAN_S else 0
        return least, most if gap else max(stretch, 0.5)
