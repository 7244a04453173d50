"""Every data test as an asset check, and every source's freshness too."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import dagster as dg
from dagster_dbt import DagsterDbtTranslator

from dbt_obs_dagster.domain.jobs import SOURCE_FRESHNESS
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.orchestration.names import STATUS_CHECK
from dbt_obs_dagster.orchestration.pipelines.specs.translator import identifier
from dbt_obs_dagster.runs.project import Project
from dbt_obs_dagster.warehouses.session import SCHEMA

FRESHNESS_CHECK = "freshness"
_UNIQUE_ID = "dagster_dbt/unique_id"


def check_specs(
    project: Project,
    manifest: Mapping[str, Any],
    translator: DagsterDbtTranslator,
    spec_of: Callable[[str], dg.AssetSpec],
    keys: Mapping[str, dg.AssetKey],
) -> dict[str, dg.AssetCheckSpec]:
    """Returns the checks by test. `spec_of` gives the translator's own spec of a table."""
    graph, found = project.graph, dict[str, dg.AssetCheckSpec]()
    taken: set[str] = set()
    tests = (node for node in graph.nodes.values() if node.resource_type == "test")
    for test in tests if translator.settings.enable_asset_checks else ():
        tables = [i for i in test.parents if i in keys]
        if test.node_id in project.policy.built_elsewhere or not _is_deployed(project, test):
            continue
        offers = (
            (i, translator.get_asset_check_spec(spec_of(i), manifest, test.node_id, None))
            for i in tables
        )
        table, spec = next(((i, offer) for i, offer in offers if offer), (None, None))
        if table is None or spec is None:
            # The translator has declined a test that it could have placed.
            if len(test.declared_on) == 1 and test.declared_on[0] in keys:
                continue
            table = _nearest_table(project, test, keys)
            spec = dg.AssetCheckSpec(test.name, asset="any", metadata={_UNIQUE_ID: test.node_id})
        elif table not in graph.last_parents(test) and not _states_its_asset(manifest, test):
            table = _nearest_table(project, test, keys)
        asset = keys[table] if table else dg.AssetKey([SCHEMA, f"{graph.project_name}_project"])
        name = identifier(spec.name)
        name = f"{name}_test" if name in (FRESHNESS_CHECK, STATUS_CHECK) else name
        # Several projects can test the same table of another's, under the same name.
        name = project.settings.dagster_name(name) if table in project.borders else name
        if f"{asset.to_python_identifier()}_{name}" in taken:
            name = identifier(test.node_id)
        taken.add(f"{asset.to_python_identifier()}_{name}")
        found[test.node_id] = dg.AssetCheckSpec(
            name,
            asset=asset,
            description=spec.description or test.description,
            additional_deps={keys[i] for i in tables} - {asset},
            blocking=spec.blocking,
            metadata=spec.metadata,
            automation_condition=spec.automation_condition,
        )
    return found


def _states_its_asset(manifest: Mapping[str, Any], test: Node) -> bool:
    return "ref" in manifest["nodes"][test.node_id]["meta"].get("dagster", {})


def _is_deployed(project: Project, test: Node) -> bool:
    hosts = project.cadences.placement(test).hosts
    return any(map(project.cadences.is_ours, hosts or [test.node_id]))


def _nearest_table(project: Project, test: Node, keys: Mapping[str, dg.AssetKey]) -> str | None:
    """For a test of several tables or of an ephemeral model: an asset that it runs with."""
    hosts = project.cadences.placement(test).hosts
    last = project.graph.last_parents(test)
    candidates = [
        *(i for i in last if i in hosts),
        *(i for i in last if i in keys),
        *sorted(hosts),
        *sorted(project.graph.ancestors(test.node_id) & keys.keys()),
    ]
    return next(iter(candidates), None)


def freshness_keys(
    project: Project, keys: Mapping[str, dg.AssetKey]
) -> dict[str, dg.AssetCheckKey]:
    sources = sorted(project.cadences.nodes(SOURCE_FRESHNESS))
    sharing = Counter(keys[source] for source in sources)
    return {
        source: dg.AssetCheckKey(
            keys[source],
            # An asset that several sources or projects stand for has a check for each.
            identifier(f"{FRESHNESS_CHECK}_of_{source.partition('.')[2]}")
            if source in project.borders or sharing[keys[source]] > 1
            else FRESHNESS_CHECK,
        )
        for source in sources
    }
