"""Each table's monitors as one warning check of its asset.

`pipelines` defines the checks, and `record` reports their results. They are in none of our jobs.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.dagster_facts import Facts
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.monitors.rules.options import Options
from dbt_obs_dagster.monitors.rules.results import Check, Result, check_of
from dbt_obs_dagster.monitors.stored import standing_of
from dbt_obs_dagster.orchestration.names import NO_ATTEMPT_TAG
from dbt_obs_dagster.orchestration.runs import step_tags
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile

MONITORS_CHECK = "monitors"
# Each result is a write to Dagster's event log, so one `record` reports only the most pressing.
_MOST_CHANGES = 100
_MOST_REPEATS = 25

KeyPath = tuple[str, ...]


def choose_checked_tables(
    settings: Settings, archive: Archive, graph: Graph, keys: Mapping[str, dg.AssetKey]
) -> dict[str, KeyPath]:
    """Tells `record` which of these tables have a check. A view has no rows of its own."""
    options = Options(settings.monitors)
    paths = {
        node_id: tuple(key.path)
        for node_id, key in keys.items()
        if graph.node(node_id).materialized != "view" and options.of(graph.node(node_id)).enabled
        if settings.table_state.enabled
    }
    _checked(archive, settings).replace(paths)
    return paths


def monitor_checks(
    settings: Settings, paths: Mapping[str, KeyPath]
) -> list[dg.AssetChecksDefinition]:
    if not paths:
        return []
    name = settings.dagster_name(MONITORS_CHECK)
    description = "Warns if the table's volume, freshness, schema or values are unusual."

    @dg.multi_asset_check(
        name=settings.dagster_name("dbt_obs_monitors"),
        specs=[
            dg.AssetCheckSpec(name, asset=dg.AssetKey(path), description=description)
            for path in dict.fromkeys(paths.values())
        ],
        can_subset=True,
        op_tags=step_tags(settings) | {NO_ATTEMPT_TAG: "0"},
    )
    def dbt_obs_monitors(context: dg.AssetCheckExecutionContext) -> Iterator[Any]:
        """Repeats what the monitors last found. It does not query the warehouse."""
        selected = {tuple(key.asset_key.path) for key in context.selected_asset_check_keys}
        for path, check in _checks(settings, Archive(settings), paths).items():
            if path in selected:
                yield dg.AssetCheckResult(**_fields(path, name, check))

    return [dbt_obs_monitors]


def report_monitor_checks(
    settings: Settings, archive: Archive, instance: dg.DagsterInstance
) -> None:
    """Reports the checks whose outcome is new, and then those that were reported longest ago."""
    for own in settings.projects:
        if not (paths := _checked(archive, own).read()):
            continue
        facts = Facts(archive, "monitors_reported", own.project_name, tuple[bool, float])
        checks = {"/".join(p): (p, c) for p, c in _checks(own, archive, paths).items()}
        reported = {key: last for key, last in facts.read().items() if key in checks}
        changes, repeats = [], []
        for key, (_, check) in checks.items():
            passed, at = reported.get(key, (True, 0))
            if passed != check.passed:
                changes.append(key)
            elif at < check.measured_at.timestamp():
                repeats.append((check.passed, at, key))
        for key in changes[:_MOST_CHANGES] + [key for *_, key in sorted(repeats)[:_MOST_REPEATS]]:
            path, check = checks[key]
            fields = _fields(path, own.dagster_name(MONITORS_CHECK), check)
            instance.report_runless_asset_event(dg.AssetCheckEvaluation(**fields))
            reported[key] = check.passed, check.measured_at.timestamp()
        facts.replace(reported)


def _checked(archive: Archive, settings: Settings) -> Facts[KeyPath]:
    """The asset key of each table that has a check, by node id."""
    return Facts(archive, "monitored", settings.project_name, KeyPath)


def _checks(
    settings: Settings, archive: Archive, paths: Mapping[str, KeyPath]
) -> dict[KeyPath, Check]:
    profile = Profile.of(settings)
    standing = standing_of(archive, (profile.project_name, profile.target_name))
    # Several sources can be one asset.
    results: dict[KeyPath, list[Result]] = defaultdict(list)
    for node_id, path in paths.items():
        results[path] += standing.results.get(node_id, ())
    return {path: check for path, own in results.items() if (check := check_of(own))}


def _fields(path: KeyPath, name: str, check: Check) -> dict[str, Any]:
    return {
        "asset_key": dg.AssetKey(path),
        "check_name": name,
        "passed": check.passed,
        "severity": dg.AssetCheckSeverity.WARN,
        "description": check.description,
        "metadata": check.metadata,
    }
