"""Takes the fingerprint of each node in a manifest.

It starts from the whole of the node's entry, and leaves out only the keys that are listed here. So
a key that a later dbt adds counts as a change.
"""

import re
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import msgspec

from dbt_obs_dagster.dbt_io.manifests.macros import Json, Macros, Reach, template_of, texts_in
from dbt_obs_dagster.domain.project.fingerprints import (
    CODE,
    DBT_VERSION,
    UNRECORDED,
    NodeFingerprint,
    Part,
    differences,
)
from dbt_obs_dagster.domain.text import digest

# Among the recorded variables, the names of the project's settings start with this.
SETTING = "setting "
# And this starts the path of a seed that is too large for dbt to take its checksum.
LARGE_SEED = f"{SETTING}seed "

_SECTIONS = ("nodes", "sources", "unit_tests", "functions", "exposures")
_SECTIONS_OF_METRICS = ("metrics", "semantic_models", "saved_queries")
# What one run of dbt adds, and what dbt works out from keys that do count.
_DERIVED = frozenset(
    """created_at index compiled compiled_code compiled_sql compiled_path build_path root_path
    extra_ctes extra_ctes_injected generated_sql_file deferred checksum raw_code raw_sql config
    config_call_dict unrendered_config unrendered_config_call_dict unrendered_database
    unrendered_schema depends_on refs sources metrics functions doc_blocks contract primary_key
    attached_node file_key_name database schema alias identifier quoting
    """.split()  # noqa: SIM905
)
# These change nothing that dbt sends to the warehouse, unless Jinja or a config reads them.
DESCRIPTIVE_CONFIG = frozenset(
    """tags meta docs group access enabled static_analysis freshness loaded_at_field
    loaded_at_query""".split()  # noqa: SIM905
)
_DESCRIPTIVE = DESCRIPTIVE_CONFIG | frozenset(
    """description columns constraints fqn path original_file_path patch_path latest_version
    deprecation_date time_spine loader source_description source_meta owner label url maturity
    metadata""".split()  # noqa: SIM905
)
_NAMING = "{{ generate_database_name, generate_schema_name, generate_alias_name }}"
# dbt renders a test's argument that is one such call, although it has no braces.
_BARE_CALL = re.compile(r"\s*(env_var|ref|var|source|doc)\s*\(.+\)\s*", re.S)
_WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class Surroundings:
    """What reaches a node from outside the manifest."""

    # A digest of each var, environment variable and setting. The empty name stands for all
    # the vars that were not recorded.
    variables: Mapping[str, str] = field(default_factory=dict)
    # Each var's values, and dbt_project.yml. They only show which macros a node may call, so
    # today's serve for an older manifest too.
    values: Mapping[str, Any] = field(default_factory=dict)
    project: Json | None = None
    # A digest of a seed's file, by node id. dbt has no checksum of a file over 1 MB.
    seeds: Mapping[str, str] = field(default_factory=dict)

    def as_recorded(self, variables: Mapping[str, str] | None) -> "Surroundings":
        """Those of an earlier attempt. If it recorded no settings, they count as today's."""
        variables = {"": UNRECORDED} if variables is None else dict(variables)
        if not any(name.startswith(SETTING) for name in variables):
            settings = (n for n in self.variables if n.startswith(SETTING))
            variables |= {n: self.variables[n] for n in settings if not n.startswith(LARGE_SEED)}
        return replace(self, variables=variables)


