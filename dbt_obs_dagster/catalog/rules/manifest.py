"""Cleans the manifest for OpenMetadata, which rejects the whole file if it rejects one node."""

import re
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any

from dbt_obs_dagster.catalog.rules.latest import Latest
from dbt_obs_dagster.catalog.rules.results import stamp
from dbt_obs_dagster.domain.project.graph import Graph, Node

Json = dict[str, Any]

_NODE_TYPES = ("model", "seed", "snapshot", "test")
# Under our workflow OpenMetadata reads none of these sections, but some of what dbt writes in them
# fails its parser.
_EMPTIED = ("macros", "docs", "disabled", "metrics", "semantic_models", "saved_queries")
_REQUIRED_IN_V12 = ("sources", "exposures", "groups", "group_map", "selectors", "unit_tests")
# The config keys that OpenMetadata reads or requires. The others are dropped, because newer dbt
# releases keep adding values to them.
_CONFIG_KEYS = frozenset(
    """check_cols enabled error_if group materialized meta severity strategy tags target_database
    target_schema unique_key updated_at warn_if where""".split()  # noqa: SIM905
)
_CONSTRAINTS = ("check", "not_null", "unique", "primary_key", "foreign_key", "custom")
# In OpenMetadata a dot garbles a tag's name, and a quote loses every tag of the project.
_NOT_IN_A_TAG = re.compile(r'::|[.">\x00-\x1f]')
_TAG_LENGTH = 256


def clean_manifest(
    document: Json,
    graph: Graph,
    latest: Latest,
    at: datetime,
    domain_of: Callable[[str], str | None],
) -> Json:
    """Changes the document in place. `domain_of` gives OpenMetadata's name for a node's domain."""
    schema = re.search(r"/v(\d+)", document["metadata"]["dbt_schema_version"])
    version = int(schema[1]) if schema else 12
    document["metadata"]["generated_at"] = stamp(at)
    document |= {name: {} for name in _EMPTIED if name in document or version >= 12}
    document |= {name: document.get(name) or {} for name in _REQUIRED_IN_V12 if version >= 12}
    document["nodes"] = {
        node_id: entry
        for node_id, entry in document["nodes"].items()
        if graph.node(node_id).resource_type in _NODE_TYPES
    }
    tables = document["nodes"] | (document.get("sources") or {})
    entries = tables | (document.get("exposures") or {})
    _link(document, entries, graph)

    for node_id, entry in tables.items():
        node = graph.node(node_id)
        _describe(entry, node, domain_of(node_id))
        if kept_back := latest.kept_back.get(node_id):
            entry["meta"]["dbt_obs_status"] = kept_back
        relation = latest.relations.get(node_id)
        _clean_columns(entry, relation.value if relation else {})
        # Before dbt 1.4 only a compiled node may have this key, and it has to say that it is one.
        if version < 8 and "relation_name" in entry and not node.is_source:
            entry["compiled"] = True
        if (sql := latest.compiled_sql.get(node_id)) and node.resource_type != "seed":
            entry |= {
                "compiled": True,
                "compiled_code" if version >= 7 else "compiled_sql": sql.value,
            }
    return document


def _link(document: Json, entries: Json, graph: Graph) -> None:
    """Rebuilds the lineage among the remaining entries, without the nulls that dbt can write."""
    parents = {i: [p for p in graph.node(i).parents if p in entries] for i in entries}
    document["parent_map"] = parents
    document["child_map"] = {
        i: [child.node_id for child in graph.children(i) if child.node_id in entries]
        for i in entries
    }
    for node_id, entry in entries.items():
        if depends_on := entry.get("depends_on"):
            entry["depends_on"] = {"macros": []}
            # A seed's `depends_on` has no `nodes` key, and must not be given one.
            if "nodes" in depends_on:
                entry["depends_on"]["nodes"] = parents[node_id]


def _describe(entry: Json, node: Node, domain: str | None) -> None:
    """Puts `meta` and `tags` on the node itself, and drops the config that is not needed.

    OpenMetadata does not look for them in the node's config, its source or its group.
    """
    config = entry.get("config") or {}
    meta = _merged_meta(entry.get("source_meta"), entry.get("meta"), config.get("meta"))
    if not node.is_test:
        owners = [owner.removeprefix("@") for owner in node.owners]
        ours = {"owner": owners[0] if len(owners) == 1 else owners, "domain": domain}
        if found := {key: value for key, value in ours.items() if value}:
            meta["openmetadata"] = found | meta.get("openmetadata", {})
    entry |= {"meta": meta, "tags": _tags(node.tags)}
    entry["config"] = {key: value for key, value in config.items() if key in _CONFIG_KEYS}


def _clean_columns(entry: Json, relation: Json) -> None:
    # OpenMetadata finds a catalog column by its exact name, and Snowflake's are in upper case.
    types = {name.lower(): c.get("type") for name, c in (relation.get("columns") or {}).items()}
    columns = entry.get("columns")
    entry["columns"] = {}
    for name, column in columns.items() if isinstance(columns, dict) else ():
        config = column.get("config") or {}
        entry["columns"][name] = cleaned = {
            "name": column.get("name") or name,
            "description": column.get("description") or "",
            "data_type": column.get("data_type") or types.get(name.lower()),
            "meta": _merged_meta(column.get("meta"), config.get("meta")),
            "tags": _tags([*_listed(column.get("tags")), *_listed(config.get("tags"))]),
        }
        if known := [c for c in column.get("constraints") or () if c.get("type") in _CONSTRAINTS]:
            cleaned["constraints"] = known


def _merged_meta(*layers: object) -> Json:
    """Merges layers of `meta`, and corrects the types of the values under `openmetadata`.

    One value of the wrong type there would make OpenMetadata ignore the others.
    """
    meta: Json = {}
    for layer in layers:
        meta |= layer if isinstance(layer, dict) else {}
    given = meta.pop("openmetadata", None)
    theirs = {k: v for k, v in given.items() if v} if isinstance(given, dict) else {}
    for key, value in list(theirs.items()):
        if key in ("glossary", "tags"):
            theirs[key] = [str(item) for item in _listed(value) if item]
        elif key in ("tier", "domain"):
            theirs[key] = str(_listed(value)[0])
        elif key == "customProperties" and not isinstance(value, dict):
            del theirs[key]
    return meta | ({"openmetadata": theirs} if theirs else {})


def _tags(tags: Iterable[object]) -> list[str]:
    names = (_NOT_IN_A_TAG.sub("_", str(tag).strip())[:_TAG_LENGTH] for tag in tags if tag)
    return list(dict.fromkeys(filter(None, names)))


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]
