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
from dbt_obs_dagster.sql.bound import spend
from dbt_obs_dagster.sql.names import is_quoted, plain, quoted


class Trace(NamedTuple):
    """A `Formula` in the making."""

    digest: str = ""
    inputs: frozenset[Input] = frozenset()
    # For a column whose name keeps a case that its key does not show: that name.
    spelling: str = ""

    @classmethod
    def of(cls, node_id: str, column: str) -> "Trace":
        # It is hashed once something is made of it, and most columns of a table are never used.
        return cls(f"{node_id} {column}", frozenset({(node_id, column)}))

    @classmethod
    def outside(cls, name: str) -> "Trace":
        return cls(name, frozenset({OUTSIDE}))

    def marked(self, mark: str) -> "Trace":
        """The same inputs, worked out in another way."""
        return Trace(digest(mark, self.digest), self.inputs, self.spelling) if mark else self

    def spelled(self, spelling: str) -> "Trace":
        return self if spelling == self.spelling else self._replace(spelling=spelling)

    def formula(self) -> Formula:
        spend(len(self.inputs))
        return Formula(self.digest and digest(self.digest), tuple(sorted(self.inputs)))


_NOTHING = Trace()


def combined(how: str, traces: Sequence[Trace]) -> Trace:
    sets = [trace.inputs for trace in traces]
    spend(1 + (4 * len(sets) + sum(map(len, sets))) // 32)
    inputs = _NOTHING.inputs.union(*sets)
    return Trace(digest(how, *(trace.digest for trace in traces)), inputs)


def either(traces: Sequence[Trace]) -> Trace:
    """For a name that may mean any of several things."""
    if len(traces) == 1:
        return traces[0]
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
        own = Trace.of(self.node_id, plain(name)).marked(name if is_quoted(name) else "")
        return combined("rest", [own, self.extra]) if self.extra.digest else own

    def marked(self, mark: str) -> "Open":
        return self._replace(extra=self.extra.marked(mark))

    def without(self, names: Iterable[str]) -> "Open":
        spend(1 + len(self.hidden) // 32)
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
    starred: frozenset[KnownTable] = frozenset()

    @classmethod
    def of(cls, table: KnownTable, *, quotes_matter: bool) -> "Relation":
        node_id, exact, columns = table.node_id, dict(table.exact_names), []
        for name in table.columns:
            trace = Trace.of(node_id, name)
            if name in exact and quotes_matter:
                columns.append((quoted(exact[name]), trace))
            else:
                columns.append((name, trace.spelled(exact[name]) if name in exact else trace))
        rest = (Open(node_id),) if table.is_open else ()
        return cls(tuple(columns), rest, Trace.of(node_id, ROWS), frozenset({table}))

    def __post_init__(self) -> None:
        spend(len(self.rest) + len(self.columns) // 2)

    @classmethod
    def opaque(cls, trace: Trace) -> "Relation":
        """Unknown columns that are all made from the same inputs, as by a table function."""
        return cls((), (Open(None, extra=trace),), trace)

    @cached_property
    def by_name(self) -> dict[str, Trace]:
        found: dict[str, Trace] = {}
        for name, trace in self.columns:
            found[name] = _under(found[name], trace) if name in found else trace
        if len(found) < len(self.columns):
            # The name that DuckDB makes for a repeated column may push aside a real one.
            counts = Counter(name for name, _ in self.columns)
            for name in (name for name in found if counts[unnumbered(name)] > 1):
                found[name] = either([found[name], found[unnumbered(name)]])
        return found

    def numbered(self) -> "Relation":
        """As DuckDB stores it: the second `id` becomes `id_1`."""
        counts, columns = Counter[str](), []
        for name, _ in self.columns:
            own = f"{name}_{counts[name]}" if counts[name] else name
            counts[name] += 1
            columns.append((own, self.by_name[name]))
        return replace(self, columns=tuple(columns))

    def key_for(self, name: str) -> str:
        """A name in quotes also fits a plain key, as tables' columns are read in lower case."""
        return plain(name) if name not in self.by_name and plain(name) in self.by_name else name

    def listed(self, name: str) -> Trace | None:
        if (trace := self.by_name.get(name)) or not is_quoted(name):
            return trace
        return (trace := self.by_name.get(plain(name))) and trace.marked(name)

    def guesses(self, name: str) -> list[Trace]:
        """What the name means if it is among the unknown columns, or the warehouse made it up."""
        spend(len(self.rest))
        found = [part.column(name) for part in self.rest if name not in part.hidden]
        return found and found + self.made_up(name)

    def made_up(self, name: str) -> list[Trace]:
        """The columns for which the warehouse may have made up this name."""
        spend(len(self.columns) // 8)
        stem = unnumbered(name)
        return [t for own, t in self.columns if own == stem or own.startswith(NAMELESS)]

    def column(self, name: str) -> Trace | None:
        if trace := self.listed(name):
            return trace
        return either(guesses) if (guesses := self.guesses(name)) else None

    @cached_property
    def values(self) -> Trace:
        """All of its columns together."""
        listed = [trace.marked(trace.spelling or name) for name, trace in self.columns]
        return combined("values", listed + [part.whole for part in self.rest])

    @property
    def whole(self) -> Trace:
        return combined("whole", [self.values, self.rows])

    def marked(self, mark: str) -> "Relation":
        columns = tuple((name, trace.marked(mark)) for name, trace in self.columns)
        return Relation(
            columns, tuple(part.marked(mark) for part in self.rest), self.rows, self.starred
        )

    def with_rows(self, rows: Trace) -> "Relation":
        return Relation(self.columns, self.rest, rows, self.starred)

    def as_node(self, node_id: str) -> "Relation":
        """The same, with each column also counted as this node's column of that name."""
        columns = [(n, either([trace, Trace.of(node_id, plain(n))])) for n, trace in self.columns]
        rest = (*self.rest, Open(node_id)) if self.rest else ()
        return replace(self, columns=tuple(columns), rest=rest)

    def with_added(self, extra: Trace) -> "Relation":
        """The same, with something more going into each column."""
        columns = tuple((n, _under(t, extra)) for n, t in self.columns)
        rest = tuple(part._replace(extra=_under(part.extra, extra)) for part in self.rest)
        return replace(self, columns=columns, rest=rest)

    def renamed(self, names: Sequence[tuple[str, str]]) -> "Relation":
        """Applies the keys and spellings of the names in `AS t(a, b)`, which go by position."""
        if not names:
            return self
        if self.rest or len(names) > len(self.columns):
            traces, kept = [self.values.marked(str(i)) for i in range(len(names))], self.columns
        else:
            traces, kept = [trace for _, trace in self.columns], self.columns[len(names) :]
        columns = [(key, t.spelled(how)) for (key, how), t in zip(names, traces, strict=False)]
        return replace(self, columns=(*columns, *kept))


def _under(top: Trace, bottom: Trace) -> Trace:
    return combined("stacked", [top, bottom]).spelled(
        top.spelling or ("" if top.digest else bottom.spelling)
    )


def stacked_by_position(left: Relation, right: Relation) -> Relation:
    """The columns of a UNION, EXCEPT or INTERSECT."""
    if left.rest or right.rest or len(left.columns) != len(right.columns):
        # Which column lies under which is unknown, and so is every place after a `*`.
        below = combined("below", [right.values, *(part.whole for part in left.rest)])
        order = ",".join(name for name, _ in left.columns)
        return left.with_added(below.marked(order))
    pairs = zip(left.columns, right.columns, strict=True)
    columns = [(name, _under(top, bottom)) for (name, top), (_, bottom) in pairs]
    return Relation(tuple(columns), starred=left.starred)


def stacked_by_name(left: Relation, right: Relation) -> Relation:
    columns = [
        (name, _under(left.column(name) or Trace(), right.column(name) or Trace()))
        for name in left.by_name | right.by_name
    ]
    rest = (*left.marked("top").rest, *right.marked("bottom").rest)
    return Relation(tuple(columns), rest, starred=left.starred | right.starred)
