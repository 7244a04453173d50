"""The periods that the report's filter offers."""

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
    label: str
    words: str
    start: datetime
    # Later than `start` when the file has no room for the costs of the whole period.
    cost_start: datetime

    def as_json(self) -> Json:
        is_cut = self.cost_start > self.start
        return {
            "name": self.name,
            "label": self.label,
            "words": self.words,
            "since": seconds(self.start),
            "costWords": f"the days since {self.cost_start.date()}" if is_cut else self.words,
        }


def choices(now: datetime, first_cost_day: date | None) -> list[Choice]:
    earliest = datetime.combine(first_cost_day, time.min, UTC) if first_cost_day else _LONG_AGO
    found = []
    for name, days in PERIODS.items():
        label, words, start = "All time", "all time", _LONG_AGO
        if days:
            period = Period(days, now)
            label, words, start = period.length, period.words, period.start
        found.append(Choice(name, label, words, start, max(start, earliest)))
    return found
