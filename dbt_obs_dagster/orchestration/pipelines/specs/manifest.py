"""Cleans up dbt's manifest for dagster-dbt, which relies on things that dbt never checks."""

from typing import Any

import msgspec

Json = dict[str, Any]

_SECTIONS = (
    "nodes",
    "sources",
    "exposures",
    "metrics",
    "semantic_models",
    "saved_queries",
    "unit_tests",
    "functions",
)


def manifest_for_dagster(stored: bytes) -> Json:
    manifest: Json = msgspec.json.decode(stored)
    entries = {i: entry for name in _SECTIONS for i, entry in (manifest.get(name) or {}).items()}
    # A package's test can stay attached to a model that the project has disabled and replaced.
    for entry in entries.values():
        depends_on = entry.get("depends_on") or {}
        if "nodes" in depends_on:
            depends_on["nodes"] = [i for i in depends_on["nodes"] if i in entries]
        if entry.get("attached_node") and entry["attached_node"] not in entries:
            entry["attached_node"] = None
        for holder in (entry, entry.get("config") or {}):
            holder["meta"] = _usable_meta(holder.get("meta") or {})
    for name in ("parent_map", "child_map"):
        links = (manifest.get(name) or {}).items()
        manifest[name] = {
            i: [j for j in others if j in entries] for i, others in links if i in entries
        }
    return manifest


def _usable_meta(meta: Json) -> Json:
    """Drops the values that dagster-dbt would fail on. dbt accepts anything in `meta`."""
    given = meta.get("dagster")
    dagster = dict(given) if isinstance(given, dict) else {}
    for key in ("asset_key", "owners"):
        value = dagster.pop(key, None)
        words = value if isinstance(value, list) else [value]
        if words and all(isinstance(word, str | int) and word != "" for word in words):
            dagster[key] = list(map(str, words))
    if not (isinstance(ref := dagster.get("ref"), dict) and "name" in ref):
        dagster.pop("ref", None)
    if not isinstance(dagster.get("auto_materialize_policy"), dict):
        dagster.pop("auto_materialize_policy", None)
    if not isinstance(dagster.get("code_version"), str):
        dagster.pop("code_version", None)
    usable = meta | {"dagster": dagster}
    if not isinstance(usable.get("description"), str):
        usable.pop("description", None)
    return usable if meta else meta
