"""Turns a bundle into rows of the raw tables."""

import hashlib
import shlex
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime

from msgspec import structs

from dbt_obs_dagster.dbt_io.catalog import Catalog
from dbt_obs_dagster.domain.alerts import Delivery
from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.records import Ending, Record, ReuseDecision
from dbt_obs_dagster.domain.statuses import LOAD
from dbt_obs_dagster.runs.rules.attempt_state import (
    ProjectView,
    knows_schedules,
    manifest_seen_at,
    unreached,
)
from dbt_obs_dagster.runs.rules.backfills import backfilled, event_time_end
from dbt_obs_dagster.runs.rules.blame import compiled_ephemerals, with_blame
from dbt_obs_dagster.runs.rules.bottlenecks import find_bottleneck, with_true_times
from dbt_obs_dagster.runs.rules.root_causes import blockers, failed_start_hook
from dbt_obs_dagster.store.tables import raw as tables
from dbt_obs_dagster.store.tables.table import Row
from dbt_obs_dagster.warehouses.adapters import adapter_for

Rows = dict[str, list[Row]]


def snapshot_id(record: Record) -> str | None:
    """Returns an id for the manifest and the policy together, since node rows depend on both."""
    if record.manifest_id is None:
        return None
    named = repr((record.manifest_id, record.envelope.policy))
    return hashlib.sha256(named.encode()).hexdigest()[:32]


