"""Reads from the marts what the report shows. The number of queries does not follow its size."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

from dbt_obs_dagster.domain.alerts.messages import shortened, tidy_sql
from dbt_obs_dagster.domain.health import Advice, Attempt, Scope, Standing, Usual
from dbt_obs_dagster.report import budget
from dbt_obs_dagster.report.page import seconds
from dbt_obs_dagster.report.scope_data import Json, ScopeData, day_number, short
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.warehouses.store import Reader
from dbt_obs_dagster.workflows.standings import (
    ATTEMPTS,
    NEWEST_FIRST,
    one_of,
    read_rows,
    read_standings,
    scope_of,
)

_RESULTS = """select attempt_id, node_id, status, outcome, thread, started_at, duration_s,
        critical_step, case when outcome != 'success' then message end as note, blocked_by
    from fct_node_executions where {chosen}"""
_CHECKS = """select attempt_id, node_id, status, outcome, age_s, warn_after_s, error_after_s
    from fct_source_freshness where {chosen} order by checked_at desc"""
_SQL = """select attempt_id, node_id, compiled_sql from fct_node_executions
    where compiled_sql is not null and {chosen}"""
_METRICS = """select project_name, target_name, node_id, execution_s, queued_s, bytes_scanned,
        bytes_spilled_local + coalesce(bytes_spilled_remote, 0) as bytes_spilled,
        bytes_sent_over_network, partitions_scanned, partitions_total, slot_ms
    from model_query_metrics"""
_FLAKY = """select project_name, target_name, node_id, run_count, failure_count, flip_count
    from flaky_tests"""
_COSTS = """with dated as (
        select queries.*, cast(queries.started_at as date) as cost_date
        from fct_queries as queries where queries.started_at >= ?
    )
    select project_name, target_name, node_id, cost_date, used_by, job_name, cost_method,
        sum(cost) as total_cost, sum(credits) as total_credits, sum(execution_s) as total_s,
        sum(slot_ms) as total_slot_ms, sum(bytes_billed) as total_billed,
        sum(unknown_cost_count) as unknown_count
    from dated
    group by project_name, target_name, node_id, cost_date, used_by, job_name, cost_method"""


def gather(
    settings: Settings, reader: Reader, attempt_ids: Sequence[str], cost_days: int | None
) -> Json:
    standings = read_standings(reader, settings)
    everything = read_rows(reader, Attempt, f"{ATTEMPTS} {NEWEST_FIRST}")
    charted = budget.charted(everything, attempt_ids)
    listed = [
        attempt
        for place, attempt in enumerate(everything)
        if place < budget.MOST_ATTEMPTS or attempt.attempt_id in charted
    ]
    cost_since = budget.first_cost_day(everything)
    if cost_days and everything:
        cost_since = everything[0].finished_at.date() - timedelta(days=cost_days - 1)

    report = _Gatherer(reader, standings)
    report.add_attempts(listed, charted)
    report.add_compiled_sql(standings)
    report.add_advice()
    return {
        "shared": report.add_costs(cost_since),
        "costSince": cost_since and day_number(cost_since),
        "unlisted": len(everything) - len(listed),
        "historyDays": settings.advice.history_days,
        "scopes": [scope.as_json() for scope in report.scopes.values()],
        "labels": list(report.labels),
        "texts": report.texts.kept,
    }


class _Gatherer:
    def __init__(self, reader: Reader, standings: Iterable[Standing]) -> None:
        self._reader = reader
        self.texts = budget.Texts()
        self.labels: dict[str | None, int] = {}
        self.scopes: dict[Scope, ScopeData] = {s.scope: ScopeData(s, self.texts) for s in standings}

    def _of_attempts(self, sql: str, attempt_ids: Iterable[str]) -> list[tuple[Any, ...]]:
        ids = sorted(attempt_ids)
        return self._reader.query(sql.format(chosen=one_of("attempt_id", ids)), ids)[1]

    def _of_nodes(self, sql: str) -> Iterator[tuple[Json, list[Any]]]:
        for project, target, node_id, *figures in self._reader.query(sql)[1]:
            if scope := self.scopes.get((project, target)):
                yield scope.node(node_id), figures

    def add_attempts(self, attempts: Sequence[Attempt], charted: set[str]) -> None:
        homes = {}
        for attempt in attempts:
            # One that was loaded since the standings were read may have no scope among them.
            if scope := self.scopes.get(scope_of(attempt)):
                scope.add_attempt(attempt)
                homes[attempt.attempt_id] = scope, attempt
        for sql, add in ((_RESULTS, ScopeData.add_result), (_CHECKS, ScopeData.add_check)):
            for row in self._of_attempts(sql, charted & homes.keys()):
                add(*homes[row[0]], row[1:])

    def add_compiled_sql(self, standings: Iterable[Standing]) -> None:
        """As last run, or else as last built. A passing test has none."""
        wanted = [
            (standing.scope, row)
            for standing in standings
            for row in standing.health.values()
            if row.resource_type in ("model", "snapshot") or row.last_outcome == "failure"
        ]
        ids = {i for _, row in wanted for i in (row.last_attempt_id, row.last_success_attempt_id)}
        found = {(i, node): sql for i, node, sql in self._of_attempts(_SQL, filter(None, ids))}
        room = max(1000, budget.SQL_CHARACTERS // (len(wanted) or 1))
        for scope, row in wanted:
            sql = found.get((row.last_attempt_id, row.node_id))
            if sql := sql or found.get((row.last_success_attempt_id, row.node_id)):
                self.scopes[scope].node(row.node_id)["sql"] = shortened(tidy_sql(sql), room)

    def add_advice(self) -> None:
        for usual in read_rows(self._reader, Usual, "model_durations"):
            if scope := self.scopes.get(scope_of(usual)):
                scope.node(usual.node_id)["usual"] = [short(usual.median_s), usual.run_count]
        for row in read_rows(self._reader, Advice, "model_advice order by advice"):
            if scope := self.scopes.get(scope_of(row)):
                scope.node(row.node_id).setdefault("advice", []).append(
                    [row.advice, row.suggestion, row.evidence, seconds(row.slow_since)]
                )
        for node, figures in self._of_nodes(_METRICS):
            node["metrics"] = list(map(short, figures))
        for node, figures in self._of_nodes(_FLAKY):
            node["flaky"] = figures

    def add_costs(self, since: date | None) -> list[list[Any]]:
        """Gives the use that belongs to no recorded run."""
        shared = []
        start = datetime.combine(since or date(1970, 1, 1), time())
        for row in self._reader.query(_COSTS, [start])[1]:
            project, target, node_id, day, used_by, job, method, *sums = row
            words = (job if used_by == "dbt" else used_by), method
            figures = [
                day_number(day),
                *(self.labels.setdefault(word, len(self.labels)) for word in words),
                *map(short, sums[:-1]),
                int(sums[-1]),
            ]
            if used_by != "dbt":
                shared.append([None, *figures])
            elif scope := self.scopes.get((project, target)):
                scope.add_cost(node_id, figures)
        return shared
