"""The detector: the range in which a value is expected, given only the series' past."""

from math import ceil, floor

import numpy as np

from dbt_obs_dagster.monitors.rules.detector.arrays import Floats, known
from dbt_obs_dagster.monitors.rules.detector.calendar import (
    DAY,
    DAYS_COMPARED,
    HOUR,
    calendar_of,
    in_order,
)
from dbt_obs_dagster.monitors.rules.detector.clocks import clock_changes
from dbt_obs_dagster.monitors.rules.detector.month_days import usual_peak
from dbt_obs_dagster.monitors.rules.detector.pattern import Pattern, pattern_of
from dbt_obs_dagster.monitors.rules.detector.reach import reaches
from dbt_obs_dagster.monitors.rules.verdicts import LEAST_CHANGE, WIDTH, Verdict
from dbt_obs_dagster.settings.sections.monitors import Sensitivity

# Another clock may fit the past this much worse, by chance, just after the clocks have changed.
_FITS_AS_WELL = 1.1
POINTS_KEPT = 100


def judge(
    times: Floats,
    values: Floats,
    at: float,
    value: float,
    sensitivity: Sensitivity = "medium",
    *,
    is_count: bool = True,
    tolerance: float = 0,
    is_eager: bool = False,
) -> Verdict:
    """Judges `value` at the moment `at` by the earlier `values`, oldest first.

    Times are seconds since 1970 on the local clock, so that patterns hold when the clocks change.
    A count gets whole bounds, and more room where it is small. A value within `tolerance`
    of the usual one always passes. An eager judgement needs under two weeks of any series.
    """
    start = first_needed(times, at)
    times, values = times[start:], values[start:]
    if not len(values):
        return Verdict(value)

    def on(clock: Floats) -> tuple[Verdict, Pattern | None]:
        return _judge(clock, values, at, value, sensitivity, is_count, tolerance, is_eager)

    verdict, pattern = on(times)
    if verdict.status != "anomaly" or not pattern or pattern.errors.shape[1] == 1:
        return verdict
    # The pattern may have moved by an hour, with clocks that are not those of the times.
    for change in clock_changes(float(times[0]), at):
        for shift in (-HOUR, HOUR):
            other, moved = on(np.maximum.accumulate(times + shift * (times < change)))
            if other.status == "pass" and moved and _miss(moved) <= _FITS_AS_WELL * _miss(pattern):
                return other
    return verdict


def _judge(
    times: Floats,
    values: Floats,
    at: float,
    value: float,
    sensitivity: Sensitivity,
    is_count: bool,
    tolerance: float,
    is_eager: bool,
) -> tuple[Verdict, Pattern | None]:
    # A series that goes below zero is lifted, since the steps below take square roots.
    lowest = float(values.min())
    lift = float(values.max()) - 3 * lowest if lowest < 0 else 0
    values = values + lift if lift else values
    if (calendar := calendar_of(times, values, at, is_eager)) is None:
        return Verdict(value), None
    # A point at a time of day that has no others is compared with all the latest.
    if (pattern := pattern_of(calendar) or pattern_of(in_order(values))) is None:
        return Verdict(value), None

    is_count = is_count and lowest >= 0
    below, above = (WIDTH[sensitivity] * r for r in reaches(calendar.days, pattern, is_count))

    def band(least: float, most: float) -> tuple[float, float]:
        lower, upper = least**2 - lift, most**2 - lift
        change, slack = LEAST_CHANGE[sensitivity], max(tolerance, 1 if is_count else 0)
        return (
            min(max(least - below, 0) ** 2 - lift, lower - max(abs(lower) * change, slack)),
            max((most + above) ** 2 - lift, upper + max(abs(upper) * change, slack)),
        )

    most = pattern.most
    peak = usual_peak(times, values, at, pattern.usual**2)
    # A peak is known from a month or two only, so it gets more room than an ordinary day.
    if peak and peak > (most + above / 2) ** 2:
        most = 1.1 * peak**0.5
    low, high = band(pattern.least, most)
    low = max(low, 0) if lowest >= 0 else low
    if is_count:
        low, high = floor(low + 1e-6), ceil(high - 1e-6)
    settled_low, settled_high = band(pattern.settled, pattern.settled)
    is_new_level = most == pattern.most and not settled_low <= value <= settled_high
    usual = _tidy(pattern.usual**2 - lift)
    ahead = tuple(known(pattern.ahead**2 - lift).tolist())
    if calendar.days.shape[1] * HOUR != DAY or len(ahead) < len(pattern.ahead):
        ahead = ()
    return Verdict(value, _tidy(low), _tidy(high), usual, is_new_level, ahead), pattern


def first_needed(times: Floats, at: float) -> int:
    """The index of the oldest point that counts. A daily series keeps over three months."""
    in_window = int(times.searchsorted(at - (DAYS_COMPARED + 1) * DAY))
    return max(min(in_window, len(times) - POINTS_KEPT), 0)


def _miss(pattern: Pattern) -> float:
    errors = known(pattern.errors)
    return float(np.abs(errors).sum()) / max(len(errors), 1)


def _tidy(number: float) -> float:
    """Drops the last digits, which are noise from the square roots."""
    return float(f"{number:.12g}")
