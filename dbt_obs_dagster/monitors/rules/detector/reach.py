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
# A record counts if it is this many times as far from the middle as a fairly bad day's extreme.
_TIMES_AN_EXTREME = 1.5
_ENOUGH_PEERS = 20


def reaches(days: Floats, pattern: Pattern, is_count: bool) -> tuple[float, float]:
    """How far below the least and above the most that the pattern expects."""
    below, above = _reaches_of(_errors_at_this_size(pattern), _COUNTING_NOISE * is_count)
    if is_count and pattern.usual < 3:
        # Where there are usually few events or none, a handful more is no news.
        return below, max(above, 3 - pattern.usual, _DEVIATIONS * _COUNTING_NOISE * (below > 0))
    if days.shape[1] < _LEAST_POINTS_A_DAY or not pattern.usual:
        return below, above
    roots, is_wild = np.sqrt(days), above > _WILD * pattern.usual
    sizes = pattern.usual / np.where(pattern.predicted > 0, pattern.predicted, np.nan)
    errors = pattern.errors * np.sqrt(sizes)
    below, above = _after_a_run(errors, below, above)

    def alone(reach: float, last_error: float, most: float) -> float:
        noise = min(max(reach / pattern.usual / _NOISY, 1), most)
        return reach if last_error > reach else reach * noise

    below = alone(below, -errors.item(0), _ALONE_BELOW)
    above = alone(above, errors.item(0), _ALONE_ABOVE)
    if is_wild:
        peak = quantile(known(np.fmax.reduce(roots, axis=1)), _BAD_DAY)
        above = max(above, peak - pattern.most)
    if days.shape[1] < 2 * _LEAST_POINTS_A_DAY:
        return below, above
    to_lowest, to_highest = _to_records(roots, pattern, _COUNTING_NOISE * is_count)
    return min(below, to_lowest), min(above, to_highest)


def _to_records(roots: Floats, pattern: Pattern, counting_noise: float) -> list[float]:
    """The reaches beyond which a value is unheard of at any time of day.

    A series with little pattern has large errors, which would otherwise let such a value pass.
    """
    middle, flat = median(known(roots)), roots.ravel()
    # Each point is taken with the one before, so that how long it lasts counts too.
    pairs = (roots + np.append(flat[1:], np.nan).reshape(roots.shape)) / 2 - middle
    found = []
    for side, farthest, expected in ((-1, np.fmin, pattern.least), (1, np.fmax, pattern.most)):
        extremes = side * known(farthest.reduce(pairs, axis=1))
        last = side * (flat.item(0) - middle) if flat.item(0) >= 0 else 0
        record = side * (float(farthest.reduce(flat)) - middle)
        limit = max(2 * _TIMES_AN_EXTREME * quantile(extremes, _BAD_DAY) - last, record)
        # The pattern may itself expect a record, as of a series that grows.
        reach = max(limit - side * (expected - middle), limit / 5, _DEVIATIONS * counting_noise)
        found.append(reach if len(extremes) else inf)
    return found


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
