"""Reads from the marts what the reliability figures are added up from."""

from ast import literal_eval
from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from dbt_obs_dagster.alerts.incident_log import MANUAL_JOBS
from dbt_obs_dagster.answers.rules.reliability import (
    ModelPeriod,
    Outage,
    Reliability,
    Run,
    Scheduled,
    TrackRecord,
    judged_builds,
    reliability_of,
)
from dbt_obs_dagster.costs.rules.totals import Period
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.domain.timetables import Timetable
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.marts.reading import read_sums
from dbt_obs_dagster.store.store import Reader

_MANUAL = f"coalesce(job_name, '') in ({', '.join(map(repr, MANUAL_JOBS))})"
_SCHEDULED = f"""select project_name, target_name, finished_at, domain, scheduled_by, timetable,
        next_due_at, is_start, node_ids
    from int_scheduled_builds
    where (is_start or next_due_at >= ?) and (is_start or not {_MANUAL})"""
# A hold is not counted, as its source's staleness or anomaly is an incident too.
_INCIDENTS = """select project_name, target_name, domains, kind, is_manual, opened_at, resolved_at,
        name, node_id, incident_id
    from fct_incidents where kind != 'held' and (resolved_at is null or resolved_at >= ?)"""
_UNTRACKED = """select max(created_at) from fct_alerts
    where kind = 'failure' and attempt_id is not null
        and created_at < (select coalesce(min(opened_at), ?) from fct_incidents)"""
_RUNS = f"""select first_attempt_id, project_name, target_name, finished_at, {_MANUAL},
        is_ingested, status in ('failed', 'killed', 'timed_out')
    from fct_bottlenecks where finished_at > ? and not has_next_try"""
_MANUAL_DOMAINS = f"""select distinct first_attempt_id, domain from fct_node_executions
    where reported_at > ? and resource_type != 'operation' and {_MANUAL}"""


def read_reliability(
    settings: Settings, reader: Reader, scopes: Collection[ProjectTarget], period: Period
) -> Reliability:
    history = read_track_record(settings, reader, period)
    return reliability_of(history, read_models(reader, period), scopes, period)


def read_track_record(settings: Settings, reader: Reader, period: Period) -> TrackRecord:
    """Reads the period and the one before it. The result serves any shorter period too."""
    since = period.before.start
    if kept_days := settings.retention.store_days:
        # A build that was pruned would look like one that was missed.
        since = max(since, datetime.now(UTC) - timedelta(days=kept_days))
    outages = [_outage(*row) for row in _rows(reader, _INCIDENTS, since)]
    [[untracked_until]] = _rows(reader, _UNTRACKED, period.end)
    builds = list(judged_builds(_scheduled(settings, reader, since), since, period.end))
    return TrackRecord(builds, outages, _runs(reader, since), untracked_until)


def _outage(project: str, target: str, domains: str | None, kind: str, *cells: Any) -> Outage:
    is_manual, opened, resolved, name, node_id, incident_id = cells
    named = tuple(domains.split(", ")) if domains else (None,)
    times = bool(is_manual), opened, resolved
    return Outage((project, target), named, kind, *times, name, node_id, (incident_id,))


def read_models(reader: Reader, period: Period) -> list[ModelPeriod]:
    failures = "count(case when outcome = 'failure' then 1 end)"
    median_s = reader.median("case when is_ordinary then duration_s end")
    rows = read_sums(
        reader,
        "fct_node_executions",
        ["project_name", "deployment_target_name", "node_id"],
        ["max(domain)", "count(*)", failures, median_s],
        time="reported_at",
        starts=[period.start, period.before.start],
        end=period.end,
        where=f"""resource_type in ('model', 'seed', 'snapshot') and not {_MANUAL}
            and outcome in ('success', 'failure') and status != 'reused' and not is_retried""",
    )
    return [
        ModelPeriod((project, target), node_id, domain, place == 1, *figures)
        for place, project, target, node_id, domain, *figures in rows
    ]


def _rows(reader: Reader, sql: str, *parameters: datetime) -> list[list[Any]]:
    return [
        [cell.replace(tzinfo=UTC) if isinstance(cell, datetime) else cell for cell in row]
        for row in reader.query(sql, parameters)[1]
    ]


@cache
def _timetable(stored: str) -> Timetable:
    return Timetable(*literal_eval(stored))


def _scheduled(settings: Settings, reader: Reader, since: datetime) -> Iterator[Scheduled]:
    configured = settings.timetables
    for project, target, at, domain, job, stored, *rest in _rows(reader, _SCHEDULED, since):
        # Rows from version 1 of the store have no timetable.
        timetable = _timetable(stored) if stored else configured.get(job)
        yield Scheduled((project, target), at, domain, timetable, *rest)


def _runs(reader: Reader, since: datetime) -> list[Run]:
    domains = defaultdict(set)
    for attempt_id, domain in _rows(reader, _MANUAL_DOMAINS, since):
        domains[attempt_id].add(domain)
    runs = []
    for attempt_id, project, target, at, manual, ingested, failed in _rows(reader, _RUNS, since):
        # A manual run that reached no node counts under no domain.
        own = frozenset(domains.get(attempt_id, [None]) if manual else ())
        runs.append(Run((project, target), at, manual, ingested, failed, own))
    return runs
