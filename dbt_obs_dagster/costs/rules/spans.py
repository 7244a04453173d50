"""The spans of time in which history is collected and priced."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

HOUR = timedelta(hours=1)
# No statement or attempt runs for longer: Snowflake's greatest timeout is a week.
LONGEST_RUN = timedelta(days=7)
_MOST_MARGIN_HOURS = 4
FIRST_STEP_HOURS = 1
_MOST_STEP_HOURS = 7 * 24
_ROWS_A_STEP = 50_000


class Span(NamedTuple):
    start: datetime
    end: datetime

    def widened(self, before: timedelta, after: timedelta) -> "Span":
        return Span(self.start - before, self.end + after)

    def whole_hours(self) -> "Span":
        """Credits are metered by the hour, so an hour is always priced whole."""
        return Span(on_the_hour(self.start), on_the_hour(self.end) + HOUR)

    def repriced(self) -> "Span":
        """The hours whose prices depend on this time. Idle time reaches into the next hour."""
        return self.widened(timedelta(), HOUR).whole_hours()

    def with_margin(self, step_hours: int) -> "Span":
        """What is read for a step, so that only a long query or attempt needs a second read."""
        margin = max(1, min(step_hours // 3, _MOST_MARGIN_HOURS)) * HOUR
        return self.widened(margin, margin)

    def overlaps(self, other: "Span") -> bool:
        return self.start <= other.end and other.start <= self.end

    def holds(self, other: "Span") -> bool:
        return self.start <= other.start and other.end <= self.end


def on_the_hour(moment: datetime) -> datetime:
    return moment.replace(minute=0, second=0, microsecond=0)


def around(spans: Iterable[Span]) -> Span | None:
    listed = list(spans)
    return Span(min(s.start for s in listed), max(s.end for s in listed)) if listed else None


def joined(spans: Iterable[Span]) -> list[Span]:
    """The same times in order, in as few spans as possible."""
    found: list[Span] = []
    for span in sorted(spans):
        if found and found[-1].overlaps(span):
            found[-1] = Span(found[-1].start, max(found[-1].end, span.end))
        else:
            found.append(span)
    return found


def next_step_hours(last_hours: int, step: Span, rows: int) -> int:
    """Sizes the next step so that its rows fit in memory, if queries come as fast as in `step`."""
    hours = (step.end - step.start) / HOUR
    # A short step around one run says little about the hours between runs.
    if hours < last_hours and rows <= _ROWS_A_STEP:
        return last_hours
    return max(1, min(int(_ROWS_A_STEP * hours / max(rows, 1)), 8 * last_hours, _MOST_STEP_HOURS))


def first_step(spans: Sequence[Span], hours: int) -> tuple[Span, list[Span]]:
    """Returns the earliest part of the spans that fits in one step, and what is left of them."""
    start = min(span.start for span in spans)
    limit = start + hours * HOUR
    end = min(limit, max(span.end for span in spans if span.start <= limit))
    return Span(start, end), [Span(max(s.start, end), s.end) for s in spans if s.end > end]
