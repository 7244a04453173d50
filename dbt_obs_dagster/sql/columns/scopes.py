"""What a name means at one place in a query."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sqlglot import exp

from dbt_obs_dagster.sql.analysis import NAMELESS, OUTSIDE, Caution, Input, KnownTable
from dbt_obs_dagster.sql.bound import spend
from dbt_obs_dagster.sql.columns.loose_words import is_date_part
from dbt_obs_dagster.sql.columns.relations import Relation, Trace, combined, either
from dbt_obs_dagster.sql.names import is_quoted, key_of, plain, spelling_of
from dbt_obs_dagster.warehouses.facts import Grammar

# Finds the node that a table's dotted name, in lower case, stands for.
Finder = Callable[[tuple[str, ...]], KnownTable | None]
# Traces an expression in a scope.
Tracer = Callable[[Any, "VisibleNames"], Trace]

# Pseudo-columns, the session's values, and the names that warehouses make up for columns.
_BUILT_IN = re.compile(
    r"_.*|.*\$.*|(current|session|connect_by|local|sys)\w*|col(umn)?\d+|f\d+_"
    r"|row(id|num)|ctid|[cx]m(in|ax)|tableoid|level|user|excluded|iso(week|year|dow)"
)


@dataclass
class Notes:
    """What is collected over the whole statement, whether or not its result uses it."""

    grammar: Grammar
    find: Finder
    caution: Caution | None
    named: set[Input] = field(default_factory=set)
    tables: set[str] = field(default_factory=set)
    unresolved: set[str] = field(default_factory=set)
    missing: set[str] = field(default_factory=set)
    ambiguous: set[str] = field(default_factory=set)
    faults: set[str] = field(default_factory=set)
    # The ids of the tree's columns that were traced.
    seen: set[int] = field(default_factory=set)

    def path(self, column: Any) -> list[str]:
        """The keys of a column's parts. Whoever asks for them answers for tracing it."""
        self.seen.add(id(column))
        return [key_of(part, self.grammar) for part in column.parts]

    def last_name(self, column: Any) -> Any:
        self.seen.add(id(column))
        return column.this

    def column_names(self, source: Any) -> list[tuple[str, str]]:
        """The keys and spellings of the names in `AS t(a, b)`."""
        listed = (
            alias.columns if isinstance(alias := source.args.get("alias"), exp.TableAlias) else []
        )
        names = [name.this if isinstance(name, exp.ColumnDef) else name for name in listed]
        return [(key_of(name, self.grammar), spelling_of(name, self.grammar)) for name in names]

    def table(self, known: KnownTable) -> Relation:
        self.tables.add(known.node_id)
        return Relation.of(known, quotes_matter=bool(self.grammar.fold))

    def called(self, trace: Trace, names: Sequence[str]) -> Trace:
        """A value that goes by these names inside the statement."""
        if self.caution and any(self.caution.withholds(plain(name)) for name in names):
            return trace._replace(inputs=trace.inputs | {OUTSIDE})
        return trace


