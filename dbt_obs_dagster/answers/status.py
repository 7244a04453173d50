"""Health by domain and by job, with the root causes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import get_args

from msgspec import Struct

from dbt_obs_dagster.answers.rules.causes import RootCause
from dbt_obs_dagster.answers.rules.counts import (
    SourceCounts,
    TestCounts,
    count_sources,
    count_tests,
)
from dbt_obs_dagster.answers.rules.explain import STATES, Explainer
from dbt_obs_dagster.answers.rules.reasons import Kind
from dbt_obs_dagster.domain.statuses import KEPT_BACK
from dbt_obs_dagster.store.marts.rows import NodeHealth, RemovedModel, TargetHealth


class DomainStatus(Struct, frozen=True):
    domain: str | None
    # Models, seeds and snapshots, by state.
    models: dict[str, int]
    failing_tests: int
    stale_sources: int
    tests: TestCounts
    sources: SourceCounts


class JobStatus(Struct, frozen=True):
    job: str
    last_status: str | None
    last_run_at: datetime | None
    duration_s: float | None
    sla_s: float | None
    sla_breached: bool | None
    last_success_at: datetime | None
    models: int
    overdue: int
    project_name: str | None = None


class Problem(Struct, frozen=True):
    cause: str
    root: str
    headline: str
    domains: list[str | None]
    # Counts of models, as in `RootCause`.
    affected: int
    command: str
    blocked: int
    at_risk: int
    # The project that the root is in, and those that it affects.
    project_name: str | None = None
    affected_projects: tuple[str | None, ...] = ()
    error: str | None = None


class Status(Struct, frozen=True):
    """The status of one project and target, or of several projects, when both names are None.

    `--json` prints these fields unchanged.
    """

    project_name: str | None
    target_name: str | None
    healthy: bool
    problems: list[Problem]
    domains: list[DomainStatus]
    jobs: list[JobStatus]
    tests: TestCounts
    sources: SourceCounts
    removed: list[RemovedModel]


def status_of(*targets: TargetHealth) -> Status:
    explainers = [(target_health, Explainer(target_health)) for target_health in targets]
    problems = _problems(explainers)
    rows = [row for target_health in targets for row in target_health.health.values()]
    # A model that was never built makes the project unhealthy only once it is overdue.
    healthy = all(problem.cause == "never_built" for problem in problems) and not any(
        row.is_overdue for row in rows
    )
    is_one = len(targets) == 1
    return Status(
        *(targets[0].scope if is_one else (None, None)),
        healthy,
        problems,
        _domains(explainers),
        [job for target_health in targets for job in _jobs(target_health)],
        count_tests(rows),
        count_sources(rows),
        [model for target_health in targets for model in target_health.removed.values()],
    )


def _problems(explainers: Sequence[tuple[TargetHealth, Explainer]]) -> list[Problem]:
    """Lists a root once, in the words of its own project, with its effects in all of them."""
    found = [(own, cause) for own, explainer in explainers for cause in explainer.root_causes()]
    by_root: dict[tuple[object, ...], list[tuple[TargetHealth, RootCause]]] = defaultdict(list)
    for own, cause in sorted(found, key=lambda pair: pair[1].reason.elsewhere is not None):
        reason = cause.reason
        by_root[(reason.elsewhere or own).scope, reason.kind, reason.root].append((own, cause))
    problems = []
    for group in by_root.values():
        own, first = group[0]
        where = f"{own.project_option}: " if len(explainers) > 1 else ""
        problems.append(
            Problem(
                first.reason.kind,
                first.reason.root,
                where + first.headline,
                first.domains,
                sum(len(cause.affected) for _, cause in group),
                first.reason.command,
                sum(len(cause.blocked) for _, cause in group),
                sum(len(cause.at_risk) for _, cause in group),
                (first.reason.elsewhere or own).scope[0],
                tuple(other.scope[0] for other, _ in group),
                first.reason.error,
            )
        )
    return sorted(problems, key=lambda p: (get_args(Kind).index(p.cause), -p.affected))


def _domains(explainers: Sequence[tuple[TargetHealth, Explainer]]) -> list[DomainStatus]:
    by_domain: dict[str | None, list[NodeHealth]] = defaultdict(list)
    states_of: dict[str | None, Counter[str]] = defaultdict(Counter)
    for target_health, explainer in explainers:
        for row in target_health.health.values():
            by_domain[row.domain].append(row)
            if row.node_id in target_health.graph.built:
                states_of[row.domain][explainer.explanations[row.node_id].state] += 1
    # Most projects hold and audit nothing, so those states are listed only while a model is in one.
    present = set[str]().union(*states_of.values())
    shown = [state for state in STATES if state in present or state not in KEPT_BACK]
    domains = []
    for domain in sorted(by_domain, key=lambda name: (name is None, name)):
        own, states = by_domain[domain], states_of[domain]
        tests, sources = count_tests(own), count_sources(own)
        models: dict[str, int] = {state: states[state] for state in shown}
        # Hooks and shared sources have no domain, and get a row only when it would show something.
        if domain or states or tests.failing or sources.stale:
            domains.append(
                DomainStatus(domain, models, tests.failing, sources.stale, tests, sources)
            )
    return domains


def _jobs(target_health: TargetHealth) -> list[JobStatus]:
    assets = [target_health.health[node_id] for node_id in target_health.graph.built]
    models = Counter(row.job for row in assets if target_health.runs_here)
    overdue = Counter(row.job for row in assets if row.is_overdue)
    passed = [a for a in target_health.attempts.values() if a.status == "success"]
    jobs = []
    for job in sorted({*target_health.last_attempts, *filter(None, models)}):
        last = target_health.last_attempts.get(job)
        jobs.append(
            JobStatus(
                job,
                last.status if last else None,
                last.started_at if last else None,
                last.run_duration_s if last else None,
                last.sla_s if last else None,
                last.sla_breached if last else None,
                next((a.finished_at for a in passed if a.job == job), None),
                models[job],
                overdue[job],
                target_health.scope[0],
            )
        )
    return jobs
