"""Limits how much of a long history goes into the report, which is a single file."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date

from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.domain.text import shortened
from dbt_obs_dagster.store.marts.rows import Attempt

MOST_ATTEMPTS = 20_000
MOST_CHARTED = 1_000
MOST_RESULTS = 150_000
# The most daily node costs to read, and the most node results whose statements they may add up.
MOST_COST_ROWS = 50_000
MOST_COSTED_RESULTS = 1_100_000
# Finding the edit behind a slower model takes a query, unless an alert has named it.
MOST_SLOWDOWNS = 20
SQL_CHARACTERS = 2_000_000
_TEXT_CHARACTERS = 1_000_000


def charted(newest_first: Sequence[Attempt], asked: Sequence[str] = ()) -> set[str]:
    """Returns the ids of the attempts whose node results go into the report.

    Jobs take turns, so that an hourly job does not crowd out a nightly one. `asked` holds the
    starts of ids to include in any case.
    """
    seen: Counter[object] = Counter()
    turns = []
    for attempt in newest_first:
        if attempt.node_count:
            job = attempt.project_name, attempt.target_name, attempt.job
            seen[job] += 1
            turns.append((seen[job], attempt))
    chosen, results = set(), 0
    for _, attempt in sorted(turns, key=lambda turn: turn[0])[:MOST_CHARTED]:
        if results >= MOST_RESULTS:
            break
        chosen.add(attempt.attempt_id)
        results += attempt.node_count
    return chosen | {_named(newest_first, start) for start in asked}


def _named(attempts: Sequence[Attempt], start: str) -> str:
    found = [a.attempt_id for a in attempts if a.attempt_id.startswith(start.strip())]
    if len(found) != 1:
        raise InputError(f"{len(found) or 'No'} attempts have an id that starts with {start!r}.")
    return found[0]


def first_cost_day(newest_first: Sequence[Attempt]) -> date | None:
    """Returns the earliest day whose costs fit in the report, or None if every day fits."""
    days: dict[date, list[Attempt]] = defaultdict(list)
    for attempt in newest_first:
        days[attempt.started_at.date()].append(attempt)
    rows, results, first = 0, 0, None
    for day in sorted(days, reverse=True):
        widest: dict[object, int] = defaultdict(int)
        for attempt in days[day]:
            job = attempt.project_name, attempt.target_name, attempt.job
            widest[job] = max(widest[job], attempt.node_count)
            results += attempt.node_count
        rows += sum(widest.values())
        if first and (rows > MOST_COST_ROWS or results > MOST_COSTED_RESULTS):
            return first
        first = day
    return None


class Texts:
    """The report's error texts, each kept once.

    Texts are cut shorter as the room runs out, so add the newest first.
    """

    def __init__(self) -> None:
        self.kept: list[str] = []
        self._places: dict[str, int] = {}
        self._used = 0

    def add(self, text: str | None) -> int | None:
        if not text:
            return None
        if text not in self._places:
            if self._used >= 2 * _TEXT_CHARACTERS:
                return None
            self._places[text] = len(self.kept)
            self.kept.append(shortened(text, 4000 if self._used < _TEXT_CHARACTERS else 160))
            self._used += len(self.kept[-1])
        return self._places[text]
