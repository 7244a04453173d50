"""The user's models, seeds and snapshots as assets, and their tests as checks."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any

import dagster as dg
import msgspec
from dagster_dbt import dbt_assets

from dbt_obs_dagster.domain.cadences import ALL, CADENCES
from dbt_obs_dagster.domain.records import NodeResult
from dbt_obs_dagster.orchestration.pipelines.dbt_step import CLEANUP, DbtStep
from dbt_obs_dagster.orchestration.pipelines.translator import Translator
from dbt_obs_dagster.orchestration.runs import job_of
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.workflows.project import Project

_UNIQUE_ID = "dagster_dbt/unique_id"


@dataclass(frozen=True)
class Keys:
    """Dagster's names for dbt's nodes, as of the location's last load."""

    assets: Mapping[str, dg.AssetKey]
    checks: Mapping[str, dg.AssetCheckKey]

    def checks_with(
        self, project: Project, assets: Set[str], whole: Set[str] = frozenset()
    ) -> set[dg.AssetCheckKey]:
        companions = project.cadences.companions(assets, whole)
        return {self.checks[test] for test in companions if test in self.checks}


@dataclass(frozen=True)
class ProjectAssets:
    definition: dg.AssetsDefinition
    keys: Keys
    sources: Mapping[str, dg.AssetSpec]


def whole_cadences(job: str) -> frozenset[str]:
    return frozenset(CADENCES if job == ALL else {job})


def project_assets(settings: Settings, loaded: Project) -> ProjectAssets:
    manifest = msgspec.json.decode(loaded.manifest or b"{}")
    translator = Translator(manifest, loaded.graph, list(settings.domains))

    @dbt_assets(
        manifest=manifest,
        name="dbt_build",
        dagster_dbt_translator=translator,
        required_resource_keys={CLEANUP},
    )
    def dbt_build(context: dg.AssetExecutionContext) -> Iterator[Any]:
        """Runs `dbt build` on exactly the selected assets and their tests."""
        step = DbtStep(context.op_execution_context, settings)
        project = step.project()
        if project.manifest_id != loaded.manifest_id:
            context.log.warning("The dbt project has changed. Reload the location to see it here.")
        asset_keys, check_keys = context.selected_asset_keys, context.selected_asset_check_keys
        assets = {node for node, key in keys.assets.items() if key in asset_keys}
        checks = {test for test, key in keys.checks.items() if key in check_keys}
        companions = project.cadences.companions(assets, whole_cadences(job_of(context.run)))
        # Only a check on a selected asset can have been left out on purpose.
        unticked = {test for test, key in keys.checks.items() if key.asset_key in asset_keys}
        for result in step.build(project, assets | checks | (companions - unticked)):
            metadata = result_metadata(result, step)
            if result.node_id in assets and result.outcome == "success":
                yield dg.MaterializeResult(asset_key=keys.assets[result.node_id], metadata=metadata)
            elif result.node_id in keys.checks:
                key = keys.checks[result.node_id]
                yield from check_events(key, result, metadata, selected=key in check_keys)

    keys = Keys(
        translator.keys,
        {(spec.metadata or {})[_UNIQUE_ID]: spec.key for spec in dbt_build.check_specs},
    )
    sources = {
        source.node_id: _source_spec(translator, manifest["sources"][source.node_id])
        for source in loaded.graph.sources
    }
    return ProjectAssets(dbt_build, keys, sources)


def _source_spec(translator: Translator, source: Mapping[str, Any]) -> dg.AssetSpec:
    return dg.AssetSpec(
        translator.get_asset_key(source),
        description=translator.get_description(source),
        group_name=translator.get_group_name(source),
        owners=translator.get_owners(source),
        tags=translator.get_tags(source),
        metadata=translator.get_metadata(source),
    )


def result_metadata(result: NodeResult, step: DbtStep) -> dict[str, Any]:
    """With dagster-dbt's names, where it has one."""
    metadata = {
        "unique_id": result.node_id,
        "attempt_id": step.attempt and step.attempt.attempt_id,
        "status": result.status,
        "message": result.message,
        "Execution Duration": result.duration_s,
        "rows_affected": result.rows_affected,
        "dagster_dbt/failed_row_count": result.failures,
    }
    return {name: value for name, value in metadata.items() if value is not None}


def check_events(
    key: dg.AssetCheckKey, result: NodeResult, metadata: Mapping[str, Any], *, selected: bool
) -> Iterator[dg.AssetCheckResult | dg.AssetCheckEvaluation]:
    """A step may give a result only for its own checks, but an evaluation for any."""
    if result.outcome in ("success", "warning", "failure"):
        warns = result.outcome == "warning"
        yield (dg.AssetCheckResult if selected else dg.AssetCheckEvaluation)(
            asset_key=key.asset_key,
            check_name=key.name,
            passed=result.outcome == "success",
            severity=dg.AssetCheckSeverity.WARN if warns else dg.AssetCheckSeverity.ERROR,
            metadata=metadata,
        )
