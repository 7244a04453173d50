"""The user's models, seeds and snapshots as assets, and their tests as checks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import dagster as dg
from dagster_dbt import dbt_assets

from dbt_obs_dagster.domain.jobs import SOURCE_FRESHNESS
from dbt_obs_dagster.orchestration.pipelines.asset_events import Keys, Reporter
from dbt_obs_dagster.orchestration.pipelines.dbt_step import CLEANUP, DbtStep
from dbt_obs_dagster.orchestration.pipelines.manifest import manifest_for_dagster
from dbt_obs_dagster.orchestration.pipelines.translator import FRESHNESS_CHECK, Translator
from dbt_obs_dagster.orchestration.runs import job_of
from dbt_obs_dagster.runs.project import Project

_UNIQUE_ID = "dagster_dbt/unique_id"
_OURS = "dbt_obs_deployed"


@dataclass(frozen=True)
class ProjectAssets:
    definition: dg.AssetsDefinition
    keys: Keys
    sources: Mapping[str, dg.AssetSpec]


def project_assets(loaded: Project) -> ProjectAssets:
    settings, manifest = loaded.settings, manifest_for_dagster(loaded.manifest or b"{}")
    translator = Translator(manifest, loaded)
    # dbt has already resolved the deployment's selector. A tag hands the result to dagster-dbt.
    for node_id in filter(
        loaded.cadences.is_ours, loaded.graph.assets if settings.selector else ()
    ):
        manifest["nodes"][node_id]["tags"].append(_OURS)

    # dagster-dbt visits each node's parents by recursion, which a long chain would overflow. It
    # caches what it has visited, so parents are visited first here.
    for node in loaded.graph.in_order:
        if node.is_asset:
            translator.get_asset_spec(manifest, node.node_id, None)

    @dbt_assets(
        manifest=manifest,
        select=f"tag:{_OURS}" if settings.selector else "fqn:*",
        name="dbt_build",
        dagster_dbt_translator=translator,
        required_resource_keys={CLEANUP},
    )
    def dbt_build(context: dg.AssetExecutionContext) -> Iterator[Any]:
        """Runs `dbt build` on exactly the selected assets and their tests."""
        step = DbtStep(context.op_execution_context, settings)
        project = step.project()
        if project.parse_id != loaded.parse_id:
            context.log.warning("The dbt project has changed. Reload the location to see it here.")
        asset_keys, check_keys = context.selected_asset_keys, context.selected_asset_check_keys
        assets = {node for node, key in keys.assets.items() if key in asset_keys}
        checks = {test for test, key in keys.checks.items() if key in check_keys}
        tests_and_functions = project.cadences.tests_and_functions(assets, job_of(context.run))
        # Only a check on a selected asset can have been left out on purpose.
        unticked = {test for test, key in keys.checks.items() if key.asset_key in asset_keys}
        results = step.build(project, assets | checks | (tests_and_functions - unticked))
        yield from Reporter(step, keys, {*asset_keys, *check_keys}).nodes(results)

    keys = Keys(
        translator.keys,
        {(spec.metadata or {})[_UNIQUE_ID]: spec.key for spec in dbt_build.check_specs},
        {
            source: dg.AssetCheckKey(translator.keys[source], FRESHNESS_CHECK)
            for source in loaded.cadences.nodes(SOURCE_FRESHNESS)
        },
    )
    sources = {
        source.node_id: _source_spec(translator, manifest["sources"][source.node_id])
        for source in loaded.cadences.sources()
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
