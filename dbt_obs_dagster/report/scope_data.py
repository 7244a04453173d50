"""One project and target, in the shape that `assets/model.js` reads.

Nodes, statuses and texts are named by their place in a list, which keeps the file small.
"""

from collections.abc import Sequence
from datetime import date, datetime
from typing import Any

from dbt_obs_dagster.domain.alerts.messages import shortened
from dbt_obs_dagster.domain.explain import Explainer
from dbt_obs_dagster.domain.health import Attempt, Standing
from dbt_obs_dagster.domain.reasons import Reason
from dbt_obs_dagster.report.budget import Texts
from dbt_obs_dagster.report.page import seconds

Json = dict[str, Any]


def short(value: float | None) -> float | None:
    """Five figures are more than the page shows."""
    return None if value is None else float(f"{value:.5g}")


def day_number(day: date) -> int:
    return (day - date(1970, 1, 1)).days


class ScopeData:
    def __init__(self, standing: Standing, texts: Texts) -> None:
        self._standing = standing
        self._texts = texts
        self._places = {node_id: place for place, node_id in enumerate(standing.health)}
        self._statuses: dict[tuple[str, str], int] = {}
        self._threads: dict[str | None, int] = {}
        self._attempts: list[list[Any]] = []
        self._results: dict[str, list[list[Any]]] = {}
        self._checks: dict[str, list[list[Any]]] = {}
        self._costs: list[list[Any]] = []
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
            "error": self._texts.add(reason.error),
            "remedy": reason.remedy,
            "command": reason.command,
            "attempt": reason.attempt_id,
        }

    def _node(self, node_id: str, explainer: Explainer) -> Json:
        standing = self._standing
        row, node = standing.health[node_id], standing.graph.nodes[node_id]
        parents = node.tested if node.is_test else node.parents
        described: Json = {
            "id": node_id,
            "name": node.label,
            "type": row.resource_type,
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
            node = self._standing.graph.node(node_id)
            self._places[node_id] = len(self._nodes)
            self._nodes.append(
                {"id": node_id, "name": node.label, "type": node.resource_type, "gone": True}
            )
        return self._places[node_id]

    def node(self, node_id: str) -> Json:
        return self._nodes[self._place(node_id)]

    def add_attempt(self, attempt: Attempt) -> None:
        self._attempts.append(
            [
                attempt.attempt_id,
                attempt.job,
                attempt.command,
                attempt.status,
                seconds(attempt.started_at),
                short(attempt.duration_s),
                self._texts.add(attempt.error_message),
                attempt.dagster_run_id,
                int(attempt.full_refresh),
                attempt.node_count,
                attempt.threads,
                short(attempt.overhead_s),
                short(attempt.thread_utilization),
                short(attempt.critical_path_s),
                short(attempt.shortest_possible_s),
                attempt.sla_s,
            ]
        )

    def _status(self, status: str, outcome: str) -> int:
        return self._statuses.setdefault((status, outcome), len(self._statuses))

    def add_result(self, attempt: Attempt, row: Sequence[Any]) -> None:
        node_id, status, outcome, thread, started_at, duration_s, step, message, blocked_by = row
        result = [
            self._place(node_id),
            self._status(status, outcome),
            self._threads.setdefault(thread, len(self._threads)),
            _milliseconds(attempt.started_at, started_at),
            None if duration_s is None else round(duration_s * 1000),
            step,
            self._texts.add(message),
            self._place(blocked_by) if blocked_by else None,
        ]
        while result[-1] is None:
            result.pop()
        self._results.setdefault(attempt.attempt_id, []).append(result)

    def add_check(self, attempt: Attempt, row: Sequence[Any]) -> None:
        node_id, status, outcome, age_s, warn_after_s, error_after_s = row
        self._checks.setdefault(attempt.attempt_id, []).append(
            [self._place(node_id), self._status(status, outcome), short(age_s)]
        )
        self.node(node_id).setdefault("limits", [warn_after_s, error_after_s])

    def add_cost(self, node_id: str | None, figures: list[Any]) -> None:
        self._costs.append([None if node_id is None else self._place(node_id), *figures])

    def as_json(self) -> Json:
        return {
            "title": self._standing.title,
            "runsHere": self._standing.runs_here,
            "nodes": self._nodes,
            "causes": self._causes,
            "statuses": list(self._statuses),
            "threads": list(self._threads),
            "attempts": self._attempts,
            "results": self._results,
            "checks": self._checks,
            "costs": self._costs,
        }


def _milliseconds(start: datetime, at: datetime | None) -> int | None:
    return None if at is None else round((at - start).total_seconds() * 1000)
