"""A simulated table as batches of rows, how tables are loaded, and what goes wrong with them.

Times are seconds since 1970. Nothing here knows how the monitors work.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from math import inf
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from benchmarks.monitors.simulated import Shape
from dbt_obs_dagster.monitors.rules.measurements import Past

Array = NDArray[np.float64]
MINUTE, HOUR, DAY = 60, 3600, 86_400
_PAST_HOURS = 100 * 24


@dataclass(frozen=True)
class Table:
    rows: Array
    # When the rows' events happened, when they were loaded, and when they were deleted.
    happened: Array
    loaded: Array
    deleted: Array

    def __add__(self, other: "Table") -> "Table":
        names = ("rows", "happened", "loaded", "deleted")
        return Table(*(np.append(getattr(self, n), getattr(other, n)) for n in names))

    @cached_property
    def _writes(self) -> tuple[Array, Array]:
        seen = (self.rows > 0) & (self.loaded < self.deleted)
        times = np.append(self.loaded[seen], self.deleted[seen])
        order = np.argsort(times)
        return times[order], np.append(0, np.append(self.rows[seen], -self.rows[seen])[order])

    @cached_property
    def _totals(self) -> Array:
        return np.cumsum(self._writes[1])

    def at(self, time: float) -> tuple[int, str]:
        """The row count, and a token that is the same while the rows are."""
        writes = int(np.searchsorted(self._writes[0], time, "right"))
        count = int(self._totals[writes])
        return count, str(writes if count else 0)

    def past(self, time: float, column: str) -> Past:
        """What the query of its past finds, by the column `happened` or `loaded`."""
        held = (self.loaded <= time) & (time < self.deleted)
        held &= self.rows > 0
        minutes = ((time - getattr(self, column)[held]) // MINUTE).astype(int)
        ages = np.minimum(minutes // 60, _PAST_HOURS)
        by_age = {age: int(n) for age, n in enumerate(np.bincount(ages, self.rows[held])) if n}
        newest = np.unique(minutes[minutes < Past.MINUTES]).tolist()
        return Past(column, by_age, bool(by_age.pop(_PAST_HOURS, 0)), newest)


@dataclass(frozen=True)
class World:
    """The time in which a table exists, and its business's time zone."""

    random: np.random.Generator
    start: float
    end: float
    zone: str

    @cached_property
    def hours(self) -> Array:
        return np.arange(self.start // HOUR * HOUR, self.end, HOUR)

    @cached_property
    def clock(self) -> list[datetime]:
        return [datetime.fromtimestamp(hour, ZoneInfo(self.zone)) for hour in self.hours]

    def when(self, is_due: Shape, minute: float = 0, late_minutes: float = 0) -> Array:
        due = self.hours[[bool(is_due(at)) for at in self.clock]]
        return due + MINUTE * (minute + self.random.uniform(0, late_minutes, len(due)))

    def stream(
        self, an_hour: float, *shapes: Shape, noise: float = 0.05, tails: float = inf
    ) -> Table:
        """Rows that arrive each minute. Their rate varies by the hour, and drifts over the days.

        `tails` is the degrees of freedom of the hourly noise: the fewer, the wilder.
        """
        random, count = self.random, len(self.hours)
        rates = np.full(count, float(an_hour))
        for shape in shapes:
            rates *= [shape(at) for at in self.clock]
        drift = np.convolve(random.normal(0, noise / 12, count + 35), np.ones(36), "valid")
        hourly = random.standard_t(min(tails, 1000), count)
        rates *= np.exp(drift + np.clip(noise * hourly, -1.5, 2.5))
        rows = random.poisson(np.repeat(rates / 60, 60)).astype(float)
        times = self.hours[0] + MINUTE * np.flatnonzero(rows) + 30.0
        return Table(rows[rows > 0], times, times, np.full(len(times), inf))

    def fixed(self, rows: int) -> Table:
        return Table(*(np.array([float(x)]) for x in (rows, self.start, self.start, inf)))

    def rebuilt(self, rows: float, times: Array, *shapes: Shape, noise: float = 0.02) -> Table:
        """All rows are replaced at each of the times."""
        clock = [datetime.fromtimestamp(time, ZoneInfo(self.zone)) for time in times]
        sizes = rows * np.array([np.prod([shape(at) for shape in shapes]) for at in clock])
        sizes = np.round(sizes * self.random.lognormal(0, noise, len(times)))
        return Table(sizes, times, times, np.append(times[1:], inf))

    def delayed(self, table: Table, share: float, hours: float) -> Table:
        """A share of the batches arrives late, by this many hours on average."""
        count = len(table.rows)
        delays = self.random.exponential(hours * HOUR, count) * (self.random.random(count) < share)
        return replace(table, loaded=table.loaded + delays)


def _next(times: Array, after: Array) -> Array:
    return np.append(times, inf)[np.searchsorted(times, after, "right")]


def batched(table: Table, times: Array) -> Table:
    return replace(table, loaded=_next(times, table.loaded))


def purged(table: Table, times: Array, keep_days: float) -> Table:
    return replace(table, deleted=_next(times, table.loaded + keep_days * DAY))


# A fault changes a table from one time until another, when it is repaired.
Fault = Callable[[Table, float, float], Table]


def _share(table: Table, chosen: NDArray[np.bool_], share: float) -> Table:
    """A share of the rows of the chosen batches."""
    return replace(table, rows=np.diff(np.round(np.cumsum(table.rows * chosen) * share), prepend=0))


def _without(table: Table, part: Table) -> Table:
    return replace(table, rows=table.rows - part.rows)


def loads_of(factor: float, is_repaired: bool = False) -> Fault:
    """The loads have this share of their rows. A repair loads the rest, or deletes copies."""

    def fault(table: Table, start: float, end: float) -> Table:
        part = _share(table, (start <= table.loaded) & (table.loaded < end), abs(factor - 1))
        if factor > 1:
            return table + replace(part, deleted=part.deleted.clip(0, end if is_repaired else inf))
        late = replace(part, loaded=np.full(len(part.rows), end if is_repaired else inf))
        return _without(table, part) + late

    return fault


def stopped(catches_up: bool = False) -> Fault:
    """Nothing is written at all."""

    def fault(table: Table, start: float, end: float) -> Table:
        resumes = end if catches_up else table.loaded[table.loaded >= end].min(initial=inf)
        deleted = np.where((start <= table.deleted) & (table.deleted < end), resumes, table.deleted)
        return replace(loads_of(0, catches_up)(table, start, end), deleted=np.tile(deleted, 2))

    return fault


def loses(share: float, is_restored: bool = False, keeps_loading: bool = True) -> Fault:
    def fault(table: Table, start: float, end: float) -> Table:
        if not keeps_loading:
            table = stopped(is_restored)(table, start, end)
        lost = _share(table, (table.loaded < start) & (start < table.deleted), share)
        back = replace(lost, loaded=np.full(len(lost.rows), end if is_restored else inf))
        return _without(table, lost) + replace(lost, deleted=lost.deleted.clip(0, start)) + back

    return fault


def copied(is_repaired: bool = False) -> Fault:
    """Every row that the table has is loaded again."""

    def fault(table: Table, start: float, end: float) -> Table:
        copy = _share(table, (table.loaded < start) & (start < table.deleted), 1)
        deleted = copy.deleted.clip(0, end if is_repaired else inf)
        return table + replace(copy, loaded=np.full(len(deleted), start), deleted=deleted)

    return fault
