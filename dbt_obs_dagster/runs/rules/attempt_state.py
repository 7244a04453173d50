"""What one attempt says of each node: the state that its target would have if it were the only one.

The store's rows are made from the same facts, so that the marts agree with the state.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import cached_property
from typing import Any

from msgspec import Raw

from dbt_obs_dagster.domain.jobs import SOURCE_FRESHNESS
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.project.table_states import TableState
from dbt_obs_dagster.domain.records import Envelope, Policy, Record
from dbt_obs_dagster.domain.state.node import (
    Description,
    NodeState,
    Result,
    Seen,
    Stated,
    still_telling,
)
from dbt_obs_dagster.domain.state.schedules import ScheduleLog, Schedules
from dbt_obs_dagster.domain.state.target import AttemptState, TargetState
from dbt_obs_dagster.domain.statuses import LOAD, executes_nodes
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.runs.rules.backfills import backfilled
from dbt_obs_dagster.runs.rules.blame import compiled_ephemerals, with_blame
from dbt_obs_dagster.runs.rules.bottlenecks import with_true_times
from dbt_obs_dagster.runs.rules.cadences import Cadences
from dbt_obs_dagster.runs.rules.root_causes import blockers, failed_start_hook

_VARS = re.compile(r"--vars[= ](.*?)(?= --\w| -\w |$)", re.DOTALL)
_CUT_SHORT = ("skipped", "interrupted")


class ProjectView:
    """A manifest under a policy. Many attempts share one."""

    def __init__(self, manifest: Graph, policy: Policy) -> None:
        self.manifest = manifest
        self.policy = policy
        self.graph = policy.applied_to(manifest)
        self.cadences = Cadences(self.graph, policy)
        self.domains = policy.domains_in(manifest)

    @cached_property
    def scheduled_jobs(self) -> dict[str, str]:
        """The job whose schedule should build each model, seed and snapshot that has one."""
        jobs = {node_id: self.cadences.of(node_id) for node_id in sorted(self.graph.built)}
        running = self.policy.timetables.keys() - set(self.policy.unscheduled)
        return {node_id: job for node_id, job in jobs.items() if job and job in running}

    @cached_property
    def schedules(self) -> tuple[str, Schedules]:
        is_ours = self.cadences.is_ours
        jobs = {node_id: job for node_id, job in self.scheduled_jobs.items() if is_ours(node_id)}
        if SOURCE_FRESHNESS not in self.policy.unscheduled and self.cadences.nodes(
            SOURCE_FRESHNESS
        ):
            jobs[SOURCE_FRESHNESS] = SOURCE_FRESHNESS
        unselected = tuple(sorted(i for i in self.graph.assets if not is_ours(i)))
        found = Schedules(jobs, self.policy.timetables, unselected)
        return digest(found), found

    @cached_property
    def descriptions(self) -> dict[str, Description]:
        texts = Counter(node.checksum for node in self.graph.nodes.values())
        return {
            node.node_id: Description(
                node.name,
                node.version,
                node.path,
                node.materialized,
                self.domains.of(node.node_id),
                node.owners,
                (node.database, node.schema, node.identifier),
                node.checksum if texts[node.checksum] == 1 else None,
            )
            for node in self.graph.nodes.values()
            if node.is_asset or node.is_ephemeral
        }


def knows_schedules(envelope: Envelope) -> bool:
    """We do not know what schedules an ingested attempt, and a failed load reads no lanes."""
    return not envelope.ingested and envelope.command != LOAD


def unreached(record: Record) -> list[str]:
    """The nodes that an attempt was to run or load, but ended before reaching."""
    if record.status in (None, "success") or not executes_nodes(record.envelope.command):
        return []
    reported = {r.node_id for r in record.results} | {r.node_id for r in record.freshness}
    return sorted(set(record.envelope.planned) - reported)


def target_of(record: Record) -> ProjectTarget:
    return record.envelope.project_name, record.envelope.deployment_target


def vars_key(record: Record) -> str:
    """Tells apart the vars with which manifests were made. It is '' if there were none."""
    envelope = record.envelope
    # Digits are left out, since a var that holds the date enables the same nodes each day.
    given = re.sub(r"\d", "", " ".join(_VARS.findall(" ".join(envelope.arguments))))
    target = envelope.given and envelope.given.target
    is_usual = record.manifest_id == envelope.manifest_id
    return digest(given, target) if (given or target) and not is_usual else ""


def state_of_attempt(
    record: Record,
    project: ProjectView,
    tables: Mapping[str, TableState],
    catalogued: Iterable[str],
    reuse_facts: Mapping[str, Raw],
) -> TargetState:
    """The last three are what the bundle's other files hold, by node id."""
    graph, envelope = project.graph, record.envelope
    record = with_true_times(with_blame(record, graph))
    attempt, ended = _attempt(record, project), Seen(record.at, record.attempt_id)
    found: dict[str, dict[str, Any]] = defaultdict(dict)

    def note(name: str, node_ids: Iterable[str], seen: Seen | None = ended) -> None:
        for node_id in node_ids:
            found[node_id][name] = seen

    if listed := attempt.manifest_seen:
        note("listed", graph.nodes, listed)
        note("enabled", project.manifest.nodes, listed)
        for node_id, description in project.descriptions.items():
            found[node_id]["description"] = description
    for node_id, result in _results(record, graph):
        earlier = found[node_id].get("results")
        found[node_id]["results"] = still_telling([*earlier, result]) if earlier else (result,)
    # A source that a freshness check did not reach keeps its last check.
    is_load = envelope.command == LOAD
    note("unreached", (i for i in unreached(record) if is_load or not graph.node(i).is_source))
    for verdict in record.verdicts:
        if verdict.fault and verdict.fault.is_retried:
            by = Seen(record.at, envelope.first_attempt_id)
            found[verdict.node_id]["retries"] = (Stated(by, verdict.fault.name),)
    note("inlined", compiled_ephemerals(record.results, graph))
    note("compiled_sql", record.compiled_sql)
    note("built_sql", built_well(record, record.compiled_sql))
    note("catalogued", catalogued)
    for name, values in (("table", tables), ("reuse_fact", reuse_facts)):
        for node_id, value in values.items():
            found[node_id][name] = Stated(ended, value)
    schedules = ScheduleLog()
    if listed and record.ending and knows_schedules(envelope):
        key, seen = project.schedules
        schedules = ScheduleLog(recent=((ended, key),), by_digest={key: seen})
    return TargetState(
        project_name=envelope.project_name or graph.project_name,
        target_name=envelope.deployment_target,
        nodes={node_id: NodeState(**fields) for node_id, fields in found.items()},
        attempts={record.attempt_id: attempt},
        manifest_seen=listed,
        policy=envelope.policy,
        manifest_times=(listed.at,) if listed else (),
        schedules=schedules,
    )


