"""Reads from the store what the reliability figures are added up from.

The database groups the builds, so the rows that are read grow with the runs and not the models.
"""

from ast import literal_eval
from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from dbt_obs_dagster.alerts.incident_log import MANUAL_JOBS
from dbt_obs_dagster.answers.rules.on_time import verdicts
from dbt_obs_dagster.answers.rules.reliability import (
    Builds,
    History,
    ModelPeriod,
    Outage,
    Reliability,
    Run,
    reliability_of,
)
from dbt_obs_dagster.costs.rules.totals import Period
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.domain.timetables import Timetable
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.store import Reader

_MANUAL = f"coalesce(attempts.job_name, '') in ({', '.join(map(repr, MANUAL_JOBS))})"
_MODEL = "partition by project_key, target_key, node_id"
# Pairs each scheduled build with the deadline that it had to meet. Each scheduled model also gets
# a last row with no build, for the deadline that it has now.
_DEADLINES = f"""with schedules as (select * from int_schedules),
    builds as (
        select coalesce(attempts.project_name, '') as project_key,
            coalesce(attempts.target_name, '') as target_key, results.node_id, results.domain,
            attempts.snapshot_id, coalesce(results.lane, results.cadence) as job_name,
            attempts.finished_at as built_at, results.next_due_at, 0 as is_awaited
        from raw_node_results as results
        inner join raw_attempts as attempts on results.attempt_id = attempts.attempt_id
        where results.next_due_at >= ? and not {_MANUAL}
        union all
        select schedules.project_key, schedules.target_key, schedules.node_id, nodes.domain,
            attempts.snapshot_id, schedules.job_name, schedules.scheduled_at as built_at,
            schedules.first_due_at as next_due_at, 1 as is_awaited
        from schedules
        inner join raw_attempts as attempts on schedules.scheduled_in = attempts.attempt_id
        inner join int_manifests as manifests on schedules.project_key = manifests.project_key
            and schedules.target_key = manifests.target_key
        inner join raw_nodes as nodes
            on manifests.snapshot_id = nodes.snapshot_id and schedules.node_id = nodes.node_id
    ),
    paired as (
        select builds.*,
            lag(next_due_at) over ({_MODEL} order by is_awaited, built_at) as left_due_at,
            lag(built_at) over ({_MODEL} order by is_awaited, built_at) as last_built_at
        from builds
    ),
    judged as (
        select paired.project_key, paired.target_key, paired.domain, paired.snapshot_id,
            paired.job_name, case when paired.is_awaited = 0 then paired.built_at end as built_at,
            case
                when (paired.is_awaited = 1 or paired.built_at > schedules.scheduled_at)
                    and (paired.last_built_at is null
                        or paired.last_built_at < schedules.scheduled_at)
                    then schedules.first_due_at
                else paired.left_due_at
            end as due_at
        from paired
        left join schedules on paired.project_key = schedules.project_key
            and paired.target_key = schedules.target_key and paired.node_id = schedules.node_id
    ),
    counted as (
        select project_key, target_key, domain, snapshot_id, job_name, due_at, built_at,
            count(*) as model_count
        from judged
        where due_at is not null
        group by project_key, target_key, domain, snapshot_id, job_name, due_at, built_at
    )
    select counted.project_key, counted.target_key, counted.domain, counted.job_name,
        timetables.timetable, counted.due_at, counted.built_at, counted.model_count
    from counted
    left join (
        select distinct snapshot_id, coalesce(lane, cadence) as job_name, timetable
        from raw_nodes where timetable is not null
    ) as timetables
        on counted.snapshot_id = timetables.snapshot_id
            and counted.job_name = timetables.job_name"""
_INCIDENTS = """select project_name, target_name, domains, kind, is_manual, opened_at, resolved_at
    from fct_incidents where resolved_at is null or resolved_at >= ?"""
_UNTRACKED = """select max(alerts.created_at) from raw_alerts as alerts
    cross join (select min(opened_at) as opened_at from raw_incidents) as earliest
    where alerts.kind = 'failure' and alerts.attempt_id is not null
        and (earliest.opened_at is null or alerts.created_at < earliest.opened_at)"""
_RUNS = f"""select attempts.attempt_id, attempts.project_name, attempts.target_name,
        attempts.finished_at, {_MANUAL} as is_manual, attempts.is_ingested, attempts.status,
        touched.domain
    from raw_attempts as attempts
    left join (
        select distinct results.attempt_id, results.domain
        from raw_node_results as results
        inner join raw_attempts as attempts on results.attempt_id = attempts.attempt_id
        where results.reported_at > ? and results.resource_type != 'operation' and {_MANUAL}
    ) as touched on attempts.attempt_id = touched.attempt_id
    where attempts.finished_at > ?"""
