"""Alerts on a run that is still going, long after its usual time. Its end is the recovery."""

from datetime import UTC, datetime

from dbt_obs_dagster.alerts.rules.findings import owners_of
from dbt_obs_dagster.alerts.rules.problems import Findings, Problem
from dbt_obs_dagster.alerts.sweep import raise_findings, sweep
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.alerts import Origin
from dbt_obs_dagster.domain.text import listed, span
from dbt_obs_dagster.runs.attempts.timekeeper import LongRun
from dbt_obs_dagster.settings import Settings

_MOST_NODES = 5


def tell_of_long_run(settings: Settings, archive: Archive, run: LongRun, *, deliver: bool) -> str:
    """Tells the domains of the nodes that it waits on, and returns the same in a sentence."""
    envelope, job = run.envelope, run.envelope.job_name or ""
    graph, domains = envelope.policy.applied_to(run.graph), envelope.policy.domains_in(run.graph)
    waiting = [f"{graph.node(i).label} ({span(s)} so far)" for i, s in run.waiting_on.items()]
    # The node that has run for longest is the likely cause, and others may only just have begun.
    cause = next(iter(run.waiting_on), None)
    problem = Problem(
        kind="long_run",
        subject=job,
        name=job,
        verdict=f"is still running after {span(run.elapsed_s)}, and usually takes "
        f"{span(run.usual_s)}. It waits on {listed(waiting, _MOST_NODES) or 'dbt or a hook'}",
        domains=domains.all_of(cause) if cause else (),
        owners=owners_of(graph, graph.node(cause)) if cause else (),
    )
    origin = Origin(
        at=datetime.now(UTC),
        project=envelope.project_name,
        target=envelope.deployment_target,
        job=job,
        attempt_id=envelope.attempt_id,
        dagster_run_id=envelope.dagster_run_id,
    )
    raise_findings(settings.deployment, archive, Findings(origin, [problem]))
    if deliver:
        sweep(settings.deployment, archive)
    return f"{problem.summary}."
