"""Health by domain and by job, with the root causes."""

from collections import Counter, defaultdict
from datetime import datetime

from msgspec import Struct

from dbt_obs_dagster.answers.rules.counts import (
    SourceCounts,
    TestCounts,
    count_sources,
    count_tests,
)
from dbt_obs_dagster.answers.rules.explain import STATES, Explainer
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


class Status(Struct, frozen=True):
    """The status of one project and target. `--json` prints these fields unchanged."""

    project_name: str | None
    target_name: str | None
    healthy: bool
    problems: list[Problem]
    domains: list[DomainStatus]
    jobs: list[JobStatus]
    tests: TestCounts
    sources: SourceCounts
    removed: list[RemovedModel]


def status_of(target_health: TargetHealth) -> Status:
    explainer = Explainer(target_health)
    problems = [
        Problem(
            cause.reason.kind,
            cause.reason.root,
            cause.headline,
            cause.domains,
            len(cause.affected),
            cause.reason.command,
            len(cause.blocked),
            len(cause.at_risk),
        )
        for cause in explainer.root_causes()
    ]
    # A model that was never built makes the project unhealthy only once it is overdue.
    healthy = all(problem.cause == "never_built" for problem in problems) and not any(
        row.is_overdue for row in target_health.health.values()
    )
    return Status(
        *target_health.scope,
        healthy,
        problems,
        _domains(target_health, explainer),
        _jobs(target_health),
        count_tests(target_health.health.values()),
        count_sources(target_health.health.values()),
        list(target_health.removed.values()),
    )


def _domains(target_health: TargetHealth, explainer: Explainer) -> list[DomainStatus]:
    built = target_health.graph.built
    by_domain: dict[str | None, list[NodeHealth]] = defaultdict(list)
    for row in target_health.health.values():
        by_domain[row.domain].append(row)
    domains = []
    for domain in sorted(by_domain, key=lambda name: (name is None, name)):
        own = by_domain[domain]
        states = Counter(explainer.explanations[r.node_id].state for r in own if r.node_id in built)
        tests, sources = count_tests(own), count_sources(own)
        models: dict[str, int] = {state: states[state] for state in STATES}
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
                last.duration_s if last else None,
                last.sla_s if last else None,
                last.sla_breached if last else None,
                next((a.finished_at for a in passed if a.job == job), None),
                models[job],
                overdue[job],
            )
        )
    return jobs
