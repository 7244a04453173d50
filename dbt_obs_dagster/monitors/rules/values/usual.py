"""What is usual for one measure of one column, and how far a reading may be from that.

Thousands of columns are watched, so this keeps no series: only a moving centre, and the most
extreme days. What has happened on several days is a pattern, such as a weekend, and one or two
are incidents. `Usual` is stored in the archive, so only add fields to it, each with a default.
"""

from collections.abc import Sequence
from math import expm1, log, sqrt
from statistics import median

from msgspec import Struct, structs

from dbt_obs_dagster.monitors.rules.results import ValueMonitor
from dbt_obs_dagster.monitors.rules.values.readings import Reading, Size, among, on_scale

DAY = 86400
DAYS_KEPT = 42
_FOLLOWS_S = 3 * DAY
_EXTREMES, _SIZES = 4, 5
# The standard errors that chance may explain, in a reading and in a day's extreme.
_CHANCE, _CHANCE_OF_AN_EXTREME = 3.5, 2
# The least change that counts. From none, these are 4% NULLs, 6% repeats and 32% zeros. A key may
# lose 6% of its distinct values and another column 56%, and a level may move by a factor of 3.
_MARGINS: dict[ValueMonitor, float] = {
    "null_share": 0.2,
    "repeated_rows": 0.25,
    "zero_share": 0.6,
    "distinct_share": 0.25,
    "level": log(3),
}
_MARGIN_OF_NO_KEY = 0.85
_NEXT_TO_NONE = on_scale(0.005)

# Some days' numbers, each with how far the readings surely went on that day.
Extremes = tuple[tuple[int, float], ...]


class Usual(Struct, frozen=True, array_like=True, gc=False):
    centre: float
    # How much one row varies.
    deviation: float
    first_at: float
    at: float
    count: int = 1
    # The most extreme first. The lows are negated, and only a level has any.
    highs: Extremes = ()
    lows: Extremes = ()
    sizes: tuple[Size, ...] = ()
    learning_until: float = 0

    @classmethod
    def of(cls, reading: Reading, at: float) -> "Usual":
        return cls(reading.place, reading.deviation, at, at, sizes=reading.sizes)

    @property
    def is_next_to_none(self) -> bool:
        return self.centre < _NEXT_TO_NONE

    def placed(self, reading: Reading) -> Reading:
        return reading if reading.distinct is None else among(reading, self.sizes)

    def error(self, reading: Reading) -> float:
        return max(reading.deviation, self.deviation) / sqrt(reading.rows)

    def span(self) -> tuple[float, float]:
        """The least and the most that is usual."""
        days = 2 if self.at - self.first_at < 21 * DAY else 3
        low = -self.lows[days - 1][1] if len(self.lows) >= days else self.centre
        high = self.highs[days - 1][1] if len(self.highs) >= days else self.centre
        return min(low, self.centre), max(high, self.centre)

    def limits(self, reading: Reading, width: float) -> tuple[float, float]:
        low, high = self.span()
        margin = _MARGINS[reading.monitor]
        if reading.distinct is not None and not reading.is_key:
            margin = _MARGIN_OF_NO_KEY
        elif reading.monitor == "level" or not self.is_next_to_none:
            margin *= self._doubt()
        reach = width * (margin + (high - low) / 4) + _CHANCE * self.error(reading)
        return low - reach, high + reach

    def _doubt(self) -> float:
        if self.count < 5:
            return 2 if self.count else 3
        return 1.5 if self.at - self.first_at < 8 * DAY else 1

    def with_extreme(self, reading: Reading, day: int) -> "Usual":
        highs, lows = self._extremes(reading, day)
        return structs.replace(self, highs=highs, lows=lows)

    def with_reading(self, reading: Reading, at: float) -> "Usual":
        """Takes in a reading that was no anomaly."""
        weight = max(1 / (self.count + 1), -expm1((self.at - at) / _FOLLOWS_S))
        return Usual(
            self.centre + weight * (reading.place - self.centre),
            self.deviation + weight * (reading.deviation - self.deviation),
            self.first_at,
            at,
            self.count + 1,
            *self._extremes(reading, int(at // DAY)),
            self.sizes and (*self.sizes[1 - _SIZES :], *reading.sizes),
            self.learning_until,
        )

    def _extremes(self, reading: Reading, day: int) -> tuple[Extremes, Extremes]:
        chance = _CHANCE_OF_AN_EXTREME * self.error(reading)
        highs = _with(self.highs, day, reading.place - chance, self.centre)
        if reading.monitor != "level":
            return highs, ()
        return highs, _with(self.lows, day, -reading.place - chance, -self.centre)


def _with(extremes: Extremes, day: int, place: float, centre: float) -> Extremes:
    if place <= centre and not (extremes and min(extremes)[0] < day - DAYS_KEPT):
        return extremes
    days = {then: reach for then, reach in extremes if then >= day - DAYS_KEPT}
    if place > centre:
        days[day] = max(place, days.get(day, place))
    return tuple(sorted(days.items(), key=lambda extreme: -extreme[1])[:_EXTREMES])


def from_the_past(past: Sequence[tuple[float, Reading]], now: float) -> Usual:
    """Learns from the readings of a table's earlier rows, oldest first."""
    (last_at, newest), earlier = past[-1], past[:-1]
    if not earlier:
        return Usual.of(newest, now)
    # The rows may be old. What counts is how they followed each other.
    shift = now - last_at
    sizes = tuple(size for _, reading in earlier[-_SIZES:] for size in reading.sizes)
    usual = Usual(0, 0, past[0][0] + shift, now, len(past), sizes=sizes)
    placed = [(at + shift, usual.placed(reading)) for at, reading in earlier]
    recent = [reading for at, reading in placed if at > placed[-1][0] - 7 * DAY]
    usual = structs.replace(
        usual,
        centre=median(reading.place for reading in recent),
        deviation=median(reading.deviation for reading in recent),
    )
    for at, reading in placed:
        usual = usual.with_extreme(reading, int(at // DAY))
    return _as_it_arrives(usual, usual.placed(newest), now)


def _as_it_arrives(usual: Usual, newest: Reading, now: float) -> Usual:
    """Rows may be filled in later, as with a date of shipping. The past then shows only how they
    end up, and the newest rows how they arrive."""
    low, high = usual.span()
    slack = _CHANCE_OF_AN_EXTREME * usual.error(newest) + _MARGINS[newest.monitor] / 4
    if newest.monitor == "level":
        if low - slack <= newest.place <= high + slack:
            return usual
        day, ends = int(now // DAY), (max(high, newest.place), -min(low, newest.place))
        highs, lows = (tuple((day - n, end) for n in range(3)) for end in ends)
        return structs.replace(usual, highs=highs, lows=lows, first_at=now)
    if newest.place <= high + slack:
        return usual
    fresh = Usual.of(structs.replace(newest, place=0) if newest.sizes else newest, now)
    return structs.replace(fresh, learning_until=now + 7 * DAY)
