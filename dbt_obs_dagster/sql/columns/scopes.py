"""What a name means at one place in a query."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sqlglot import Dialect, exp

from dbt_obs_dagster.sql.analysis import NAMELESS, OUTSIDE, Caution, Input
from dbt_obs_dagster.sql.columns.relations import Relation, Trace, combined, either

# Pseudo-columns, the session's values, and the names that warehouses make up for columns.
_BUILT_IN = re.compile(
    r"_.*|.*\$.*|(current|session|connect_by|local|sys)\w*|col(umn)?\d+|f\d+_"
    r"|row(id|num)|ctid|[cx]m(in|ax)|tableoid|level|user|excluded|iso(week|year|dow)"
)


@dataclass
class Notes:
    """What is collected over the whole statement, whether or not its result uses it."""

    named: set[Input] = field(default_factory=set)
    tables: set[str] = field(default_factory=set)
    unresolved: set[str] = field(default_factory=set)
    missing: set[str] = field(default_factory=set)
    ambiguous: set[str] = field(default_factory=set)
    faults: set[str] = field(default_factory=set)
    caution: Caution | None = None

    def called(self, trace: Trace, names: Sequence[str]) -> Trace:
        """A value that goes by these names inside the statement."""
        if self.caution and any(self.caution.withholds(name.lower()) for name in names):
            return Trace(trace.digest, trace.inputs | {OUTSIDE})
        return trace


@dataclass
class VisibleNames:
    """The names in reach of one SELECT."""

    notes: Notes
    ctes: Mapping[str, Relation]
    outer: "VisibleNames | None" = None
    sources: list[tuple[str, Relation]] = field(default_factory=list)
    # What `*` stands for, and the columns that USING has merged into one.
    star: Relation = field(default_factory=Relation)
    merged: dict[str, Trace] = field(default_factory=dict)
    # The SELECT's own columns so far, which most warehouses let later clauses name.
    aliases: dict[str, Trace] = field(default_factory=dict)
    # Warehouses differ in whether an alias or a table's column wins after the SELECT list.
    aliases_may_win: bool = False

    def source(self, alias: str) -> Relation | None:
        found = (relation for name, relation in self.sources if name == alias)
        return next(found, None)

    def resolve(self, parts: Sequence[str]) -> Trace:
        """Traces a dotted name, which may start with a schema and end in a struct's fields."""
        if trace := self.lookup(parts):
            return trace
        return self._missing(parts[0].lower(), self.star).marked(".".join(parts[1:]))

    def lookup(self, parts: Sequence[str]) -> Trace | None:
        """The same, or None if nothing in reach can have its first part."""
        parts_lower = [part.lower() for part in parts]
        for at in range(len(parts) - 1):
            if trace := self._qualified(parts_lower[at], parts_lower[at + 1]):
                return self.notes.called(trace, parts[at + 1 :]).marked(".".join(parts[at + 2 :]))
        trace = self._unqualified(parts_lower[0])
        return trace and self.notes.called(trace, parts).marked(".".join(parts[1:]))

    def _qualified(self, alias: str, name: str) -> Trace | None:
        if (relation := self.source(alias)) is None:
            trace = self.outer._qualified(alias, name) if self.outer else None
            return trace and trace.marked("outer")
        if trace := relation.column(name):
            return self._named([trace])
        return self._missing(name, relation)

    def _unqualified(self, name: str) -> Trace | None:
        alias = [self.aliases[name]] if name in self.aliases else []
        if name in self.merged:
            certain = [self.merged[name]]
        else:
            certain = [r.by_name[name] for _, r in self.sources if name in r.by_name]
        if len(certain) > 1 and not alias:
            self.notes.ambiguous.add(name)
        if certain:
            return self._named(certain + (alias if self.aliases_may_win else []))
        # The name of a table stands for its whole row.
        row = [relation.values] if (relation := self.source(name)) else []
        guesses = [guess for _, r in self.sources for guess in r.guesses(name)]
        further = self.outer._unqualified(name) if self.outer and (guesses or not alias) else None
        found = [*guesses, *alias, *row, *([further.marked("outer")] if further else [])]
        return self._named(found) if found else None

    def _named(self, traces: list[Trace]) -> Trace:
        trace = either(traces)
        self.notes.named |= trace.inputs
        return trace

    def _missing(self, name: str, relation: Relation) -> Trace:
        """Traces a name that nothing is known to have.

        A source may have gained it since its columns were read. Otherwise it is a mistake, or a
        name that the warehouse made up for one of the columns, so it counts as any of them.
        """
        self.notes.named |= {(table.node_id, name) for table in relation.starred}
        if stale := [table for table in relation.starred if table.may_be_stale]:
            return either([Trace.of(table.node_id, name) for table in stale])
        self.notes.unresolved.add(name)
        has_nameless = any(own.startswith(NAMELESS) for own in relation.by_name)
        if relation.columns and not (has_nameless or _may_be_built_in(name)):
            self.notes.missing.add(name)
        return combined(f"unresolved {name}", [relation.values])


def _may_be_built_in(name: str) -> bool:
    """A part of a date, or a function that needs no brackets, can look like a column too."""
    word = name.upper()
    is_keyword = word in Dialect.VALID_INTERVAL_UNITS or word in exp.FUNCTION_BY_NAME
    return is_keyword or bool(_BUILT_IN.fullmatch(name))
