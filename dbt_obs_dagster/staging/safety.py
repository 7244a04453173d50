"""Decides which nodes write only their own table, so that moving it moves all that they write."""

import re
from collections.abc import Iterator, Set
from typing import Literal, NamedTuple

from msgspec import structs

from dbt_obs_dagster.dbt_io.manifests.macros import is_template
from dbt_obs_dagster.domain.project.fingerprints import NodeFingerprint
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.project.session_states import Name, SessionState, may_be
from dbt_obs_dagster.domain.secrets import has_mask
from dbt_obs_dagster.domain.sql_spans import JINJA_TAG, code_of, statements_in
from dbt_obs_dagster.runs.jinja_writes import (
    DECORATES,
    DEFINES,
    hooks_in,
    other_harm,
    without_comment_lines,
    without_hooks,
    writing,
)
from dbt_obs_dagster.runs.reuse.rules.facts import is_own
from dbt_obs_dagster.runs.reuse.writes import WriteReader
from dbt_obs_dagster.sql.statements import named_writes, words_in
from dbt_obs_dagster.staging.drafts import Parsed
from dbt_obs_dagster.warehouses.adapters import adapter_for

_MATERIALIZATIONS = {"table", "view", "incremental", "ephemeral", "seed", "snapshot", "test"}
# With these, dbt's own materializations write files or change other datasets.
_OUTSIDE_CONFIGS = ("grant_access_to", "external_volume", "base_location_root", "catalog_name")
_SETTING = r"""(set\s+(local\s+|session\s+|global\s+)?(\w+\s*(=|to\b)|time\s+zone)|alter\s+session
    |use\s+warehouse|(load|install|attach|declare)\s|pragma\s+\w+\s*(=|$)
    |create\s+(or\s+replace\s+)?temp)"""
_IS_SETTING = re.compile(_SETTING, re.IGNORECASE | re.VERBOSE)
_HAS_SETTING = re.compile(rf"""(^|[;'"]|%\}})\s*{_SETTING}""", re.IGNORECASE | re.VERBOSE)
# With these, an ALTER of the node's own table changes another table or schema.
_REACHES_OUT = re.compile(
    r"\b(set\s+schema|(no\s+)?inherit|(at|de)tach\s+partition|swap\s+with|rename\s+to|references"
    r"|owner\s+to)\s",
    re.IGNORECASE,
)
_READS_PLACE = re.compile(r"\b(this|model)\s*(\.\s*|\[\s*['\"])(schema|database)\b")
_COMPARES = re.compile(r"[=!]=|\bin\b|\.(starts|ends)with\b|\.(search|match)\b")
_TAG = re.compile(r"\{%.*?%\}", re.DOTALL)
_STAGE = "a_stage"


class Hook(NamedTuple):
    # A hook that changes neither its node's rows nor its session is `needless`.
    kind: Literal["needed", "needless", "unsafe"]
    # For an unsafe one, what it does.
    harm: str = ""


