"""Which scheduled builds were on time.

A build is on time if it ends by the model's deadline (domain/state/schedules.py). Each deadline
that passes with no build is one build missed, so a day with Dagster down counts as a day of misses.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import lru_cache

from dbt_obs_dagster.domain.timetables import Timetable

_INSTANT = timedelta(microseconds=1)


@lru_cache(maxsize=100_000)
def _deadline_after(timetable: Timetable, moment: datetime) -> datetime:
    return timetable.due_after(moment - timedelta(minutes=timetable.grace_minutes))


def verdicts(
    timetable: Timetable, due: datetime, built: datetime | None, since: datetime, now: datetime
) -> Iterator[tuple[datetime, bool]]:
    """Yields when each build was made or missed, and whether it was on time.

    `due` is the deadline that the model's earlier build left, and `built` is the end of its next
    build, if there was one. Deadlines before `since` are left out.
    """
    deadline = due if due >= since else _deadline_after(timetable, since - _INSTANT)
    while deadline < (built or now):
        yield deadline, False
        deadline = _deadline_after(timetable, deadline)
    # A build before the tick is an extra one, or makes up for one that is counted as missed.
    if built and built >= deadline - timedelta(minutes=timetable.grace_minutes):
        yield built, True
