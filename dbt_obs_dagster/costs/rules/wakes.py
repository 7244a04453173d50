"""When our own work may use a warehouse that is billed for the time that it is awake.

A statement that wakes Snowflake costs its whole auto-suspend time, ten minutes by default. So our
work follows the team's own runs, which have paid for that time already.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import log

from msgspec import structs

from dbt_obs_dagster.domain.timetables import Timetable, backoff, thinned, ticks_a_day

# The backoff has reached its longest by this many failures in a row.
MOST_FAILURES = 12
_LONGEST_PAUSE = timedelta(hours=6)
_HOUR = timedelta(hours=1)
_BETWEEN_REPORTS = timedelta(minutes=20)
_BILLED_ROWS_AN_HOUR = 1_000_000


@dataclass(frozen=True)
class RecordFacts:
    now: datetime
    # Whether anything waits to be loaded, or a killed run to be sealed.
    has_work: bool
    # When the newest of the waiting attempts that used the warehouse ended.
    last_use: datetime | None = None
    # How many runs of `record` have failed in a row, and when the last of them did.
    failures: int = 0
    failed_at: datetime | None = None


def why_not_record(facts: RecordFacts, awake_for: timedelta | None) -> str | None:
    """Returns None if `record` should start now. `awake_for` is None if waking costs nothing."""
    if not (facts.has_work or facts.failures):
        return "Every attempt is recorded."
    used = [facts.last_use] if facts.last_use else []
    if facts.failed_at:
        # A run of the team's since the last failure earns a try within minutes.
        has_news = any(at > facts.failed_at for at in used)
        pause = backoff(facts.failures) if has_news else backoff(facts.failures, _LONGEST_PAUSE)
        if facts.now < facts.failed_at + pause:
            return "The last record run failed; waiting before the next try."
        used.append(facts.failed_at)
    if awake_for and not any(facts.now - at <= awake_for for at in used):
        return "The warehouse may be asleep, so the rest waits for the next run or collection."
    return None


def runs_collect_costs(now: datetime, records: Collection[datetime]) -> bool:
    """Whether `record` ran in each of the last two hours, and so will soon collect late costs."""
    return {(now - at) // _HOUR for at in records} >= {0, 1}


def is_report_due(
    now: datetime, written_at: datetime | None, *, runs_under_way: bool, billed_rows: int = 0
) -> bool:
    """A run that is still under way will be followed by a `record` of its own.

    The report looks for each node's last result among all results. Where those rows are billed, it
    is written less often as they grow, so that its cost in a day stays the same.
    """
    for_rows = min(billed_rows / _BILLED_ROWS_AN_HOUR, 24) * _HOUR
    pause = max(_HOUR if runs_under_way else _BETWEEN_REPORTS, for_rows)
    return not written_at or now - written_at >= pause


def alongside(builds: Sequence[Timetable], *, daily: bool) -> Timetable:
    """A timetable that ticks only when one of `builds` does, and about hourly or daily at most."""

    def distance(build: Timetable) -> float:
        ticks = ticks_a_day(thinned(build.cron, daily=False)) or 1e-9
        return abs(log(ticks / (1 if daily else 24)))

    nearest = min(builds, key=distance)
    return structs.replace(nearest, cron=thinned(nearest.cron, daily=daily))