class Safety:
    def __init__(
        self, project: Parsed, session: SessionState, vouched: Set[str] = frozenset()
    ) -> None:
        """`session` tells which of the warehouse's functions may write."""
        self._project, self._writers, self._vouched = project, session.writers, vouched
        self._sequences = session.sequence_functions
        self._reader = WriteReader(
            project.fingerprints.macros, project.graph, project.around.values, session.writers
        )
        self._adapter = adapter_for(project.graph.adapter_type)

    def refusal(self, node_id: str) -> str | None:
        """Why the node cannot be staged, as a clause that can follow "because"."""
        node, own = self._moved(node_id), self._project.fingerprints.of(node_id)
        doubts = () if node_id in self._vouched else self._doubts(node, own)
        return next(self._certain(node, own), None) or next(iter(doubts), None)

    def hooks(self, node_id: str) -> dict[str, Hook]:
        """Those of a node, or the one that a hook of the project is, by their text."""
        node, own = self._moved(node_id), self._project.fingerprints.of(node_id)
        texts = [own.code] if node.is_hook else hook_texts(own)
        return {text: self._hook(node, text) for text in texts}

    def texts(self, node_id: str, template: str) -> list[str]:
        """The node's code or one of its hooks, and all the Jinja that this can reach."""
        return self._reader.texts_of(self._project.graph.node(node_id), template, with_names=False)

    def written_by_hooks(self, node_id: str) -> set[Name]:
        """The tables, other than its own, that a node's hooks write, or that a hook does."""
        node, own = self._project.graph.node(node_id), self._project.fingerprints.of(node_id)
        texts = [own.code] if node.is_hook else hook_texts(own)
        return {name for text in texts for name in self._reader.of_hook(node, text).tables}

    def only_written(self, node_id: str) -> set[str]:
        """The parents that it has only because a hook, which is left out, writes them."""
        own, written = self._project.fingerprints.of(node_id), self.written_by_hooks(node_id)
        run = [text for text, hook in self.hooks(node_id).items() if hook.kind == "needed"]
        templates = (without_hooks(own.code, own.config), *run)
        words = {w for t in templates for text in self.texts(node_id, t) for w in words_in(text)}
        return {
            parent.node_id
            for parent in self._project.graph.parents(node_id)
            if any(may_be(name, parent.table_key) for name in written)
            and not words_in(parent.name) <= words
        }

    def _moved(self, node_id: str) -> Node:
        """A hook that spells out its model's own name writes production, and not the stage."""
        return structs.replace(self._project.graph.node(node_id), schema=_STAGE)

    def _certain(self, node: Node, own: NodeFingerprint) -> Iterator[str]:
        if node.materialized == "external":
            yield "its materialization, external, writes a file"
        for key in filter(own.config.get, _OUTSIDE_CONFIGS):
            yield f"its config {key} has an effect outside its schema"
        if "foreign_key" in self._adapter.builds.enforces and has_foreign_key(own):
            yield "its foreign key would tie another table to the stage"
        if header := own.config.get("sql_header"):
            hook = self._hook(node, str(header))
            if hook.harm or DECORATES.search(str(header)):
                yield f"its sql_header {hook.harm or 'may change production'}"

    def _doubts(self, node: Node, own: NodeFingerprint) -> Iterator[str]:
        if own.entry.get("language") == "python":
            yield "it is a Python model, which may write anywhere"
        if node.resource_type != "unit_test" and node.materialized not in _MATERIALIZATIONS:
            yield f"its materialization, {node.materialized}, is not known to stay in its schema"
        for hook in self.hooks(node.node_id).values():
            if hook.harm:
                yield f"its hook {hook.harm}"
        builders = tuple(self._project.fingerprints.macros.builders(dict(own.config)))
        if self._reader.of_builders(node, builders).tables:
            name = builders[0].rpartition(".")[2]
            yield f"it is built with the project's own {name}, which may write other tables"
        if any(map(_branches_on_place, self._own_texts(own))):
            yield "its Jinja decides by the name of its own schema, which is another in the stage"
        graph = self._project.graph
        for part in (node, *map(graph.node, sorted(graph.inlined(node.node_id)))):
            if harm := self._harm_of_code(structs.replace(node, parents=part.parents), part):
                yield f"its code {harm}"

    def _own_texts(self, own: NodeFingerprint) -> Iterator[str]:
        """Its code and hooks, and the macros that they reach but for dbt's."""
        macros = self._project.fingerprints.macros
        yield from (templates := (own.code, *hook_texts(own)))
        yield from (macros.entries[i]["macro_sql"] for i in macros.follow(templates).macro_ids)

    def _harm_of_code(self, moved: Node, part: Node) -> str:
        own = self._project.fingerprints.of(part.node_id)
        if part.resource_type in ("seed", "unit_test"):
            return ""
        code = code_of(own.code, quotes_are_names=not self._adapter.grammar.quotes_make_strings)
        jinja = without_hooks(own.code, own.config)
        texts = list(map(without_comment_lines, self._reader.texts_of(moved, jinja)))
        if any(words_in(text) & self._sequences for text in (code, *texts[1:])):
            return "advances a sequence"
        written = self._reader.of_code(moved, own).tables
        is_sent = own.asks("query", "unknown")
        if is_sent and not written and (harm := other_harm(texts, self._sequences)):
            return harm
        # Postgres lets a query delete or insert, and any warehouse runs what follows a `;`.
        written |= {n for n in named_writes(_TAG.sub(" ", code)) if not is_own(n, moved)}
        return writing(written)

    def _hook(self, node: Node, hook: str) -> Hook:
        texts = self._reader.texts_of(node, hook)
        statements = [] if is_template(texts[0]) else statements_in(texts[0])
        if statements and all(map(_IS_SETTING.match, statements)):
            return _needed(hook)
        named = frozenset[Name]().union(*(named_writes(text, self._writers) for text in texts))
        others = self._reader.of_hook(node, hook).tables | {n for n in named if not is_own(n, node)}
        if others:
            return Hook("unsafe", writing(others))
        if any(map(DEFINES.search, texts)):
            return Hook("unsafe", "may define something in production")
        if not (named or any(map(_HAS_SETTING.search, texts))):
            return Hook("needless")
        if any(words_in(text) & self._sequences for text in texts):
            return Hook("unsafe", "advances a sequence")
        if any(map(_REACHES_OUT.search, texts)):
            harm = "moves or renames its table, gives it another owner, or ties it to another table"
            return Hook("unsafe", harm)
        if any(map(DECORATES.search, texts)):
            return Hook("unsafe", "also grants, comments or indexes, which may reach production")
        return _needed(hook)


def _branches_on_place(template: str) -> bool:
    tags = JINJA_TAG.findall(template)
    return any(_READS_PLACE.search(tag) and _COMPARES.search(tag) for tag in tags)


def hook_texts(node: NodeFingerprint) -> list[str]:
    return hooks_in(node.config)


def _needed(hook: str) -> Hook:
    """The stage picks hooks by their text, which a mask has changed."""
    return Hook("unsafe", "holds a secret") if has_mask(hook) else Hook("needed")


def has_foreign_key(node: NodeFingerprint) -> bool:
    holders = [node.entry, *(node.entry.get("columns") or {}).values()]
    kinds = {own.get("type") for holder in holders for own in holder.get("constraints") or ()}
    is_enforced = (node.config.get("contract") or {}).get("enforced")
    return bool(is_enforced and "foreign_key" in kinds and node.config["materialized"] != "view")
