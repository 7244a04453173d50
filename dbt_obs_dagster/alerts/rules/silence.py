"""Finds schedules that did not run and models that are overdue.

Neither leaves a failed attempt behind, so they are found by comparing the last successes with the
timetables.
"""

from collections.abc import Collection, Mapping
from datetime import datetime
from functools import cache

from dbt_obs_dagster.alerts.rules.findings import stands_for
from dbt_obs_dagster.alerts.rules.problems import Findings, Problem
from dbt_obs_dagster.domain.alerts import Origin
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.state.schedules import Scheduled, deadline
from dbt_obs_dagster.domain.state.target import TargetState
from dbt_obs_dagster.domain.text import moment
from dbt_obs_dagster.domain.timetables import Timetable


def find_silence(
    state: TargetState,
    origin: Origin,
    timetables: Mapping[str, Timetable],
    open_problems: Collection[Problem],
    running: Collection[str],
) -> Findings:
    """Returns the missed schedules and overdue models, and clears those that have recovered.

    `timetables` come from the current settings. `running` names the jobs that are running now.
    """

    @cache
    def missed_deadline(
        job: str, recorded: Timetable | None, since: datetime, last: datetime | None
    ) -> datetime | None:
        if job not in timetables:
            return None
        # A schedule may have been edited since the last run, so both versions have to be missed.
        due = max(deadline(t, since, last) for t in {timetables[job], recorded} if t)
        return due if due < origin.at else None

    found, scheduled = Findings(origin), state.schedules.current()
    # Each job with the model that has been on it for longest.
    jobs = {on.job: on for on in sorted(scheduled.values(), key=lambda on: on.since, reverse=True)}
    ours = [attempt for attempt in state.newest_first() if not attempt.is_ingested]
    for job, on in sorted(jobs.items()):
        last = max([on.since.at, *(a.finished_at for a in ours if stands_for(a.job, job))])
        if job not in running and missed_deadline(job, on.timetable, last, None):
            tick = moment(timetables[job].next_tick(last))
            found.problems.append(
                Problem(
                    kind="missed",
                    subject=job,
                    name=job,
                    verdict=f"did not run at {tick}. Is Dagster's daemon up, and the schedule on?",
                    last_success_at=state.passed_at(job),
                )
            )

    # An overdue model gets no alert if its own failure, or its blocker's, is already an incident.
    reported = {p.subject for p in open_problems if p.kind in ("error", "test")}
    explained = set()
    for node_id, on in scheduled.items():
        node, built_at = state.node(node_id), state.built_at(node_id)
        due = missed_deadline(on.job, on.timetable, on.since.at, built_at)
        if not (due and (model := node.description)):
            continue
        if reported & {node_id, node.last and node.last.blocked_by}:
            explained.add(node_id)
            continue
        named = Node(node_id=node_id, name=model.name, resource_type="", version=model.version)
        found.problems.append(
            Problem(
                kind="overdue",
                subject=node_id,
                name=named.label,
                verdict=f"is overdue: its {on.job} build was due by {moment(due)}",
                domains=(model.domain,) if model.domain else (),
                owners=model.owners,
                file=model.path,
                last_success_at=built_at,
            )
        )

    still_open = {problem.key for problem in found.problems}
    for problem in open_problems:
        is_over = problem.key not in still_open and problem.subject not in explained
        if is_over and problem.kind in ("missed", "overdue"):
            found.cleared[problem.key] = _recovery(problem, state, jobs | scheduled)
    return found


def _recovery(problem: Problem, state: TargetState, scheduled: Mapping[str, Scheduled]) -> str:
    if problem.subject not in scheduled:
        return "is no longer scheduled"
    if problem.kind == "missed":
        return "is back on schedule"
    was_built = state.built_at(problem.subject) != problem.last_success_at
    return "is up to date again" if was_built else "is not due yet on its new schedule"
