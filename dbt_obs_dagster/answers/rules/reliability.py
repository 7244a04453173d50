"""Adds up a period's builds, incidents and manual runs, by domain.

A build is on time if it ends by the model's deadline (domain/state/schedules.py). Each deadline
that passes with no build is one build missed, so a day with Dagster down counts as a day of misses.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from statistics import median
from typing import NamedTuple

from msgspec import Struct

from dbt_obs_dagster.costs.rules.totals import Period, sender_name
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.domain.timetables import Timetable

# A model has slowed if its median grew by both of these, so that noise is not ranked.
_SLOWER_FACTOR = 1.2
_SLOWER_S = 1.0
_MOST_MODELS = 10
_INSTANT = timedelta(microseconds=1)


class Scheduled(NamedTuple):
    """Some models that an attempt gave one deadline."""

    scope: ProjectTarget
    at: datetime
    domain: str | None
    timetable: Timetable | None
    next_due_at: datetime | None
    # Whether their current schedule began here. If not, the attempt built them.
    is_start: bool
    # Joined by "/".
    node_ids: str


class Builds(NamedTuple):
    scope: ProjectTarget
    domain: str | None
    at: datetime
    is_on_time: bool
    model_count: int


class Outage(NamedTuple):
    """An incident."""

    scope: ProjectTarget
    domains: tuple[str | None, ...]
    kind: str
    is_manual: bool
    opened_at: datetime
    resolved_at: datetime | None
    # A node's, a job's or a run's.
    name: str = ""
    node_id: str | None = None
    # Those of the rows of `fct_incidents` that it stands for.
    incident_ids: tuple[str, ...] = ()


class Run(NamedTuple):
    scope: ProjectTarget
    at: datetime
    is_manual: bool
    is_ingested: bool
    has_failed: bool
    # Known only for a manual run.
    domains: frozenset[str | None]


class ModelPeriod(NamedTuple):
    """One model's builds in a period, without those of manual runs. A reuse is no build."""

    scope: ProjectTarget
    node_id: str
    domain: str | None
    is_before: bool
    builds: int
    failures: int
    median_s: float | None


@dataclass(frozen=True)
class TrackRecord:
    builds: Sequence[Builds]
    outages: Sequence[Outage]
    runs: Sequence[Run]
    # The last alert from version 1 of the store, which has no incidents.
    untracked_until: datetime | None = None

    def of_domains(self, wanted: Collection[str | None]) -> "TrackRecord":
        return replace(
            self,
            builds=[b for b in self.builds if b.domain in wanted],
            outages=[o for o in self.outages if any(name in wanted for name in o.domains)],
        )

    def incidents_of(self, period: Period) -> list[Outage]:
        """Those that count as the period's incidents."""
        return [o for o in self.outages if period.has(o.opened_at) and not o.is_manual]


class Figures(Struct, frozen=True, kw_only=True):
    """None stands for unknown."""

    builds_due: int
    builds_on_time: int
    on_time_share: float | None
    # Those that opened in the period, and how many of them were open at its end.
    incidents: int | None
    still_open: int | None
    # Of those that were resolved in the period.
    median_recovery_s: float | None
    longest_recovery_s: float | None
    manual_runs: int
    manual_failures: int
    manual_incidents: int | None


class FailingModel(Struct, frozen=True):
    node_id: str
    name: str
    domain: str | None
    failures: int
    builds: int
    failures_before: int | None


class SlowedModel(Struct, frozen=True):
    node_id: str
    name: str
    domain: str | None
    median_s: float
    median_before_s: float


class Cause(Struct, frozen=True):
    """What incidents were about, with those that opened in the period and in the one before."""

    name: str
    node_id: str | None
    kind: str
    incidents: int
    incidents_before: int


class Day(NamedTuple):
    """A date in UTC. One on which the period starts comes twice, once for each side."""

    date: date
    is_before: bool
    builds_on_time: int
    builds_missed: int
    incidents: int


