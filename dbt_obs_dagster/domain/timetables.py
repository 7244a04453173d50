"""When scheduled work is due, and when failed work is tried again."""

from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile

from cronsim import CronSim
from msgspec import Struct

from dbt_obs_dagster.domain.ticks import next_tick


class Timetable(Struct, frozen=True):
    cron: str
    timezone: str
    grace_minutes: int

    def next_tick(self, after: datetime) -> datetime:
        return next_tick(self.cron, self.timezone, after)

    def ticks(self) -> int:
        """How often it ticks in a fixed four weeks, up to a cap, for comparing schedules."""
        start = datetime(2025, 1, 1, tzinfo=UTC)
        ticks = takewhile(lambda at: at - start <= timedelta(weeks=4), CronSim(self.cron, start))
        return sum(1 for _ in islice(ticks, 10_000))

    def due_after(self, success: datetime) -> datetime:
        """The time by which the next success is expected."""
        return self.next_tick(success) + timedelta(minutes=self.grace_minutes)


def backoff(failures: int) -> timedelta:
    """The pause after this many failures in a row: 15 s, doubling up to 10 minutes."""
    return timedelta(seconds=min(15 * 2 ** min(failures - 1, 10), 600) if failures else 0)
