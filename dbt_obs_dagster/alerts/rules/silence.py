"""Silence: what should have run by now, and has not."""

from collections.abc import Collection, Mapping
from datetime import datetime
from functools import cache

from msgspec import Struct

from dbt_obs_dagster.alerts.rules.findings import job_subject, stands_for
from dbt_obs_dagster.alerts.rules.problems import Findings, Problem
from dbt_obs_dagster.domain.alerts import Origin
from dbt_obs_dagster.domain.domains import Domains
from dbt_obs_dagster.domain.graph import Graph
from dbt_obs_dagster.domain.jobs import SOURCE_FRESHNESS
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.domain.text import moment
from dbt_obs_dagster.domain.timetables import Timetable
from dbt_obs_dagster.runs.rules.backfills import backfilled
from dbt_obs_dagster.runs.rules.cadences import Cadences
from dbt_obs_dagster.runs.rules.overdue import deadline, knows_schedules, scheduled_jobs
from dbt_obs_dagster.runs.rules.root_causes import blockers


class ScheduledModel(Struct, kw_only=True, omit_defaults=True):
    """An asset that a schedule should build."""

    name: str
    job: str
    # When it came onto this job and this timetable.
    since: datetime
    # An earlier release did not store it.
    timetable: Timetable | None = None
    domain: str | None = None
    owners: tuple[str, ...] = ()
    file: str | None = None
    # The failure that kept it from being built last time: its own, or one above it.
    held_by: str | None = None


class ScheduleTracker(Struct, kw_only=True):
    """What is known of one project and target. Its size follows the project, not its history."""

    # By node id, or by job name.
    successes: dict[str, datetime] = {}
    expected: dict[str, ScheduledModel] = {}
    # For each scheduled job that has work: its last run, or else when it was first seen.
    last_runs: dict[str, datetime] = {}
    as_of: datetime | None = None

    @property
    def timetables(self) -> dict[str, Timetable]:
        """By job, as its models last ran under it."""
        return {e.job: e.timetable for e in self.expected.values() if e.timetable}

    def update(self, record: Record, graph: Graph, domains: list[str]) -> None:
        at = record.at
        passed = [r.node_id for r in record.results if r.outcome == "success"]
        passed = sorted(set(passed) - backfilled(record, graph))
        passed += [r.node_id for r in record.freshness if r.outcome == "success"]
        for subject in passed + ([job_subject(record)] if record.status == "success" else []):
            self.successes[subject] = max(at, self.successes.get(subject, at))
        if record.envelope.ingested:
            return
        if (
            knows_schedules(record.envelope)
            and graph.nodes
            and (self.as_of is None or at >= self.as_of)
        ):
            self._expect(record, graph, domains, at)
        for job, last in self.last_runs.items():
            if stands_for(record, job):
                self.last_runs[job] = max(at, last)
        held = blockers(graph, record.results)
        for result in record.results:
            if expected := self.expected.get(result.node_id):
                failed = result.outcome == "failure"
                expected.held_by = result.node_id if failed else held.get(result.node_id)

    def _expect(self, record: Record, graph: Graph, names: list[str], at: datetime) -> None:
        policy, before, earlier = record.envelope.policy, self.expected, self.timetables
        cadences, domains = Cadences(graph, policy), Domains(graph, names)
        # Another deployment, with another selector, may share this archive.
        self.expected = {
            i: e for i, e in before.items() if i in graph.nodes and not cadences.is_ours(i)
        }
        self.as_of = at
        for node_id, job in scheduled_jobs(graph, policy).items():
            node, known, timetable = (
                graph.nodes[node_id],
                before.get(node_id),
                policy.timetables[job],
            )
            stays = known and known.job == job and known.timetable in (None, timetable)
            if cadences.is_ours(node_id):
                self.expected[node_id] = ScheduledModel(
                    name=node.label,
                    job=job,
                    since=known.since if known and stays else at,
                    timetable=timetable,
                    domain=domains.of(node_id),
                    owners=node.owners,
                    file=node.path,
                    held_by=known.held_by if known else None,
                )
        jobs = {expected.job for expected in self.expected.values()}
        jobs |= {SOURCE_FRESHNESS for _ in cadences.nodes(SOURCE_FRESHNESS)}
        changed = {job for job, new in self.timetables.items() if earlier.get(job, new) != new}
        self.last_runs = {
            job: at if job in changed else self.last_runs.get(job, at) for job in sorted(jobs)
        }
        # Node ids have dots and job names have none.
        self.successes = {
            s: t for s, t in self.successes.items() if s in graph.nodes or "." not in s
        }


def find_silence(
    watch: ScheduleTracker,
    origin: Origin,
    timetables: Mapping[str, Timetable],
    open_problems: Collection[Problem],
    running: Collection[str],
) -> Findings:
    """`timetables` are those of today's settings."""

    @cache
    def missed_deadline(
        job: str, recorded: Timetable | None, since: datetime, success: datetime | None = None
    ) -> datetime | None:
        if job not in timetables:
            return None
        # A schedule may have been edited since the last run, so both versions have to be missed.
        due = max(deadline(t, since, success) for t in {timetables[job], recorded} if t)
        return due if due < origin.at else None

    found, recorded = Findings(origin), watch.timetables
    for job, last in watch.last_runs.items():
        if job not in running and missed_deadline(job, recorded.get(job), last):
            tick = moment(timetables[job].next_tick(last))
            found.problems.append(
                Problem(
                    kind="missed",
                    subject=job,
                    name=job,
                    verdict=f"did not run at {tick}. Is Dagster's daemon up, and the schedule on?",
                    last_success_at=watch.successes.get(job),
                )
            )

    # A model whose failure or blocker has been reported is no news when it falls behind.
    reported = {p.subject for p in open_problems if p.kind in ("error", "test")}
    explained = set()
    for node_id, expected in watch.expected.items():
        success = watch.successes.get(node_id)
        due = missed_deadline(expected.job, expected.timetable, expected.since, success)
        if due and expected.held_by in reported:
            explained.add(node_id)
        elif due:
            found.problems.append(
                Problem(
                    kind="overdue",
                    subject=node_id,
                    name=expected.name,
                    verdict=f"is overdue: its {expected.job} build was due by {moment(due)}",
                    domains=(expected.domain,) if expected.domain else (),
                    owners=expected.owners,
                    file=expected.file,
                    last_success_at=success,
                )
            )

    still = {problem.key for problem in found.problems}
    for problem in open_problems:
        is_over = problem.key not in still and problem.subject not in explained
        if is_over and problem.kind in ("missed", "overdue"):
            found.cleared[problem.key] = _recovery(problem, watch)
    return found


def _recovery(problem: Problem, watch: ScheduleTracker) -> str:
    if problem.subject in watch.last_runs:
        return "is back on schedule"
    if problem.subject not in watch.expected:
        return "is no longer scheduled"
    was_built = watch.successes.get(problem.subject) != problem.last_success_at
    return "is up to date again" if was_built else "is not due yet on its new schedule"