class DomainReliability(Struct, frozen=True):
    domain: str | None
    # Each is None if nothing was recorded in its period.
    current: Figures | None
    before: Figures | None
    failing: list[FailingModel]
    slowed: list[SlowedModel]
    # Those whose incidents grew or fell most. Empty if either period's are unknown.
    causes: list[Cause] = []


class Reliability(Struct, frozen=True):
    """`dbt-obs reliability --json` prints these fields unchanged."""

    days: int
    start: datetime
    end: datetime
    total: DomainReliability
    domains: list[DomainReliability]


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


def judged_builds(rows: Iterable[Scheduled], since: datetime, now: datetime) -> Iterator[Builds]:
    """Judges each build by its model's deadline, and then the deadline that each model has now."""
    ordered = sorted(rows, key=lambda row: (row.at, row.is_start))
    # For each model, the place of the row that gave it its deadline.
    given: dict[ProjectTarget, dict[str, int]] = defaultdict(dict)

    def judge(row: Scheduled, node_ids: list[str], built: datetime | None) -> Iterator[Builds]:
        for place, count in Counter(map(given[row.scope].get, node_ids)).items():
            if place is not None and (due := ordered[place].next_due_at) and row.timetable:
                for at, is_on_time in verdicts(row.timetable, due, built, since, now):
                    yield Builds(row.scope, row.domain, at, is_on_time, count)

    for place, row in enumerate(ordered):
        last, node_ids = given[row.scope], row.node_ids.split("/")
        if row.is_start:
            node_ids = [i for i in node_ids if i not in last or ordered[last[i]].at < row.at]
        else:
            yield from judge(row, node_ids, row.at)
        last.update(dict.fromkeys(node_ids, place))
    for row in ordered:
        if row.is_start:
            yield from judge(row, row.node_ids.split("/"), None)


def reliability_of(
    history: TrackRecord,
    models: Sequence[ModelPeriod],
    scopes: Collection[ProjectTarget],
    period: Period,
) -> Reliability:
    history = within(history, scopes, period)
    models = [model for model in models if model.scope in scopes]
    names = {b.domain for b in history.builds} | {m.domain for m in models}
    names |= {name for outage in history.outages for name in outage.domains}
    names |= {name for run in history.runs for name in run.domains}

    def of(domain: str | None, wanted: Collection[str | None]) -> DomainReliability:
        own = history.of_domains(wanted)
        ours = [model for model in models if model.domain in wanted]
        current, before = (_figures(own, wanted, p) for p in (period, period.before))
        is_known = all(side and side.incidents is not None for side in (current, before))
        causes = _causes(own, period) if is_known else []
        return DomainReliability(domain, current, before, *_ranked(ours, models), causes)

    ordered = sorted(names, key=lambda name: (name is None, name))
    domains = [of(name, {name}) for name in ordered]
    return Reliability(period.days, period.start, period.end, of(None, names), domains)


def within(history: TrackRecord, scopes: Collection[ProjectTarget], period: Period) -> TrackRecord:
    """The part about these targets in the period and the one before, with incidents as counted."""
    since = period.before.start
    outages = _merged([outage for outage in history.outages if outage.scope in scopes])
    return TrackRecord(
        [b for b in history.builds if b.scope in scopes and b.at > since],
        [o for o in outages if not o.resolved_at or o.resolved_at > since],
        [run for run in history.runs if run.scope in scopes and run.at > since],
        history.untracked_until,
    )


def _merged(outages: Sequence[Outage]) -> list[Outage]:
    """A domain's models that became overdue together are one incident, until the last is built."""
    together = defaultdict(list)
    for o in outages:
        if o.kind == "overdue":
            together[o.scope, o.domains, o.is_manual, o.opened_at].append(o)
    merged = [outage for outage in outages if outage.kind != "overdue"]
    for group in together.values():
        ends = [outage.resolved_at for outage in group]
        merged.append(
            group[0]._replace(
                resolved_at=None if None in ends else max(filter(None, ends)),
                name=f"models of {', '.join(filter(None, group[0].domains)) or 'no domain'}",
                node_id=None,
                incident_ids=tuple(i for outage in group for i in outage.incident_ids),
            )
        )
    return merged


