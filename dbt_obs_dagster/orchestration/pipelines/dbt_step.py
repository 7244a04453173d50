"""Runs one attempt inside a Dagster step."""

from collections.abc import Iterator
from contextlib import ExitStack, closing

import dagster as dg

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.dbt_io.project_files import scrubber_for
from dbt_obs_dagster.domain.records import NodeResult
from dbt_obs_dagster.domain.retry import left_to_do
from dbt_obs_dagster.domain.statuses import FRESHNESS
from dbt_obs_dagster.orchestration.names import FOREGROUND_TAG, JOB_TAG, RETRY_TAG
from dbt_obs_dagster.orchestration.runs import Status, claim_run, job_of, own_tag, retried_run
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.workflows.attempt import Attempt, Caller, Plan
from dbt_obs_dagster.workflows.plans import earlier_attempts, endangered, plan
from dbt_obs_dagster.workflows.project import Project, current_project
from dbt_obs_dagster.workflows.seal import Stop

CLEANUP = "dbt_obs_cleanup"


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
        self._context = context
        self._run = context.run
        self._instance = context.instance
        self.settings = settings
        claim_run(context.instance, context.run, settings)
        self.archive = Archive(settings)
        self._cleanup: ExitStack = getattr(context.resources, CLEANUP)
        if JOB_TAG in self._run.tags:
            # Parsing a project can be long and silent, and comes before the attempt's own lease.
            purpose = f"{job_of(self._run)} run {self._run.run_id[:8]}"
            self._cleanup.enter_context(self.archive.leases.open(purpose, self._run.run_id))
        self.attempt: Attempt | None = None
        self.retry_of = retried_run(context.run)
        if self.retry_of:
            # As a tag it follows the run into the Launchpad, where a phrase can be added.
            context.instance.add_run_tags(context.run_id, {RETRY_TAG: self.retry_of})

    def project(self) -> Project:
        """As it is on disk now, so that an edited test runs before the location is reloaded."""
        return current_project(self.settings, self.archive)

    def build(self, project: Project, nodes: set[str]) -> Iterator[NodeResult]:
        for node in endangered(project, nodes):
            self._say(f"Leaving out {node.label}: it is protected, and its config rebuilds it.")
            nodes = nodes - {node.node_id}
        nodes = self._left_to_do("build", nodes)
        writes = nodes & project.graph.assets
        return self.run(plan(project, job_of(self._run), "build", nodes, writes=writes))

    def freshness_plan(self, project: Project, sources: set[str]) -> Plan:
        return plan(project, job_of(self._run), FRESHNESS, self._left_to_do(FRESHNESS, sources))

    def _left_to_do(self, command: str, nodes: set[str]) -> set[str]:
        earlier = earlier_attempts(self.settings, self.archive, self.retry_of, command)
        return left_to_do(nodes, earlier)

    def run(self, plan: Plan) -> Iterator[NodeResult]:
        """Yields each node's result as it comes, and fails the step if the attempt fails."""
        caller = Caller(
            job_of(self._run), self._run.run_id, self._say, self._explain, self.retry_of
        )
        self.attempt = attempt = Attempt(self.settings, self.archive, caller, plan)
        running = closing(attempt.run())
        with self._cleanup.push(running) as stream:
            for event in stream:
                if isinstance(event, events.Said):
                    print(f"{event.at:%H:%M:%S}  {event.text}", flush=True)
                elif isinstance(event, events.NodeFinished):
                    yield event.result
        if not attempt.succeeded:
            error = attempt.record and attempt.record.error_message
            raise dg.Failure(error or "dbt failed.", metadata={"attempt_id": attempt.attempt_id})

    def tell(self, message: str) -> None:
        """For the person who launched the run, at a terminal or in the UI."""
        print(message, flush=True)
        self._context.log.info(message)

    def scrubbed(self, text: str) -> str:
        return scrubber_for(self.settings).text(text)

    def _say(self, message: str) -> None:
        print(message, flush=True)
        self._context.log.warning(message)

    def _explain(self, error: BaseException) -> Stop:
        if not isinstance(
            error, dg.DagsterExecutionInterruptedError | KeyboardInterrupt | GeneratorExit
        ):
            return Stop("failed", f"{type(error).__name__}: {error}")
        run = self._instance.get_run_by_id(self._run.run_id) or self._run
        if run.status in (Status.CANCELING, Status.CANCELED):
            return Stop("canceled", "The run was canceled.")
        if own_tag(run, FOREGROUND_TAG):
            self._instance.report_run_canceling(run)
            return Stop("canceled", "The run was canceled from its terminal.")
        if isinstance(error, GeneratorExit):
            return Stop("killed", "Dagster abandoned the step while dbt was running.")
        return Stop("killed", "The worker was told to stop, though nobody canceled the run.")
