"""Which times and durations in dbt's artifacts can be believed. The others count as unknown."""

from datetime import UTC, datetime, timedelta

# How far the clock of the machine that ran dbt may be ahead of ours.
CLOCK_SKEW = timedelta(minutes=10)

_EARLIEST_YEAR = 2000
_LONGEST_RUN = timedelta(days=366)
_WHOLE_CALENDAR = datetime.max - datetime.min  # noqa: DTZ901


def as_utc(moment: datetime) -> datetime:
    """Converts a time to UTC. dbt's times without a zone are already in UTC."""
    # In the calendar's first and last year, applying the offset could overflow.
    if moment.tzinfo and 1 < moment.year < 9999:
        return moment.astimezone(UTC)
    return moment.replace(tzinfo=UTC)


def run_time(moment: datetime | None) -> datetime | None:
    """Returns a time of dbt's work, or None for a placeholder such as the year 1 or 1970."""
    return as_utc(moment) if moment and moment.year >= _EARLIEST_YEAR else None


def run_seconds(seconds: float | None) -> float | None:
    """Returns a duration of dbt's work, or None if it is negative, too long or NaN."""
    return seconds if seconds is not None and 0 <= seconds <= _LONGEST_RUN.total_seconds() else None


def data_time(moment: datetime | None) -> datetime | None:
    """Returns a time from the user's table, or None for year 1 (an empty table) or 9999 (never)."""
    return as_utc(moment) if moment and 1 < moment.year < 9999 else None


def is_data_age(seconds: float) -> bool:
    """Whether an age is plausible. It is negative if rows are dated ahead of the warehouse."""
    return abs(seconds) <= _WHOLE_CALENDAR.total_seconds()