class Flattener:
    def __init__(self, record: Record, project: ProjectView) -> None:
        self._graph = graph = project.graph
        self._record = record = with_true_times(with_blame(record, graph))
        self._envelope = record.envelope
        self._cadences = project.cadences
        self._scheduled = project.scheduled_jobs
        self._backfilled = backfilled(record, graph)
        self._domains = project.domains
        self._snapshot_id = snapshot_id(record)
        self._project_name = record.envelope.project_name or graph.project_name
        self._bottleneck = find_bottleneck(graph, record)
        is_load = record.envelope.command == LOAD
        self._unreached = [i for i in unreached(record) if is_load or i in graph.built]
        self._statement_s = _statement_seconds(record, graph)

    def bundle_rows(self, catalog: Catalog | None) -> Rows:
        record = self._record
        rows: Rows = {
            tables.BUNDLES.name: [
                {
                    "bundle_id": record.attempt_id,
                    "project_name": self._project_name,
                    "target_name": self._envelope.deployment_target,
                    "snapshot_id": self._snapshot_id,
                    "seen_at": manifest_seen_at(record),
                    "loaded_at": datetime.now(UTC),
                }
            ]
        }
        if record.ending:
            rows[tables.ATTEMPTS.name] = [self._attempt(record.ending)]
            rows[tables.NODE_RESULTS.name] = list(self._results(record.ending))
            rows[tables.UNREACHED.name] = [
                {"attempt_id": record.attempt_id, "node_id": node_id} for node_id in self._unreached
            ]
            rows[tables.DEADLINES.name] = [
                {"attempt_id": record.attempt_id, "job_name": job, "due_at": due_at}
                for job, due_at in self._due_after(record.at).items()
            ]
            rows[tables.COMPILED_EPHEMERALS.name] = [
                {"attempt_id": record.attempt_id, "node_id": node_id}
                for node_id in sorted(compiled_ephemerals(record.results, self._graph))
            ]
            rows[tables.FRESHNESS.name] = list(self._freshness(record.ending))
            rows[tables.STATEMENTS.name] = [
                structs.asdict(statement)
                | {
                    "attempt_id": record.attempt_id,
                    "statement_index": i,
                    "sql_start": statement.sql,
                }
                for i, statement in enumerate(record.statements)
            ]
        return rows | (_catalog_rows(record.attempt_id, catalog) if catalog else {})

    def snapshot_rows(self) -> Rows:
        nodes = self._graph.nodes.values()
        due = self._due_after(manifest_seen_at(self._record))
        key = {"snapshot_id": self._snapshot_id}
        return {
            tables.NODES.name: [key | self._node(node, due) for node in nodes],
            tables.EDGES.name: [
                key | {"parent_id": parent, "child_id": node.node_id}
                for node in nodes
                for parent in node.parents
            ],
            tables.TAGS.name: [
                key | {"node_id": node.node_id, "tag_name": tag}
                for node in nodes
                for tag in node.tags
            ],
            tables.COLUMNS.name: [
                key | structs.asdict(column) | {"node_id": node.node_id, "column_name": column.name}
                for node in nodes
                for column in node.columns
            ],
        }

    def _due_after(self, moment: datetime) -> dict[str | None, datetime]:
        timetables = self._envelope.policy.timetables
        return {job: timetable.due_after(moment) for job, timetable in timetables.items()}

    def _placement(self, node: Node) -> Row:
        """Returns the node's cadence and lane. In a lane, it has a cadence only if it is tagged."""
        job = self._cadences.of(node.node_id)
        if job is None or job not in self._envelope.policy.lanes:
            return {"cadence": job, "lane": None}
        return {"cadence": next(iter(self._cadences.claims(node)), None), "lane": job}

    def _attempt(self, ending: Ending) -> Row:
        envelope = self._envelope
        words, bottleneck, sent = envelope.arguments, self._bottleneck, self._statement_s
        path = [self._graph.node(node_id).label for node_id in bottleneck.path]
        faults = (ending.fault, *(result.fault for result in self._record.verdicts))
        return (
            structs.asdict(envelope)
            | structs.asdict(ending)
            | {
                "project_name": self._project_name,
                "target_name": envelope.deployment_target,
                "git_commit": envelope.revision and envelope.revision.commit_id,
                "git_dirty": envelope.revision and envelope.revision.is_dirty,
                "job_target": envelope.given and envelope.given.target,
                # An ingested run has dbt's own command line, as one string.
                "arguments": (" ".join(words) if envelope.ingested else shlex.join(words)) or None,
                "duration_s": (ending.finished_at - envelope.started_at).total_seconds(),
                "adapter_type": self._graph.adapter_type,
                "is_ingested": envelope.ingested,
                "snapshot_id": self._snapshot_id,
                "failed_hook_id": failed_start_hook(self._graph, self._record.results),
                "outcome_set_id": self._outcome_set_id(),
                "node_count": len(self._record.results) + len(self._record.freshness),
                "threads_used": bottleneck.threads_used,
                "busy_s": bottleneck.busy_s,
                "span_s": bottleneck.span_s,
                "critical_path": " > ".join(path) or None,
                "critical_path_s": bottleneck.path_s,
                "statement_s": None if sent is None else sum(sent.values()),
                "run_duration_s": (ending.finished_at - envelope.run_started_at).total_seconds()
                if envelope.further_try
                else None,
                "try_number": envelope.try_number,
                "first_attempt_id": envelope.first_attempt_id,
                "transient_error": next((fault.name for fault in faults if fault), None),
            }
        )

    def _outcome_set_id(self) -> str:
        """Hashes the nodes' outcomes, so `node_health` reads only the last of equal attempts."""
        outcomes = [f"{r.node_id} {r.outcome}" for r in self._record.results]
        outcomes += [f"{r.node_id} {r.outcome}" for r in self._record.freshness]
        outcomes += [f"{node_id} backfill" for node_id in self._backfilled]
        text = "\n".join(sorted(outcomes + self._unreached))
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    def _results(self, ending: Ending) -> Iterator[Row]:
        record = self._record
        blocked = blockers(self._graph, record.results)
        # Deadlines count from the attempt's end, since a tick that falls during it is skipped.
        due = self._due_after(ending.finished_at) if knows_schedules(self._envelope) else {}
        range_end = event_time_end(self._envelope)
        steps = {node_id: step for step, node_id in enumerate(self._bottleneck.path, 1)}
        for index, result in enumerate(record.results):
            node = self._graph.node(result.node_id)
            succeeded, is_backfill = result.outcome == "success", node.node_id in self._backfilled
            job = self._scheduled.get(node.node_id)
            yield structs.asdict(result) | {
                "attempt_id": record.attempt_id,
                "result_index": index,
                "name": node.name,
                "resource_type": node.resource_type or None,
                "outcome": result.outcome,
                "blocked_by": blocked.get(node.node_id),
                "domain": self._domains.of(node.node_id),
                **self._placement(node),
                "reported_at": result.finished_at or ending.finished_at,
                "next_due_at": due.get(job) if succeeded and not is_backfill else None,
                "event_time_end": range_end if node.is_microbatch else None,
                "is_backfill": is_backfill,
                "checksum": node.checksum,
                **_reuse_columns(result.reuse),
                "statement_s": (self._statement_s or {}).get(node.node_id),
                "transient_error": result.fault and result.fault.name,
                "is_retried": result.fault is not None and result.fault.is_retried,
                "critical_step": steps.get(node.node_id),
                # Passing tests are most of the rows, and nobody asks for their SQL.
                "compiled_sql": None
                if succeeded and node.is_test
                else record.compiled_sql.get(node.node_id),
            }

    def _freshness(self, ending: Ending) -> Iterator[Row]:
        for result in self._record.freshness:
            node = self._graph.node(result.node_id)
            yield structs.asdict(result) | {
                "attempt_id": self._record.attempt_id,
                "name": node.label,
                "domain": self._domains.of(node.node_id),
                "outcome": result.outcome,
                "checked_at": result.checked_at or ending.finished_at,
            }

    def _node(self, node: Node, due: dict[str | None, datetime]) -> Row:
        job = self._scheduled.get(node.node_id)
        return structs.asdict(node) | {
            "package_name": node.package,
            "file_path": node.path,
            "domain": self._domains.of(node.node_id),
            **self._placement(node),
            "owner": ", ".join(node.owners) or None,
            "database_name": node.database,
            "schema_name": node.schema,
            "attached_node_id": self._graph.attached_to(node),
            "first_due_at": due.get(job),
            "timetable": job and str(structs.astuple(self._envelope.policy.timetables[job])),
            "is_selected": self._cadences.is_ours(node.node_id),
        }