class Fingerprints:
    """Each is taken when it is first asked for."""

    def __init__(self, manifest: Json, around: Surroundings = Surroundings()) -> None:
        self.entries: dict[str, Json] = {
            node_id: entry
            for section in (*_SECTIONS, *_SECTIONS_OF_METRICS)
            for node_id, entry in (manifest.get(section) or {}).items()
        }
        self.macros = Macros(manifest, around.values, around.project)
        self.dbt_version: str | None = (manifest.get("metadata") or {}).get("dbt_version")
        self._around, self.values = around, around.values
        self._taken: dict[str, NodeFingerprint] = {}
        self._follow = cache(self.macros.follow)
        self._graph = cache(self._digest_of_graph)

    @classmethod
    def decode(cls, manifest: bytes, around: Surroundings = Surroundings()) -> "Fingerprints":
        return cls(msgspec.json.decode(manifest), around)

    def of(self, node_id: str) -> NodeFingerprint:
        if node_id not in self._taken:
            # dbt writes the manifest before it refuses a cycle of ephemeral models.
            self._taken[node_id] = NodeFingerprint()
            self._taken[node_id] = self._take(node_id, self.entries[node_id])
        return self._taken[node_id]

    def changed_since(self, before: "Fingerprints") -> set[str]:
        """The ids of the nodes that are new, or that may differ in any part."""
        return {
            node_id
            for node_id in self.entries
            if node_id not in before.entries or differences(before.of(node_id), self.of(node_id))
        }

    def names_tables_like(self, other: "Fingerprints") -> bool:
        """Whether the macros that name tables, and their vars as far as known, are the same."""
        own, theirs = (
            p._reached(p._follow((_NAMING,)), "macro", "variable") for p in (self, other)
        )
        return all(own.get(k) in (theirs.get(k), UNRECORDED) for k in own.keys() | theirs.keys())

    def _take(self, node_id: str, entry: Json) -> NodeFingerprint:
        config, code = entry.get("config") or {}, self._code(node_id, entry)
        has_jinja = entry.get("language") != "python" and entry.get("resource_type") != "seed"
        own = self._follow((*[code] * has_jinja, *arguments_of(entry)))
        # What dbt left unrendered in a config, such as a hook, it renders during the build.
        built = [value for key, value in config.items() if key not in DESCRIPTIVE_CONFIG]
        builders = self.macros.builders(config) if "materialized" in config else []
        build = self._follow(tuple(texts_in(built)), tuple(builders))
        naming = self._follow((_NAMING,)).reads if entry.get("relation_name") else ()
        # A Python model can read any config, `meta` too.
        python = {"config"} if entry.get("language") == "python" else set()
        parts: dict[Part, Any] = {
            CODE: code,
            **dict(_keys(entry, own.objects | build.objects | python)),
            **self._reached(own, "macro", "variable"),
            **self._reached(build, "build_macro", "build_variable"),
            **{Part("parent", i): self._as_parent(i, config) for i in parents_of(entry)},
            **(self._settings if "materialized" in config or "given" in entry else {}),
            DBT_VERSION: self.dbt_version,
        }
        if "graph" in own.objects | build.objects:
            parts[Part("setting", "graph")] = self._graph(
                "graph.nodes" in own.objects | build.objects
            )
        return NodeFingerprint(
            parts,
            frozenset(own.reads),
            frozenset({*build.reads, *(read for read in naming if read.kind == "run")}),
            template_of(code).tags if has_jinja else "",
            entry,
        )

    def _code(self, node_id: str, entry: Json) -> str:
        if entry.get("resource_type") != "seed":
            return _unix(entry.get("raw_code") or entry.get("raw_sql") or "")
        checksum = entry["checksum"] if isinstance(entry.get("checksum"), dict) else {}
        own = checksum.get("checksum")
        if checksum.get("name") == "path":
            paths = (f"{LARGE_SEED}{p}{own}" for p in (f"{entry.get('package_name')}/", ""))
            own = next(filter(None, map(self._around.variables.get, paths)), UNRECORDED)
        return self._around.seeds.get(node_id) or own or ""

    def _reached(self, reach: Reach, macro: Any, variable: Any) -> dict[Part, str | None]:
        recorded = self._around.variables
        names = set(reach.variables)
        if reach.reads_any_variable:
            names |= {"", *(name for name in recorded if not name.startswith(SETTING))}
        return {
            **{Part(macro, i): _unix(self.macros.entries[i]["macro_sql"]) for i in reach.macro_ids},
            **{Part(variable, name): recorded.get(name, recorded.get("")) for name in names},
        }

    def _as_parent(self, parent_id: str, reader: Json) -> object:
        entry = self.entries.get(parent_id) or {}
        config = entry.get("config") or {}
        if config.get("materialized") == "ephemeral":
            return self.of(parent_id).digest
        # dbt cuts a microbatch model's batches from each parent by that parent's `event_time`.
        is_batched = reader.get("incremental_strategy") == "microbatch"
        return [
            entry.get("relation_name"),
            _location(entry),
            is_batched and config.get("event_time"),
        ]

    @cached_property
    def _settings(self) -> dict[Part, str]:
        recorded = self._around.variables
        return {
            Part("setting", name.removeprefix(SETTING)): value
            for name, value in recorded.items()
            if name.startswith(SETTING) and not name.startswith(LARGE_SEED)
        }

    def _digest_of_graph(self, is_whole: bool) -> str:
        entries = {
            i: e for i, e in self.entries.items() if is_whole or e.get("resource_type") == "source"
        }
        everything = {i: [self._code(i, e), *_keys(e, {"model"})] for i, e in entries.items()}
        parents = {i: sorted(parents_of(entry)) for i, entry in entries.items()}
        return digest(msgspec.json.encode([everything, parents], order="sorted"))

    def config_may_follow(self, key: str, variables: Set[str]) -> set[str]:
        """The ids of the nodes whose config `key` may depend on one of the vars."""
        fixed = re.compile(rf"""\b{key}\s*=\s*(['"]\w+['"]|true|false)\s*[,)]""", re.IGNORECASE)

        def reads_one(reach: Reach) -> bool:
            return reach.reads_any_variable or not reach.variables.isdisjoint(variables)

        def follows(entry: Json) -> bool:
            # dbt keeps what a YAML file says as it was typed, but not what a model's own code says.
            if reads_one(
                self.macros.follow(texts_in((entry.get("unrendered_config") or {}).get(key)))
            ):
                return True
            code = entry.get("raw_code") or ""
            first_call = code.lstrip().partition("}}")[0]
            if code.count(key) == 1 and "{%" not in first_call and fixed.search(first_call):
                return False
            reach = self._follow((code,))
            texts = [code, *(self.macros.entries[i]["macro_sql"] for i in reach.macro_ids)]
            return reads_one(reach) and any(key in text for text in texts)

        return {node_id for node_id, entry in self.entries.items() if follows(entry)}


