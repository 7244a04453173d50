"""Corrects what Dagster infers from the plan of a run.

Dagster shows an asset as failed if the last run that planned it failed without materializing it,
and a check as failed or skipped if the last run that planned it gave it no result. One step of ours
plans a whole job, so that would blame every model that dbt never ran. And `manual` plans nothing,
so its failures would not show. Only the last plan counts, so a later one mends both.
"""

import time
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from dbt_obs_dagster.domain.text import moment
from dbt_obs_dagster.orchestration.observer.run_plans import OurPart
from dbt_obs_dagster.orchestration.runs import retried_run

# Dagster's run id for an event that belongs to no run.
NO_RUN = ""
_FIRST_EVALUATED = "evaluated"
# Each run that leaves a check out is followed by its last result, so that is never far back.
_HISTORY = 10


def plan_again(instance: dg.DagsterInstance, failed_in: Mapping[dg.AssetKey, str]) -> None:
    """Makes each asset's last plan that of the run that it failed in, or else `NO_RUN`'s."""
    for key, event in _planned_events(failed_in.keys()):
        run_id = failed_in[key]
        message = f"dbt failed to build {key.to_user_string()} in this run." if run_id else None
        planned = dg.DagsterEvent(
            event.event_type_value,
            job_name="",
            event_specific_data=event.event_specific_data,
            message=message,
        )
        instance.report_dagster_event(planned, run_id)


def _planned_events(keys: Collection[dg.AssetKey]) -> Iterator[tuple[dg.AssetKey, dg.DagsterEvent]]:
    """Dagster exports no way to make these events, so it plans a run in memory that never runs."""

    @dg.multi_asset(specs=[dg.AssetSpec(key) for key in keys])
    def never_run() -> Iterator[Any]:
        yield from ()

    job = dg.Definitions(assets=[never_run]).resolve_implicit_global_asset_job_def()
    with dg.DagsterInstance.ephemeral() as scratch:
        run = scratch.create_run_for_job(job)
        kind = dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED
        events = [entry.get_dagster_event() for entry in scratch.all_logs(run.run_id, of_type=kind)]
    yield from ((event.asset_key, event) for event in events if event.asset_key)


def checks_left_out(
    instance: dg.DagsterInstance, run_id: str, part: OurPart
) -> dict[dg.AssetCheckKey, dg.DagsterEvent]:
    """Returns our checks that an ended run planned and did not evaluate, each with its plan."""
    kinds = {
        dg.DagsterEventType.ASSET_CHECK_EVALUATION_PLANNED,
        dg.DagsterEventType.ASSET_CHECK_EVALUATION,
    }
    left: dict[dg.AssetCheckKey, dg.DagsterEvent] = {}
    for entry in instance.all_logs(run_id, of_type=kinds):
        event = entry.get_dagster_event()
        if isinstance(event.event_specific_data, dg.AssetCheckEvaluation):
            left.pop(event.event_specific_data.asset_check_key, None)
        elif part.has_step(event.step_key):
            left[event.asset_check_planned_data.asset_check_key] = event
    return left


def keep_last_result(
    instance: dg.DagsterInstance, run: dg.DagsterRun, planned: dg.DagsterEvent
) -> bool:
    """A test that did not run keeps its last result, for as long as its table is the same one.

    Returns whether there was anything to correct.
    """
    key = planned.asset_check_planned_data.asset_check_key
    history = instance.event_log_storage.get_asset_check_execution_history(key, limit=_HISTORY)
    if not history or history[0].run_id != run.run_id or history[0].partition:
        return False
    built = instance.get_latest_materialization_event(key.asset_key)
    # A retry repeats each test that is out of date. One of an ephemeral model may not be, although
    # the asset that has its check was built again.
    is_vouched_for = built and built.run_id == run.run_id and run.is_success and retried_run(run)
    for record in history:
        last, entry = record.evaluation, record.event
        if not (entry and isinstance(last, dg.AssetCheckEvaluation)):
            continue
        is_same_run = built and built.run_id == record.run_id != NO_RUN
        if built is None or is_same_run or is_vouched_for or built.timestamp < entry.timestamp:
            first = last.metadata.get(_FIRST_EVALUATED, dg.MetadataValue.timestamp(entry.timestamp))
            assert isinstance(first, dg.TimestampMetadataValue)
            at = moment(datetime.fromtimestamp(first.value, UTC))
            again = dg.AssetCheckEvaluation(
                key.asset_key,
                key.name,
                last.passed,
                {**last.metadata, _FIRST_EVALUATED: first},
                severity=last.severity,
                description=f"Run {run.run_id[:8]} did not run it. This is its result of {at}.",
                blocking=last.blocking,
            )
            report_without_run(instance, again, built)
            return True
        break
    if run.is_failure:
        # Without a run to blame, Dagster does not show the check as failed.
        instance.report_dagster_event(planned, NO_RUN)
    return run.is_failure


def report_without_run(
    instance: dg.DagsterInstance, result: dg.AssetCheckEvaluation, built: dg.EventLogEntry | None
) -> None:
    """Dagster shows it only if it is later than `built`, and SQLite keeps only whole seconds."""
    if built and 0 < (wait_s := int(built.timestamp) + 1 - time.time()) <= 1:
        time.sleep(wait_s)
    instance.report_runless_asset_event(result)
