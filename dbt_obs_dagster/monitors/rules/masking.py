"""Decides whose values may be shown: those made only of what is known and not sensitive."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from dbt_obs_dagster.domain.project.column_lineage import ANY
from dbt_obs_dagster.lineage.rules.origins import Origins
from dbt_obs_dagster.lineage.rules.project import CompiledProject
from dbt_obs_dagster.monitors.rules.options import our_meta
from dbt_obs_dagster.sql.analysis import OUTSIDE, Caution, Input

_MARKS = ("sensitive", "pii", "contains_pii", "is_pii")
_PIVOT = re.compile(r"\bpivot(_wider)?\b")
_NAME = re.compile(r'\s*["`]?([\w$]+)["`]?\s*')


def is_marked(meta: Mapping[str, Any], tags: Iterable[str]) -> bool:
    values = [our_meta(meta, "sensitive"), *(v for k, v in meta.items() if k.lower() in _MARKS)]
    is_set = any(value and str(value).lower() not in ("false", "no") for value in values)
    return is_set or any(tag.lower() in _MARKS for tag in tags)


@dataclass
class Declared:
    """What the projects and the settings say, apart from the models' SQL."""

    patterns: Sequence[str] = ()
    # The nodes that mark a column, by its name in lower case.
    marks: dict[str, set[str]] = field(default_factory=dict)
    # The nodes that are marked as a whole, and do not say which of their columns is meant.
    marked_tables: set[str] = field(default_factory=set)
    # The nodes whose table may have rows from other SQL than their last, as from a hook.
    rewritten: set[str] = field(default_factory=set)
    # By node: the columns that dbt adds, each with the SQL that it is made from.
    added: dict[str, Mapping[str, str]] = field(default_factory=dict)
    # The table of each source, since one table can be declared several times.
    tables: dict[str, str] = field(default_factory=dict)

    def mark(self, node_id: str, column: str) -> None:
        # A struct counts as one column, so the mark on `address.street` is on `address` too.
        for name in (column, column.partition(".")[0]):
            self.marks.setdefault(name.strip('"`').lower(), set()).add(node_id)

    def matches(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern.lower()) for pattern in self.patterns)


class Masking:
    """`versions` gives each state of the project that the values may be from."""

    def __init__(self, declared: Declared, versions: Callable[[], list[CompiledProject]]) -> None:
        self._declared = declared
        self._versions = versions

    @cached_property
    def _judges(self) -> list["_Judge"]:
        return [_Judge(self._declared, version) for version in self._versions()]

    @property
    def is_needed(self) -> bool:
        return bool(self._declared.marks or self._declared.marked_tables or self._declared.patterns)

    def may_be_values(self, node_id: str, columns: Sequence[str], sql: str) -> list[str]:
        """Those columns of a test that a pivot, there or above, may have named after a value."""
        above = [text for judge in self._judges for text in judge.sql_above(node_id)]
        if not _PIVOT.search(code := "\n".join([sql, *above]).lower()):
            return []
        written = set(re.findall(r"\w+", code))
        return [column for column in columns if column.lower() not in written]

    def masked(self, node_id: str, columns: Sequence[str], sql: str | None = None) -> list[str]:
        """Of these columns of a node's table, or of its query `sql`, those not to be shown."""
        if not self.is_needed:
            return []
        names = [column.lower() for column in columns]
        hidden = {name for judge in self._judges for name in judge.masked(node_id, names, sql)}
        return [column for column in columns if column.lower() in hidden]


class _Judge:
    def __init__(self, declared: Declared, project: CompiledProject) -> None:
        self._declared = declared
        self._project = project
        self._origins = Origins(project, Caution(declared.matches))
        self._harmless: set[Input] = set()

    def masked(self, node_id: str, names: list[str], sql: str | None) -> Iterator[str]:
        if sql is None:
            yield from (name for name in names if not self._are_harmless([(node_id, name)]))
            return
        analysis = self._origins.with_sql(node_id, sql)
        for name in names:
            inputs = self._origins.of_result(node_id, analysis, name, names)
            if self._is_sensitive(node_id, name) or not self._are_harmless(inputs):
                yield name

    def sql_above(self, node_id: str) -> list[str]:
        return [self._project.sql.get(i, "") for i in self._project.graph.ancestors(node_id)]

    def _are_harmless(self, inputs: Iterable[Input]) -> bool:
        # An incremental model reads itself, so a column can be met again.
        waiting, seen = list(inputs), set()
        while waiting:
            if (read := waiting.pop()) in seen or read in self._harmless:
                continue
            if read == OUTSIDE or self._is_sensitive(*read):
                return False
            seen.add(read)
            waiting += self._inputs(*read)
        self._harmless |= seen
        return True

    def _is_sensitive(self, node_id: str, name: str) -> bool:
        marks = self._declared.marks
        if node_id in self._declared.marked_tables:
            return True
        if name == ANY:
            return any(node_id in nodes for nodes in marks.values())
        if self._declared.matches(name):
            return True
        # A mark also holds for the columns of that name in the models below.
        nodes = marks.get(name)
        return bool(nodes and nodes & {node_id, *self._project.graph.ancestors(node_id)})

    def _inputs(self, node_id: str, name: str) -> Iterator[Input]:
        if node_id in self._declared.rewritten:
            yield OUTSIDE
        elif (sql := self._declared.added.get(node_id, {}).get(name)) is not None:
            # An expression in a config is not analysed, so it counts as made from every column.
            for word in sql.split():
                found = _NAME.fullmatch(word)
                yield node_id, found[1].lower() if found else ANY
        else:
            yield from self._origins.of_column(node_id, name)
        # A source may be on another node's table, and a mark on either is on that table.
        for source, model in self._project.stands_for.items():
            yield from [(source, name)] if model == node_id else ()
        if table := self._declared.tables.get(node_id):
            yield from ((i, name) for i, other in self._declared.tables.items() if other == table)
