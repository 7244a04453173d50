"""How far from the expected value the range reaches. All figures are square roots."""

from math import inf

import numpy as np

from dbt_obs_dagster.monitors.rules.detector.arrays import Floats, known, median, quantile
from dbt_obs_dagster.monitors.rules.detector.pattern import Pattern

# The range reaches this many standard deviations, which are estimated from the median error.
_DEVIATIONS = 4.0
# It also reaches this multiple of the largest error of a fairly bad day. That widens it for a
# series that is spiky or is read often, while incidents on up to a fifth of the days do not.
_BAD_DAY = 0.8
_TIMES_A_BAD_DAY = 2.0
# The standard deviation of the square root of a count of independent events.
_COUNTING_NOISE = 0.5
# A run has this many points, and narrows a side of the range to no less than these shares.
_RUN = 4
_NARROWEST_BELOW, _NARROWEST_ABOVE = 0.5, 0.7
_LEAST_POINTS_A_DAY = 6
# A series is noisy if its reach is more than this share of its size. One point by itself must
# then go further, by up to these factors. Chance gives far larger peaks than dips.
_NOISY = 0.25
_ALONE_BELOW, _ALONE_ABOVE = 1.25, 2.0
# With a reach of this share, a peak that is ordinary at any hour is ordinary at all of them.
_WILD = 0.7
# These are multiples of a fairly bad day's distance from the series' middle. The first is as far
# as one point need go for being alone, and the second is too far even if it is no record.
_TIMES_A_PEAK_ALONE, _TIMES_A_PEAK = 1.5, 2.0
# A record counts if it and the point before go this far.
_TIMES_A_LOW, _TIMES_A_HIGH = 1.7, 1.5
_ENOUGH_PEERS = 20


def reaches(days: Floats, pattern: Pattern, is_count: bool) -> tuple[float, float]:
    """How far below the least and above the most that the pattern expects."""
    counting_noise, usual = _COUNTING_NOISE * is_count, pattern.usual
    below, above = _reaches_of(_errors_at_this_size(pattern), counting_noise)
    is_rare = is_count and usual < 3
    if is_rare:
        # Where there are usually few events or none, a handful more is no news.
        above = max(above, 3 - usual, _DEVIATIONS * counting_noise * (below > 0))
    if days.shape[1] < _LEAST_POINTS_A_DAY or not usual or not len(known(days)):
        return below, above
    extremes = _Extremes(np.sqrt(days))

    def to_peak(times: float) -> float:
        return extremes.middle + times * extremes.peak - pattern.most

    if not is_rare:
        sizes = usual / np.where(pattern.predicted > 0, pattern.predicted, np.nan)
        errors, is_wild = pattern.errors * np.sqrt(sizes), above > _WILD * usual
        below, above = _after_a_run(errors, below, above)
        if not errors.item(0) < -below:
            below *= min(max(below / usual / _NOISY, 1), _ALONE_BELOW)
        if not errors.item(0) > above:
            alone = above * min(above / usual / _NOISY, _ALONE_ABOVE)
            above = max(above, min(alone, to_peak(_TIMES_A_PEAK_ALONE)))
        if is_wild:
            above = max(above, to_peak(1))
    if days.shape[1] < 2 * _LEAST_POINTS_A_DAY:
        return below, above

    # A series with little pattern has large errors, which would let an unheard-of value pass.
    def to(limit: float, expected: float) -> float:
        # The pattern may itself expect a record, as of a series that grows.
        return max(limit - expected, limit / 5, _DEVIATIONS * counting_noise)

    highest = min(extremes.record(1, _TIMES_A_HIGH), _TIMES_A_PEAK * extremes.peak)
    return (
        min(below, to(extremes.record(-1, _TIMES_A_LOW), extremes.middle - pattern.least)),
        min(above, to(highest, pattern.most - extremes.middle)),
    )


class _Extremes:
    """How far from its middle a series goes, whatever the time of day."""

    def __init__(self, roots: Floats) -> None:
        self.middle = median(known(roots))
        self._points = roots - self.middle
        # Each point is also taken with the one before, so that how long it lasts counts too.
        earlier = np.append(self._points.ravel()[1:], np.nan).reshape(roots.shape)
        self._pairs = self._points + earlier
        self.peak = quantile(known(np.fmax.reduce(self._points, axis=1)), _BAD_DAY)

    def record(self, side: int, times_a_bad_day: float) -> float:
        """Where the next point is a record, and with the last one well beyond a bad day's pair."""
        farthest = np.fmax if side > 0 else np.fmin
        pairs = side * known(farthest.reduce(self._pairs, axis=1))
        if not len(pairs):
            return inf
        last = self._points.item(0)
        needed = times_a_bad_day * quantile(pairs, _BAD_DAY) - (side * last if last == last else 0)
        return max(needed, side * float(farthest.reduce(self._points.ravel())))


def _reaches_of(errors: Floats, counting_noise: float = 0) -> tuple[float, float]:
    """`errors` has a row for each day."""
    sizes = np.abs(known(errors))
    deviation = 1.4826 * median(sizes)
    if deviation < counting_noise:
        # Small counts have many equal values, so their median error says too little.
        deviation = max(deviation, min(counting_noise, quantile(sizes, 0.85)))
    # An estimate from few points is often too small, most of all with one point a day.
    doubt = 1 + (6 if errors.shape[1] > 1 else 12) / max(len(sizes), 8)
    lowest, highest = known(np.fmin.reduce(errors, axis=1)), known(np.fmax.reduce(errors, axis=1))
    reach = _DEVIATIONS * deviation
    below = max(reach, _TIMES_A_BAD_DAY * quantile(-lowest, _BAD_DAY))
    above = max(reach, _TIMES_A_BAD_DAY * quantile(highest, _BAD_DAY))
    return below * doubt, above * doubt


def _after_a_run(errors: Floats, below: float, above: float) -> tuple[float, float]:
    """Narrows the side on which the last points were too.

    Several hours that are each a little low say as much as one that is far too low.
    """
    # One wild point is not a run.
    last = errors[0, : _RUN - 1].tolist()
    before = sum(min(max(error, -below), above) for error in last if error == error)
    if -below < before < above:
        return below, above
    totals = np.convolve(errors.ravel(), np.ones(_RUN), "same").reshape(errors.shape)
    if np.count_nonzero(totals == totals) < _ENOUGH_PEERS:
        return below, above
    run_below, run_above = _reaches_of(totals)
    return (
        min(max(run_below + before, _NARROWEST_BELOW * below), below),
        min(max(run_above - before, _NARROWEST_ABOVE * above), above),
    )


def _errors_at_this_size(pattern: Pattern) -> Floats:
    """The past errors that say most about this time: a busy hour's differ from a quiet night's."""
    predicted, errors, usual = pattern.predicted, pattern.errors, pattern.usual
    if usual == 0:
        return np.where(predicted == 0, errors, np.nan)
    ratios = usual / np.where(predicted > 0, predicted, np.nan)
    scaled: Floats = errors * np.sqrt(np.minimum(ratios, 9))
    is_similar = (ratios > 2 / 3) & (ratios < 3 / 2) & (errors == errors)
    return (
        np.where(is_similar, scaled, np.nan)
        if np.count_nonzero(is_similar) >= _ENOUGH_PEERS
        else scaled
    )
