"""The periods that the report's filter offers."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time

from dbt_obs_dagster.answers.report.rows import Json, seconds
from dbt_obs_dagster.costs.rules.totals import Period

# Each period's name in a link, and its length in days. The shortest comes first.
PERIODS = {"1": 1, "7": 7, "30": 30, "90": 90, "all": None}
_LONG_AGO = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class Choice:
    name: str
    period: Period | None
    # The file has no room for earlier costs.
    earliest: datetime

    @property
    def start(self) -> datetime:
        return self.period.start if self.period else _LONG_AGO

    @property
    def cost_start(self) -> datetime:
        return max(self.start, self.earliest)

    @property
    def compared_from(self) -> datetime | None:
        """The start of the period before, if its costs fit. A part of them would mislead."""
        start = self.period and self.period.before.start
        return start if start and start >= self.earliest else None

    def as_json(self) -> Json:
        period, is_cut = self.period, self.cost_start > self.start
        words = period.words if period else "all time"
        return {
            "name": self.name,
            "label": period.length if period else "All time",
            "words": words,
            "since": seconds(self.start),
            "beforeSince": seconds(period.before.start) if period else None,
            "costWords": f"the days since {self.cost_start.date()}" if is_cut else words,
            # What `--cost-days` would have to be for the period before to fit.
            "costDaysNeeded": 2 * period.days + 1 if period and not self.compared_from else None,
        }


def choices(now: datetime, first_cost_day: date | None) -> list[Choice]:
    earliest = datetime.combine(first_cost_day, time.min, UTC) if first_cost_day else _LONG_AGO
    return [Choice(name, Period(d, now) if d else None, earliest) for name, d in PERIODS.items()]


def cost_starts(offered: Iterable[Choice]) -> list[datetime]:
    """The start of each period and of the one before it, the latest first."""
    starts = {at for choice in offered for at in (choice.cost_start, choice.compared_from) if at}
    return sorted(starts, reverse=True)
