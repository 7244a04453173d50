"""Turns a slice's figures into readings, on scales where chance has the same size everywhere.

For a share that is the arcsine of its root, and for a level the logarithm.
"""

from collections.abc import Iterator, Sequence
from math import asin, expm1, sqrt

from msgspec import Struct

from dbt_obs_dagster.monitors.rules.results import ValueMonitor
from dbt_obs_dagster.monitors.rules.values.figures import (
    ENOUGH_ROWS,
    LEAST_FOR_A_LEVEL,
    Figures,
    Slice,
)

# A column's filled rows and distinct values, in one slice.
Size = tuple[int, int]
_LEAST_DISTINCT = 3
_KEYS_COLLIDE = 0.01


class Reading(Struct, gc=False):
    monitor: ValueMonitor
    column: str | None
    # Where it is on its scale, over how many rows, and how much one row varies there.
    place: float
    rows: int
    deviation: float = 0.5
    # For distinct values: their count, the fewest that were expected, and whether it is a key.
    distinct: int | None = None
    floor: float = 0
    is_key: bool = False

    @property
    def name(self) -> str:
        return f"{self.monitor} {self.column or ''}"

    @property
    def sizes(self) -> tuple[Size, ...]:
        return () if self.distinct is None else ((self.rows, self.distinct),)


def on_scale(share: float) -> float:
    return asin(sqrt(share)) if share > 0 else 0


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
        # Its place depends on what is expected of so many rows, which `among` works out.
        yield Reading("distinct_share", name, 0, filled, distinct=figures.distinct)
    if filled and figures.positive is not None:
        yield Reading("zero_share", name, on_scale(1 - figures.positive / filled), filled)
    if sized >= LEAST_FOR_A_LEVEL and figures.logs is not None and figures.squares is not None:
        mean = figures.logs / sized
        yield Reading("level", name, mean, sized, sqrt(max(figures.squares / sized - mean**2, 0)))


def among(reading: Reading, sizes: Sequence[Size]) -> Reading:
    """Places a column's distinct values by the share of the expected ones that is missing.

    Fewer rows than an earlier slice's have at least their share of its values, and more rows have
    at least as many.
    """
    rows, filled, collisions, pairs, floors = reading.rows, 0, 0, 0.0, []
    for had, distinct in sizes:
        filled, collisions, pairs = filled + had, collisions + had - distinct, pairs + had * had / 2
        floors.append(distinct if rows >= had else distinct * rows / had)
    floor = sorted(floors)[(len(floors) - 1) // 2]
    if is_key := filled >= ENOUGH_ROWS and collisions <= _KEYS_COLLIDE * filled:
        # Values that were all but distinct in few rows may still collide in many.
        chance = (collisions + 3) / pairs
        floor = max(floor, -expm1(-rows * chance) / chance)
    missing = 1 - (reading.distinct or 0) / floor if floor >= _LEAST_DISTINCT else 0
    return Reading(
        reading.monitor,
        reading.column,
        on_scale(missing),
        rows,
        0.5,
        reading.distinct,
        floor,
        is_key,
    )