def parents_of(entry: Json) -> list[str]:
    return list(filter(None, (entry.get("depends_on") or {}).get("nodes") or []))


def _unix(text: str) -> str:
    """Jinja and Python both read either end of a line as the same."""
    return text.replace("\r\n", "\n")


def arguments_of(entry: Mapping[str, Any]) -> Iterator[str]:
    """Those of a generic test, each as the template that dbt renders."""
    for text in texts_in((entry.get("test_metadata") or {}).get("kwargs")):
        yield f"{{{{ {text} }}}}" if _BARE_CALL.fullmatch(text) else text


def _keys(entry: Json, objects: Set[str]) -> Iterator[tuple[Part, object]]:
    """`objects` are those of dbt's that the node's Jinja looks into."""
    config = entry.get("config") or {}
    for key, value in config.items():
        if key not in DESCRIPTIVE_CONFIG:
            yield Part("config", key), _plain(value)
        elif objects & {"model", "config"}:
            yield Part("description", f"config {key}"), _plain(value)
    for key, value in sorted(entry.items()):
        if key not in _DERIVED and key not in _DESCRIPTIVE:
            yield Part("property", key), _plain(value)
        elif key not in _DERIVED and (
            "model" in objects or (config.get("persist_docs") and key in ("description", "columns"))
        ):
            yield Part("description", key), _plain(value)
    if (config.get("contract") or {}).get("enforced"):
        columns = [
            {key: value for key, value in column.items() if key in ("constraints", "quote")}
            | {"name": name, "data_type": column.get("data_type")}
            for name, column in (entry.get("columns") or {}).items()
        ]
        yield Part("property", "contract"), _plain([columns, entry.get("constraints")])
    if location := _location(entry):
        yield Part("property", "location"), location


def _plain(value: Any, is_top: bool = True) -> Any:
    """Leaves out what is not set, which dbt's releases write in different ways."""
    if isinstance(value, dict):
        value = {key: _plain(item, False) for key, item in value.items() if item is not None}
    elif isinstance(value, list):
        value = [_plain(item, False) for item in value]
    return None if is_top and value in ([], {}) else value


def _location(entry: Json) -> Json | None:
    """dbt-duckdb reads a source from where its `meta` says, and fills in the keys named there."""
    if entry.get("resource_type") != "source":
        return None
    config = entry.get("config") or {}
    meta = (entry.get("source_meta") or {}) | (entry.get("meta") or {}) | (config.get("meta") or {})
    meta |= {key: value for key, value in config.items() if key not in DESCRIPTIVE_CONFIG}
    if meta.get("plugin"):
        return meta
    if not (location := meta.get("external_location")):
        return None
    named = ("external_location", "formatter", *_WORD.findall(str(location)))
    if "meta" in named:
        return meta
    return {key: value for key in named if (value := meta.get(key, entry.get(key))) is not None}
