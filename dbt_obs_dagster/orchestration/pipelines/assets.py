"""The user's models, seeds and snapshots as assets, and their tests as checks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import dagster as dg
from dagster_dbt import dbt_assets

from dbt_obs_dagster.domain.jobs import SOURCE_FRESHNESS
from dbt_obs_dagster.orchestration.pipelines.specs.manifest import drop_test
from dbt_obs_dagster.orchestration.pipelines.specs.translator import Translator
from dbt_obs_dagster.orchestration.pipelines.step.asset_events import Keys, Reporter
from dbt_obs_dagster.orchestration.pipelines.step.dbt_step import CLEANUP, DbtStep
from dbt_obs_dagster.orchestration.runs import job_of
from dbt_obs_dagster.runs.project import Project

_UNIQUE_ID = "dagster_dbt/unique_id"
_OURS = "dbt_obs_deployed"


@dataclass(frozen=True)
class ProjectAssets:
    definition: dg.AssetsDefinition
    keys: Keys
    sources: Mapping[str, dg.AssetSpec]


def project_assets(
    loaded: Project, manifest: Mapping[str, Any], asset_keys: Mapping[str, dg.AssetKey]
) -> ProjectAssets:
    settings, translator = loaded.settings, Translator(loaded, asset_keys)
    # dbt has already resolved the deployment's selector, and we the borders to other projects. A
    # tag hands the result to dagster-dbt.
    is_narrowed = bool(settings.selector or loaded.policy.built_elsewhere)
    for node_id in loaded.deployed_assets if is_narrowed else ():
        manifest["nodes"][node_id]["tags"].append(_OURS)
    for node_id in loaded.policy.built_elsewhere:
        if loaded.graph.node(node_id).is_test:
            drop_test(manifest, node_id)

    # dagster-dbt visits each node's parents by recursion, which a long chain would overflow. It
    # caches what it has visited, so parents are visited first here.
    for node in loaded.graph.in_order:
        if node.is_asset:
            translator.get_asset_spec(manifest, node.node_id, None)

    @dbt_assets(
        manifest=manifest,
        select=f"tag:{_OURS}" if is_narrowed else "fqn:*",
        name=settings.dagster_name("dbt_build"),
        dagster_dbt_translator=translator,
        required_resource_keys={CLEANUP},
    )
    def dbt_build(context: dg.AssetExecutionContext) -> Iterator[Any]:
        """Runs `dbt build` on exactly the selected assets and their tests."""
        step = DbtStep(context.op_execution_context, settings)
        project = step.project()
        if project.parse_id != loaded.parse_id:
            context.log.warning("The dbt project has changed. Reload the location to see it here.")
        selected, check_keys = context.selected_asset_keys, context.selected_asset_check_keys
        assets = {node for node in loaded.deployed_assets if keys.assets[node] in selected}
        checks = {test for test, key in keys.checks.items() if key in check_keys}
        tests_and_functions = project.cadences.tests_and_functions(assets, job_of(context.run))
        # Only a check on a selected asset can have been left out on purpose.
        unticked = {test for test, key in keys.checks.items() if key.asset_key in selected}
        results = step.build(project, assets | checks | (tests_and_functions - unticked))
        yield from Reporter(step, keys, {*selected, *check_keys}).nodes(results)

    keys = Keys(
        translator.keys,
        {(spec.metadata or {})[_UNIQUE_ID]: spec.key for spec in dbt_build.check_specs},
        {
            source: translator.freshness_check(source)
            for source in loaded.cadences.nodes(SOURCE_FRESHNESS)
        },
    )
    sources = {
        source.node_id: _source_spec(translator, manifest["sources"][source.node_id])
        for source in loaded.cadences.sources()
        if source.node_id not in loaded.borders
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
