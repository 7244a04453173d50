"""Finds what is wrong with a node itself, ignoring the nodes upstream of it."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from msgspec import structs

from dbt_obs_dagster.domain.jobs import ALL, EXTERNAL, MANUAL, SOURCE_FRESHNESS
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.statuses import (
    CUT_SHORT,
    HELD,
    KEPT_BACK,
    REJECTED,
    ROLLED_BACK,
    SUCCEEDED,
    TIMED_OUT,
)
from dbt_obs_dagster.domain.text import counted, moment
from dbt_obs_dagster.runs.rules.blame import named_in
from dbt_obs_dagster.runs.rules.holds import SPOILED
from dbt_obs_dagster.store.marts.rows import Attempt, NodeHealth, TargetHealth

# The kinds of reason, in the order in which they are blamed.
Kind = Literal[
    "killed",
    "run_failed",
    "hook",
    "error",
    "test",
    "timed_out",
    "held",
    "rolled_back",
    "canceled",
    "skipped",
    "file_not_loaded",
    "never_built",
    "schedule_missed",
    "stale_source",
    "unchecked_source",
    # This one only casts doubt on the models below, and is no problem of its own.
    "late_source",
]
# The kinds in which one node failed and dbt skips others because of it.
FAILURES: tuple[Kind, ...] = ("hook", "error", "test")
_LAST_WRITE = "whether the node's last write took effect"
_ENDINGS: dict[str, tuple[Kind, str]] = {
    "killed": ("killed", "was killed"),
    "canceled": ("canceled", "was canceled"),
    "failed": ("run_failed", "failed"),
    TIMED_OUT: ("timed_out", "timed out"),
}


@dataclass(frozen=True)
class Reason:
    kind: Kind
    # The node, attempt or job at the root. Reasons that share it and their kind are one problem.
    root: str
    # The node that the reason describes, and the words before and after that node's name.
    node_id: str
    before: str
    after: str
    # What has to be done first, and the command to run then.
    remedy: str
    command: str
    at: datetime | None = None
    error: str | None = None
    attempt_id: str | None = None
    # The node whose file and SQL go with the error. None if dbt blames no node that we know.
    culprit: str | None = None
    # The other project, if the problem is there. The root, attempt and culprit are then its own.
    elsewhere: TargetHealth | None = field(default=None, repr=False, compare=False)

    @property
    def key(self) -> tuple[Kind, str]:
        # Jobs of the same name in two projects are different roots.
        return self.kind, f"{self.elsewhere.title} {self.root}" if self.elsewhere else self.root

    def clause(self, who: str) -> str:
        return self.before + who + self.after

    def sentence(self, who: str = "") -> str:
        """Returns the clause as a sentence. A node's name keeps its case, even at the start."""
        clause = self.clause(who)
        return (clause[0].upper() + clause[1:] if self.before else clause) + "."


