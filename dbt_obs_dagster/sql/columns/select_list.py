"""Traces what one SELECT does with the tables in its FROM clause."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sqlglot import exp

from dbt_obs_dagster.sql.analysis import NAMELESS
from dbt_obs_dagster.sql.bound import spend
from dbt_obs_dagster.sql.columns.expressions import (
    Subqueries,
    aggregates,
    is_name,
    may_make_rows,
    starred,
    surely_aggregates,
    traced,
    unknown_functions,
)
from dbt_obs_dagster.sql.columns.relations import (
    Relation,
    Trace,
    combined,
    either,
)
from dbt_obs_dagster.sql.columns.remainders import Remainders
from dbt_obs_dagster.sql.columns.scopes import VisibleNames
from dbt_obs_dagster.sql.columns.stars import expands, with_changes
from dbt_obs_dagster.sql.names import key_of, spelling_of
from dbt_obs_dagster.warehouses.facts import Grammar

_TRACED_ELSEWHERE = ("with_", "expressions", "from_", "joins", "laterals", "windows")
_SETS_OF_KEYS = (exp.Rollup, exp.Cube, exp.GroupingSets, exp.Tuple, exp.Paren)


class SelectList:
    def __init__(
        self,
        select: exp.Select,
        scope: VisibleNames,
        subqueries: Subqueries,
        remainders: Remainders,
    ) -> None:
        self._select = select
        self._scope = scope
        self._subqueries = subqueries
        self._remainders = remainders
        self._grammar = grammar = scope.notes.grammar
        scope.windows = select.args.get("windows") or []
        self._computed = {id(item) for item in select.expressions if not _only_passes_on(item)}
        self._items = [(item, self._item(item, i)) for i, item in enumerate(select.expressions)]
        if scope.notes.caution and grammar.numbers_repeated_columns:
            self._items = list(_with_clashes(self._items))
        self._output = Relation(
            tuple(column for _, part in self._items for column in part.columns),
            tuple(rest for _, part in self._items for rest in part.rest),
            starred=frozenset(table for _, part in self._items for table in part.starred),
        )

    def relation(self) -> Relation:
        steps = [*self._implied_steps(), *self._clauses()]
        rows = self._scope.star.rows
        rows = combined("select", [rows, *steps]) if steps else rows
        # `sum(x) over ()` has another value before a filter than after it, so whatever is computed
        # is tied to the rows that it is computed on.
        columns = [
            column
            for item, part in self._items
            for column in (part.marked(rows.digest) if id(item) in self._computed else part).columns
        ]
        result = Relation(tuple(columns), self._output.rest, rows, self._output.starred)
        # BigQuery's SELECT AS VALUE makes a column of each field of its one value.
        is_value = self._select.args.get("kind") == "VALUE"
        return Relation.opaque(result.values).with_rows(rows) if is_value else result

    def _trace(self, expression: Any) -> Trace:
        return traced(expression, self._scope, self._subqueries)

    def _item(self, item: Any, place: int) -> Relation:
        spend(6)
        if isinstance(item, exp.Star):
            relation = with_changes(self._scope.star, item, self._scope, self._value)
        elif isinstance(item, exp.Column) and isinstance(item.this, exp.Star):
            relation = with_changes(starred(item, self._scope), item.this, self._scope, self._value)
        elif id(item) in self._computed and expands(item, self._grammar):
            relation = Relation.opaque(self._trace(item))
        else:
            return Relation((self._column(item, place),))
        extra = self._remainders.of(item, self._scope)
        return relation.with_added(extra) if extra else relation

    def _column(self, item: Any, place: int) -> tuple[str, Trace]:
        scope, grammar = self._scope, self._grammar
        trace = self._value(item, scope)
        if (written := _name_of(item, grammar)) is None:
            # The name that the warehouse makes up may hold the names in the expression.
            name = f"{NAMELESS}{place}"
            trace = trace.marked(repr([i.name for i in item.find_all(exp.Identifier)])).spelled("")
        else:
            name = key_of(written, grammar)
            if isinstance(item, exp.Alias) or not self._keeps_case(written.parent, name):
                trace = trace.spelled(spelling_of(written, grammar))
        trace = scope.notes.called(trace, [name])
        if isinstance(item, exp.Alias):
            scope.aliases[name] = either([scope.aliases.get(name, trace), trace])
        return name, trace

    def _keeps_case(self, column: Any, name: str) -> bool:
        """An alias, a whole row and a struct's field are named as they are written."""
        scope = self._scope
        if not self._grammar.column_keeps_case or name in scope.aliases or scope.source(name):
            return False
        return not column.table or scope.has_source(column.table.lower())

    def _value(self, item: Any, scope: VisibleNames) -> Trace:
        value = item.unalias()
        while isinstance(value, exp.Paren):
            value = value.this
        trace = scope.resolve(scope.notes.path(value)) if is_name(value) else self._trace(value)
        extra = self._remainders.of(item, scope)
        return combined("with", [trace, extra]) if extra else trace

    def _implied_steps(self) -> Iterator[Trace]:
        """What the SELECT list itself does to the rows."""
        computed = [(item, part) for item, part in self._items if id(item) in self._computed]
        for item, part in computed:
            if may_make_rows(item, self._grammar):
                yield part.values
        # What is not understood may make rows, or aggregate them.
        if self._remainders.not_understood:
            yield from (p.values for item, p in self._items if self._remainders.is_unknown(item))
        if self._select.args.get("group"):
            return
        if any(surely_aggregates(item) for item, _ in computed):
            yield Trace("one row")
        elif len(computed) == len(self._items):
            # With no plain column beside it, a function that sqlglot does not know may aggregate.
            doubtful = {name for item, _ in computed for name in unknown_functions(item)}
            doubtful |= {"in a subquery" for item, _ in computed if aggregates(item)}
            yield from map(Trace, sorted(doubtful))

    def _clauses(self) -> Iterator[Trace]:
        self._scope.aliases_may_win = True
        # A window that nothing uses changes no row, but its columns have to exist.
        self._trace(self._scope.windows)
        for key, clause in sorted(self._select.args.items()):
            if not clause or key in _TRACED_ELSEWHERE:
                continue
            if key == "distinct":
                on = clause.args.get("on")
                yield (self._key(on) if on else self._all_keys()).marked(key)
            elif key == "group":
                yield self._grouping(clause)
            elif key == "order":
                yield ordering(clause, self._output, self._scope, self._subqueries)
            elif isinstance(clause, exp.Expression):
                yield self._trace(clause)
            else:
                yield self._trace(clause).marked(key)

    def _all_keys(self) -> Trace:
        """Every column, whatever its name and place."""
        output = self._output
        traces = [trace for _, trace in output.columns] + [rest.whole for rest in output.rest]
        return combined("keys", sorted(traces, key=lambda trace: trace.digest))

    def _grouping(self, group: exp.Group) -> Trace:
        keys = [self._key(key) for key in group.iter_expressions()]
        if group.args.get("all") or any(_says_all(k, self._scope) for k in group.expressions):
            keys += [part.values for item, part in self._items if not surely_aggregates(item)]
        return combined("group", keys)

    def _key(self, key: Any) -> Trace:
        if isinstance(key, _SETS_OF_KEYS):
            return combined(key.key, list(map(self._key, key.iter_expressions())))
        if _says_all(key, self._scope):
            return Trace()
        if key.is_int:
            return _at_position(key, self._output)
        if is_name(key):
            return self._scope.resolve(self._scope.notes.path(key))
        return _with_positions(self._trace(key), key, self._output)


