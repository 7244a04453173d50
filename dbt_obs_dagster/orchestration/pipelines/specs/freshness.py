"""The freshness policy that makes Dagster call a model late when `dbt-obs status` does."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import islice, pairwise, product

import dagster as dg
from cronsim import CronSim

from dbt_obs_dagster.domain.timetables import Timetable

_DAY_MINUTES = 24 * 60


@cache
def freshness_policy(timetable: Timetable) -> dg.FreshnessPolicy:
    """A model is overdue `grace` after the first tick since its last build.

    So at `grace` after each tick, it must have been built within `grace`. That is Dagster's cron
    policy, which can be used if those moments form a cron schedule and are at least `grace` apart.
    Otherwise the policy is the longest wait that the timetable allows, and is never early.
    """
    minutes = max(timetable.grace_minutes, 1)
    grace, gaps = timedelta(minutes=minutes), _gaps(timetable.cron)
    if grace <= min(gaps) and (deadlines := shifted(timetable.cron, minutes)):
        # Dagster measures the gaps in its own way, and refuses a policy by an error of its own.
        with suppress(Exception):
            return dg.FreshnessPolicy.cron(deadlines, grace, timetable.timezone)
    return dg.FreshnessPolicy.time_window(max(gaps) + grace)


def _gaps(cron: str) -> list[timedelta]:
    """The times between ticks, over at least five weeks or twelve ticks."""
    start = datetime(2025, 1, 1, tzinfo=UTC)
    ticks = CronSim(cron, start)
    seen = list(islice(ticks, 12))
    # A schedule that ticks every day repeats daily, so a long search finds nothing new.
    days = 2 if cron.split()[2:] == ["*"] * 3 else 35
    while seen[-1] - start < timedelta(days=days):
        seen.append(next(ticks))
    return [later - earlier for earlier, later in pairwise(seen)]


def shifted(cron: str, minutes: int) -> str | None:
    """Returns the schedule that ticks this much later, or None if cron cannot say that."""
    parsed = CronSim(cron, datetime(2025, 1, 1, tzinfo=UTC))
    moved = [
        divmod(int(str(hour)) * 60 + int(str(minute)) + minutes, _DAY_MINUTES)
        for hour, minute in product(parsed.hours, parsed.minutes)
    ]
    times = {divmod(time, 60) for _, time in moved}
    hours, of_hour = ({time[part] for time in times} for part in (0, 1))
    day, month, weekday = cron.split()[2:]
    days_later = {days for days, _ in moved}
    if len(times) != len(hours) * len(of_hour):
        return None
    if days_later != {0} and (day, month, weekday) != ("*", "*", "*"):
        weekdays = [given for given in parsed.weekdays if isinstance(given, int)]
        if len(days_later) > 1 or (day, month) != ("*", "*") or {*weekdays} != parsed.weekdays:
            return None
        weekday = _field({(given + min(days_later)) % 7 for given in weekdays}, 7)
    return f"{_field(of_hour, 60)} {_field(hours, 24)} {day} {month} {weekday}"


def _field(values: set[int], possible: int) -> str:
    return "*" if len(values) == possible else ",".join(map(str, sorted(values)))
