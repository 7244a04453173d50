"""Corrects which assets Dagster shows as failed.

Dagster shows an asset as failed if the last run that planned it failed without materializing it. So
a model or test that dbt only skipped would look failed, and a model that failed under a job that
plans no assets, such as `manual`, would look fine. Dagster's public API can plan assets only by a
run, so a run that builds nothing follows for each of the two.
"""

from collections.abc import Iterator, Mapping, Sequence, Set

import dagster as dg

from dbt_obs_dagster.domain.records import NodeResult
from dbt_obs_dagster.orchestration.names import QUIET_CONSOLE, SHOWS_TAG

_FAILED = "dbt_obs_show_failed"
_BLOCKED = "dbt_obs_show_blocked"


def show_failed(context: dg.OpExecutionContext, errors: Mapping[dg.AssetKey, str]) -> None:
    if errors:
        _run(
            context,
            _FAILED,
            [_assets(context.run_id, "failed", {k: ("failed", e) for k, e in errors.items()})],
        )


def show_blocked(
    context: dg.OpExecutionContext,
    assets: Mapping[dg.AssetKey, NodeResult],
    checks: Set[dg.AssetCheckKey],
) -> None:
    blocked = "blocked", "It was not built, because of a failure elsewhere."
    reasons = {k: (r.status, r.message or "") if r.kept_by else blocked for k, r in assets.items()}
    definitions = [_assets(context.run_id, "blocked", reasons)] if assets else []
    if checks:
        specs = [dg.AssetCheckSpec(key.name, asset=key.asset_key) for key in checks]

        @dg.multi_asset_check(specs=specs, can_subset=True)
        def skipped_checks() -> Iterator[dg.AssetCheckResult]:
            yield from ()

        definitions.append(skipped_checks)
    if definitions:
        _run(context, _BLOCKED, definitions)


def _assets(
    run_id: str, kind: str, messages: Mapping[dg.AssetKey, tuple[str, str]]
) -> dg.AssetsDefinition:
    """`messages` has each asset's status and the reason for it."""
    specs = [dg.AssetSpec(key, skippable=True) for key in messages]

    @dg.multi_asset(name=f"{kind}_assets", specs=specs)
    def show() -> Iterator[dg.AssetObservation]:
        link = dg.MetadataValue.dagster_run(run_id)
        for key, (status, message) in messages.items():
            yield dg.AssetObservation(
                key, metadata={"status": status, "message": message, "run": link}
            )
        if kind == "failed":
            errors = "\n".join(message for _, message in messages.values())
            raise dg.Failure(f"In run {run_id[:8]}: {errors}", allow_retries=False)

    return show


def _run(context: dg.OpExecutionContext, name: str, assets: Sequence[dg.AssetsDefinition]) -> None:
    try:
        selection = dg.AssetSelection.all() | dg.AssetSelection.all_asset_checks()
        definitions = dg.Definitions(assets, jobs=[dg.define_asset_job(name, selection)])
        definitions.resolve_job_def(name).execute_in_process(
            QUIET_CONSOLE,
            instance=context.instance,
            raise_on_error=False,
            tags={SHOWS_TAG: context.run_id, "dagster/max_retries": "0"},
        )
    except Exception as error:
        context.log.warning(f"The assets' states could not be corrected: {error}")
