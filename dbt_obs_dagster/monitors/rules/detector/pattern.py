"""Splits a series into its trend, its level, its pattern through the week, and what is left."""

from dataclasses import dataclass
from functools import lru_cache
from math import exp, log, nan
from statistics import median

import numpy as np
from numpy.typing import NDArray

from dbt_obs_dagster.monitors.rules.detector.arrays import (
    Columns,
    Floats,
    Mask,
    known,
    quantile,
)
from dbt_obs_dagster.monitors.rules.detector.calendar import Calendar

# A level counts once it has lasted this many days. A drop takes longer, as it may be missing data.
DAYS_TO_ADOPT_A_RISE = 3
DAYS_TO_ADOPT_A_DROP = 7
_DAYS_TO_FORGET_A_LEVEL = 14
# A day at less than this share of the usual root, so 4% of the usual value, sets no level.
_NEXT_TO_NOTHING = 0.2
_CELLS_AHEAD = 5


@dataclass(frozen=True)
class Pattern:
    """All figures are square roots, whose noise varies far less with size than the values' does."""

    # What is expected now, and the least and the most that could be, given the doubt about the
    # level and the pattern.
    usual: float
    least: float
    most: float
    # What the level of the last four weeks would give.
    settled: float
    # For each cell of the calendar: what the rest of the series predicts, and how far off that is.
    predicted: Floats
    errors: Floats
    # What is expected of the next cells.
    ahead: Floats


