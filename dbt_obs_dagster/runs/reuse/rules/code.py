"""Tells, without compiling, whether a node's SQL and configuration are as they were.

Compiling would take a second start of dbt, and would run each `run_query` twice. But Jinja that
reads nothing but macros, vars and the target gives the same SQL for as long as those stay the same.
So they make up the node's digest, and any other Jinja is a doubt.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct

from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.runs.reuse.rules.facts import Code, Reason, unseen
from dbt_obs_dagster.runs.reuse.rules.jinja import COLUMNS, Uses
from dbt_obs_dagster.runs.reuse.rules.macros import Json, Macros, texts_in
from dbt_obs_dagster.sql.words import is_harmless_hook, volatile_word

_CODE = """raw_code language config relation_name test_metadata column_name contract constraints
    version given expect overrides""".split()  # noqa: SIM905
_OF_A_PARENT = ("relation_name", "meta", "source_meta", "external")
_KINDS = {
    "model": ("table", "view", "incremental", "ephemeral"),
    "seed": ("seed",),
    "snapshot": ("snapshot",),
    "test": ("test",),
    "unit_test": ("unit",),
}
_STRATEGIES = (None, "append", "merge", "delete+insert", "insert_overwrite", "microbatch")
_HOOKS = ("pre-hook", "post-hook", "sql_header")
_NOT_SQL = frozenset({*_HOOKS, "meta", "tags", "docs", "description", "labels", "grants"})
# dbt renders a test's argument that is one such call, although it has no braces.
_BARE_CALL = re.compile(r"\s*(env_var|ref|var|source|doc)\s*\(.+\)\s*", re.S)


@dataclass(frozen=True)
class Surroundings:
    """Everything outside the manifest that compiling can read."""

    command: str
    # dbt_project.yml.
    project: Json
    # Each var's values, from the settings and from every file that declares it.
    vars: Mapping[str, Any]
    environment: Mapping[str, str | None]
    # The target, dbt's version and its options.
    setup: object
    # A digest of each seed's file, by node id.
    seeds: Mapping[str, str]
    has_wrapper: bool = False


class ProjectCode(Struct, frozen=True):
    nodes: dict[str, Code]
    # The on-run-start and on-run-end hooks that may write to a table.
    writing_hooks: tuple[str, ...] = ()


def read_code(
    manifest: Json, graph: Graph, around: Surroundings, scrub: Callable[[str], str] = str
) -> ProjectCode:
    reader = _Reader(manifest, graph, around, scrub)
    for node in graph.in_order:
        if node.resource_type in _KINDS:
            reader.codes[node.node_id] = reader.code_of(node)
    hooks = (node for node in graph.nodes.values() if node.is_hook)
    writing = [n.name for n in hooks if not is_harmless_hook(reader.entries[n.node_id]["raw_code"])]
    return ProjectCode(reader.codes, tuple(sorted(writing)))


class _Reader:
    def __init__(
        self, manifest: Json, graph: Graph, around: Surroundings, scrub: Callable[[str], str]
    ) -> None:
        self._graph, self._around = graph, around
        self._macros = Macros(manifest, around.project, around.vars, around.environment, scrub)
        self._overrides = self._macros.overrides()
        self._naming_doubts = self._macros.naming_doubts()
        options = [around.project.get(key) for key in ("flags", "dispatch", "quoting")]
        self._shared = digest(around.setup, options, self._macros.builtin)
        sections = (manifest.get(name) or {} for name in ("nodes", "sources", "unit_tests"))
        self.entries: dict[str, Json] = {i: e for section in sections for i, e in section.items()}
        self.codes: dict[str, Code] = {}

    def code_of(self, node: Node) -> Code:
        entry, around = self.entries[node.node_id], self._around
        config = entry.get("config") or {}
        kind = "unit" if node.resource_type == "unit_test" else node.materialized or ""
        is_builtin = kind in _KINDS[node.resource_type]
        theirs = [*self._overrides, *self._macros.materializations(kind, is_builtin=is_builtin)]
        hooks = list(texts_in([config.get(key) for key in _HOOKS]))
        own = self._macros.follow(_templates(entry))
        # What these read is in the digest, for the user who vouches for them.
        rest = self._macros.follow([*hooks, *(macro["macro_sql"] for macro in theirs)])
        uses = Uses()
        uses.add(own.uses)
        uses.add(rest.uses)
        inlined = [
            self.codes.get(p.node_id) for p in self._graph.parents(node.node_id) if p.is_ephemeral
        ]
        parts = [
            [entry.get(key) for key in _CODE],
            _documentation(node, entry, uses),
            [self._parent(parent) for parent in sorted(node.parents)],
            [self._shared, own.macros, rest.macros, [macro["macro_sql"] for macro in theirs]],
            [(name, repr(around.vars.get(name))) for name in sorted(uses.vars)],
            [(name, around.environment.get(name)) for name in sorted(uses.environment)],
            around.command if "WHICH" in uses.names else None,
            around.seeds.get(node.node_id),
        ]
        doubts = [
            *_doubts_about_config(node, entry, hooks, is_builtin=is_builtin),
            *sorted(own.uses.doubts, key=lambda doubt: doubt.text),
            *(unseen(f"the project has its own {macro['name']} macro") for macro in theirs[:1]),
            *self._doubts_about_surroundings(node, uses),
            *self._naming_doubts,
            *(doubt for code in inlined if code for doubt in code.doubts),
        ]
        return Code(
            digest(msgspec.json.encode(parts, order="sorted")),
            tuple(dict.fromkeys(doubts)),
            reads_itself=kind in ("incremental", "snapshot")
            or not is_builtin
            or (node.is_asset and {"this", COLUMNS} <= own.uses.names),
            has_sql=node.resource_type not in ("seed", "unit_test")
            and entry.get("language") != "python",
        )

    def _parent(self, parent_id: str) -> object:
        parent, entry = self._graph.node(parent_id), self.entries.get(parent_id, {})
        if parent.is_source:
            return [entry.get(key) for key in (*_OF_A_PARENT, "config")]
        # A reader's SQL holds its parent's name, or all of its SQL if that is ephemeral.
        code = self.codes.get(parent_id) if parent.is_ephemeral else None
        return code.digest if code else entry.get("relation_name")

    def _doubts_about_surroundings(self, node: Node, uses: Uses) -> Iterator[Reason]:
        if uses.environment and self._around.has_wrapper:
            yield unseen(
                f"it reads {min(uses.environment)}, which the script that starts dbt may set"
            )
        if node.resource_type == "seed" and node.node_id not in self._around.seeds:
            yield Reason("input_unknown", "its file could not be read")
        for parent in map(self._graph.node, node.parents):
            if parent.resource_type not in ("model", "seed", "snapshot", "source"):
                yield unseen(f"it uses the {parent.resource_type} {parent.name}")


def _templates(entry: Json) -> Iterator[str]:
    if entry.get("language") != "python":
        yield entry.get("raw_code") or ""
    for text in texts_in((entry.get("test_metadata") or {}).get("kwargs")):
        yield f"{{{{ {text} }}}}" if _BARE_CALL.fullmatch(text) else text


def _documentation(node: Node, entry: Json, uses: Uses) -> object:
    """Descriptions and columns count only where they can reach the warehouse."""
    config = entry.get("config") or {}
    counts = (
        config.get("persist_docs")
        or (config.get("contract") or {}).get("enforced")
        or ("model" in uses.names and not node.is_test)
    )
    return [entry.get(key) for key in ("description", "columns", "meta", "fqn")] if counts else None


def _doubts_about_config(
    node: Node, entry: Json, hooks: list[str], *, is_builtin: bool
) -> Iterator[Reason]:
    config = entry.get("config") or {}
    if node.is_microbatch:
        yield Reason("always_runs", "it is a microbatch model, whose batches follow the clock")
    if node.full_refresh:
        yield Reason("forced", "its config asks for a full refresh")
    if config.get("store_failures") or config.get("store_failures_as") in ("table", "view"):
        yield Reason("always_runs", "it stores its failures")
    if config.get("hours_to_expiration"):
        yield Reason("always_runs", "its table expires unless it is built again")
    for text in texts_in([value for key, value in config.items() if key not in _NOT_SQL]):
        if word := volatile_word(text):
            yield Reason("volatile", f"its config uses {word}")
    if entry.get("language") == "python":
        yield unseen("it is a Python model")
    if not is_builtin:
        yield unseen(f"its materialization is {node.materialized}")
    if (strategy := config.get("incremental_strategy")) not in _STRATEGIES:
        yield unseen(f"it has the custom strategy {strategy}")
    if node.resource_type == "snapshot" and config.get("strategy") not in ("timestamp", "check"):
        yield unseen(f"it has the custom strategy {config.get('strategy')}")
    if not all(map(is_harmless_hook, hooks)):
        yield unseen("it has a hook or a header that may write")
