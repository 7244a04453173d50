"""Finds an attempt's root failures, and the open problems that it shows to have recovered."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import filterfalse

from msgspec import structs

from dbt_obs_dagster.alerts.rules.problems import Findings, Problem, Reach, Rules, problem_key
from dbt_obs_dagster.domain.alerts import ANOMALIES, Kind, Origin
from dbt_obs_dagster.domain.jobs import ALL, INGESTED, SOURCE_FRESHNESS
from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.records import (
    REJECTED_KEPT_FOR,
    Fault,
    FreshnessResult,
    NodeResult,
    Record,
    SourceVerdict,
    failure_summary,
)
from dbt_obs_dagster.domain.state.node import Result, retries_in_words
from dbt_obs_dagster.domain.state.target import TargetState
from dbt_obs_dagster.domain.statuses import (
    CUT_SHORT,
    HELD,
    INTERRUPTED,
    LOAD,
    REJECTED,
    TIMED_OUT,
)
from dbt_obs_dagster.domain.text import counted, listed, shortened, span
from dbt_obs_dagster.runs.rules.backfills import backfilled, event_time_end
from dbt_obs_dagster.runs.rules.blame import compiled_ephemerals
from dbt_obs_dagster.runs.rules.root_causes import blocked_by, blockers, failed_start_hook

# These problems are open for exactly as long as their node's state has an open failure.
FAILURE_KINDS: tuple[Kind, ...] = ("error", "test", "stale", "unchecked")
_OTHER_NODE_KINDS: tuple[Kind, ...] = ("warning", "slow", "retried", *ANOMALIES)
_GONE = "is no longer in the project"
# The most characters kept of an error or of SQL. This is more than any message shows, and little
# enough to keep the alert state small.
_MOST_CHARACTERS = 4000
_MOST_NAMES = 20
_MOST_REJECTED = 4
# A node is told of once this many runs have had to try it again within `RETRIES_COUNT_FOR`.
_MANY_RETRIES = 3


def origin_of(record: Record) -> Origin:
    envelope = record.envelope
    return Origin(
        at=record.at,
        project=envelope.project_name,
        target=envelope.deployment_target,
        job=envelope.job_name,
        attempt_id=envelope.attempt_id,
        dagster_run_id=envelope.dagster_run_id,
    )


def job_subject(record: Record) -> str:
    return record.envelope.job_name or INGESTED


def stands_for(ran: str, job: str) -> bool:
    """Whether a run of one job counts as a run of a scheduled job."""
    return ran == job or (ran == ALL and job != SOURCE_FRESHNESS)


def ended_failures(state: TargetState, problems: Iterable[Problem]) -> dict[str, str | None]:
    """The recoveries of those problems that the nodes' state shows to be over."""
    cleared: dict[str, str | None] = {}
    for problem in (problem for problem in problems if problem.kind in FAILURE_KINDS):
        node = state.node(problem.subject)
        if node.verdict and not state.open_failure(problem.subject):
            cleared[problem.key] = _GONE if node.failure else "has passed since"
    return cleared


def owners_of(graph: Graph, node: Node) -> tuple[str, ...]:
    """Returns the node's owners. A test with none takes those of the nodes that it tests."""
    if node.owners or not node.is_test:
        return node.owners
    return tuple(dict.fromkeys(owner for i in graph.tested(node) for owner in graph.node(i).owners))


def reach_of(graph: Graph, node_id: str) -> Reach:
    node = graph.node(node_id)
    below = blocked_by(graph, node_id).union(graph.tested(node) if node.is_test else [node_id])
    nodes = [graph.node(i) for i in sorted(below)]
    models = [other.label for other in nodes if other.is_built]
    exposures = tuple(other.name for other in nodes if other.resource_type == "exposure")
    return Reach(len(models), tuple(models[:_MOST_NAMES]), exposures[:_MOST_NAMES])


def _is_retried(fault: Fault | None) -> bool:
    return fault is not None and fault.is_retried


def _shortened(text: str | None) -> str | None:
    return shortened((text or "").strip(), _MOST_CHARACTERS) or None