def _reuse_columns(decision: ReuseDecision | None) -> Row:
    if decision is None:
        return {}
    return structs.asdict(decision) | {
        "reuse_cause": decision.cause,
        "reuse_reason": decision.reason,
    }


def _statement_seconds(record: Record, graph: Graph) -> dict[str | None, float] | None:
    """The time of each node's statements, or None if costs are not estimated from dbt's log."""
    if graph.adapter_type is None or adapter_for(graph.adapter_type).history:
        return None
    seconds: dict[str | None, float] = defaultdict(float)
    for statement in record.statements:
        if statement.duration_s is not None:
            seconds[statement.node_id] += statement.duration_s
    return seconds


def delivery_row(delivery: Delivery) -> Row:
    origin = delivery.origin
    return structs.asdict(delivery) | {
        "attempt_id": origin.attempt_id,
        "project_name": origin.project,
        "target_name": origin.target,
        "job_name": origin.job,
        "dagster_run_id": origin.dagster_run_id,
        "message": delivery.text,
        "subjects": ", ".join(delivery.subjects),
        "subject_count": len(delivery.subjects),
        "delivered_at": delivery.closed_at if delivery.status == "delivered" else None,
    }


def _catalog_rows(bundle_id: str, catalog: Catalog) -> Rows:
    relations = catalog.relations.items()
    return {
        tables.CATALOG_RELATIONS.name: [
            {
                "bundle_id": bundle_id,
                "node_id": node_id,
                "relation_type": relation.metadata.type,
                "database_name": relation.metadata.database,
                "schema_name": relation.metadata.schema,
                "identifier": relation.metadata.name,
                "owner": relation.metadata.owner or None,
                "row_count": relation.row_count,
                "size_bytes": relation.size_bytes,
            }
            for node_id, relation in relations
        ],
        tables.CATALOG_COLUMNS.name: [
            {
                "bundle_id": bundle_id,
                "node_id": node_id,
                "column_index": column.index,
                "column_name": column.name,
                "data_type": column.type,
                "description": column.comment,
            }
            for node_id, relation in relations
            for column in relation.columns.values()
        ],
    }
