"""A table's earlier row counts, and what they say of it before any pattern is learnt."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dbt_obs_dagster.monitors.rules.detector.arrays import Floats
from dbt_obs_dagster.monitors.rules.detector.calendar import DAY
from dbt_obs_dagster.monitors.rules.tables.history import TableHistory

Indices = NDArray[np.intp]
LEAST_CHANGES = 8
# A table grows if this share of its changes add rows. A weekly purge takes one in seven.
_GROWS = 0.8


class Counts(NamedTuple):
    times: Floats
    values: Floats
    # The first point, and each that differs from the one before.
    changes: Indices
    grows: bool
    # The time of the first look. What is older was worked out from a timestamp column.
    watched_since: float

    @classmethod
    def of(cls, history: TableHistory) -> "Counts":
        times, values = history.counts.times, history.counts.values
        steps = values[1:] - values[:-1]
        [moved] = (steps != 0).nonzero()
        grows = len(moved) >= LEAST_CHANGES and np.count_nonzero(steps > 0) >= _GROWS * len(moved)
        since = max(history.past_until, times.item(0) if len(times) else 0)
        return cls(times, values, np.concatenate([[0], moved + 1]), bool(grows), since)

    def falls(self, to_share: float = 1) -> Indices:
        """The points that are less than this share of the one before."""
        return np.flatnonzero(self.values[1:] < to_share * self.values[:-1]) + 1

    @property
    def gain_a_day(self) -> float:
        """It is 0 until a gain has been seen."""
        steps = np.diff(self.values)
        return float(steps[steps > 0].sum()) * DAY / max(float(np.ptp(self.times)), 1)
