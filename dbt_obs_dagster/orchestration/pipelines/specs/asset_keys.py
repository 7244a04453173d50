"""The asset key of every model, seed, snapshot and source, in all of a deployment's projects."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg
from dagster_dbt import DagsterDbtTranslator

from dbt_obs_dagster.orchestration.pipelines.specs.translator import identifier
from dbt_obs_dagster.runs.project import Project

KeysByNode = dict[str, dg.AssetKey]


def asset_keys(
    projects: Sequence[Project], manifests: Sequence[Mapping[str, Any]]
) -> list[KeysByNode]:
    """Returns each project's keys. A table that crosses a border has its builder's key in both."""
    claims = defaultdict(list)
    for project, manifest in zip(projects, manifests, strict=True):
        for node_id, node in (manifest.get("nodes", {}) | manifest.get("sources", {})).items():
            is_table = node_id in project.graph.assets or node["resource_type"] == "source"
            if is_table and node_id not in project.borders:
                key = _wanted_key(project, node)
                claims[key.to_python_identifier()].append((project, node_id, key))
    keys: dict[str | None, KeysByNode] = {p.settings.project_name: {} for p in projects}
    for sharing in claims.values():
        # An asset keeps its key when only a source wants it too. Other nodes that would share a
        # key are keyed by their ids.
        assets = [node_id for project, node_id, _ in sharing if node_id in project.graph.assets]
        for number, (project, node_id, key) in enumerate(sorted(sharing, key=lambda c: c[1])):
            if len(sharing) > 1 and assets != [node_id]:
                path = [identifier(part) for part in node_id.split(".")]
                key = _prefixed(project, [*path, *([] if node_id.isascii() else [str(number)])])
            keys[project.settings.project_name][node_id] = key
    for project in projects:
        keys[project.settings.project_name] |= {
            node_id: keys[border.project][border.node_id]
            for node_id, border in project.borders.items()
        }
    return [keys[project.settings.project_name] for project in projects]


def _wanted_key(project: Project, node: Mapping[str, Any]) -> dg.AssetKey:
    stock = DagsterDbtTranslator().get_asset_key(node)
    path = [re.sub(r"[^A-Za-z0-9_-]", "_", part) for part in stock.path]
    # A key that the project states is meant to match some other asset's, so it stays as it is.
    metas = (node.get("meta") or {}, (node.get("config") or {}).get("meta") or {})
    is_stated = any("asset_key" in meta.get("dagster", {}) for meta in metas)
    return dg.AssetKey(path) if is_stated else _prefixed(project, path)


def _prefixed(project: Project, path: list[str]) -> dg.AssetKey:
    return dg.AssetKey([*filter(None, [project.settings.project_name]), *path])
