"""The `manual` job: any dbt command on any selection, behind the launch guard."""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from pydantic import Field

from dbt_obs_dagster.audit.rollback import rollback_of
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.jobs import MANUAL
from dbt_obs_dagster.domain.statuses import FRESHNESS, executes_nodes
from dbt_obs_dagster.orchestration.names import FOREGROUND_TAG, MANUAL_OP, NO_ATTEMPT_TAG
from dbt_obs_dagster.orchestration.pipelines.specs.project_specs import Keys
from dbt_obs_dagster.orchestration.pipelines.step.asset_events import Reporter
from dbt_obs_dagster.orchestration.pipelines.step.dbt_step import CLEANUP, DbtStep
from dbt_obs_dagster.orchestration.runs import job_tags, mark, own_tag
from dbt_obs_dagster.runs.launch import LaunchingRun, LaunchReview
from dbt_obs_dagster.runs.rules.launch import COMMANDS
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.durations import last_durations


# Values are checked in the run and not here, so that a refusal is explained and recorded.
class ManualConfig(dg.Config):
    dbt_command: str = Field("run", description=f"One of: {', '.join(COMMANDS)}.")
    select: str = Field(
        "",
        description="Required, except for run-operation. A dbt selection: `orders+ tag:finance`.",
    )
    exclude: str = Field("", description="A dbt selection to leave out.")
    vars: Any = Field({}, description="dbt vars, as a mapping.")
    warn_error: bool = Field(False, description="Treat dbt's warnings as errors.")
    fail_fast: bool = Field(True, description="Stop at the first failure.")
    full_refresh: bool = Field(
        False,
        description="Rebuild incremental models and seeds from nothing. The first launch changes "
        "nothing: it fails with a list of them, and a phrase.",
    )
    confirm_full_refresh: str = Field(
        "", description="The phrase from the first launch. It is good once, for 30 minutes."
    )
    confirm_rollback: str = Field(
        "", description="For rollback, whose select is one model: the phrase from the first launch."
    )
    threads: int | None = Field(None, description="dbt's threads. Default: as for other jobs.")
    event_time_start: str = Field(
        "", description="For a microbatch backfill: the first moment, in UTC, as 2024-12-01."
    )
    event_time_end: str = Field("", description="The moment at which the backfill stops short.")
    macro: str = Field("", description="For run-operation: a macro that the settings list.")
    args: Any = Field({}, description="The macro's arguments, as a mapping.")
    dry_run: bool = Field(False, description="Only list what would run, and how long it took.")
    reason: str = Field("", description="Why, for the record in fct_launches.")


# What the Launchpad shows at first.
_STARTER = {
    "dbt_command": "run",
    "select": "",
    "full_refresh": False,
    "confirm_full_refresh": "",
    "dry_run": False,
    "reason": "",
}


def manual_job(settings: Settings, keys: Keys) -> dg.JobDefinition:
    @dg.op(
        name=settings.dagster_name(MANUAL_OP),
        required_resource_keys={CLEANUP},
        out=dg.Out(dg.Nothing),
    )
    def launch(context: dg.OpExecutionContext, config: ManualConfig) -> Iterator[Any]:
        step, run = DbtStep(context, settings), context.run
        given = config.model_dump()
        phrases = [given.pop(name) for name in ("confirm_full_refresh", "confirm_rollback")]
        given["command"], given["phrase"] = given.pop("dbt_command"), phrases[0] or phrases[1]
        launcher = LaunchingRun(
            run.run_id, own_tag(run, FOREGROUND_TAG), bool(run.parent_run_id), step.retry_of
        )
        try:
            review = LaunchReview(
                settings, step.archive, launcher, last_durations, step.values, rollback_of
            )
            plan = review.judge(given, step.tell)
        except ObsError as error:
            # The tags stop the observer from recording an attempt for this run, so that it alerts
            # nobody, and stop Dagster from retrying it.
            mark(context.instance, run.run_id, NO_ATTEMPT_TAG, str(error.exit_code))
            context.instance.add_run_tags(run.run_id, {"dagster/max_retries": "0"})
            raise dg.Failure(step.scrubbed(str(error)), allow_retries=False) from None
        if plan is None:
            mark(context.instance, run.run_id, NO_ATTEMPT_TAG, "0")
        reporter = Reporter(step, keys)
        if plan and plan.command.name == FRESHNESS:
            yield from reporter.freshness(plan)
        elif plan and executes_nodes(plan.command.name):
            yield from reporter.nodes(step.run(plan))
        elif plan:
            list(step.run(plan))
        yield dg.Output(None)

    @dg.job(
        name=settings.dagster_name(MANUAL),
        description="Runs one dbt command, or a rollback. That and a full refresh take a phrase.",
        tags=job_tags(settings, MANUAL),
        config={"ops": {MANUAL_OP: {"config": _STARTER}}},
        executor_def=dg.in_process_executor,
    )
    def manual() -> None:
        # Each project's op needs its own name, but the config is the same for all of them.
        launch.alias(MANUAL_OP)()

    return manual
