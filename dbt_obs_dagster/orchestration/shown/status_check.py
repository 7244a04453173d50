"""The check that says of an asset what `dbt-obs why` says of its node.

`pipelines` defines the checks, and the observer reports their results. They are in none of our
jobs. The monitors are a part of this check and not one of their own, because Dagster counts a
check that has no verdict yet among those that did not pass.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.dagster_facts import KeyPath, checked_assets, shown_assets
from dbt_obs_dagster.orchestration.names import NO_ATTEMPT_TAG, STATUS_CHECK
from dbt_obs_dagster.orchestration.runs import step_tags
from dbt_obs_dagster.orchestration.shown.verdicts import Verdicts
from dbt_obs_dagster.settings import Settings

_DESCRIPTION = (
    "Passes while `dbt-obs why` knows of no problem with this asset, and its monitors of no "
    "anomaly. It says when the asset is blocked, held, rejected or rolled back."
)


def choose_checked_assets(
    settings: Settings,
    archive: Archive,
    keys: Mapping[str, dg.AssetKey],
    *,
    is_code_location: bool,
) -> dict[str, KeyPath]:
    """Tells the observer, which has no definitions to ask, that these nodes have the check.

    A command has no translator, so it only adds the nodes that no code location has shown yet.
    """
    paths = {node_id: tuple(key.path) for node_id, key in keys.items()}
    checked = checked_assets(archive, settings.project_name)
    if is_code_location:
        checked.replace(paths)
    else:
        shown, known = shown_assets(archive, settings.project_name).read(), checked.read()
        checked.add({i: path for i, path in paths.items() - known.items() if i not in shown})
    return paths


def status_checks(
    settings: Settings, paths: Mapping[str, KeyPath]
) -> list[dg.AssetChecksDefinition]:
    if not paths:
        return []
    name = settings.dagster_name(STATUS_CHECK)

    @dg.multi_asset_check(
        name=name,
        specs=[
            dg.AssetCheckSpec(name, asset=dg.AssetKey(path), description=_DESCRIPTION)
            for path in dict.fromkeys(paths.values())
        ],
        can_subset=True,
        op_tags=step_tags(settings) | {NO_ATTEMPT_TAG: "0"},
    )
    def dbt_obs_status(context: dg.AssetCheckExecutionContext) -> Iterator[Any]:
        """Repeats what is recorded. It does not query the warehouse."""
        selected = {tuple(key.asset_key.path) for key in context.selected_asset_check_keys}
        verdicts = Verdicts(settings, Archive(settings))
        chosen = {node_id: path for node_id, path in paths.items() if path in selected}
        for verdict in verdicts.of(settings, chosen):
            if verdict.is_known:
                yield dg.AssetCheckResult(**verdicts.check_fields(verdict))

    return [dbt_obs_status]
