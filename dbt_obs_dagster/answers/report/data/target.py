"""One project and target, in the shape that `assets/model.js` reads.

Nodes, statuses and texts are named by their place in a list, which keeps the file small.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import count, product

from msgspec import Struct

from dbt_obs_dagster.answers.report.budget import Texts
from dbt_obs_dagster.answers.report.data.costs import CostData
from dbt_obs_dagster.answers.report.rows import (
    RESULT_COLUMNS,
    AttemptRow,
    CheckRow,
    Json,
    seconds,
    short,
    table,
)
from dbt_obs_dagster.answers.rules.causes import RootCause
from dbt_obs_dagster.answers.rules.counts import count_sources, count_tests, state_of_test
from dbt_obs_dagster.answers.rules.explain import Explainer, Explanation
from dbt_obs_dagster.answers.rules.notes import hold_note, last_decision, retry_notes
from dbt_obs_dagster.answers.rules.reasons import FAILURES, Reason
from dbt_obs_dagster.costs.rules.totals import NO_DOMAIN
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.text import shortened
from dbt_obs_dagster.store.marts.rows import Advice, Attempt, NodeHealth, RemovedModel, TargetHealth

_MOST_REASONS = 3


class Execution(Struct, frozen=True, gc=False):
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


class TargetData:
    def __init__(self, target_health: TargetHealth, texts: Texts, currency: str) -> None:
        self.target_health = target_health
        self.texts = texts
        known = dict.fromkeys([*target_health.health, *target_health.removed])
        self._places = {node_id: place for place, node_id in enumerate(known)}
        self._verdicts: dict[tuple[str, str], int] = defaultdict(count().__next__)
        self._threads: dict[str | None, int] = defaultdict(count().__next__)
        self._attempts: list[AttemptRow] = []
        self._results: dict[str, Json] = {}
        self._checks: dict[str, list[CheckRow]] = defaultdict(list)
        self.costs = CostData(self.place, currency)
        # The nodes that each job is meant to run, and those that it ran in a charted attempt.
        self._ran: dict[str, set[str]] = defaultdict(set)
        for row in target_health.health.values():
            if row.job and target_health.runs_here:
                self._ran[row.job].add(row.node_id)
        self._explainer = Explainer(target_health)
        self._roots: dict[str, Reason] = {}
        self.causes = [(cause, self._cause(cause)) for cause in self._explainer.root_causes()]
        self.advice: dict[str, list[Advice]] = defaultdict(list)
        # What other modules add at the top of this target's data.
        self.more: Json = {}
        self._nodes = [
            self._node(i) if i in target_health.health else self._removed(target_health.removed[i])
            for i in known
        ]

    def _cause(self, cause: RootCause) -> Json:
        reason, health = cause.reason, self.target_health.health
        # A failed attempt or a missed schedule is reported against a node that it affected, and
        # that node's owner is not at fault.
        is_at_fault = reason.culprit is not None or reason.root == reason.node_id
        blamed = [health.get(i or "") for i in (reason.culprit, reason.node_id) if is_at_fault]
        impact = {"blocked": cause.blocked, "atRisk": cause.at_risk, "affected": cause.affected}
        return {
            **self._reason(reason),
            **{name: [self._places[i] for i in node_ids] for name, node_ids in impact.items()},
            "headline": cause.headline,
            "domains": cause.domains,
            "owner": next((row.owner for row in blamed if row and row.owner), None),
            "isFailure": reason.kind in FAILURES,
        }

    def _reason(self, reason: Reason) -> Json:
        return {
            "kind": reason.kind,
            "node": self._places.get(reason.node_id),
            "culprit": self._places.get(reason.culprit or ""),
            "error": self.texts.add(reason.error),
            "remedy": reason.remedy,
            "command": reason.command,
            "attempt": None if reason.elsewhere else reason.attempt_id,
        }

    def _node(self, node_id: str) -> Json:
        target_health = self.target_health
        row, node = target_health.health[node_id], target_health.graph.nodes[node_id]
        parents = target_health.graph.tested(node) if node.is_test else node.parents
        explanation = self._explainer.explanations.get(node_id) or self._explainer.explain(node_id)
        root, *others = explanation.reasons or [None]
        if root:
            self._roots[node_id] = root
        also = [self._explainer.clause(r, node_id) for r in others[:_MOST_REASONS] if r]
        reuse = last_decision(target_health, row)
        described = _identity(node) | {
            "materialized": row.materialized,
            "domain": row.domain,
            "job": row.job if target_health.runs_here else None,
            "owner": row.owner,
            "description": row.description and shortened(row.description, 2000),
            "file": row.file_path,
            "status": row.last_status,
            "outcome": row.last_outcome,
            "message": self.texts.add(row.last_message if row.last_outcome != "success" else None),
            "failures": row.last_failures,
            "lastAttempt": row.last_attempt_id,
            "lastAt": seconds(row.last_attempt_at),
            "successAt": seconds(row.last_success_at),
            "successS": short(row.last_success_duration_s),
            "dueAt": seconds(row.due_at),
            "isOverdue": row.is_overdue or None,
            "backfillAt": seconds(row.last_backfill_at),
            "freshness": row.freshness,
            "state": explanation.state,
            "retries": " ".join(retry_notes(target_health, node_id, datetime.now(UTC))) or None,
            "hold": hold_note(target_health, node_id),
            "sentence": explanation.sentence,
            "reason": self._reason(root) if root else None,
            "also": also or None,
            "left": self._explainer.left_to_readers(node)
            if explanation.state == "rejected"
            else None,
            "moreReasons": len(others) - len(also) or None,
            "reuse": reuse.sentence if reuse and not node.is_test else None,
            "testState": state_of_test(row) if node.is_test else None,
            "parents": [self._places[parent] for parent in parents if parent in self._places],
        }
        return {key: value for key, value in described.items() if value is not None}

    def _removed(self, model: RemovedModel) -> Json:
        return _identity(model.node) | {
            "gone": True,
            "domain": model.domain,
            "file": model.file_path,
            "removedAt": seconds(model.removed_at),
            "successAt": seconds(model.last_success_at),
            "leftBehind": model.left_behind,
            "renamedTo": self._places.get(model.renamed_to or ""),
        }

    def place(self, node_id: str) -> int:
        """Returns the node's index, adding it if it has left the project but still has history."""
        if node_id not in self._places:
            self._places[node_id] = len(self._nodes)
            self._nodes.append(_identity(self.target_health.graph.node(node_id)) | {"gone": True})
        return self._places[node_id]

    def node(self, node_id: str) -> Json:
        return self._nodes[self.place(node_id)]

    def root_of(self, node_id: str) -> Reason | None:
        return self._roots.get(node_id)

    def add_attempt(self, attempt: Attempt) -> None:
        self._attempts.append(
            AttemptRow(
                id=attempt.attempt_id,
                job=attempt.job,
                command=attempt.command,
                status=attempt.status,
                at=seconds(attempt.started_at),
                seconds=short(attempt.duration_s),
                error=self.texts.add(attempt.error_message),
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
                try_number=attempt.try_number
                if attempt.try_number > 1 or attempt.has_next_try
                else None,
                has_next_try=attempt.has_next_try or None,
            )
        )

    def add_results(self, attempt: Attempt, rows: Sequence[Execution]) -> None:
        """A report has up to 150,000 of these, so they are plain tuples, which are cheapest."""
        places, verdicts, threads = self._places, self._verdicts, self._threads
        began, table_rows = attempt.started_at, []
        for row in rows:
            start, took = row.started_at, row.duration_s
            cells: tuple[int | None, ...] = (
                places.get(row.node_id) or self.place(row.node_id),
                verdicts[row.status, row.outcome],
                threads[row.thread],
                None if start is None else round((start - began).total_seconds() * 1000),
                None if took is None else round(took * 1000),
            )
            if row.critical_step or row.outcome != "success":
                message = self.texts.add(row.message if row.outcome != "success" else None)
                blocker = self.place(row.blocked_by) if row.blocked_by else None
                cells += row.critical_step, message, blocker
            table_rows.append(cells)
        self._results[attempt.attempt_id] = {"columns": RESULT_COLUMNS, "rows": table_rows}
        self._ran[attempt.job].update(row.node_id for row in rows)

    def add_check(self, attempt: Attempt, row: Check) -> None:
        """Adds a freshness check. Add the newest first, because its limits are the current ones."""
        self._ran[attempt.job].add(row.node_id)
        node, verdict = self.place(row.node_id), self._verdicts[row.status, row.outcome]
        self._checks[row.attempt_id].append(CheckRow(node, verdict, short(row.age_s)))
        limits = {"warn": row.warn_after_s, "error": row.error_after_s}
        self.node(row.node_id).setdefault("limits", limits)

    def as_json(self) -> Json:
        project, target = self.target_health.scope
        jobs = defaultdict(list)
        for job, node_ids in sorted(self._ran.items()):
            for node_id in node_ids:
                jobs[node_id].append(job)
        return {
            "project": project or "",
            "target": target or "",
            "title": self.target_health.title,
            "runsHere": self.target_health.runs_here,
            "nodes": [node | {"jobs": jobs[node["id"]]} for node in self._nodes],
            "counts": _counts_by_filter(self.target_health, self._explainer.explanations, jobs),
            "causes": [shown for _, shown in self.causes],
            "verdicts": {"columns": ("status", "outcome"), "rows": list(self._verdicts)},
            "threads": list(self._threads),
            "attempts": table(AttemptRow, self._attempts),
            "results": self._results,
            "checks": {key: table(CheckRow, rows) for key, rows in self._checks.items()},
            "costs": self.costs.as_json(),
            **self.more,
        }


def _identity(node: Node) -> Json:
    flags = {
        "isTest": node.is_test,
        "isAsset": node.is_asset,
        "isEphemeral": node.is_ephemeral,
        "isBuilt": node.is_built,
    }
    named = {"id": node.node_id, "name": node.label, "type": node.resource_type}
    return named | {flag: True for flag, is_set in flags.items() if is_set}


def _counts_by_filter(
    target_health: TargetHealth,
    explanations: Mapping[str, Explanation],
    jobs_of: Mapping[str, Iterable[str]],
) -> list[Json]:
    """The counts that `status` gives, for each pair of domain and job that matches a node.

    A domain or job of None stands for all of them.
    """
    chosen: dict[tuple[str | None, str | None], list[NodeHealth]] = defaultdict(list)
    for row in target_health.health.values():
        for filters in product((None, row.domain or NO_DOMAIN), (None, *jobs_of[row.node_id])):
            chosen[filters].append(row)
    built = target_health.graph.built
    return [
        {
            "domain": domain,
            "job": job,
            "models": Counter(explanations[r.node_id].state for r in rows if r.node_id in built),
            "tests": count_tests(rows),
            "sources": count_sources(rows),
        }
        for (domain, job), rows in chosen.items()
    ]
