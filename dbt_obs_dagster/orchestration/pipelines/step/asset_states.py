"""Corrects which assets Dagster shows as failed.

Dagster shows an asset as failed if the last run that planned it failed without materializing it. So
a model that dbt only skipped would look failed, and one that failed under a job that plans no
assets, such as `manual`, would look fine. Dagster's public API can plan assets only by a run, so a
run that builds nothing follows for each of the two.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

from dbt_obs_dagster.orchestration.names import QUIET_CONSOLE, SHOWS_TAG

_FAILED = "dbt_obs_show_failed"
_BLOCKED = "dbt_obs_show_blocked"


def show_failed(context: dg.OpExecutionContext, errors: Mapping[dg.AssetKey, str]) -> None:
    _run(context, _FAILED, errors)


def show_blocked(context: dg.OpExecutionContext, reasons: Mapping[dg.AssetKey, str]) -> None:
    _run(context, _BLOCKED, reasons)


def _run(context: dg.OpExecutionContext, name: str, messages: Mapping[dg.AssetKey, str]) -> None:
    if not messages:
        return
    run_id = context.run_id

    @dg.multi_asset(
        name=f"{name}_assets", specs=[dg.AssetSpec(key, skippable=True) for key in messages]
    )
    def show() -> Iterator[dg.AssetObservation]:
        status = "failed" if name == _FAILED else "blocked"
        for key, message in messages.items():
            facts: dict[str, Any] = {
                "status": status,
                "message": message,
                "run": dg.MetadataValue.dagster_run(run_id),
            }
            yield dg.AssetObservation(key, metadata=facts)
        if name == _FAILED:
            errors = "\n".join(messages.values())
            raise dg.Failure(f"In run {run_id[:8]}: {errors}", allow_retries=False)

    try:
        job = dg.Definitions([show], jobs=[dg.define_asset_job(name)]).resolve_job_def(name)
        job.execute_in_process(
            QUIET_CONSOLE,
            instance=context.instance,
            raise_on_error=False,
            tags={SHOWS_TAG: run_id, "dagster/max_retries": "0"},
        )
    except Exception as error:
        context.log.warning(f"The assets' states could not be corrected: {error}")
