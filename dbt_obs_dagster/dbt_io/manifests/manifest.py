"""Reads manifest.json into a graph, and separates the project in it from the run."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct

from dbt_obs_dagster.dbt_io.results import Criteria
from dbt_obs_dagster.domain.dbt_versions import reads_on_error
from dbt_obs_dagster.domain.project.graph import Column, Graph, Node

# The fields that one invocation adds to a manifest. With them removed, an unchanged project always
# has the same bytes.
_RUN_METADATA = (
    "generated_at",
    "invocation_id",
    "invocation_started_at",
    "run_started_at",
    "env",
    "user_id",
)
_RUN_FIELDS = (
    "index",
    "compiled",
    "compiled_path",
    "build_path",
    "extra_ctes",
    "extra_ctes_injected",
)
_COMPILED_SQL = ("compiled_code", "compiled_sql")


class _Config(Struct):
    enabled: Any = True
    materialized: str | None = None
    incremental_strategy: Any = None
    full_refresh: Any = None
    on_error: Any = None
    meta: dict[str, Any] | None = None
    tags: list[str] | str | None = None
    group: str | None = None


class _DependsOn(Struct):
    nodes: list[str | None] | None = None


class _Column(Struct):
    data_type: str | None = None
    description: str | None = None


class _Checksum(Struct):
    checksum: str | None = None


class _Entry(Struct):
    name: str
    resource_type: str | None = None
    package_name: str | None = None
    original_file_path: str | None = None
    raw_code: str | None = None
    # `raw_code` had this name before dbt 1.3.
    raw_sql: str | None = None
    description: str | None = None
    config: _Config | None = None
    tags: list[str] | None = None
    meta: dict[str, Any] | None = None
    group: str | None = None
    owner: Any = None
    depends_on: _DependsOn | None = None
    attached_node: str | None = None
    columns: dict[str, _Column] | list[Any] | None = None
    database: str | None = None
    schema: str | None = None
    alias: str | None = None
    identifier: str | None = None
    version: Any = None
    checksum: _Checksum | str | None = None
    source_name: str | None = None
    source_meta: dict[str, Any] | None = None
    freshness: Criteria | None = None


class _Group(Struct):
    name: str
    owner: Any = None


class _Metadata(Struct):
    project_name: str | None = None
    project_id: str | None = None
    adapter_type: str | None = None
    dbt_version: str | None = None


class Manifest(Struct):
    metadata: _Metadata
    nodes: dict[str, _Entry]
    sources: dict[str, _Entry] | None = None
    exposures: dict[str, _Entry] | None = None
    unit_tests: dict[str, _Entry] | None = None
    functions: dict[str, _Entry] | None = None
    metrics: dict[str, _Entry] | None = None
    semantic_models: dict[str, _Entry] | None = None
    saved_queries: dict[str, _Entry] | None = None
    groups: dict[str, _Group] | None = None

    def graph(self) -> Graph:
        owners = {group.name: group.owner for group in (self.groups or {}).values()}
        version = self.metadata.dbt_version
        nodes = [_node(node_id, entry, owners, version) for node_id, entry in self._entries()]
        return Graph.of(nodes, self._project_name(nodes), self.metadata.adapter_type)

    def _entries(self) -> Iterator[tuple[str, _Entry]]:
        for section in (
            self.nodes,
            self.sources,
            self.exposures,
            self.unit_tests,
            self.functions,
            self.metrics,
            self.semantic_models,
            self.saved_queries,
        ):
            for node_id, entry in (section or {}).items():
                # dbt switches off a test of a disabled or missing node, but leaves it here.
                if entry.config is None or entry.config.enabled is not False:
                    yield node_id, entry

    def _project_name(self, nodes: list[Node]) -> str | None:
        """Returns the project's name. Before dbt 1.6 a manifest has only the name's MD5."""
        packages = {node.package for node in nodes if node.package}
        by_id = {hashlib.md5(p.encode(), usedforsecurity=False).hexdigest(): p for p in packages}
        return self.metadata.project_name or by_id.get(self.metadata.project_id or "")


def decode_graph(manifest: bytes) -> Graph:
    return msgspec.json.decode(manifest, type=Manifest, strict=False).graph()


class _Disabled(Struct):
    # Some releases of dbt write an empty list.
    disabled: dict[str, msgspec.Raw] | list[msgspec.Raw] | None = None


def disabled_nodes(manifest: bytes) -> set[str]:
    found = msgspec.json.decode(manifest, type=_Disabled).disabled
    return set(found) if isinstance(found, dict) else set()


def _node(
    node_id: str, entry: _Entry, group_owners: dict[str, Any], dbt_version: str | None
) -> Node:
    config = entry.config or _Config()
    meta = (entry.source_meta or {}) | (entry.meta or {}) | (config.meta or {})
    config_tags = [config.tags] if isinstance(config.tags, str) else config.tags or []
    parents = entry.depends_on.nodes or [] if entry.depends_on else []
    columns = entry.columns if isinstance(entry.columns, dict) else {}
    checksum = entry.checksum.checksum if isinstance(entry.checksum, _Checksum) else entry.checksum
    freshness = entry.freshness or Criteria()
    code = entry.raw_sql if entry.raw_code is None else entry.raw_code
    return Node(
        node_id=node_id,
        name=entry.name,
        resource_type=entry.resource_type or node_id.partition(".")[0],
        package=entry.package_name,
        path=entry.original_file_path,
        materialized=config.materialized,
        tags=tuple(dict.fromkeys([*(entry.tags or []), *config_tags])),
        parents=tuple(dict.fromkeys(filter(None, parents))),
        attached_to=entry.attached_node,
        group=entry.group or config.group,
        owners=owners_in(meta.get("owner") or meta.get("owners"))
        or owners_in(entry.owner)
        or owners_in(group_owners.get(entry.group or config.group or "")),
        description=entry.description or None,
        meta=msgspec.json.encode(meta).decode() if meta else None,
        columns=tuple(Column(n, c.data_type, c.description or None) for n, c in columns.items()),
        database=entry.database,
        schema=entry.schema,
        identifier=entry.identifier or entry.alias,
        version=None if entry.version is None else str(entry.version),
        checksum=checksum or None,
        full_refresh=None if config.full_refresh is None else bool(config.full_refresh),
        is_microbatch=config.materialized == "incremental"
        and config.incremental_strategy == "microbatch",
        has_condition=_has_condition(meta),
        never_runs=entry.resource_type in ("model", "test")
        and code is not None
        and not code.strip(),
        # An older dbt keeps the config in the manifest, and ignores it. The readers of a broken
        # ephemeral model cannot compile, whatever it says.
        continues_on_error=config.on_error == "continue"
        and entry.resource_type == "model"
        and config.materialized != "ephemeral"
        and reads_on_error(dbt_version),
        source_name=entry.source_name,
        has_freshness=(freshness.warn_after_s, freshness.error_after_s) != (None, None),
    )


def _has_condition(meta: dict[str, Any]) -> bool:
    match meta:
        case {"dagster": {"auto_materialize_policy": {"type": "eager" | "lazy"}}}:
            return True
    return False


def owners_in(value: object) -> tuple[str, ...]:
    """Reads owners given as a name, an address, a list, or dbt's name and e-mail pair."""
    if isinstance(value, dict):
        return owners_in(value.get("email") or value.get("name"))
    if isinstance(value, list):
        return tuple(dict.fromkeys(owner for item in value for owner in owners_in(item)))
    if not isinstance(value, str) or not value.strip():
        return ()
    parts = [part.strip() for part in value.split(",")]
    # A comma separates addresses and handles, but belongs to a name such as "Data, Finance".
    return tuple(parts) if all("@" in part for part in parts) else (value.strip(),)


