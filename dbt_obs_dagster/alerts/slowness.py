"""Alerts on what the marts find slow: a job past its SLA, and a model that has regressed."""

from datetime import datetime

from dbt_obs_dagster.alerts.changes import Changes, change_behind_regression
from dbt_obs_dagster.alerts.rules.problems import Findings, Problem, problem_key
from dbt_obs_dagster.alerts.stored_state import StoredAlerts, changing_alerts
from dbt_obs_dagster.alerts.sweep import rules_in
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.alerts import Origin
from dbt_obs_dagster.domain.text import moment, span
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.marts.reading import ATTEMPTS, NEWEST_FIRST, read_rows
from dbt_obs_dagster.store.marts.rows import Advice, Attempt
from dbt_obs_dagster.store.store import Reader, Store


def check_slowness(settings: Settings, archive: Archive, store: Store, now: datetime) -> None:
    for_slas = settings.alerts.sla_breaches and settings.sla_minutes
    for_models = any(map(settings.alerts_on_regressions, [None, *settings.domains]))
    breaches: list[Findings] = []
    regressions: list[Findings] = []
    if for_slas:
        with store.reader() as reader:
            source = f"{ATTEMPTS} where recency = 1 and sla_s is not null {NEWEST_FIRST}"
            breaches = _breaches(read_rows(reader, Attempt, source), now)
    if for_models:
        with store.reader() as reader:
            slow = read_rows(reader, Advice, "model_advice where advice = 'regression'")
            wanted = [row for row in slow if settings.alerts_on_regressions(row.domain)]
            regressions = _regressions(archive, reader, wanted, now) if wanted else []
    rules = rules_in(settings)
    with changing_alerts(archive) as state:
        state.replace_problems("sla", breaches, "is within its SLA again", rules, now)
        recovery = "is no longer slower than usual"
        state.replace_problems("regression", regressions, recovery, rules, now)


def _breaches(newest_first: list[Attempt], now: datetime) -> list[Findings]:
    # An attempt that failed early is not evidence that the job is fast again.
    conclusive = [a for a in newest_first if a.sla_breached or a.status == "success"]
    last = {(a.project_name, a.target_name, a.job): a for a in reversed(conclusive)}
    return [
        Findings(
            Origin(
                at=now,
                project=attempt.project_name,
                target=attempt.target_name,
                job=attempt.job,
                attempt_id=attempt.attempt_id,
                dagster_run_id=attempt.dagster_run_id,
            ),
            [Problem(kind="sla", subject=attempt.job, name=attempt.job, verdict=_late(attempt))],
        )
        for attempt in last.values()
        if attempt.sla_breached
    ]


def _late(attempt: Attempt) -> str:
    verdict = f"took {span(attempt.run_duration_s)}, over its SLA of {span(attempt.sla_s or 0)}"
    if attempt.try_number > 1:
        return f"{verdict}, in {attempt.try_number} tries"
    if attempt.shortest_possible_s is None:
        return verdict
    return (
        f"{verdict}. With any number of threads it would take {span(attempt.shortest_possible_s)}"
    )


def _regressions(
    archive: Archive, reader: Reader, slow: list[Advice], now: datetime
) -> list[Findings]:
    found: dict[Origin, Findings] = {}
    state, changes = StoredAlerts(archive).state, Changes(archive)
    for row in slow:
        origin = Origin(at=now, project=row.project_name, target=row.target_name)
        since = f" since {moment(row.slow_since)}" if row.slow_since else ""
        # Only a new regression is looked into, so that a routine `record` sends no more statements.
        known = state.scope(origin).incidents.get(problem_key("regression", row.node_id))
        change = known.problem.change if known else change_behind_regression(changes, reader, row)
        found.setdefault(origin, Findings(origin)).problems.append(
            Problem(
                kind="regression",
                subject=row.node_id,
                name=row.name,
                verdict=f"has been slow{since}. {row.evidence.rstrip('.')}",
                domains=(row.domain,) if row.domain else (),
                change=change,
            )
        )
    return list(found.values())
