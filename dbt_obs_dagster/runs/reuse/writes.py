"""Finds the tables that any branch of a node's Jinja may write, before dbt has run it."""

import re
from collections.abc import Iterator, Mapping, Set
from functools import cache
from typing import NamedTuple

from dbt_obs_dagster.dbt_io.manifests.macros import Macros, Reach, is_template, texts_in
from dbt_obs_dagster.domain.project.fingerprints import NodeFingerprint
from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.project.session_states import ANY_TABLE, Name
from dbt_obs_dagster.runs.reuse.rules.facts import is_own
from dbt_obs_dagster.sql.statements import (
    defines_function,
    named_writes,
    pieces_of,
    words_in,
    writes_of,
)

# The adapter can also write through an API, which leaves no statement in the log.
_MAY_ACT = re.compile(r"adapter(?!\.(get_|list_|check_|commit$))")
_RELATION = re.compile(r"\{\{-?\s*(?:this|(?:ref|source)\s*\(([^()]*)\))\s*-?\}\}")
_COMMENT = re.compile(r"\{#.*?#\}", re.S)


class Writes(NamedTuple):
    # The node's own table is left out.
    tables: frozenset[Name] = frozenset()
    # Whether one run shows which tables stand behind `ANY_TABLE` in the next.
    repeat: bool = True


class WriteReader:
    def __init__(
        self, macros: Macros, graph: Graph, values: Mapping[str, object], writers: Set[str]
    ) -> None:
        """`values` has each var's values, and `writers` are the functions that may write."""
        self._macros, self._graph, self._values, self._writers = macros, graph, values, writers
        self._follow = cache(macros.follow)
        self._named_writes = cache(lambda text: named_writes(_COMMENT.sub("", text), writers))
        self._names_relation = cache(_RELATION.search)

    def of_code(self, node: Node, own: NodeFingerprint) -> Writes:
        if own.entry.get("language") == "python":
            return _of(node, self._named_writes(own.code))
        if own.asks("query", "unknown"):
            return self._of_template(node, own.code)
        texts = self._texts(self._follow((own.code,)), own.code) if self._writers else ()
        return _of(node, {ANY_TABLE for text in texts if self._writers & words_in(text)})

    def of_hook(self, node: Node, hook: str) -> Writes:
        if is_template(sql := self._with_names(hook, node)):
            return self._of_template(node, hook)
        found = (writes_of(own, self._writers, may_set=node.is_hook) for own in pieces_of(sql))
        return _of(node, frozenset[Name]().union(*found))

    def of_builders(self, node: Node, macro_ids: tuple[str, ...]) -> Writes:
        """A materialization always looks at the warehouse, and still writes the same tables."""
        return _of(node, self._reached(node, self._follow((), macro_ids)))

    def texts_of(self, node: Node, template: str, *, with_names: bool = True) -> list[str]:
        """The template and all the Jinja that it can reach, with its tables' names filled in."""
        texts = self._texts(self._follow((template,)), template)
        return [_COMMENT.sub("", self._with_names(t, node) if with_names else t) for t in texts]

    def acts(self, template: str) -> bool:
        """Whether it may have the adapter change something."""
        return _acts(self._follow((template,)))

    def _of_template(self, node: Node, template: str) -> Writes:
        reach = self._follow((template,))
        tables = self._reached(node, reach, template)
        is_steady = all(read.kind in ("command", "target") for read in reach.reads)
        # The functions are read before dbt starts, so a hook must leave them as it did last time.
        if not is_steady and any(map(defines_function, self._texts(reach, template))):
            tables |= {ANY_TABLE}
        return _of(node, tables)._replace(repeat=is_steady or ANY_TABLE not in tables)

    def _reached(self, node: Node, reach: Reach, *templates: str) -> frozenset[Name]:
        texts = (self._with_names(text, node) for text in self._texts(reach, *templates))
        return frozenset([ANY_TABLE] * _acts(reach)).union(*map(self._named_writes, texts))

    def _texts(self, reach: Reach, *templates: str) -> Iterator[str]:
        yield from templates
        for macro_id in reach.macro_ids | reach.dbts_macro_ids:
            yield self._macros.entries[macro_id]["macro_sql"]
        names = self._values if reach.reads_any_variable else reach.variables
        yield from texts_in([self._values.get(name) for name in names])

    def _with_names(self, template: str, node: Node) -> str:
        """Fills in `this`, `ref` and `source`, where it is plain which table they stand for."""

        def name(call: re.Match[str]) -> str:
            label = ".".join(part.strip(" '\"") for part in (call[1] or "").split(","))
            parents = self._graph.parents(node.node_id)
            meant = [node] if call[1] is None else [p for p in parents if p.label == label]
            return ".".join(f'"{part}"' for part in meant[0].table_key) if meant else call[0]

        return _RELATION.sub(name, template) if self._names_relation(template) else template


def _acts(reach: Reach) -> bool:
    return any(read.kind == "unknown" and _MAY_ACT.match(read.what) for read in reach.reads)


def _of(node: Node, tables: Set[Name]) -> Writes:
    return Writes(frozenset(name for name in tables if not is_own(name, node)))