@dataclass(frozen=True)
class SplitManifest:
    project: bytes
    run: bytes
    compiled_sql: dict[str, str]


def split_manifest(document: dict[str, Any]) -> SplitManifest:
    """Splits a manifest into the project's part and the invocation's. It modifies `document`."""
    metadata = document["metadata"]
    run_metadata = {key: metadata.pop(key) for key in _RUN_METADATA if key in metadata}
    run_nodes, compiled_sql = {}, {}
    for node_id, node in document["nodes"].items():
        run_nodes[node_id] = {key: node.pop(key) for key in _RUN_FIELDS if key in node}
        # Compiling a node adds to the macros that it is known to use.
        if macros := (node.get("depends_on") or {}).get("macros"):
            run_nodes[node_id]["macros"] = macros
            node["depends_on"]["macros"] = []
        for key in _COMPILED_SQL:
            if isinstance(sql := node.pop(key, None), str):
                compiled_sql[node_id] = sql
    for name, section in document.items():
        for entry in section.values() if isinstance(section, dict) and name != "metadata" else ():
            for item in entry if isinstance(entry, list) else [entry]:
                if isinstance(item, dict) and "created_at" in item:
                    item["created_at"] = 0.0
    return SplitManifest(
        msgspec.json.encode(_in_order(document)),
        msgspec.json.encode({"metadata": run_metadata, "nodes": run_nodes}),
        compiled_sql,
    )


def _in_order(document: dict[str, Any]) -> dict[str, Any]:
    """Sorts each section, because partial parsing reorders nodes.

    Deeper levels are left alone, since the order of columns, for example, has meaning.
    """
    return {
        name: dict(sorted(section.items())) if isinstance(section, dict) else section
        for name, section in sorted(document.items())
    }
