"""One project and target, in the shape that `assets/model.js` reads.

Nodes, statuses and texts are named by their place in a list, which keeps the file small.
"""

from collections import defaultdict
from datetime import datetime

from msgspec import Struct

from dbt_obs_dagster.domain.alerts.messages import shortened
from dbt_obs_dagster.domain.explain import Explainer
from dbt_obs_dagster.domain.graph import Node
from dbt_obs_dagster.domain.health import Attempt, Standing
from dbt_obs_dagster.domain.reasons import Reason
from dbt_obs_dagster.report.budget import Texts
from dbt_obs_dagster.report.cost_data import CostData
from dbt_obs_dagster.report.rows import (
    AttemptRow,
    CheckRow,
    Json,
    ResultRow,
    VerdictRow,
    seconds,
    short,
    table,
)


class Execution(Struct, frozen=True):
    """A row of `fct_node_executions`."""

    attempt_id: str
    node_id: str
    status: str
    outcome: str
    thread: str | None
    started_at: datetime | None
    duration_s: float | None
    critical_step: int | None
    message: str | None
    blocked_by: str | None


class Check(Struct, frozen=True):
    """A row of `fct_source_freshness`."""

    attempt_id: str
    node_id: str
    status: str
    outcome: str
    age_s: float | None
    warn_after_s: int | None
    error_after_s: int | None


class ScopeData:
    def __init__(self, standing: Standing, texts: Texts) -> None:
        self._standing = standing
        self._texts = texts
        self._places = {node_id: place for place, node_id in enumerate(standing.health)}
        self._verdicts: dict[VerdictRow, int] = {}
        self._threads: dict[str | None, int] = {}
        self._attempts: list[AttemptRow] = []
        self._results: dict[str, list[ResultRow]] = defaultdict(list)
        self._checks: dict[str, list[CheckRow]] = defaultdict(list)
        self.costs = CostData(self._place)
        explainer = Explainer(standing)
        self._causes = [
            self._reason(cause.reason)
            | {
                "headline": cause.headline,
                "domains": cause.domains,
                "affected": [self._places[node_id] for node_id in cause.affected],
            }
            for cause in explainer.root_causes()
        ]
        self._nodes = [self._node(node_id, explainer) for node_id in standing.health]

    def _reason(self, reason: Reason) -> Json:
        return {
            "kind": reason.kind,
            "node": self._places.get(reason.node_id),
            "culprit": self._places.get(reason.root),
            "error": self._texts.add(reason.error),
            "remedy": reason.remedy,
            "command": reason.command,
            "attempt": reason.attempt_id,
        }

    def _node(self, node_id: str, explainer: Explainer) -> Json:
        standing = self._standing
        row, node = standing.health[node_id], standing.graph.nodes[node_id]
        parents = node.tested if node.is_test else node.parents
        described = _identity(node) | {
            "materialized": row.materialized,
            "domain": row.domain,
            "job": row.job if standing.runs_here else None,
            "owner": row.owner,
            "description": row.description and shortened(row.description, 2000),
            "file": row.file_path,
            "status": row.last_status,
            "outcome": row.last_outcome,
            "message": self._texts.add(row.last_message if row.last_outcome != "success" else None),
            "failures": row.last_failures,
            "lastAttempt": row.last_attempt_id,
            "lastAt": seconds(row.last_attempt_at),
            "successAt": seconds(row.last_success_at),
            "successS": short(row.last_success_duration_s),
            "dueAt": seconds(row.due_at),
            "parents": [self._places[parent] for parent in parents if parent in self._places],
        }
        if explanation := explainer.explanations.get(node_id):
            described |= {"state": explanation.state, "sentence": explanation.sentence}
            if explanation.reasons:
                described["reason"] = self._reason(explanation.reasons[0])
        return {key: value for key, value in described.items() if value is not None}

    def _place(self, node_id: str) -> int:
        """A node that has left the project still has its history."""
        if node_id not in self._places:
            self._places[node_id] = len(self._nodes)
            self._nodes.append(_identity(self._standing.graph.node(node_id)) | {"gone": True})
        return self._places[node_id]

    def node(self, node_id: str) -> Json:
        return self._nodes[self._place(node_id)]

    def add_attempt(self, attempt: Attempt) -> None:
        self._attempts.append(
            AttemptRow(
                id=attempt.attempt_id,
                job=attempt.job,
                command=attempt.command,
                status=attempt.status,
                at=seconds(attempt.started_at),
                seconds=short(attempt.duration_s),
                error=self._texts.add(attempt.error_message),
                run_id=attempt.dagster_run_id,
                full_refresh=attempt.full_refresh,
                node_count=attempt.node_count,
                threads=attempt.threads,
                overhead=short(attempt.overhead_s),
                utilization=short(attempt.thread_utilization),
                path_seconds=short(attempt.critical_path_s),
                shortest=short(attempt.shortest_possible_s),
                sla=attempt.sla_s,
                breached=attempt.sla_breached,
            )
        )

    def _verdict(self, row: Execution | Check) -> int:
        return self._verdicts.setdefault(VerdictRow(row.status, row.outcome), len(self._verdicts))

    def add_result(self, attempt: Attempt, row: Execution) -> None:
        self._results[attempt.attempt_id].append(
            ResultRow(
                node=self._place(row.node_id),
                verdict=self._verdict(row),
                thread=self._threads.setdefault(row.thread, len(self._threads)),
                start_ms=_milliseconds(attempt.started_at, row.started_at),
                duration_ms=None if row.duration_s is None else round(row.duration_s * 1000),
                critical_step=row.critical_step,
                message=self._texts.add(row.message if row.outcome != "success" else None),
                blocker=self._place(row.blocked_by) if row.blocked_by else None,
            )
        )

    def add_check(self, row: Check) -> None:
        """Add the newest first, because its limits are the ones in force."""
        self._checks[row.attempt_id].append(
            CheckRow(
                node=self._place(row.node_id), verdict=self._verdict(row), age=short(row.age_s)
            )
        )
        limits = {"warn": row.warn_after_s, "error": row.error_after_s}
        self.node(row.node_id).setdefault("limits", limits)

    def as_json(self) -> Json:
        project, target = self._standing.scope
        return {
            "project": project or "",
            "target": target or "",
            "title": self._standing.title,
            "runsHere": self._standing.runs_here,
            "nodes": self._nodes,
            "causes": self._causes,
            "verdicts": table(VerdictRow, self._verdicts),
            "threads": list(self._threads),
            "attempts": table(AttemptRow, self._attempts),
            "results": {key: table(ResultRow, rows) for key, rows in self._results.items()},
            "checks": {key: table(CheckRow, rows) for key, rows in self._checks.items()},
            "costs": self.costs.as_json(),
        }


def _identity(node: Node) -> Json:
    flags = {"isTest": node.is_test, "isAsset": node.is_asset, "isEphemeral": node.is_ephemeral}
    named = {"id": node.node_id, "name": node.label, "type": node.resource_type}
    return named | {flag: True for flag, is_set in flags.items() if is_set}


def _milliseconds(start: datetime, at: datetime | None) -> int | None:
    return None if at is None else round((at - start).total_seconds() * 1000)
