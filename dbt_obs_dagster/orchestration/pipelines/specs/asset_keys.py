"""The asset key of every model, seed, snapshot and source, in all of a deployment's projects."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import dagster as dg
from dagster_dbt import DagsterDbtTranslator

from dbt_obs_dagster.orchestration.pipelines.specs.translator import identifier
from dbt_obs_dagster.runs.project import Project

KeysByNode = dict[str, dg.AssetKey]


class _Claim(NamedTuple):
    project: Project
    node_id: str
    key: dg.AssetKey
    # Whether the project or a translator chose the key, so that it matches some other asset's.
    is_chosen: bool


def asset_keys(
    projects: Sequence[Project],
    manifests: Sequence[Mapping[str, Any]],
    translated: Sequence[KeysByNode],
) -> list[KeysByNode]:
    """Returns each project's keys. A table that crosses a border has its builder's key in both.

    `translated` are the keys that the team's translator gives, if it has one.
    """
    claims = defaultdict(list)
    for project, manifest, theirs in zip(projects, manifests, translated, strict=True):
        for node_id, node in (manifest.get("nodes", {}) | manifest.get("sources", {})).items():
            is_table = node_id in project.graph.assets or node["resource_type"] == "source"
            if is_table and node_id not in project.borders:
                claim = _claim(project, node, theirs.get(node_id))
                claims[claim.key.to_python_identifier()].append(claim)
    keys: dict[str | None, KeysByNode] = {p.settings.project_name: {} for p in projects}
    for sharing in claims.values():
        assets = [claim for claim in sharing if claim.node_id in claim.project.graph.assets]
        for number, claim in enumerate(sorted(sharing, key=lambda claim: claim.node_id)):
            key = claim.key
            if len(sharing) > 1 and not _keeps_its_key(claim, assets):
                path = [identifier(part) for part in claim.node_id.split(".")]
                path += [] if claim.node_id.isascii() else [str(number)]
                key = _prefixed(claim.project, path)
            keys[claim.project.settings.project_name][claim.node_id] = key
    for project in projects:
        keys[project.settings.project_name] |= {
            node_id: keys[border.project][border.node_id]
            for node_id, border in project.borders.items()
        }
    return [keys[project.settings.project_name] for project in projects]


def _keeps_its_key(claim: _Claim, assets: Sequence[_Claim]) -> bool:
    """One model can have a key that others want. So can any sources that one asset loads."""
    if claim.node_id in claim.project.graph.assets:
        return len(assets) == 1
    return claim.is_chosen and all(asset.project is not claim.project for asset in assets)


def _claim(project: Project, node: Mapping[str, Any], theirs: dg.AssetKey | None) -> _Claim:
    stock = DagsterDbtTranslator().get_asset_key(node)
    metas = (node.get("meta") or {}, (node.get("config") or {}).get("meta") or {})
    is_stated = any("asset_key" in meta.get("dagster", {}) for meta in metas)
    is_chosen = is_stated or theirs not in (None, stock)
    if theirs and (node["resource_type"] == "source" or _can_name_an_output(theirs)):
        path = list(theirs.path)
    else:
        path = [re.sub(r"[^A-Za-z0-9_-]", "_", part) for part in (theirs or stock).path]
    key = dg.AssetKey(path) if is_chosen else _prefixed(project, path)
    return _Claim(project, node["unique_id"], key, is_chosen)


def _can_name_an_output(key: dg.AssetKey) -> bool:
    return (name := key.to_python_identifier()) == identifier(name)


def _prefixed(project: Project, path: list[str]) -> dg.AssetKey:
    return dg.AssetKey([*filter(None, [project.settings.project_name]), *path])
