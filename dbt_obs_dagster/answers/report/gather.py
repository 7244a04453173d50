"""Reads the report's data from the nodes' state and the marts, in a fixed number of queries."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta

from dbt_obs_dagster.alerts.changes import Changes, change_behind_regression
from dbt_obs_dagster.alerts.rules.problems import Change
from dbt_obs_dagster.answers.figures.marts import all_timings
from dbt_obs_dagster.answers.health import health_beside
from dbt_obs_dagster.answers.on_call import OnCallLookup
from dbt_obs_dagster.answers.report import budget, periods
from dbt_obs_dagster.answers.report.data.lineage import add_column_lineage
from dbt_obs_dagster.answers.report.data.monitors import add_failing_rows, add_monitors
from dbt_obs_dagster.answers.report.data.on_call import add_on_call
from dbt_obs_dagster.answers.report.data.reliability import reliability_data
from dbt_obs_dagster.answers.report.data.reuse import reuse_views
from dbt_obs_dagster.answers.report.data.target import Check, Execution, TargetData
from dbt_obs_dagster.answers.report.rows import Json, seconds, short
from dbt_obs_dagster.answers.report.sql_listing import listing
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.costs.rules.totals import Total, Use
from dbt_obs_dagster.costs.spending import read_spending
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.marts.reading import (
    NEWEST_FIRST,
    one_of,
    read_rows,
)
from dbt_obs_dagster.store.marts.rows import Advice, Attempt, TargetHealth, scope_of
from dbt_obs_dagster.store.store import Reader

_SQL = """select attempt_id, node_id, compiled_sql from fct_node_executions
    where compiled_sql is not null and {chosen}"""
# The page reads the results of these two queries by their column names.
_METRICS = """select project_name, target_name, node_id, execution_s, queued_s, bytes_scanned,
        bytes_spilled_local + coalesce(bytes_spilled_remote, 0) as bytes_spilled,
        bytes_sent_over_network, partitions_scanned, partitions_total, slot_ms
    from model_query_metrics"""
_FLAKY = """select project_name, target_name, node_id, run_count, failure_count, flip_count
    from flaky_tests"""
_LONG_AGO = datetime(1970, 1, 1)  # noqa: DTZ001
_COST_COLUMNS = (
    "project_name",
    "target_name",
    "job_name",
    "domain",
    "is_for_audit",
    "node_id",
    "cost_date",
)


def gather(
    settings: Settings,
    reader: Reader,
    now: datetime,
    attempt_ids: Sequence[str],
    cost_days: int | None,
) -> Json:
    targets = health_beside(reader, settings)
    everything = read_rows(reader, Attempt, f"fct_bottlenecks {NEWEST_FIRST}")
    charted = budget.charted(everything, attempt_ids)
    listed = [
        attempt
        for place, attempt in enumerate(everything)
        if place < budget.MOST_ATTEMPTS or attempt.attempt_id in charted
    ]
    first_cost_day = budget.first_cost_day(everything)
    if cost_days and everything:
        first_cost_day = everything[0].finished_at.date() - timedelta(days=cost_days - 1)
    choices = periods.choices(now, first_cost_day)

    report = _Gatherer(reader, targets, settings.costs.currency)
    # These queries need the most memory, so they go before the results have filled any.
    for key, own in reliability_data(settings, reader, list(report.scopes), now).items():
        report.scopes[key].more["reliability"] = own
    report.add_advice(settings, targets)
    report.add_costs(choices, now)
    for key, views in reuse_views(
        reader, report.scopes, choices, now, settings.costs.currency
    ).items():
        report.scopes[key].more["reuse"] = views
    alerts = report.add_on_call(settings)
    report.add_attempts(listed, charted)
    report.add_compiled_sql(targets)
    add_monitors(settings, reader, report.scopes, alerts)
    add_failing_rows(settings, reader, targets, report.scopes)
    lineage = add_column_lineage(reader, report.scopes)
    return {
        **lineage,
        "periods": [choice.as_json() for choice in choices],
        "unlisted": len(everything) - len(listed),
        "historyDays": settings.advice.history_days,
        "hasArchive": alerts is not None,
        "scopes": [scope.as_json() for scope in report.scopes.values()],
        "texts": report.texts.kept,
    }


class _Gatherer:
    def __init__(self, reader: Reader, targets: Iterable[TargetHealth], currency: str) -> None:
        self._reader = reader
        self._slowdowns = 0
        self.texts = budget.Texts()
        self.scopes: dict[ProjectTarget, TargetData] = {
            s.scope: TargetData(s, self.texts, currency) for s in targets
        }

    def _figures_of_nodes(self, sql: str) -> Iterator[tuple[Json, Json]]:
        columns, rows = self._reader.query(sql)
        for project, target, node_id, *figures in rows:
            if scope := self.scopes.get((project, target)):
                yield scope.node(node_id), dict(zip(columns[3:], map(short, figures), strict=True))

    def add_attempts(self, attempts: Sequence[Attempt], charted: set[str]) -> None:
        attempts_by_id = {}
        for attempt in attempts:
            # An attempt that was loaded after node health was read may be of an unknown target.
            if scope := self.scopes.get(scope_of(attempt)):
                scope.add_attempt(attempt)
                attempts_by_id[attempt.attempt_id] = scope, attempt
        ids = sorted(charted & attempts_by_id.keys())
        chosen = f"where {one_of('attempt_id', ids)}"
        # Both the subquery and the bound on the time let a database skip other attempts' blocks.
        # An ingested file may date its results long before its start.
        results = f"""fct_node_executions where reported_at >= ?
            and attempt_id in (select attempt_id from fct_invocations {chosen})"""
        shown = (attempts_by_id[i][1] for i in ids)
        first = min(
            (_LONG_AGO if a.is_ingested else a.started_at for a in shown), default=_LONG_AGO
        )
        executions = defaultdict(list)
        for row in read_rows(self._reader, Execution, results, [first - timedelta(days=1), *ids]):
            executions[row.attempt_id].append(row)
        for attempt_id, (scope, attempt) in attempts_by_id.items():
            if attempt_id in executions:
                scope.add_results(attempt, executions.pop(attempt_id))
        checks = f"fct_source_freshness {chosen} order by checked_at desc"
        for check in read_rows(self._reader, Check, checks, ids):
            scope, attempt = attempts_by_id[check.attempt_id]
            scope.add_check(attempt, check)

    def add_compiled_sql(self, targets: Iterable[TargetHealth]) -> None:
        """Adds the compiled SQL that `why` would show. A passing test has none."""
        wanted = [
            (target_health.scope, row)
            for target_health in targets
            for row in target_health.health.values()
            if row.resource_type in ("model", "snapshot") or row.last_outcome == "failure"
        ]
        ids = sorted({i for _, row in wanted for i, _ in row.compiled_in if i})
        rows = self._reader.query(_SQL.format(chosen=one_of("attempt_id", ids)), ids)[1]
        found = {(attempt_id, node_id): sql for attempt_id, node_id, sql in rows}
        room = max(1000, budget.SQL_CHARACTERS // (len(wanted) or 1))
        for scope, row in wanted:
            for attempt_id, at in row.compiled_in:
                if sql := found.get((attempt_id, row.node_id)):
                    shown = {"sql": listing(sql, room, row.last_message), "sqlAt": seconds(at)}
                    self.scopes[scope].node(row.node_id).update(shown)
                    break

    def add_advice(self, settings: Settings, targets: Iterable[TargetHealth]) -> None:
        for key, node_id, timing in all_timings(settings, self._reader, targets):
            scope = self.scopes[key]
            node = scope.node(node_id)
            if usual := timing.usual:
                node["usual"] = {"seconds": short(usual.median_s), "builds": usual.run_count}
            for row in timing.advice:
                scope.advice[node_id].append(row)
                node.setdefault("advice", []).append(
                    {
                        "kind": row.advice,
                        "suggestion": row.suggestion,
                        "evidence": row.evidence,
                        "slowSince": seconds(row.slow_since),
                    }
                )
        for node, figures in self._figures_of_nodes(_METRICS):
            node["metrics"] = figures
        for node, figures in self._figures_of_nodes(_FLAKY):
            node["flaky"] = figures

    def add_on_call(self, settings: Settings) -> OnCallLookup | None:
        """Returns None if the archive cannot be read."""
        try:
            alerts = OnCallLookup(Archive(settings), self._behind_slowdown)
            for scope in self.scopes.values():
                add_on_call(scope, alerts)
        except OSError:
            return None
        return alerts

    def _behind_slowdown(self, changes: Changes, slow: Advice) -> Change | None:
        self._slowdowns += 1
        if self._slowdowns > budget.MOST_SLOWDOWNS:
            return None
        return change_behind_regression(changes, self._reader, slow)

    def add_costs(self, choices: Sequence[periods.Choice], now: datetime) -> None:
        starts = periods.cost_starts(choices)
        # Use of the warehouse that belongs to no recorded run is kept under None.
        spending: dict[ProjectTarget | None, dict[Use, Total]] = defaultdict(dict)
        totals = read_spending(self._reader, _COST_COLUMNS, starts, now, apart=_COST_COLUMNS[-2:])
        for use, total in totals.items():
            spending[scope_of(use) if use.used_by == "dbt" else None][use] = total
        for key, scope in self.scopes.items():
            scope.costs.add(spending[key], spending[None], choices)
