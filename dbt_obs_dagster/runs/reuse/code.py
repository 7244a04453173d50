"""Tells from a node's fingerprint, without compiling, what its next run depends on.

Compiling would take a second start of dbt, and would run each `run_query` twice. But Jinja gives
the same SQL for as long as its fingerprint and all that it reads stay the same.
"""

import re
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field
from functools import cache

from dbt_obs_dagster.dbt_io.manifests.fingerprints import DESCRIPTIVE_CONFIG, Fingerprints
from dbt_obs_dagster.dbt_io.manifests.macros import texts_in
from dbt_obs_dagster.domain.project.fingerprints import NodeFingerprint, Part, Read
from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.runs.reuse.rules.facts import Code, Reason, unseen
from dbt_obs_dagster.runs.reuse.writes import WriteReader, Writes
from dbt_obs_dagster.sql.statements import words_in
from dbt_obs_dagster.sql.words import is_harmless_hook, volatile_word

_KINDS = {
    "model": ("table", "view", "incremental", "ephemeral"),
    "seed": ("seed",),
    "snapshot": ("snapshot",),
    "test": ("test",),
}
_HOOKS = ("pre-hook", "post-hook", "sql_header")
_NOT_SQL = DESCRIPTIVE_CONFIG | {*_HOOKS, "description", "labels", "grants"}
# These only ask which tables exist.
_LOOK_UP = frozenset({"adapter.get_relation", "a table that it names itself"})
# These follow dbt's selection, from which reused nodes are left out.
_OF_THE_SELECTION = frozenset({"results", "selected_resources", "schemas"})
_OF_A_FULL_REFRESH = ("flags.FULL_REFRESH", "should_full_refresh")
# The parts that can change what a hook or a materialization sends, apart from the node's own SQL.
_OF_SCRIPTS = ("config", "property", "description", "build_macro", "build_variable", "setting")
_SENDS = re.compile(r"\b(run_query|statement|get_column_schema_from_query)\b|\.execute\b")


@dataclass(frozen=True)
class Setup:
    """What reaches every node, and no fingerprint holds."""

    command: str
    is_full_refresh: bool
    # The target, dbt's version and its options.
    target: object
    # Each var's values.
    values: Mapping[str, object] = field(default_factory=dict)
    # The environment variables that the script which starts dbt may set without our seeing it.
    hidden_variables: Set[str] = frozenset()
    unread_seeds: Set[str] = frozenset()
    # The functions in the warehouse that may write.
    writers: Set[str] = frozenset()


def read_code(prints: Fingerprints, graph: Graph, setup: Setup) -> dict[str, Code]:
    reader = _Reader(prints, graph, setup)
    for node in graph.in_order:
        is_run = node.resource_type in _KINDS or node.is_test or node.is_hook
        if is_run and node.node_id in prints.entries:
            reader.codes[node.node_id] = reader.code_of(node)
    return reader.codes


