"""Health by domain and by job, with the root causes."""

from collections import Counter, defaultdict
from datetime import datetime

from msgspec import Struct

from dbt_obs_dagster.domain.explain import STATES, Explainer
from dbt_obs_dagster.domain.health import Standing


class DomainStatus(Struct, frozen=True):
    domain: str | None
    # Models, seeds and snapshots, by state.
    models: dict[str, int]
    failing_tests: int
    stale_sources: int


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
    affected: int
    command: str


class Status(Struct, frozen=True):
    """`--json` prints it as it is."""

    project_name: str | None
    target_name: str | None
    healthy: bool
    problems: list[Problem]
    domains: list[DomainStatus]
    jobs: list[JobStatus]


def status_of(standing: Standing) -> Status:
    explainer = Explainer(standing)
    problems = [
        Problem(
            cause.reason.kind,
            cause.reason.root,
            cause.headline,
            cause.domains,
            len(cause.affected),
            cause.reason.command,
        )
        for cause in explainer.root_causes()
    ]
    # A new model is no fault until its schedule has had its turn.
    healthy = all(problem.cause == "never_built" for problem in problems) and not any(
        row.is_overdue for row in standing.health.values()
    )
    return Status(*standing.scope, healthy, problems, _domains(standing, explainer), _jobs(standing))


def _domains(standing: Standing, explainer: Explainer) -> list[DomainStatus]:
    counts: dict[str | None, Counter[str]] = defaultdict(Counter)
    for node_id, node in standing.graph.nodes.items():
        row = standing.health[node_id]
        if node.is_asset:
            counts[row.domain][explainer.explanations[node_id].state] += 1
        elif row.last_outcome == "failure":
            counts[row.domain]["source" if node.is_source else "test"] += 1
    return [
        DomainStatus(domain, {s: count[s] for s in STATES}, count["test"], count["source"])
        for domain, count in sorted(counts.items(), key=lambda item: (item[0] is None, item[0]))
    ]


def _jobs(standing: Standing) -> list[JobStatus]:
    assets = [standing.health[node_id] for node_id in standing.graph.assets]
    models = Counter(row.job for row in assets if standing.runs_here)
    overdue = Counter(row.job for row in assets if row.is_overdue)
    passed = [a for a in standing.attempts.values() if a.status == "success"]
    jobs = []
    for job in sorted({*standing.last_attempts, *filter(None, models)}):
        last = standing.last_attempts.get(job)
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