class Reasons:
    def __init__(self, target_health: TargetHealth) -> None:
        self._target_health = target_health
        self._stopped_runs = stopped_runs(target_health)
        self._culprits: dict[str, Node | None] = {}

    def of(self, node: Node) -> list[Reason]:
        row = self._target_health.health[node.node_id]
        found = [
            self._failed_test(test, node) for test in self._target_health.tests_of(node.node_id)
        ]
        if node.is_source:
            found += [self._refused_file(row), self._stale(row)]
        elif node.is_hook:
            found.append(self._failed_hook(row))
        elif node.is_test:
            graph = self._target_health.graph
            tested = [graph.node(i) for i in graph.tested(node)]
            found.append(self._failed_test(row, tested[0] if tested else node))
        elif not node.is_asset and row.last_outcome == "failure":
            found.append(self._last_result(row))
        elif node.is_built:
            found += [self._cut_short(row), self._kept_back(row) or self._last_result(row)]
            if not any(found[-2:]) and row.last_outcome != "skipped":
                found.append(self._not_run(row))
            found.append(self._earlier_failure(row))
        return [reason for reason in (self._broke_the_parse(node), *found) if reason]

    def doubt_about(self, source: Node) -> Reason | None:
        """A source that has stopped leaves the models below it old, although they build well."""
        row, here = self._target_health.health[source.node_id], self._target_health.runs_here
        if words := self._target_health.stopped.get(source.node_id):
            at = None
        elif row.last_outcome == "warning":
            words, at = f"was late{_when(row)}", row.last_attempt_at
        else:
            return None
        remedy = f"Check what loads {source.label}"
        command = self.command(f"run {SOURCE_FRESHNESS}") if here else "dbt source freshness"
        command = command if at else self.build([source.node_id])
        return Reason("late_source", row.node_id, row.node_id, "", f" {words}", remedy, command, at)

    def build(self, node_ids: Iterable[str], reach: str = "{}+") -> str:
        """The command that builds these nodes. `reach` adds what is above or below them."""
        nodes = map(self._target_health.graph.node, node_ids)
        names = sorted(f"source:{n.label}" if n.is_source else n.label for n in nodes)
        here = self._target_health.runs_here
        start = f"{self.command('launch')} --command build" if here else "dbt build"
        return f"{start} --select {shlex.quote(' '.join(map(reach.format, names)))}"

    def command(self, words: str) -> str:
        project = self._target_health.project_option
        return f"dbt-obs {words}" + (f" --project {shlex.quote(project)}" if project else "")

    def run_ended(self, attempt: Attempt, node_id: str = "", stage: str = "") -> Reason:
        if attempt.attempt_id not in self._culprits:
            nodes = self._target_health.graph.nodes.values()
            self._culprits[attempt.attempt_id] = named_in(attempt.error_message, nodes)
        culprit = self._culprits[attempt.attempt_id]
        kind, verb = _ENDINGS[attempt.status]
        fix = f"Fix {culprit.path}" if culprit and culprit.path else "Fix the error"
        ended = f"the {attempt.job} run {verb} at {moment(attempt.finished_at)}"
        return Reason(
            kind,
            attempt.attempt_id,
            node_id,
            f"{ended}, {stage} " if stage else ended,
            "",
            remedy=fix if kind == "run_failed" else "",
            command="dbt build" if attempt.is_ingested else _retry(attempt),
            at=attempt.finished_at,
            error=attempt.error_message,
            attempt_id=attempt.attempt_id,
            culprit=culprit.node_id if culprit else None,
        )

    def _reported(
        self, kind: Kind, row: NodeHealth, node_id: str, words: tuple[str, str], remedy: str
    ) -> Reason:
        """Builds a reason from the last result of the node in `row`."""
        attempt = self._target_health.attempts.get(row.last_attempt_id or "")
        needs_values = attempt and attempt.job_name in self._target_health.jobs_with_values
        return Reason(
            kind,
            row.node_id,
            node_id,
            *words,
            remedy=remedy,
            command=_retry(attempt) if attempt and needs_values else self.build([node_id]),
            at=row.last_attempt_at,
            error=row.last_message,
            attempt_id=row.last_attempt_id,
            culprit=row.node_id if row.last_outcome == "failure" else None,
        )

    def _broke_the_parse(self, node: Node) -> Reason | None:
        """dbt blames it for a run that failed before any node, whichever job that was."""
        for attempt in self._stopped_runs:
            if self.run_ended(attempt).culprit == node.node_id:
                return self.run_ended(attempt, node.node_id, "on an error in")
        return None

    def _earlier_failure(self, row: NodeHealth) -> Reason | None:
        """Being skipped or interrupted since does not show that a model builds again."""
        if row.last_outcome == "failure" or not row.failure_attempt_id:
            return None
        state = self._target_health.state
        failure = state and state.node(row.node_id).failure
        then = structs.replace(
            row,
            last_status=failure.status if failure else None,
            last_outcome="failure",
            last_attempt_id=row.failure_attempt_id,
            last_attempt_at=row.failure_at,
            last_message=row.failure_message,
        )
        return self._last_result(then)

    def _kept_back(self, row: NodeHealth) -> Reason | None:
        if row.last_status == ROLLED_BACK:
            rows = (row.last_message or "").removeprefix("It has ").rstrip(".")
            words = "", f" was rolled back{_when(row)} to {rows}"
            reason = self._reported("rolled_back", row, row.node_id, words, "Fix what was wrong")
            return replace(reason, error=None)
        if row.last_status != HELD or not row.blocked_by:
            return None
        cause = (row.last_message or "").removeprefix("Held ").rstrip(".")
        overdue = f", and was due by {moment(row.due_at)}" if row.is_overdue and row.due_at else ""
        attempt = self._target_health.attempts.get(row.last_attempt_id or "")
        remedy = f"Check what loads {self._target_health.label(row.blocked_by)}"
        command = self.build([row.node_id])
        if SPOILED in cause:
            remedy, command = "", self.build([row.node_id], "+{}")
        elif attempt and attempt.job in (row.job, ALL):
            command = self.command(f"run {attempt.job}")
        return Reason(
            "held",
            row.blocked_by,
            row.node_id,
            "",
            f" was held{_when(row)}{overdue}, {cause}",
            remedy=remedy,
            command=command,
            at=row.last_attempt_at,
            attempt_id=row.last_attempt_id,
        )

    def _failed_hook(self, row: NodeHealth) -> Reason | None:
        if row.last_outcome != "failure":
            return None
        words, remedy = ("the hook ", f" failed{_when(row)}"), "Fix the hook"
        reason = self._reported("hook", row, row.node_id, words, remedy)
        # A hook cannot be selected, and a retry with no node left to do would not run it.
        attempt = self._target_health.attempts.get(row.last_attempt_id or "")
        if attempt is None or attempt.is_ingested:
            return replace(reason, command="dbt build")
        return replace(
            reason, command=self.command(f"run {ALL if attempt.job == MANUAL else attempt.job}")
        )

    def _failed_test(self, test: NodeHealth, node: Node) -> Reason | None:
        if test.last_outcome != "failure":
            return None
        noun = "unit test" if test.resource_type == "unit_test" else "test"
        verb = "could not run" if test.last_status == "error" else _failed(test)
        counts = test.last_failures and noun == "test"
        rows = f", with {counted(test.last_failures or 0, 'failing row')}" if counts else ""
        words = f"the {noun} {test.name} {verb} on ", _when(test) + rows
        if node.is_test:
            words = f"the {noun} ", f" {verb}{_when(test)}{rows}"
        return self._reported("test", test, node.node_id, words, "Fix the data or the test")

    def _stale(self, row: NodeHealth) -> Reason | None:
        if row.last_outcome != "failure":
            return None
        is_stale = row.freshness == "stale"
        verb = "was stale" if is_stale else "could not be checked for freshness"
        here = self._target_health.runs_here
        return Reason(
            "stale_source" if is_stale else "unchecked_source",
            row.node_id,
            row.node_id,
            "",
            f" {verb}{_when(row)}",
            remedy=f"Check what loads {self._target_health.label(row.node_id)}"
            if is_stale
            else "Fix the error",
            command=self.command(f"run {SOURCE_FRESHNESS}") if here else "dbt source freshness",
            at=row.last_attempt_at,
            error=row.last_message,
            attempt_id=row.last_attempt_id,
            culprit=row.node_id,
        )

    def _refused_file(self, row: NodeHealth) -> Reason | None:
        target_health = self._target_health
        attempt = target_health.attempts.get(row.unreached_in or "")
        if attempt is None:
            return None
        builds = [
            target_health.health[i].last_success_at
            for i in target_health.graph.consumers(row.node_id)
        ]
        if any(built and built > attempt.finished_at for built in builds):
            return None
        return Reason(
            "file_not_loaded",
            row.node_id,
            row.node_id,
            "a file could not be loaded into ",
            f" at {moment(attempt.finished_at)}",
            remedy="Correct the file and land it again",
            command=self.command(f"run {EXTERNAL}"),
            at=attempt.finished_at,
            error=attempt.error_message,
            attempt_id=attempt.attempt_id,
        )

    def _cut_short(self, row: NodeHealth) -> Reason | None:
        target_health = self._target_health
        attempt = target_health.attempts.get(row.unreached_in or "") or self._empty_run(row)
        # A canceled attempt or a failed manual launch is not blamed while the model is on time.
        scheduled = attempt and attempt.job in (row.job, ALL) and attempt.status != "canceled"
        if attempt and (scheduled or (row.last_success_at is None and not row.last_outcome)):
            return self.run_ended(attempt, row.node_id, "before reaching")
        last = target_health.attempts.get(row.last_attempt_id or "")
        if last and last.status in CUT_SHORT and row.last_status not in KEPT_BACK:
            if row.last_outcome == "interrupted":
                ended = self.run_ended(last, row.node_id, "while building")
                is_in_doubt = last.status == TIMED_OUT and self._adds_rows(row)
                return replace(ended, remedy=f"Check {_LAST_WRITE}") if is_in_doubt else ended
            if row.last_outcome == "skipped" and not self._is_failing(row.blocked_by):
                return self.run_ended(last, row.node_id, "before reaching")
        if attempt and row.is_overdue and attempt.job in (row.job, ALL):
            return self.run_ended(attempt, row.node_id, "before reaching")
        return None

    def _empty_run(self, row: NodeHealth) -> Attempt | None:
        """Returns the job's last attempt if it ended with no results, after this node's last one.

        An attempt can die before it has recorded which nodes it was to build.
        """
        attempt = self._target_health.last_attempts.get(row.job or "")
        if not attempt or attempt.status == "success" or attempt.node_count or row.job == EXTERNAL:
            return None
        # A further try was to build only a part of its job.
        if attempt.try_number > 1:
            return None
        is_later = row.last_attempt_at is None or attempt.finished_at > row.last_attempt_at
        return attempt if is_later else None

    def _adds_rows(self, row: NodeHealth) -> bool:
        return self._target_health.graph.node(row.node_id).materialized == "incremental"

    def _is_failing(self, node_id: str | None) -> bool:
        row = self._target_health.health.get(node_id or "")
        return row is not None and row.last_outcome == "failure"

    def _last_result(self, row: NodeHealth) -> Reason | None:
        target_health = self._target_health
        if row.last_outcome == "failure":
            remedy = f"Fix {row.file_path or target_health.label(row.node_id)}"
            failure = target_health.state and target_health.state.node(row.node_id).failure
            if failure and failure.fault:
                doubt = f", and {_LAST_WRITE}" * failure.fault.may_run_on
                remedy = f"Check the warehouse{doubt}"
            elif row.last_status == TIMED_OUT:
                remedy = "Find what slowed it, or raise the limit"
                remedy += f", and check {_LAST_WRITE}" * self._adds_rows(row)
            words = "", f" {_failed(row)}{_when(row)}"
            return self._reported("error", row, row.node_id, words, remedy)
        last = target_health.attempts.get(row.last_attempt_id or "")
        if last and last.status in CUT_SHORT:
            return None
        if row.last_outcome == "interrupted":
            words = "", f" was interrupted{_when(row)}"
            return self._reported("canceled", row, row.node_id, words, "")
        if row.last_outcome != "skipped" or self._is_failing(row.blocked_by):
            return None
        because, what = "", "not published" if row.last_status == REJECTED else "skipped"
        if row.blocked_by:
            root = target_health.health.get(row.blocked_by)
            has_recovered = root and root.last_outcome in SUCCEEDED
            verb = "failed" if row.last_status != REJECTED or has_recovered else "did not run"
            because = f" because {target_health.label(row.blocked_by)} {verb}"
            because += ", though that has passed since" if has_recovered else ""
        return Reason(
            "skipped",
            row.blocked_by or row.last_attempt_id or row.node_id,
            row.node_id,
            "",
            f" was {what}{_when(row)}{because}",
            remedy="",
            command=self.build([row.node_id]),
            at=row.last_attempt_at,
            error=last.error_message if last else None,
            attempt_id=row.last_attempt_id,
        )

    def _not_run(self, row: NodeHealth) -> Reason | None:
        target_health, job = self._target_health, row.job or ""
        if row.last_outcome is None:
            return Reason(
                "never_built",
                job,
                row.node_id,
                "",
                " has never been built"
                + ("" if target_health.runs_here else " in an ingested run")
                + (", apart from a backfill" if row.last_backfill_at else ""),
                remedy="",
                command=self.build([row.node_id], "+{}"),
            )
        if not (row.is_overdue and row.due_at):
            return None
        last = target_health.last_attempts.get(job)
        cause, remedy = f"the {job} schedule did not run", "Start Dagster's daemon and the schedule"
        if last and row.last_success_at and last.started_at > row.due_at:
            cause, remedy = f"the {job} job has run only in part", "Check `selector` and the lanes"
        return Reason(
            "schedule_missed",
            job,
            row.node_id,
            f"{cause}, and ",
            f" was due by {moment(row.due_at)}",
            remedy=remedy,
            command=self.command(f"run {job}"),
            at=row.due_at,
        )


def stopped_runs(target_health: TargetHealth) -> list[Attempt]:
    """Returns the attempts that ended with no result, as when the project does not parse."""
    attempts = target_health.attempts.values()
    passed = max((a.finished_at for a in attempts if a.status == "success"), default=None)
    return [
        attempt
        for job, attempt in target_health.last_attempts.items()
        if attempt.status in ("failed", "killed", TIMED_OUT)
        if not attempt.node_count and job != MANUAL
        if job == SOURCE_FRESHNESS or passed is None or attempt.finished_at > passed
    ]


def _retry(attempt: Attempt) -> str:
    return f"dbt-obs retry {shlex.quote((attempt.dagster_run_id or attempt.attempt_id)[:8])}"


def _failed(row: NodeHealth) -> str:
    return "timed out" if row.last_status == TIMED_OUT else "failed"


def _when(row: NodeHealth) -> str:
    return f" at {moment(row.last_attempt_at)}" if row.last_attempt_at else ""
