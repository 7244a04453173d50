"""When clocks changed. A business or its loader may keep other clocks than the settings' zone."""

from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from dbt_obs_dagster.monitors.rules.detector.calendar import DAY, DAYS_COMPARED, HOUR

# Nearly all zones that change their clocks do so within hours of one of these.
_ZONES = ("America/Chicago", "Europe/Berlin", "Australia/Sydney")


def clock_changes(since: float, until: float) -> list[float]:
    """Those between two moments, of which the first is no more than the detector's weeks ago."""
    return [moment for moment in _recent_changes(int(until // DAY)) if since < moment <= until]


@lru_cache(maxsize=8)
def _recent_changes(today: int) -> list[float]:
    def changes(zone: ZoneInfo, start: int, step: int, steps: int) -> list[int]:
        times = range(start, start + step * (steps + 1), step)
        offsets = [datetime.fromtimestamp(time, zone).utcoffset() for time in times]
        return [times[n] for n in range(steps) if offsets[n] != offsets[n + 1]]

    # Far from today, as in a replay, a time may be beyond what has a date or a zone.
    if not DAYS_COMPARED < today < 2_900_000:
        return []
    return [
        hour + HOUR
        for zone in map(ZoneInfo, _ZONES)
        for day in changes(zone, (today - DAYS_COMPARED) * DAY, DAY, DAYS_COMPARED + 1)
        for hour in changes(zone, day, HOUR, 24)
    ]