def ordering(order: Any, output: Relation, scope: VisibleNames, subqueries: Subqueries) -> Trace:
    keys = []
    for ordered in order.expressions:
        key = ordered.this
        if _says_all(key, scope):
            trace = output.values
        elif key.is_int:
            trace = _at_position(key, output)
        elif is_name(key) and not key.table and (own := output.listed(scope.notes.path(key)[0])):
            trace = own
        else:
            trace = _with_positions(traced(key, scope, subqueries), key, output)
        keys.append(
            trace.marked(repr([bool(ordered.args.get(k)) for k in ("desc", "nulls_first")]))
        )
    return combined("order", keys)


def _with_positions(trace: Trace, key: Any, output: Relation) -> Trace:
    """In a key, `#1` and `COLUMNS(...)` may stand for the query's own columns."""
    is_by_place = key.find(exp.PositionalColumn, exp.Columns, exp.Star, exp.Parameter, exp.Collate)
    is_count = isinstance(key, exp.Count)
    return combined("key", [trace, output.values]) if is_by_place and not is_count else trace


def _with_clashes(items: list[tuple[Any, Relation]]) -> Iterator[tuple[Any, Relation]]:
    """In DuckDB a name goes to the first column that has it, which may be an unknown one."""
    before = Relation()
    for item, part in items:
        before = Relation(before.columns, before.rest + part.rest)
        columns = tuple((n, either([trace, *before.guesses(n)])) for n, trace in part.columns)
        # The `unnest` of a struct makes a column of each field, whatever its alias.
        is_unnest = isinstance(item.unalias().unnest(), (exp.Explode, exp.Unnest))
        fields = Relation.opaque(part.values).rest if is_unnest else ()
        before = Relation(before.columns + columns, before.rest + fields)
        yield item, replace(part, columns=columns, rest=part.rest + fields)


def _name_of(item: Any, grammar: Grammar) -> Any:
    """The name that every warehouse gives it. sqlglot would also call `doc->>'a'` `a`."""
    while isinstance(item, exp.Paren) or (isinstance(item, exp.Cast) and grammar.cast_keeps_name):
        item = item.this
    is_field = isinstance(item, exp.Dot) and isinstance(item.expression, exp.Identifier)
    if is_field and grammar.field_gives_name:
        return item.expression
    return (
        item.args["alias"] if isinstance(item, exp.Alias) else item.this if is_name(item) else None
    )


def _at_position(key: Any, output: Relation) -> Trace:
    place = int(key.to_py())
    if output.rest or not 0 < place <= len(output.columns):
        return output.values.marked(str(place))
    return output.columns[place - 1][1]


def _says_all(key: Any, scope: VisibleNames) -> bool:
    is_word = isinstance(key, exp.Var) or (is_name(key) and not key.table and not key.this.quoted)
    if is_all := is_word and key.name.upper() == "ALL":
        scope.notes.seen.add(id(key))
    return is_all


def _only_passes_on(item: Any) -> bool:
    value = item.this if isinstance(item, exp.Alias) else item
    star = value.this if isinstance(value, exp.Column) else value
    return is_name(value) or (isinstance(star, exp.Star) and not star.args.get("replace"))
