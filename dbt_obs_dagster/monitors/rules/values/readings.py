"""Turns a slice's figures into readings, on scales where chance has the same size everywhere.

For a share that is the arcsine of its root, and for a level the logarithm.
"""

from collections.abc import Iterator, Sequence
from math import asin, expm1, sqrt
from statistics import median_low
from typing import NamedTuple

from dbt_obs_dagster.monitors.rules.results import ValueMonitor
from dbt_obs_dagster.monitors.rules.values.figures import ENOUGH_ROWS, LEAST_FOR_A_LEVEL, Figures, Slice

# A column's filled rows and distinct values, in one slice.
Size = tuple[int, int]
_LEAST_DISTINCT = 3
_KEYS_COLLIDE = 0.01


class Reading(NamedTuple):
    monitor: ValueMonitor
    column: str | None
    # Where it is on its scale, over how many rows, and how much one row varies there.
    place: float
    rows: int
    deviation: float = 0.5
    distinct: int | None = None

    @property
    def name(self) -> str:
        return f"{self.monitor} {self.column or ''}"

    @property
    def sizes(self) -> tuple[Size, ...]:
        return () if self.distinct is None else ((self.rows, self.distinct),)


def on_scale(share: float) -> float:
    return asin(sqrt(min(max(share, 0), 1)))


def readings(found: Slice) -> Iterator[Reading]:
    yield from repeats_of(found.repeats, found.rows)
    for name, figures in found.columns.items():
        yield from readings_of(name, figures, found.rows)


def repeats_of(repeats: int | None, rows: int) -> Iterator[Reading]:
    if repeats is not None:
        yield Reading("repeated_rows", None, on_scale(repeats / rows), rows)


def readings_of(name: str, figures: Figures, rows: int) -> Iterator[Reading]:
    filled, sized = figures.filled, figures.sized or 0
    yield Reading("null_share", name, on_scale(1 - filled / rows), rows)
    if filled and figures.distinct is not None:
        # Its place depends on what is expected of so many rows, which `with_floor` works out.
        yield Reading("distinct_share", name, 0, filled, distinct=figures.distinct)
    if filled and figures.positive is not None:
        yield Reading("zero_share", name, on_scale(1 - figures.positive / filled), filled)
    if sized >= LEAST_FOR_A_LEVEL and figures.logs is not None and figures.squares is not None:
        mean = figures.logs / sized
        yield Reading("level", name, mean, sized, sqrt(max(figures.squares / sized - mean**2, 0)))


def is_key(sizes: Sequence[Size]) -> bool:
    rows = sum(filled for filled, _ in sizes)
    collisions = rows - sum(distinct for _, distinct in sizes)
    return rows >= ENOUGH_ROWS and collisions <= _KEYS_COLLIDE * rows


def fewest_distinct(sizes: Sequence[Size], rows: int) -> float:
    """The fewest distinct values that so many rows would have, going by these earlier slices.

    Fewer rows have at least their share of the values, and more rows have at least as many.
    """
    floor = median_low([distinct * min(rows / filled, 1) for filled, distinct in sizes])
    if is_key(sizes):
        # Values that were all but distinct in few rows may still collide in many.
        collisions = 3 + sum(filled - distinct for filled, distinct in sizes)
        chance = collisions / sum(filled**2 / 2 for filled, _ in sizes)
        floor = max(floor, -expm1(-rows * chance) / chance)
    return floor


def with_floor(reading: Reading, floor: float) -> Reading:
    """Places a column's distinct values by the share of the expected ones that is missing."""
    missing = 1 - (reading.distinct or 0) / floor if floor >= _LEAST_DISTINCT else 0
    return reading._replace(place=on_scale(missing))