def _causes(history: TrackRecord, period: Period) -> list[Cause]:
    now, before = (
        Counter((o.name, o.node_id, o.kind) for o in history.incidents_of(side))
        for side in (period, period.before)
    )
    causes = [Cause(*key, now[key], before[key]) for key in now | before if now[key] != before[key]]
    causes.sort(key=lambda c: (-abs(c.incidents - c.incidents_before), -c.incidents, c.name))
    return causes[:_MOST_MODELS]


def trend_of(history: TrackRecord, period: Period) -> list[Day]:
    """The days add up to the figures of the period and of the one before."""
    days: dict[tuple[date, bool], list[int]] = defaultdict(lambda: [0, 0, 0])
    for is_before, side in ((False, period), (True, period.before)):
        for builds in (b for b in history.builds if side.has(b.at)):
            day = days[builds.at.astimezone(UTC).date(), is_before]
            day[0 if builds.is_on_time else 1] += builds.model_count
        for outage in history.incidents_of(side):
            days[outage.opened_at.date(), is_before][2] += 1
    return [Day(*key, *figures) for key, figures in sorted(days.items())]


def _figures(
    history: TrackRecord, domains: Collection[str | None], period: Period
) -> Figures | None:
    builds = [b for b in history.builds if period.has(b.at)]
    runs = [run for run in history.runs if period.has(run.at)]
    opened = [outage for outage in history.outages if period.has(outage.opened_at)]
    if not (builds or runs or opened):
        return None
    due = sum(b.model_count for b in builds)
    on_time = sum(b.model_count for b in builds if b.is_on_time)
    usual = history.incidents_of(period)
    recoveries = [
        (outage.resolved_at - outage.opened_at).total_seconds()
        for outage in history.outages
        if outage.resolved_at and period.has(outage.resolved_at) and not outage.is_manual
    ]
    manual = [run for run in runs if run.is_manual and not run.domains.isdisjoint(domains)]
    # An ingested run opens incidents only if it was asked to alert, so none proves nothing.
    is_known = bool(opened or builds or not all(run.is_ingested for run in runs))
    is_known &= history.untracked_until is None or history.untracked_until <= period.start
    unresolved = sum(not o.resolved_at or o.resolved_at > period.end for o in usual)
    return Figures(
        builds_due=due,
        builds_on_time=on_time,
        on_time_share=on_time / due if due else None,
        incidents=len(usual) if is_known else None,
        still_open=unresolved if is_known else None,
        median_recovery_s=median(recoveries) if recoveries else None,
        longest_recovery_s=max(recoveries, default=None),
        manual_runs=len(manual),
        manual_failures=sum(run.has_failed for run in manual),
        manual_incidents=len(opened) - len(usual) if is_known else None,
    )


def _ranked(
    ours: Sequence[ModelPeriod], everything: Sequence[ModelPeriod]
) -> tuple[list[FailingModel], list[SlowedModel]]:
    earlier = {(model.scope, model.node_id): model for model in everything if model.is_before}
    failing, slowed = [], []
    for model in (model for model in ours if not model.is_before):
        before = earlier.get((model.scope, model.node_id))
        named = model.node_id, sender_name(model.node_id), model.domain
        if model.failures:
            count = before.failures if before else None
            failing.append(FailingModel(*named, model.failures, model.builds, count))
        now_s, then_s = model.median_s, before.median_s if before else None
        if (
            now_s
            and then_s is not None
            and now_s >= max(then_s * _SLOWER_FACTOR, then_s + _SLOWER_S)
        ):
            slowed.append(SlowedModel(*named, now_s, then_s))
    failing.sort(key=lambda model: (-model.failures, model.builds, model.name))
    slowed.sort(key=lambda model: (model.median_before_s - model.median_s, model.name))
    return failing[:_MOST_MODELS], slowed[:_MOST_MODELS]
