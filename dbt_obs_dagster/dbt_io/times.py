"""Which times and durations in dbt's artifacts can be believed. The others count as unknown."""

from datetime import UTC, datetime, timedelta

# How far the clock of the machine that ran dbt may be ahead of ours.
CLOCK_SKEW = timedelta(minutes=10)

_EARLIEST_YEAR = 2000
_LONGEST_RUN = timedelta(days=366)
_WHOLE_CALENDAR = datetime.max - datetime.min  # noqa: DTZ901


def as_utc(moment: datetime) -> datetime:
    """dbt's times without a zone are in UTC."""
    # In the calendar's first and last year, applying the offset could overflow.
    if moment.tzinfo and 1 < moment.year < 9999:
        return moment.astimezone(UTC)
    return moment.replace(tzinfo=UTC)


def run_time(moment: datetime | None) -> datetime | None:
    """When dbt did something. Programs write the year 1 or 1970 for a time that they lack."""
    return as_utc(moment) if moment and moment.year >= _EARLIEST_YEAR else None


def run_seconds(seconds: float | None) -> float | None:
    """How long dbt took over something. NaN fails the comparison too."""
    return seconds if seconds is not None and 0 <= seconds <= _LONGEST_RUN.total_seconds() else None


def data_time(moment: datetime | None) -> datetime | None:
    """A time in the user's table. dbt gives the year 1 for an empty one, and 9999 means never."""
    return as_utc(moment) if moment and 1 < moment.year < 9999 else None


def is_data_age(seconds: float) -> bool:
    """An age is negative when a table has rows that are dated ahead of the warehouse's clock."""
    return abs(seconds) <= _WHOLE_CALENDAR.total_seconds()
