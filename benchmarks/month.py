"""Replays a month of runs on a simulated clock, and adds up how long a warehouse stays awake."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from dbt_obs_dagster.costs.own_schedules import docs_timetable, timetables_of
from dbt_obs_dagster.costs.rules import wakes
from dbt_obs_dagster.domain.timetables import Timetable
from dbt_obs_dagster.settings import Settings

_START = datetime(2026, 6, 1, tzinfo=UTC)
_SENSOR_INTERVAL = timedelta(seconds=10)


@dataclass(frozen=True)
class Assumptions:
    days: float = 30
    dollars_an_hour: float = 3
    auto_suspend_s: float = 600
    hourly_s: float = 245
    nightly_s: float = 1805
    source_freshness_s: float = 20
    docs_s: float = 60
    # From a sensor's or a schedule's tick until the run's worker has started and can sign in.
    launch_s: float = 12
    sign_in_s: float = 1
    statement_s: float = 0.75


class Counts(NamedTuple):
    sign_ins: int
    statements: int


class Work(NamedTuple):
    """What we send within a dbt run, in one `record`, and to write the report."""

    run: Counts
    record: Counts
    report: Counts


@dataclass
class Month:
    """What dbt-obs adds to the team's own builds."""

    wakes: int = 0
    records: int = 0
    reports: int = 0
    sign_ins: int = 0
    statements: int = 0
    dollars: float = 0


Span = tuple[datetime, datetime]


def _ticks(timetable: Timetable, last: datetime) -> Iterator[datetime]:
    at = _START - timedelta(seconds=1)
    while (at := timetable.next_tick(at)) < last:
        yield at


def _awake(uses: Iterable[Span], assumed: Assumptions) -> tuple[int, float]:
    """The wakes, and the seconds that are billed."""
    count, billed, until = 0, timedelta(), _START - timedelta(days=1)
    for start, end in sorted(uses):
        asleep_at = end + timedelta(seconds=assumed.auto_suspend_s)
        count += start > until
        billed += max(asleep_at - max(start, until), timedelta())
        until = max(until, asleep_at)
    return count, billed.total_seconds()


def replay(
    settings: Settings,
    jobs: Sequence[str],
    work: Work,
    assumed: Assumptions,
    *,
    fails: bool = False,
) -> Month:
    """`jobs` are the cadences that have models. With `fails`, each `record` fails at its end."""
    month, launch = Month(), timedelta(seconds=assumed.launch_s)
    last = _START + timedelta(days=assumed.days)

    def send(counts: Counts) -> timedelta:
        month.sign_ins += counts.sign_ins
        month.statements += counts.statements
        seconds = counts.sign_ins * assumed.sign_in_s + counts.statements * assumed.statement_s
        return timedelta(seconds=seconds)

    timetables = timetables_of(settings, jobs) | {"docs": docs_timetable(settings, jobs)}
    # At worst, the monitors' scans take their whole budget after every run.
    scans = timedelta(seconds=settings.monitors.scan_seconds(is_billed=True))
    theirs, runs = [], []
    for job in (*jobs, "source_freshness", "docs"):
        for tick in _ticks(timetables[job], last):
            start = tick + launch
            end = start + timedelta(seconds=getattr(assumed, f"{job}_s"))
            theirs += [(start, end)] * (job in jobs)
            runs.append((start, end + send(work.run) + scans))

    collections = set(_ticks(Timetable(settings.costs.cron, settings.timezone, 0), last))
    awake_for = timedelta(seconds=settings.store.awake_seconds)
    to_end = sorted(runs, key=lambda run: run[1], reverse=True)
    records: list[Span] = []
    last_use = reported_at = None
    now, failures = _START, 0
    while (now := now + _SENSOR_INTERVAL) < last:
        while to_end and to_end[-1][1] <= now:
            last_use = to_end.pop()[1]
        if records and now < records[-1][1]:
            continue
        failed_at = records[-1][1] if failures else None
        facts = wakes.RecordFacts(now, bool(last_use), last_use, failures, failed_at)
        successes = [] if fails else [end for _, end in records[-50:]] if now in collections else []
        collects = now in collections and not wakes.runs_collect_costs(now, successes)
        if wakes.why_not_record(facts, awake_for) and not collects:
            continue
        end = now + launch + send(work.record)
        under_way = any(start - launch <= end < ended for start, ended in to_end[-5:])
        if not fails and wakes.is_report_due(end, reported_at, runs_under_way=under_way):
            end = reported_at = end + send(work.report)
            month.reports += 1
        records.append((now + launch, end))
        failures, last_use = (failures + 1, last_use) if fails else (0, None)

    before, after = _awake(theirs, assumed), _awake([*runs, *records], assumed)
    month.records, month.wakes = len(records), after[0] - before[0]
    month.dollars = (after[1] - before[1]) / 3600 * assumed.dollars_an_hour
    return month