@dataclass
class VisibleNames:
    """The names in reach of one SELECT."""

    notes: Notes
    # None for a CTE that has not been traced yet.
    ctes: Mapping[str, Relation | None]
    outer: "VisibleNames | None" = None
    sources: list[tuple[str, Relation]] = field(default_factory=list)
    # What `*` stands for, and the columns that USING has merged into one.
    star: Relation = field(default_factory=Relation)
    merged: dict[str, Trace] = field(default_factory=dict)
    # The SELECT's own columns so far, which most warehouses let later clauses name.
    aliases: dict[str, Trace] = field(default_factory=dict)
    # Warehouses differ in whether an alias or a table's column wins after the SELECT list.
    aliases_may_win: bool = False
    # The definitions in the SELECT's WINDOW clause.
    windows: list[Any] = field(default_factory=list)

    def only(self, relation: Relation) -> "VisibleNames":
        return VisibleNames(self.notes, self.ctes, self.outer, [("", relation)], relation)

    def lenient(self) -> "VisibleNames":
        """The same, for a place where a name that is not found need not be a mistake."""
        return replace(self, notes=replace(self.notes, missing=set(), ambiguous=set()))

    def everything(self) -> Trace:
        """All that a construct which is not understood could read from here."""
        relations = [self.star, *(relation for _, relation in self.sources), *self.ctes.values()]
        traces = [relation.whole for relation in relations if relation]
        further = self.outer.everything() if self.outer else Trace.outside("unknown")
        return self._named([combined("everything", [*traces, *self.aliases.values(), further])])

    def source(self, alias: str) -> Relation | None:
        found = (relation for name, relation in self.sources if name == alias)
        return next(found, None)

    def has_source(self, alias: str) -> bool:
        return bool(self.source(alias) or (self.outer and self.outer.has_source(alias)))

    def resolve(self, parts: Sequence[str]) -> Trace:
        """Traces a dotted name, which may start with a schema and end in a struct's fields."""
        if trace := self.lookup(parts):
            return trace
        return self.missing(parts[0], self.star).marked(".".join(parts[1:]))

    def lookup(self, parts: Sequence[str]) -> Trace | None:
        """The same, or None if nothing in reach can have its first part."""
        spend(1 + len(self.sources) // 4)
        if len(parts) == 1:
            return (trace := self._unqualified(parts[0])) and self.notes.called(trace, parts)
        for at in range(len(parts) - 1):
            if trace := self._qualified(parts[at], parts[at + 1]):
                return self.notes.called(trace, parts[at + 1 :]).marked(".".join(parts[at + 2 :]))
        trace = self._unqualified(parts[0])
        if not trace and self.source(parts[1]):
            # A whole row, named with its schema.
            return self.lookup(parts[1:])
        return trace and self.notes.called(trace, parts).marked(".".join(parts[1:]))

    def lists(self, name: str) -> bool:
        """Whether a column that is known has this name."""
        is_own = name in self.aliases or any(r.listed(name) for _, r in self.sources)
        return is_own or bool(self.outer and self.outer.lists(name))

    def _qualified(self, alias: str, name: str) -> Trace | None:
        relation = self.source(alias)
        # DuckDB names a column of the same SELECT as `alias.x`.
        if alias == "alias" and name in self.aliases and not (relation and relation.column(name)):
            return self.aliases[name]
        if relation is None:
            trace = self.outer._qualified(alias, name) if self.outer else None
            return trace and trace.marked("outer")
        # DuckDB lets two tables have one alias.
        found = [r.column(name) for own, r in self.sources if own == alias]
        if traces := [trace for trace in found if trace]:
            return self._named(traces)
        return self.missing(name, relation)

    def _unqualified(self, name: str) -> Trace | None:
        alias = [self.aliases[name]] if name in self.aliases else []
        if name in self.merged:
            certain = [self.merged[name]]
        else:
            certain = [trace for _, r in self.sources if (trace := r.listed(name))]
        if len(certain) > 1 and not alias and not is_quoted(name):
            self.notes.ambiguous.add(name)
        if certain:
            return self._named(certain + (alias if self.aliases_may_win else []))
        # The name of a table stands for its whole row.
        row = [relation.values] if (relation := self.source(name)) else []
        guesses = [guess for _, r in self.sources for guess in r.guesses(name)]
        further = self.outer._unqualified(name) if self.outer and (guesses or not alias) else None
        found = [*guesses, *alias, *row, *([further.marked("outer")] if further else [])]
        made_up = [trace for _, r in self.sources for trace in r.made_up(name)] if found else []
        return self._named(found + made_up) if found else None

    def _named(self, traces: list[Trace]) -> Trace:
        trace = either(traces)
        if len(trace.inputs) > 32:
            spend(len(trace.inputs) // 32)
        self.notes.named |= trace.inputs
        return trace

    def missing(self, name: str, relation: Relation) -> Trace:
        """Traces a name that nothing is known to have.

        A source may have gained it since its columns were read. Otherwise it is a mistake, or a
        name that the warehouse made up for one of the columns, so it counts as any of them.
        """
        key, name = name, plain(name)
        spend(len(relation.starred) + len(relation.columns) // 8)
        self.notes.named |= {(table.node_id, name) for table in relation.starred}
        if stale := sorted(table.node_id for table in relation.starred if table.may_be_stale):
            return either([Trace.of(node_id, name) for node_id in stale]).marked(
                key if is_quoted(key) else ""
            )
        self.notes.unresolved.add(name)
        has_nameless = any(own.startswith(NAMELESS) for own in relation.by_name)
        if relation.columns and not (has_nameless or _may_be_built_in(name)):
            self.notes.missing.add(name)
        return combined(f"unresolved {key}", [relation.values])


def _may_be_built_in(name: str) -> bool:
    """A part of a date, or a function that needs no brackets, can look like a column too."""
    word = name.upper()
    is_keyword = is_date_part(word) or word in exp.FUNCTION_BY_NAME
    return is_keyword or bool(_BUILT_IN.fullmatch(name))
