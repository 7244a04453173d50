"""Runs dbt inside a Dagster step, in one attempt or several."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

import dagster as dg

from dbt_obs_dagster.alerts.long_runs import tell_of_long_run
from dbt_obs_dagster.answers.figures.usual import usual_seconds
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.audit.build import staged_build
from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.domain.jobs import MANUAL, SOURCE_FRESHNESS
from dbt_obs_dagster.domain.records import NodeResult, Partitions, Record
from dbt_obs_dagster.domain.statuses import FRESHNESS
from dbt_obs_dagster.monitors.before_build import judge_sources
from dbt_obs_dagster.monitors.measuring import measure_tables
from dbt_obs_dagster.orchestration.names import (
    AD_HOC,
    FOREGROUND_TAG,
    NO_HOLD_TAG,
    NO_REUSE_TAG,
    RETRY_TAG,
)
from dbt_obs_dagster.orchestration.pipelines.specs.partitions import has_partition
from dbt_obs_dagster.orchestration.pipelines.step.result_stream import ResultStream
from dbt_obs_dagster.orchestration.pipelines.step.run_log import RunLog
from dbt_obs_dagster.orchestration.runs import (
    Status,
    claim_run,
    is_retry_of_chosen_assets,
    job_of,
    own_tag,
    retried_run,
    scheduled_time,
)
from dbt_obs_dagster.runs.attempts.attempt import Attempt, CallingRun, Plan
from dbt_obs_dagster.runs.attempts.hold import HoldRequest
from dbt_obs_dagster.runs.attempts.inspection import Inspector
from dbt_obs_dagster.runs.attempts.seal import StopReason
from dbt_obs_dagster.runs.attempts.timekeeper import LongRun, RunClock
from dbt_obs_dagster.runs.attempts.tries import Tries
from dbt_obs_dagster.runs.guard import FULL_REFRESH, Guard, protected_with_full_refresh
from dbt_obs_dagster.runs.job_values import job_values
from dbt_obs_dagster.runs.project import Project, current_project
from dbt_obs_dagster.runs.retries import Retry
from dbt_obs_dagster.runs.rules.backfills import Window
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import scrubber_for

CLEANUP = "dbt_obs_cleanup"
# The features that query the warehouse at the end of each attempt.
INSPECTORS: tuple[Inspector, ...] = (measure_tables,)
_UNKNOWN_PARTITIONS = (
    "The run was for partitions, and ended before it had recorded what they cover. Nothing was "
    "built. Re-execute it in Dagster."
)


@dg.resource
def cleanup_resource() -> Iterator[ExitStack]:
    """Stops dbt when the step ends.

    An interrupt that arrives while Dagster handles one of our events abandons the step's
    generator without running its `finally`. A resource's teardown does run.
    """
    with ExitStack() as stack:
        yield stack


class DbtStep:
    def __init__(self, context: dg.OpExecutionContext, settings: Settings) -> None:
        self.context = context
        self._log = RunLog(context.log)
        self._run = context.run
        self._instance = context.instance
        self.settings = settings
        claim_run(context.instance, context.run, settings)
        self.archive = Archive(settings)
        self._cleanup: ExitStack = getattr(context.resources, CLEANUP)
        # This lease shows that the run is alive during the parse, which can be long and silent and
        # comes before the attempt's own lease.
        purpose = f"{job_of(self._run)} run {self._run.run_id[:8]}"
        self._cleanup.enter_context(self.archive.leases.open(purpose, self._run.run_id))
        self.attempts: list[Attempt] = []
        self.manifest_id: str | None = None
        self.retry_of = retried_run(context.run)
        if self.retry_of:
            # Stored as a tag, the retried run's id is carried into the Launchpad, where a
            # confirmation phrase can be added.
            context.instance.add_run_tags(context.run_id, {RETRY_TAG: self.retry_of})
        self.values = job_values(
            settings, self.archive, job_of(self._run), scheduled_time(self._run), self.retry_of
        )
        self._clock = RunClock(
            partial(usual_seconds, settings, self.archive),
            self._tell_of_long_run if settings.alerts.long_runs else None,
        )

    def project(self) -> Project:
        """Returns the project as it is on disk now, so that an edit runs without a reload."""
        return current_project(self.settings, self.archive, self.values.settings.vars)

    def has_nothing_of_its_own(self, project: Project) -> bool:
        """Whether the project parses with the job's vars, and they enable no node of the job."""
        guard = Guard.of_job(self.archive, project, self.values)
        return not (guard.launched.parse_error or guard.nodes_of(job_of(self._run), set()))

    def plan(self, project: Project, command: str, nodes: set[str] | None) -> Plan:
        return self._reading_guard(project).plan(job_of(self._run), command, nodes)

    def _reading_guard(self, project: Project) -> Guard:
        """A job that builds nothing takes the vars that the project needs from those that do."""
        guard = Guard.of_job(self.archive, project, self.values)
        launched = replace(guard.launched, extra_vars=guard.launched.borrowed_vars)
        return replace(guard, launched=launched)

    def build(
        self, project: Project, wanted: set[str], partitions: Partitions | None = None
    ) -> Iterator[NodeResult]:
        job = job_of(self._run)
        # A retry at a terminal has no translator, so only the earlier attempt knows the partitions.
        if partitions := partitions or self.values.partitions:
            self.values = self.values.for_partitions(job, partitions, project.graph)
        guard = Guard.of_job(self.archive, project, self.values)
        launched, wanted = guard.launched, guard.nodes_of(job, wanted)
        retry = Retry(self.values.settings, self.archive, self.retry_of, "build")
        nodes = retry.left_to_do(wanted, launched)
        if is_retry_of_chosen_assets(self._run):
            nodes |= wanted
        # Protected nodes that their own config would rebuild are left out, and the rest of the job
        # goes on. If they are all that the run builds, or a retry planned them before, they stay in
        # the plan for the guard to refuse, since a green run would hide the problem.
        left_out = [
            n
            for n in protected_with_full_refresh(project, nodes)
            if n.node_id not in retry.planned_before
        ]
        rest = nodes - {node.node_id for node in left_out}
        if not rest.isdisjoint(project.graph.assets):
            nodes = rest
            for node in left_out:
                self._warn(
                    f"Leaving out {node.label}: it is protected, and its config rebuilds it."
                )
        has_batches = any(launched.graph.node(node_id).is_microbatch for node_id in nodes)
        flags = window.flags() if (window := Window.of(partitions)) and has_batches else ()
        plan = guard.plan(job, "build", nodes, flags=flags)
        is_blind = self.retry_of and own_tag(self._run, FOREGROUND_TAG) and not retry.planned_before
        if is_blind and has_partition(self._run) and not partitions:
            plan = replace(plan, error=plan.error or _UNKNOWN_PARTITIONS)
        return self.run(plan)

    def freshness_plan(self, project: Project, sources: set[str]) -> Plan:
        retry = Retry(self.values.settings, self.archive, self.retry_of, FRESHNESS)
        guard, job = self._reading_guard(project), job_of(self._run)
        if job == SOURCE_FRESHNESS:
            sources = guard.nodes_of(job, sources)
        return guard.plan(job, FRESHNESS, retry.left_to_do(sources, project))

    def run(self, plan: Plan) -> Iterator[NodeResult]:
        """Yields each node's result as it comes, and fails the step if an attempt fails."""
        self.manifest_id = plan.manifest_id
        if not (self.retry_of and Window.given_in(plan.command.flags)):
            yield from self._attempt(plan)
            return
        retry = Retry(self.values.settings, self.archive, self.retry_of, plan.command.name)
        parts = retry.in_parts(plan, plan.graph)
        for number, part in enumerate(parts, 1):
            # A model has succeeded only once the last of its batches has.
            later = {node for other in parts[number:] for node in other.command.planned or ()}
            for result in self._attempt(part):
                if result.outcome != "success" or result.node_id not in later:
                    yield result

    def _attempt(self, plan: Plan) -> Iterator[NodeResult]:
        job, run_id = job_of(self._run), self._run.run_id
        caller = CallingRun(
            job,
            run_id,
            self._warn,
            self._explain,
            self.retry_of,
            self.context.log.info,
            INSPECTORS,
            judge_sources,
            self._clock,
            staged_build,
        )
        plan = replace(plan, reuse=replace(plan.reuse, forced=self._why_all_is_built(plan)))
        if self._is_tagged(NO_HOLD_TAG):
            plan = replace(plan, hold=HoldRequest())
        if plan.limits.only_once or self._is_unlike_other_runs(plan):
            self._clock.tell_of_long_run = None
        settings = self.values.settings
        # The profile can read a launch's vars too, and the attempt reads the tables through it.
        if plan.command.vars != settings.vars:
            settings = settings.with_vars(plan.command.vars)
        self._cleanup.callback(self._log.flush)
        results = ResultStream()
        tries = Tries(settings, self.archive, caller, plan)
        with self._cleanup.push(closing(tries.run())) as stream:
            for event in stream:
                if isinstance(event, Attempt):
                    self.attempts.append(event)
                elif isinstance(event, events.ConsoleLine):
                    self._log.add(event)
                else:
                    yield from results.of(event)
                    if isinstance(event, Record) and (words := event.reuse_in_words):
                        self._log.flush()
                        self.tell(words)
        self._log.flush()
        if not (attempt := self.attempts[-1]).succeeded:
            error = attempt.record and attempt.record.error_message
            raise dg.Failure(error or "dbt failed.", metadata={"attempt_id": attempt.attempt_id})

    def _is_tagged(self, tag: str) -> bool:
        return self._run.tags.get(tag, "false").lower() != "false"

    def _is_unlike_other_runs(self, plan: Plan) -> bool:
        is_by_hand = job_of(self._run) in (MANUAL, AD_HOC)
        return is_by_hand or bool(plan.command.flags or self.values.partitions)

    def _tell_of_long_run(self, run: LongRun) -> None:
        # Under the daemon, the observer's next sweep sends it.
        at_a_terminal = own_tag(self._run, FOREGROUND_TAG) is not None
        self._warn(tell_of_long_run(self.settings, self.archive, run, deliver=at_a_terminal))

    def _why_all_is_built(self, plan: Plan) -> str | None:
        if FULL_REFRESH in plan.command.flags:
            return "a full refresh was asked for"
        if job_of(self._run) in (MANUAL, AD_HOC):
            return "it was launched by hand"
        if self._is_tagged(NO_REUSE_TAG):
            return "the run was started with --no-reuse"
        return "the run is a backfill" if plan.command.flags or self.values.partitions else None

    def tell(self, message: str) -> None:
        """Shows a message to the person who launched the run, at a terminal or in the UI."""
        print(message, flush=True)
        self.context.log.info(message)

    def scrubbed(self, text: str) -> str:
        return scrubber_for(self.settings).text(text)

    def _warn(self, message: str) -> None:
        print(message, flush=True)
        self.context.log.warning(message)

    def _explain(self, error: BaseException) -> StopReason:
        if not isinstance(
            error, dg.DagsterExecutionInterruptedError | KeyboardInterrupt | GeneratorExit
        ):
            return StopReason("failed", f"{type(error).__name__}: {error}")
        run = self._instance.get_run_by_id(self._run.run_id) or self._run
        if run.status in (Status.CANCELING, Status.CANCELED):
            return StopReason("canceled", "The run was canceled.")
        if own_tag(run, FOREGROUND_TAG):
            self._instance.report_run_canceling(run)
            return StopReason("canceled", "The run was canceled from its terminal.")
        if isinstance(error, GeneratorExit):
            return StopReason("killed", "Dagster abandoned the step while dbt was running.")
        return StopReason("killed", "The worker was told to stop, though nobody canceled the run.")
