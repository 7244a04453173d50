"""Queues each change of an incident as a row for the store."""

from datetime import datetime

from dbt_obs_dagster.alerts.rules.incidents import ClosedIncident, Incident
from dbt_obs_dagster.alerts.rules.state import AlertState
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.jobs import MANUAL
from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.store.queued_rows import queue_rows
from dbt_obs_dagster.store.tables.queued import INCIDENTS
from dbt_obs_dagster.store.tables.table import Row

# A launch with a selection of its own, and a click on Materialize.
MANUAL_JOBS = (MANUAL, "ad_hoc")
_OF_NO_NODE = ("run", "killed", "missed", "sla", "long_run", "record", "catalog")


def log_incidents(archive: Archive, state: AlertState, now: datetime) -> None:
    """The caller saves the state. After a crash the same rows come again, which is harmless."""
    changed = [incident for incident in state.incidents if incident.logged < incident.revision]
    rows = [*map(_row, changed), *(_row(ended.incident) | _ending(ended) for ended in state.closed)]
    if not rows:
        return
    revisions = [(row["incident_id"], row["revision"]) for row in rows]
    queue_rows(archive, f"incidents-{digest(revisions)}", now, (INCIDENTS, rows))
    for incident in changed:
        incident.logged = incident.revision
    state.closed.clear()


def _row(incident: Incident) -> Row:
    problem, opened = incident.problem, incident.opened
    reach, change = problem.reach, problem.change
    node_id = problem.subject.rpartition(" ")[0] if problem.kind == "file" else problem.subject
    exposures = dict.fromkeys([*(reach.exposures if reach else ()), *problem.exposures])
    return {
        "incident_id": incident.incident_id,
        "revision": incident.revision,
        "project_name": opened.project,
        "target_name": opened.target,
        "kind": problem.kind,
        "node_id": None if problem.kind in _OF_NO_NODE else node_id,
        "name": problem.name,
        "summary": problem.summary,
        "domain": next(iter(problem.domains), None),
        "domains": ", ".join(problem.domains) or None,
        "job_name": opened.job,
        "is_manual": opened.job in MANUAL_JOBS,
        "attempt_id": opened.attempt_id,
        "opened_at": opened.at,
        "told_at": incident.told_at,
        "channels": ", ".join(dict.fromkeys(t.channel for t in incident.threads)) or None,
        "was_muted": incident.was_muted,
        "affected_model_count": reach
        and reach.model_count + sum(problem.readers_elsewhere.values()),
        "affected_models": reach and ", ".join(reach.models),
        "affected_exposures": ", ".join(exposures) if reach or exposures else None,
        "what_changed": change and change.summary,
        "git_commit": change and change.commit_id,
    }


def _ending(ended: ClosedIncident) -> Row:
    return {
        "resolved_at": ended.at,
        "duration_s": (ended.at - ended.incident.opened.at).total_seconds(),
        "resolution": ended.resolution,
    }