def built_well(record: Record, node_ids: Iterable[str]) -> set[str]:
    """Those of these nodes that the attempt built, and did not only compile or fail on."""
    if record.ending is None or not executes_nodes(record.envelope.command):
        return set()
    outcomes = {result.node_id: result.outcome for result in record.results}
    # An ephemeral model has SQL and no result.
    return {i for i in node_ids if outcomes.get(i, record.status) == "success"}


def manifest_seen_at(record: Record) -> datetime:
    return record.manifest_seen_at or record.envelope.started_at


def _attempt(record: Record, project: ProjectView) -> AttemptState:
    envelope = record.envelope
    return AttemptState(
        attempt_id=record.attempt_id,
        status=record.status,
        started_at=envelope.started_at,
        finished_at=record.at,
        job_name=envelope.job_name,
        command=envelope.command,
        error_message=record.error_message,
        dagster_run_id=envelope.dagster_run_id,
        is_ingested=envelope.ingested,
        node_count=len(record.results) + len(record.freshness),
        failed_hook_id=failed_start_hook(project.graph, record.results),
        manifest_id=record.manifest_id,
        planned_manifest_id=envelope.manifest_id,
        manifest_seen_at=manifest_seen_at(record) if record.manifest_id else None,
        commit_id=envelope.revision.commit_id if envelope.revision else None,
        vars_key=vars_key(record),
        timetables=envelope.policy.timetables if envelope.ingested else {},
        try_number=envelope.try_number,
        has_next_try=record.has_next_try,
        run_started_at=envelope.run_started_at if envelope.further_try else None,
    )


def _results(record: Record, graph: Graph) -> Iterator[tuple[str, Result]]:
    """A skip is a model's result. A skipped test, freshness check or hook keeps its last one."""
    blocked, backfills = blockers(graph, record.results), backfilled(record, graph)
    for result in record.results:
        node = graph.node(result.node_id)
        if result.outcome not in _CUT_SHORT or not (node.is_test or node.is_hook or node.is_source):
            yield (
                result.node_id,
                Result(
                    attempt_id=record.attempt_id,
                    at=result.finished_at or record.at,
                    status=result.status,
                    message=result.message,
                    failures=result.failures,
                    duration_s=result.duration_s,
                    blocked_by=blocked.get(result.node_id),
                    checksum=node.checksum and node.checksum[:8],
                    is_backfill=result.node_id in backfills,
                    reuse=result.reuse,
                    fault=result.fault,
                    kept_by=result.kept_by,
                    hold_doubt=result.hold_doubt,
                ),
            )
    for check in (check for check in record.freshness if check.outcome not in _CUT_SHORT):
        yield (
            check.node_id,
            Result(
                attempt_id=record.attempt_id,
                at=check.checked_at or record.at,
                status=check.status,
                message=check.message,
                fault=check.fault,
                limit_s=check.error_after_s if check.warn_after_s is None else check.warn_after_s,
            ),
        )