class AttemptReader:
    def __init__(
        self, record: Record, graph: Graph, rules: Rules, before: TargetState, after: TargetState
    ) -> None:
        self._record = record
        self._graph = graph
        self._rules = rules
        self._before, self._after = before, after
        self._domains = rules.domains_in(graph)
        self._skipped = {r.node_id for r in record.results if r.outcome == "skipped"}
        self._blockers = blockers(graph, record.results)
        self._failed_hook = failed_start_hook(graph, record.results)
        self._found = Findings(origin_of(record))

    def findings(self, open_problems: Collection[Problem]) -> Findings:
        backfills = backfilled(self._record, self._graph)
        failing = {p.subject for p in open_problems if p.kind == "error" and not p.in_backfill}
        for result in filterfalse(self._was_only_cut_short, self._record.results):
            if _is_retried(result.fault):
                continue
            if result.node_id not in backfills:
                self._read_node(result, is_backfill=False)
            # A backfill is ignored while the model's ordinary builds fail, because it neither adds
            # to that incident nor ends it.
            elif result.node_id not in failing:
                self._read_node(result, is_backfill=True)
        for node_id in compiled_ephemerals(self._record.results, self._graph):
            self._clear("error", self._graph.node(node_id), "compiles again")
        for check in self._record.freshness:
            if not _is_retried(check.fault):
                self._read_source(check)
        self._read_returned()
        self._read_earlier_try()
        self._read_holds(open_problems)
        self._read_ending()
        for problem in open_problems:
            if problem.kind in _OTHER_NODE_KINDS and self._is_gone(problem.subject):
                self._found.cleared[problem.key] = _GONE
            elif problem.kind == "file" and self._was_read(problem.subject.partition(" ")[0]):
                self._found.cleared[problem.key] = "has been read again since its refused file"
            elif problem.kind == "missed" and stands_for(
                job_subject(self._record), problem.subject
            ):
                self._found.cleared[problem.key] = "is running again"
        return self._as_the_state_has_it(open_problems)

    def _as_the_state_has_it(self, open_problems: Collection[Problem]) -> Findings:
        """An attempt can arrive after a later one, so its own results do not have the last word."""
        found, after = self._found, self._after
        if self._record.attempt_id not in after.attempts:
            return found
        found.problems = [
            problem
            for problem in found.problems
            if problem.kind not in FAILURE_KINDS or after.open_failure(problem.subject)
        ]
        failing = {problem.subject for problem in found.problems if problem.kind in FAILURE_KINDS}
        for problem in (problem for problem in open_problems if problem.kind in FAILURE_KINDS):
            if problem.subject not in failing and after.open_failure(problem.subject):
                found.cleared.pop(problem.key, None)
        found.cleared = ended_failures(after, open_problems) | found.cleared
        return found

    def _read_returned(self) -> None:
        """A node that was failing when it left the project is still failing when it comes back."""
        for node_id in self._graph.nodes:
            node = self._before.node(node_id)
            if node.listed == self._before.manifest_seen or self._before.open_failure(node_id):
                continue
            if (failure := node.failure) and failure == self._after.open_failure(node_id):
                self._read_failure(node_id, failure)

    def _read_earlier_try(self) -> None:
        """A transient error was left to this try, and is told if this did not get to its node."""
        record = self._record
        if not record.envelope.further_try or record.has_next_try:
            return
        ran = {r.node_id for r in record.verdicts if r.outcome not in ("skipped", "interrupted")}
        for node_id in sorted(set(record.envelope.planned) - ran):
            if (failure := self._after.open_failure(node_id)) and _is_retried(failure.fault):
                self._read_failure(node_id, failure)

    def _read_failure(self, node_id: str, failure: Result) -> None:
        status, message = failure.status, failure.message or failure.status
        if self._graph.node(node_id).is_source:
            self._read_source(FreshnessResult(node_id=node_id, status=status, message=message))
        else:
            result = NodeResult(node_id=node_id, status=status, message=message)
            self._read_node(result, is_backfill=failure.is_backfill)

    def _read_holds(self, open_problems: Collection[Problem]) -> None:
        """A hold is open for as long as it is some node's last result."""
        held = [result for result in self._record.results if result.status == HELD]
        wanted = {source for result in held for source in result.kept_by}
        wanted |= {problem.subject for problem in open_problems if problem.kind == "held"}
        if not wanted:
            return
        lasts = (node.last for node in self._after.in_project().values())
        holding = {source for last in lasts if last for source in last.kept_by}
        for source in map(self._graph.node, sorted(wanted)):
            nodes = [self._graph.node(r.node_id) for r in held if source.node_id in r.kept_by]
            if source.node_id not in holding:
                self._clear("held", source, "no longer holds any model")
                # The monitors have just found that, and would say so only after the next `record`.
                is_sound = SourceVerdict(source.node_id) in self._record.source_verdicts
                for problem in open_problems if is_sound else ():
                    if problem.kind in ANOMALIES and problem.subject == source.node_id:
                        self._found.cleared[problem.key] = "is back to normal"
            elif models := [node for node in nodes if node.is_asset]:
                self._found.problems.append(self._hold(source, models))

    def _hold(self, source: Node, models: list[Node]) -> Problem:
        found = (v for v in self._record.source_verdicts if v.node_id == source.node_id)
        verdict = next(found, SourceVerdict(source.node_id))
        is_stale = any(
            (check.node_id, check.status) == (source.node_id, "error")
            for check in self._record.freshness
        )
        job = self._record.envelope.job_name
        way = (
            f"dbt-obs run {job}"
            if job in self._record.envelope.policy.timetables
            else "run it with"
        )
        facts = [
            f"Held as they were: {listed([m.label for m in models], _MOST_NAMES)}",
            "The first run that finds it sound builds them",
            f"To build them anyway: {way} --no-hold",
        ]
        if not (is_stale or verdict.spoiled):
            # The monitors keep only what an attempt has read at its end.
            when = ", once a run has got to its end" * (self._record.status in CUT_SHORT)
            facts.append(f"If this is right{when}: dbt-obs monitor --accept {source.label}")
        below = map(self._graph.node, sorted(self._graph.descendants(*(m.node_id for m in models))))
        return structs.replace(
            self._problem("held", source, verdict.trouble or "was not sound", None),
            blocked=dict(Counter(self._domains.of(model.node_id) or "" for model in models)),
            exposures=tuple(node.name for node in below if node.resource_type == "exposure"),
            facts=tuple(facts),
        )

    def _was_only_cut_short(self, result: NodeResult) -> bool:
        """Whether a microbatch model's only bad batch is the one that a cancel stopped.

        Any other node that a cancel stops is recorded as interrupted, and not as failed.
        """
        if self._record.status != "canceled" or result.status != "partial success":
            return False
        endings = {s.status for s in self._record.statements if s.node_id == result.node_id}
        return INTERRUPTED in endings and "error" not in endings

    def _is_gone(self, node_id: str) -> bool:
        reported = {result.node_id for result in self._record.results}
        return bool(self._graph.nodes) and node_id not in self._graph.nodes.keys() | reported

    def _was_read(self, source_id: str) -> bool:
        built = {r.node_id for r in self._record.results if r.outcome == "success"}
        return not built.isdisjoint(self._graph.consumers(source_id))

    def _read_node(self, result: NodeResult, *, is_backfill: bool) -> None:
        node = self._graph.node(result.node_id)
        failure: Kind = "test" if node.is_test else "error"
        rows = f" with {counted(result.failures, 'failing row')}" if result.failures else ""
        is_data_test = node.resource_type == "test" and result.status in ("fail", "warn")
        rows = rows if is_data_test else ""
        if result.outcome == "failure":
            verdict = "failed in some batches" if result.status == "partial success" else "failed"
            verdict = "timed out" if result.status == TIMED_OUT else verdict
            verdict += rows + " during a backfill" * is_backfill
            if node.is_test and self._failed_hook:
                verdict += f", after the hook {self._graph.node(self._failed_hook).label} failed"
            problem = self._problem(failure, node, verdict, None if rows else result.message)
            facts = (result.fault.sentence,) if result.fault else ()
            facts = (*facts, *self._stopped_with(result), *self._rejected_for(node))
            problem = structs.replace(problem, in_backfill=is_backfill, facts=facts)
            self._found.problems.append(self._with_impact(problem))
            self._clear("warning", node, None)
        elif result.outcome == "warning":
            self._warn(node, f"warned{rows}", None if rows else result.message)
            self._clear(failure, node, "only warns now")
        elif result.outcome == "success":
            words = "passes again" if node.is_test or node.is_hook else "built again"
            self._clear(failure, node, words)
            self._clear("warning", node, words)
            self._read_retries(node)
            if not is_backfill:
                self._clear("overdue", node, "is up to date again")
            if not (node.is_microbatch and event_time_end(self._record.envelope)):
                self._read_duration(node, result.duration_s)

    def _stopped_with(self, cause: NodeResult) -> Iterator[str]:
        for other in self._record.results if cause.status == TIMED_OUT else ():
            if other.status == INTERRUPTED and other.fault:
                name = self._graph.node(other.node_id).label
                yield f"{name} was stopped with it. {other.fault.sentence}"

    def _rejected_for(self, cause: Node) -> Iterator[str]:
        rejected = (r for r in self._record.results if r.status == REJECTED)
        nodes = [self._graph.node(r.node_id) for r in rejected if cause.node_id in r.kept_by]
        for node in nodes[:_MOST_REJECTED]:
            rows = self._before.node(node.node_id).rows_in_words(
                is_view=node.materialized == "view"
            )
            yield f"{node.label} was rejected: {rows}"
        if others := nodes[_MOST_REJECTED:]:
            yield f"Rejected with them: {listed(node.label for node in others)}"
        if nodes and self._record.rejected_tables and cause.resource_type == "test":
            days = REJECTED_KEPT_FOR.days
            yield f"The rejected rows, for up to {days} days: dbt-obs show {cause.label} --rows"

    def _read_retries(self, node: Node) -> None:
        retries = self._after.node(node.node_id).recent_retries(self._record.at)
        if len(retries) < _MANY_RETRIES:
            self._clear("retried", node, "no longer keeps needing a retry")
        elif retries[0].by.attempt_id == self._record.envelope.first_attempt_id:
            problem = self._problem("retried", node, retries_in_words(retries), None)
            self._found.problems.append(structs.replace(problem, sql=None))

    def _read_duration(self, node: Node, seconds: float | None) -> None:
        if not node.is_asset or seconds is None:
            return
        limit = self._rules.of(self._domains.of(node.node_id)).max_duration_s
        if limit is not None and seconds > limit:
            verdict = f"took {span(seconds)}, over its limit of {span(limit)}"
            self._found.problems.append(self._problem("slow", node, verdict, None))
        else:
            self._clear("slow", node, f"took {span(seconds)}, within its limit")

    def _read_source(self, check: FreshnessResult) -> None:
        node = self._graph.node(check.node_id)
        age = f"its newest row is {span(check.age_s)} old" if check.age_s else "it has no rows"
        if check.status == "error":
            limit = f", and the limit is {span(check.error_after_s)}" if check.error_after_s else ""
            # When warnings are errors, dbt gives a late source an error message and no age.
            has_age = check.age_s is not None or not check.message
            verdict = f"is stale: {age}{limit}" if has_age else "failed its freshness check"
            self._found.problems.append(self._problem("stale", node, verdict, check.message))
            self._clear("warning", node, None)
            self._clear("unchecked", node, None)
        elif check.outcome == "failure":
            verdict = "could not be checked"
            self._found.problems.append(self._problem("unchecked", node, verdict, check.message))
        elif check.outcome == "warning":
            self._warn(node, f"is late: {age}", None)
            self._clear("stale", node, "is only late now")
            self._clear("unchecked", node, "can be checked again, and is late")
        elif check.outcome == "success":
            self._clear("stale", node, "is fresh again")
            self._clear("unchecked", node, "can be checked again, and is fresh")
            self._clear("warning", node, "is fresh again")

    def _read_ending(self) -> None:
        record, job = self._record, job_subject(self._record)
        error = record.error_message or ""

        fault = record.ending.fault if record.ending else None
        link = record.envelope.further_try
        # Its nodes say it all, or those of an earlier try did.
        is_told = error in (
            failure_summary(record.results, record.freshness),
            link and link.error_message,
        )
        if not record.has_next_try:
            ending = "has ended" if record.status == "success" else f"has ended: {record.status}"
            self._found.cleared[problem_key("long_run", job)] = ending.replace("_", " ")

        def add(kind: Kind, verdict: str) -> None:
            self._found.problems.append(
                Problem(
                    kind=kind,
                    subject=job,
                    name=job,
                    verdict=verdict,
                    error=_shortened(error),
                    last_success_at=self._before.passed_at(job),
                    facts=(fault.sentence,) if fault else (),
                )
            )

        if record.status == "killed":
            cut = [
                self._graph.node(r.node_id).label
                for r in record.results
                if r.outcome == "interrupted"
            ]
            add("killed", "was killed" + (f" during {', '.join(cut[:5])}" if cut else ""))
        elif record.status == "failed" and record.envelope.command == LOAD:
            # Each bad landed file needs its own alert, so the error is part of the subject.
            [source] = record.envelope.planned
            problem = self._problem(
                "file", self._graph.node(source), "could not load a file", error
            )
            digest = hashlib.sha256(error.encode()).hexdigest()[:12]
            self._found.problems.append(structs.replace(problem, subject=f"{source} {digest}"))
        elif record.status == "failed" and not is_told:
            if not _is_retried(fault):
                add("run", "could not run")
        elif record.status == TIMED_OUT and not (
            is_told or any(result.status == TIMED_OUT for result in record.verdicts)
        ):
            add("run", "timed out")
        elif record.status != "canceled":
            self._found.cleared[problem_key("run", job)] = "runs again"
            self._found.cleared[problem_key("killed", job)] = "ran to its end again"

    def _warn(self, node: Node, verdict: str, error: str | None) -> None:
        problem = self._problem("warning", node, verdict, error)
        if wanted := tuple(d for d in problem.domains if self._rules.of(d).warnings):
            self._found.problems.append(structs.replace(problem, domains=wanted))

    def _clear(self, kind: Kind, node: Node, words: str | None) -> None:
        self._found.cleared[problem_key(kind, node.node_id)] = words

    def _problem(self, kind: Kind, node: Node, verdict: str, error: str | None) -> Problem:
        shown_on = self._graph.tested(node) if node.is_test else [node.node_id]
        return Problem(
            kind=kind,
            subject=node.node_id,
            name=node.label,
            verdict=verdict,
            domains=self._domains.all_of(node.node_id),
            owners=owners_of(self._graph, node),
            error=_shortened(error),
            file=node.path,
            asset_key=next(filter(None, map(self._rules.asset_keys.get, shown_on)), None),
            sql=None if kind == "slow" else _shortened(self._record.compiled_sql.get(node.node_id)),
            last_success_at=self._before.built_at(node.node_id),
            reach=reach_of(self._graph, node.node_id) if self._graph.nodes else None,
        )

    def _with_impact(self, problem: Problem) -> Problem:
        below = [self._graph.node(i) for i in sorted(blocked_by(self._graph, problem.subject))]
        # --fail-fast and a failed hook also skip nodes that are not downstream of the failure.
        skipped = {i for i, root in self._blockers.items() if root == problem.subject}
        if not self._graph.node(problem.subject).continues_on_error:
            skipped |= self._skipped.intersection(node.node_id for node in below)
        # A rejected model is told as such, and does not count among those that its test blocks.
        skipped -= {r.node_id for r in self._record.results if r.status == REJECTED}.intersection(
            self._graph.tested(self._graph.node(problem.subject))
        )
        blocked_ids = (node_id for node_id in sorted(skipped) if self._graph.node(node_id).is_built)
        return structs.replace(
            problem,
            blocked=dict(Counter(self._domains.of(node_id) or "" for node_id in blocked_ids)),
            exposures=tuple(node.name for node in below if node.resource_type == "exposure"),
        )