class _Reader:
    def __init__(self, prints: Fingerprints, graph: Graph, setup: Setup) -> None:
        self._prints, self._graph, self._setup = prints, graph, setup
        macros = prints.macros
        dbts = [macros.entries[i]["macro_sql"] for i in sorted(macros.entries) if macros.is_dbts(i)]
        self._shared = digest(setup.target, dbts)
        self._follow = cache(macros.follow)
        self._writes = WriteReader(macros, graph, setup.values, setup.writers)
        self.codes: dict[str, Code] = {}

    def code_of(self, node: Node) -> Code:
        own = self._prints.of(node.node_id)
        hooks, builders = self._scripts(node, own)
        reads = own.reads if node.is_hook or node.is_ephemeral else own.reads | own.build_reads
        inlined = [
            self.codes[p.node_id]
            for p in self._graph.parents(node.node_id)
            if p.is_ephemeral and p.node_id in self.codes
        ]
        asked = {read.what for read in reads if read.kind == "command"}
        whole = digest(
            own.digest,
            self._shared,
            "flags.WHICH" in asked and self._setup.command,
            not asked.isdisjoint(_OF_A_FULL_REFRESH) and self._setup.is_full_refresh,
        )
        of_scripts = sorted(item for item in own.parts.items() if item[0].kind in _OF_SCRIPTS)
        parents = [self._graph.node(parent).table_key for parent in node.parents]
        by_code = [Writes(frozenset(code.writes), code.repeats_writes) for code in inlined]
        by_code += [] if node.is_hook else [self._writes.of_code(node, own)]
        is_by_own_code = node.is_hook or any(found.tables for found in by_code)
        writes = [
            *by_code,
            *(self._writes.of_hook(node, hook) for hook in hooks),
            self._writes.of_builders(node, builders),
        ]
        scripts = [
            *hooks,
            *(str(own.parts[Part("build_macro", i)]) for i in own.names("build_macro")),
        ]
        doubts = [
            *_doubts_about_config(node, own),
            *filter(None, map(_doubt_about, sorted(reads))),
            *self._doubts_about_surroundings(node, own),
            *(doubt for code in inlined for doubt in code.doubts),
        ]
        return Code(
            whole,
            tuple(dict.fromkeys(doubts)),
            reads_itself=node.materialized in ("incremental", "snapshot")
            or not _is_builtin(node)
            or (node.is_asset and self._looks_at_itself(own, hooks)),
            has_sql=node.resource_type not in ("seed", "unit_test") and _is_sql(own),
            inspects=own.asks("columns", "existence", "query", "unknown")
            or any(code.inspects for code in inlined),
            looks_up=any(read.what in _LOOK_UP for read in reads)
            or any(code.looks_up for code in inlined),
            has_scripts=bool(
                hooks
                or builders
                or own.config.get("incremental_predicates")
                or own.config.get("predicates")
            ),
            asks=own.asks("query", "unknown")
            or any(code.asks for code in inlined)
            or any(map(_SENDS.search, scripts)),
            sees_selection=any(read.what in _OF_THE_SELECTION for read in reads),
            type_words=tuple(sorted(_type_words(own))),
            writes=tuple(sorted({name for found in writes for name in found.tables})),
            scripts=whole if is_by_own_code else digest(of_scripts, parents, self._shared),
            repeats_writes=all(found.repeat for found in writes),
        )

    def _scripts(self, node: Node, own: NodeFingerprint) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The hooks that may do harm, and the project's macros that dbt builds the node with."""
        if node.is_ephemeral:
            return (), ()
        given = [own.code] if node.is_hook else texts_in([own.config.get(key) for key in _HOOKS])
        builders = () if node.is_hook else self._prints.macros.builders(dict(own.config))
        return tuple(hook for hook in given if not is_harmless_hook(hook)), tuple(builders)

    def _looks_at_itself(self, own: NodeFingerprint, hooks: tuple[str, ...]) -> bool:
        reaches = (self._follow((own.code,)), self._follow(hooks)) if _is_sql(own) else ()
        return any(
            "this" in reach.objects
            and any(r.kind in ("columns", "existence", "query", "unknown") for r in reach.reads)
            for reach in reaches
        )

    def _doubts_about_surroundings(self, node: Node, own: NodeFingerprint) -> Iterator[Reason]:
        if hidden := self._setup.hidden_variables & {*own.names("variable", "build_variable")}:
            yield unseen(f"it reads {min(hidden)}, which the script that starts dbt may set")
        if node.node_id in self._setup.unread_seeds:
            yield Reason("input_unknown", "its file could not be read")
        for parent in map(self._graph.node, node.parents):
            if parent.resource_type not in ("model", "seed", "snapshot", "source"):
                yield unseen(f"it uses the {parent.resource_type} {parent.name}")
            elif parent.is_source and self._is_elsewhere(parent.node_id):
                yield Reason("input_unknown", f"{parent.label} lies outside the database")

    def _is_elsewhere(self, source_id: str) -> bool:
        is_known = source_id in self._prints.entries
        return is_known and Part("property", "location") in self._prints.of(source_id).parts


def _is_sql(own: NodeFingerprint) -> bool:
    return own.entry.get("language") != "python"


def _is_builtin(node: Node) -> bool:
    return node.resource_type not in _KINDS or node.materialized in _KINDS[node.resource_type]


def _type_words(own: NodeFingerprint) -> set[str]:
    """A seed's types and a contract's stand outside its SQL."""
    given = [own.config.get("column_types"), own.parts.get(Part("property", "contract"))]
    return words_in(" ".join(texts_in(given)))


def _doubt_about(read: Read) -> Reason | None:
    """The other kinds are covered by the tables' states, or are judged from dbt's log."""
    if read.kind == "run":
        return Reason("volatile", f"it uses {read.what}, which differs in each run")
    if read.kind == "unknown" and read.what not in _LOOK_UP:
        return unseen(f"its Jinja uses {read.what}")
    return None


def _doubts_about_config(node: Node, own: NodeFingerprint) -> Iterator[Reason]:
    config = own.config
    if node.is_microbatch:
        yield Reason("always_runs", "it is a microbatch model, whose batches follow the clock")
    if node.full_refresh:
        yield Reason("forced", "its config asks for a full refresh")
    if config.get("store_failures") or config.get("store_failures_as") in ("table", "view"):
        yield Reason("always_runs", "it stores its failures")
    for text in texts_in([value for key, value in config.items() if key not in _NOT_SQL]):
        if word := volatile_word(text):
            yield Reason("volatile", f"its config uses {word}")
    if not _is_sql(own):
        yield unseen("it is a Python model")
    if not _is_builtin(node):
        yield unseen(f"its materialization is {node.materialized}")
    if node.resource_type == "snapshot" and config.get("strategy") not in ("timestamp", "check"):
        yield unseen(f"it has the custom strategy {config.get('strategy')}")
