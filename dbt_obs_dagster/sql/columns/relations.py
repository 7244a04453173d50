"""The columns and rows of a table, CTE or subquery, each traced to the project's nodes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from dbt_obs_dagster.domain.project.column_lineage import ANY
from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.sql.analysis import (
    NAMELESS,
    OUTSIDE,
    ROWS,
    Formula,
    Input,
    KnownTable,
    unnumbered,
)


class Trace(NamedTuple):
    """A `Formula` in the making."""

    digest: str = ""
    inputs: frozenset[Input] = frozenset()

    @classmethod
    def of(cls, node_id: str, column: str) -> "Trace":
        return cls(digest(node_id, column), frozenset({(node_id, column)}))

    @classmethod
    def outside(cls, name: str) -> "Trace":
        return cls(name, frozenset({OUTSIDE}))

    def marked(self, mark: str) -> "Trace":
        """The same inputs, worked out in another way."""
        return Trace(digest(mark, self.digest), self.inputs) if mark else self

    def formula(self) -> Formula:
        return Formula(self.digest, tuple(sorted(self.inputs)))


_NOTHING = Trace()


def combined(how: str, traces: Sequence[Trace]) -> Trace:
    inputs = frozenset[Input]().union(*(trace.inputs for trace in traces))
    return Trace(digest(how, *(trace.digest for trace in traces)), inputs)


def either(traces: Sequence[Trace]) -> Trace:
    """For a name that may mean any of several things."""
    distinct = list(dict.fromkeys(traces))
    return distinct[0] if len(distinct) == 1 else combined("either", distinct)


class Open(NamedTuple):
    """A `Rest` in the making."""

    node_id: str | None
    hidden: frozenset[str] = frozenset()
    extra: Trace = Trace()

    def column(self, name: str) -> Trace:
        if self.node_id is None:
            return self.extra.marked(name)
        own = Trace.of(self.node_id, name)
        return combined("rest", [own, self.extra]) if self.extra.digest else own

    def marked(self, mark: str) -> "Open":
        return self._replace(extra=self.extra.marked(mark))

    def without(self, names: Iterable[str]) -> "Open":
        return self._replace(hidden=self.hidden.union(names))

    @property
    def whole(self) -> Trace:
        return self.column(ANY).marked(",".join(sorted(self.hidden)))


@dataclass(frozen=True)
class Relation:
    columns: tuple[tuple[str, Trace], ...] = ()
    rest: tuple[Open, ...] = ()
    rows: Trace = _NOTHING
    # The tables that it takes `*` from. A name that it lacks was probably meant to be theirs.
    starred: tuple[KnownTable, ...] = ()

    @classmethod
    def of(cls, table: KnownTable) -> "Relation":
        node_id = table.node_id
        return cls(
            tuple((name, Trace.of(node_id, name)) for name in table.columns),
            (Open(node_id),) if table.is_open else (),
            Trace.of(node_id, ROWS),
            (table,),
        )

    @classmethod
    def opaque(cls, trace: Trace) -> "Relation":
        """Unknown columns that are all made from the same inputs, as by a table function."""
        return cls((), (Open(None, extra=trace),), trace)

    @cached_property
    def by_name(self) -> dict[str, Trace]:
        found: dict[str, Trace] = {}
        for name, trace in self.columns:
            found[name] = either([found[name], trace]) if name in found else trace
        if len(found) < len(self.columns):
            # The name that DuckDB makes for a repeated column may push aside a real one.
            counts = Counter(name for name, _ in self.columns)
            for name in (name for name in found if counts[unnumbered(name)] > 1):
                found[name] = either([found[name], found[unnumbered(name)]])
        return found

    def guesses(self, name: str) -> list[Trace]:
        """What the name means if it is among the unknown columns, or the warehouse made it up."""
        found = [part.column(name) for part in self.rest if name not in part.hidden]
        stem = unnumbered(name)
        made_up = (t for own, t in self.columns if own == stem or own.startswith(NAMELESS))
        return [*found, *made_up] if found else []

    def column(self, name: str) -> Trace | None:
        if name in self.by_name:
            return self.by_name[name]
        return either(guesses) if (guesses := self.guesses(name)) else None

    @cached_property
    def values(self) -> Trace:
        """All of its columns together."""
        listed = [trace.marked(name) for name, trace in self.columns]
        return combined("values", listed + [part.whole for part in self.rest])

    @property
    def whole(self) -> Trace:
        return combined("whole", [self.values, self.rows])

    def marked(self, mark: str) -> "Relation":
        columns = tuple((name, trace.marked(mark)) for name, trace in self.columns)
        return replace(self, columns=columns, rest=tuple(part.marked(mark) for part in self.rest))

    def as_node(self, node_id: str) -> "Relation":
        """The same, with each column also counted as this node's column of that name."""
        columns = [(n, either([trace, Trace.of(node_id, n)])) for n, trace in self.columns]
        rest = (*self.rest, Open(node_id)) if self.rest else ()
        return replace(self, columns=tuple(columns), rest=rest)

    def renamed(self, names: Sequence[str]) -> "Relation":
        """Applies the list of names in `AS t(a, b)`, which goes by position."""
        if not names:
            return self
        if self.rest or len(names) > len(self.columns):
            columns = [(name, self.values.marked(str(i))) for i, name in enumerate(names)]
            return replace(self, columns=(*columns, *self.columns))
        columns = [(name, trace) for name, (_, trace) in zip(names, self.columns, strict=False)]
        return replace(self, columns=(*columns, *self.columns[len(names) :]))


def stacked_by_position(left: Relation, right: Relation) -> Relation:
    """The columns of a UNION, EXCEPT or INTERSECT."""
    if left.rest or right.rest or len(left.columns) != len(right.columns):
        # Which column lies under which is unknown, and so is every place after a `*`.
        below = combined("below", [right.values, *(part.whole for part in left.rest)])
        order = ",".join(name for name, _ in left.columns)
        columns = [(name, combined(order, [trace, below])) for name, trace in left.columns]
        rest = [part._replace(extra=combined(order, [part.extra, below])) for part in left.rest]
        return Relation(tuple(columns), tuple(rest), starred=left.starred)
    pairs = zip(left.columns, right.columns, strict=True)
    columns = [(name, combined("stacked", [top, bottom])) for (name, top), (_, bottom) in pairs]
    return Relation(tuple(columns), starred=left.starred)


def stacked_by_name(left: Relation, right: Relation) -> Relation:
    columns = [
        (name, combined("stacked", [left.column(name) or Trace(), right.column(name) or Trace()]))
        for name in left.by_name | right.by_name
    ]
    rest = (*left.marked("top").rest, *right.marked("bottom").rest)
    return Relation(tuple(columns), rest, starred=left.starred + right.starred)