def pattern_of(calendar: Calendar) -> Pattern | None:
    """Returns None if the series has too few points at this time of day."""
    roots = np.sqrt(calendar.days)
    is_known = roots == roots
    filled = np.where(is_known, roots, 0)
    if trend := _trend(filled, is_known):
        ages = np.arange(1, roots.size + 1).reshape(roots.shape) / roots.shape[1]
        roots = roots * np.exp(trend * ages)
        filled = np.where(is_known, roots, 0)
    totals, weeks = filled.sum(axis=1), roots.reshape(len(roots) // 7, -1)
    known_weeks = is_known.reshape(weeks.shape)

    def levels_of_days(week: Floats) -> Floats:
        expected = np.where(known_weeks, week, 0).reshape(roots.shape).sum(axis=1)
        expected[expected <= 0] = np.nan
        levels: Floats = totals / expected
        return levels

    # Each week is brought to the same level first, or a change of level would look like a pattern.
    by_week = levels_of_days(Columns(weeks).medians).reshape(-1, 7).tolist()
    sizes = [_median_of_known(days) for days in by_week]
    alike = weeks / np.array([[size if size > _NEXT_TO_NOTHING else 1] for size in sizes])
    if (shape := _shape(alike, calendar.weekend)) is None:
        return None

    levels = [
        day if day >= _NEXT_TO_NOTHING else nan for day in levels_of_days(shape.week).tolist()
    ]
    fresh, recent, settled = (
        _level(levels, days)
        for days in (DAYS_TO_ADOPT_A_RISE, DAYS_TO_ADOPT_A_DROP, _DAYS_TO_FORGET_A_LEVEL)
    )
    # Growth can stop at any time, so the level without it stays within the range.
    untrended = recent * exp(-trend * DAYS_TO_ADOPT_A_DROP)
    # Nor is it news when a series comes back up to where it was a few weeks ago.
    as_they_were = [level * exp(-trend * age) for age, level in enumerate(levels)]
    former = _median_of_known(as_they_were[_DAYS_TO_FORGET_A_LEVEL:])
    now = float(shape.week[-1])
    # The errors do not shrink with a fall of the level, since smaller counts are noisier.
    size = max(fresh, recent, 1)
    return Pattern(
        usual=now * recent,
        least=min(now, shape.same_weekday) * min(recent, settled, untrended),
        most=max(now, shape.same_weekday) * max(fresh, recent, settled, untrended, former),
        settled=now * settled,
        predicted=shape.predicted.reshape(roots.shape) * recent,
        errors=(alike - shape.predicted).reshape(roots.shape) * size,
        ahead=shape.week[-2 : -2 - _CELLS_AHEAD : -1] * recent,
    )


def _trend(filled: Floats, is_known: Mask) -> float:
    """Compares each day with the same a week before. A step moves too few of them to count."""
    later = (filled[:-7] * is_known[7:]).sum(axis=1)[:28].tolist()
    earlier = (filled[7:] * is_known[:-7]).sum(axis=1)[:28].tolist()
    growth = [log(a / b) for a, b in zip(later, earlier, strict=True) if a > 0 and b > 0]
    if len(growth) < 10:
        return 0.0
    is_steady = max(sum(g > 0 for g in growth), sum(g < 0 for g in growth)) >= 0.75 * len(growth)
    return median(growth[:21]) / 7 if is_steady else 0.0


def _level(levels: list[float], days_to_count: int) -> float:
    """The median over just enough days that a level is their majority after `days_to_count`."""
    found = [level for level in levels[: 2 * days_to_count - 1] if level == level]
    # With few days to go by, as when only some weekdays have values, one odd day would set it.
    if len(found) < 3:
        found = [level for level in levels if level == level][:3]
    return median(found) if found else 1.0


def _median_of_known(values: list[float]) -> float:
    """It is 0 if none is known. For a few dozen values, NumPy would only be slower."""
    return median([value for value in values if value == value] or [0.0])


@dataclass(frozen=True)
class _Shape:
    # The typical root at each time of the week, with the present time last.
    week: Floats
    predicted: Floats
    # What this weekday alone suggests for the present time.
    same_weekday: float


def _shape(weeks: Floats, weekend: Mask | None) -> _Shape | None:
    """Compares a time with the same time on the same weekday, or on all days of the same kind.

    The first follows any weekly pattern, and the second has five times the points to go by. The
    one that predicts the past better is used.
    """
    by_kind, predicted = _by_kind_of_day(weeks, weekend)
    if weekend is None:
        return _Shape(by_kind, predicted, float(by_kind[-1]))
    by_weekday = Columns(weeks)
    peers = known(weeks[:, -1])
    if len(peers) >= 3:
        others = by_weekday.medians_of_others()
        if _miss(weeks, others) < _miss(weeks, predicted):
            return _Shape(by_weekday.medians, others, float(by_weekday.medians[-1]))
    if np.isnan(predicted[:, -1]).all():
        return None
    if not len(peers):
        return _Shape(by_kind, predicted, float(by_kind[-1]))
    # Of two earlier weeks, one may have been an incident, so the less unusual one counts.
    nearest = peers[np.abs(peers - by_kind[-1]).argmin()]
    return _Shape(by_kind, predicted, median(peers.tolist()) if len(peers) >= 3 else float(nearest))


def _by_kind_of_day(weeks: Floats, weekend: Mask | None) -> tuple[Floats, Floats]:
    """The median at each time of day, with working days and weekends apart."""
    per_day = weeks.shape[1] // 7
    typical, predicted = np.empty(weeks.shape[1]), np.empty(weeks.shape)
    for cells in _kinds_of_day(per_day, None if weekend is None else weekend.tobytes()):
        columns = Columns(weeks.take(cells.ravel(), axis=1).reshape(-1, per_day))
        typical[cells] = columns.medians
        predicted[:, cells.ravel()] = columns.medians_of_others().reshape(len(weeks), -1)
    return typical, predicted


@lru_cache(maxsize=256)
def _kinds_of_day(per_day: int, weekend: bytes | None) -> list[NDArray[np.intp]]:
    """The cells of the working days and those of the weekend, each with a row for each day."""
    if weekend is None:
        return [np.arange(7 * per_day).reshape(7, per_day)]
    is_weekend = np.frombuffer(weekend, bool).reshape(7, per_day)
    # In each column this puts the working days first, and the weekend's two days last.
    order = np.argsort(is_weekend, axis=0, kind="stable") * per_day + np.arange(per_day)
    return [order[:5], order[5:]]


def _miss(weeks: Floats, predicted: Floats) -> float:
    """How far off a prediction is for most points. The worst fifth may be incidents."""
    return quantile(np.abs(known(weeks - predicted)), 0.8)
