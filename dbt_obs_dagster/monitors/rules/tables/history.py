"""What is remembered of one table.

The types are stored in the archive, so only add fields to them, each with a default.
"""

from datetime import datetime
from functools import lru_cache
from struct import pack, unpack, unpack_from
from zoneinfo import ZoneInfo

import numpy as np
from msgspec import Struct, field

from dbt_obs_dagster.monitors.rules.detector.arrays import Floats
from dbt_obs_dagster.monitors.rules.detector.calendar import DAY, DAYS_COMPARED, HOUR
from dbt_obs_dagster.monitors.rules.detector.judge import POINTS_KEPT
from dbt_obs_dagster.monitors.rules.values.history import ValueHistory

_KEPT_S = (DAYS_COMPARED + 1) * DAY
# A table that is read more often than this has only its newest point moved.
_CLOSEST_S = 25 * 60
_DROPPED_AT_ONCE = 12


class Series(Struct, array_like=True, gc=False):
    """Numbers by time in seconds since 1970, oldest first, packed as thousands are held at once."""

    packed_times: bytes = b""
    packed_values: bytes = b""

    @property
    def times(self) -> Floats:
        return np.frombuffer(self.packed_times, "<u4").astype(np.float64)

    @property
    def values(self) -> Floats:
        return np.frombuffer(self.packed_values, "<f8")

    @classmethod
    def of(cls, times: Floats, values: Floats) -> "Series":
        return cls(times.astype("<u4").tobytes(), values.astype("<f8").tobytes())

    def __len__(self) -> int:
        return len(self.packed_times) // 4

    @property
    def last_value(self) -> float | None:
        return unpack("<d", self.packed_values[-8:])[0] if self.packed_values else None

    def time(self, index: int) -> int:
        return int(unpack_from("<I", self.packed_times, 4 * index)[0])

    def plus(self, at: float, value: float | None = None) -> "Series":
        """Adds a point, or only a time."""
        end = len(self) - (len(self) > 1 and self.time(-1) - self.time(-2) < _CLOSEST_S)
        packed = b"" if value is None else pack("<d", value)
        longer = Series(
            self.packed_times[: 4 * end] + pack("<I", int(at)),
            self.packed_values[: 8 * end] + packed,
        )
        # Old points are dropped a few at a time, which is cheaper than at every read.
        has_old_points = end > POINTS_KEPT and self.time(_DROPPED_AT_ONCE) < at - _KEPT_S
        return longer._trimmed(at) if has_old_points else longer

    def _trimmed(self, at: float) -> "Series":
        """Keeps the detector's weeks, and before those only what is among the last changes."""
        times, values = self.times, self.values
        is_kept = times >= at - _KEPT_S
        changes = (
            np.flatnonzero(values[1:] != values[:-1]) + 1 if len(values) else np.arange(len(self))
        )
        is_kept[changes[-POINTS_KEPT:]] = True
        return Series.of(times[is_kept], values[is_kept] if len(values) else values)


class Forecast(Struct, frozen=True, array_like=True, gc=False):
    """The range of an hour's gain at one time, and the usual gains of that hour and the next."""

    at: float
    low: float
    high: float
    usuals: tuple[float, ...]


class TableHistory(Struct, kw_only=True, omit_defaults=True):
    read_at: float = 0
    # Its last build: when, with which manifest, and from which file.
    built_at: float = 0
    manifest_id: str | None = None
    checksum: str | None = None
    # The last attempt that has its compiled SQL.
    compiled_in: str | None = None
    # When its rows were last found to differ, and the warehouse's token at the last read.
    changed_at: float = 0
    write_token: str | None = None

    counts: Series = field(default_factory=Series)
    # The rows that a repair may bring, or take if it is negative, and until when.
    owed: float = 0
    owed_until: float = 0
    # The last recovery or purge. No gain is measured from before it.
    settled_at: float = 0
    forecast: Forecast | None = None
    # When it was last judged for a hold.
    held_on_at: float = 0

    # The times at which its rows were found to have changed.
    changes: Series = field(default_factory=Series)
    token: str | None = None
    # While it keeps changing, its longest wait is not worked out again before this time.
    wait_good_until: float = 0
    # What is known up to this time was worked out from a timestamp column.
    past_until: float = 0
    # Whether that column says when rows were loaded, and the seconds between its newest loads.
    past_is_of_loads: bool = False
    load_gap: float | None = None
    # Whether its first load seen was too small to be a daily one.
    is_loaded_often: bool = False

    # The type of each column that it is expected to have, and when an edit last changed each.
    columns: dict[str, str] = {}
    edits: dict[str, float] = {}
    # The columns that it has instead, if they differ.
    seen_columns: dict[str, str] = {}

    # By the measure and the column, with a space between them.
    measures: dict[str, Series] = {}
    values: ValueHistory | None = None

    @property
    def flows(self) -> bool:
        """Whether its rows are known to come every few minutes."""
        return (self.load_gap or HOUR) < HOUR


class Clock:
    """Turns seconds since 1970 into the same on the local clock, which people's habits follow."""

    def __init__(self, zone: str, now: float) -> None:
        self._start = now // DAY * DAY - _KEPT_S
        self._offsets = _hourly_offsets(zone, self._start)
        self._is_steady = bool((self._offsets == self._offsets[0]).all())

    def local(self, times: Floats) -> Floats:
        if self._is_steady:
            return times + float(self._offsets[0])
        hours = ((times - self._start) // HOUR).astype(np.int64)
        shifted: Floats = times + self._offsets.take(hours, mode="clip")
        # When the clocks go back, the repeated hour counts as its end.
        return np.maximum.accumulate(shifted)

    def local_at(self, at: float) -> float:
        hour = min(max(int((at - self._start) // HOUR), 0), len(self._offsets) - 1)
        return at + float(self._offsets[hour])


@lru_cache(maxsize=4)
def _hourly_offsets(zone: str, start: float) -> Floats:
    hours = start + HOUR * np.arange((_KEPT_S + DAY) // HOUR + 2)
    moments = (datetime.fromtimestamp(hour, ZoneInfo(zone)) for hour in hours.tolist())
    return np.array([o.total_seconds() if (o := m.utcoffset()) else 0 for m in moments])