_IN_PERIOD = "partition by project_name, target_name, node_id, is_before, is_ordinary"
# As in `model_durations`, only ordinary builds say how long a model takes.
_MODELS = f"""with builds as (
        select attempts.project_name, attempts.target_name, results.node_id, results.domain,
            results.outcome, results.duration_s,
            case when results.reported_at <= ? then 1 else 0 end as is_before,
            case when results.status = 'success' and results.duration_s is not null
                and not attempts.full_refresh and results.event_time_end is null
                then 1 else 0 end as is_ordinary
        from raw_node_results as results
        inner join raw_attempts as attempts on results.attempt_id = attempts.attempt_id
        where results.reported_at > ? and results.reported_at <= ? and not {_MANUAL}
            and results.resource_type in ('model', 'seed', 'snapshot')
            and results.outcome in ('success', 'failure')
    ),
    ranked as (
        select builds.*, row_number() over ({_IN_PERIOD} order by duration_s) as speed_rank,
            count(*) over ({_IN_PERIOD}) as alike_count
        from builds
    )
    select project_name, target_name, node_id, max(domain) as last_domain, is_before,
        count(*) as build_count,
        sum(case when outcome = 'failure' then 1 else 0 end) as failure_count,
        avg(case when is_ordinary = 1 and 2 * speed_rank between alike_count and alike_count + 2
            then duration_s end) as median_s
    from ranked
    group by project_name, target_name, node_id, is_before"""


def read_reliability(
    settings: Settings, reader: Reader, scopes: Collection[ProjectTarget], period: Period
) -> Reliability:
    history = read_history(settings, reader, period)
    return reliability_of(history, read_models(reader, period), scopes, period)


def read_history(settings: Settings, reader: Reader, period: Period) -> History:
    """Reads the period and the one before it. The result serves any shorter period too."""
    since = period.before.start
    if kept_days := settings.retention.store_days:
        # A build that was pruned would look like one that was missed.
        since = max(since, datetime.now(UTC) - timedelta(days=kept_days))
    outages = [
        Outage(
            (project, target),
            tuple(domains.split(", ")) if domains else (None,),
            kind,
            bool(is_manual),
            opened,
            resolved,
        )
        for project, target, domains, kind, is_manual, opened, resolved in _rows(
            reader, _INCIDENTS, since
        )
    ]
    [[untracked_until]] = _rows(reader, _UNTRACKED)
    builds = list(_builds(settings, reader, since, period.end))
    return History(builds, outages, _runs(reader, since), untracked_until)


def read_models(reader: Reader, period: Period) -> list[ModelPeriod]:
    rows = _rows(reader, _MODELS, period.start, period.before.start, period.end)
    return [
        ModelPeriod((project, target), node_id, domain, bool(before), int(n), int(failed), median)
        for project, target, node_id, domain, before, n, failed, median in rows
    ]


def _rows(reader: Reader, sql: str, *parameters: datetime) -> list[list[Any]]:
    return [
        [cell.replace(tzinfo=UTC) if isinstance(cell, datetime) else cell for cell in row]
        for row in reader.query(sql, parameters)[1]
    ]


@cache
def _timetable(stored: str) -> Timetable:
    return Timetable(*literal_eval(stored))


def _builds(settings: Settings, reader: Reader, since: datetime, now: datetime) -> Iterator[Builds]:
    configured = settings.timetables
    for project, target, domain, job, stored, due, built, count in _rows(reader, _DEADLINES, since):
        # An earlier release did not store the timetable.
        if timetable := _timetable(stored) if stored else configured.get(job):
            for at, is_on_time in verdicts(timetable, due, built, since, now):
                yield Builds((project or None, target or None), domain, at, is_on_time, int(count))


def _runs(reader: Reader, since: datetime) -> list[Run]:
    runs = {}
    domains: dict[str, set[str | None]] = defaultdict(set)
    for attempt_id, project, target, at, manual, ingested, status, domain in _rows(
        reader, _RUNS, since, since
    ):
        has_failed = status in ("failed", "killed")
        runs[attempt_id] = (project, target), at, bool(manual), bool(ingested), has_failed
        domains[attempt_id] |= {domain} if manual else set()
    return [Run(*run, frozenset(domains[attempt_id])) for attempt_id, run in runs.items()]
