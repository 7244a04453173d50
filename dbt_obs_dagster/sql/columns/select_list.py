"""Traces what one SELECT does with the tables in its FROM clause."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sqlglot import exp

from dbt_obs_dagster.sql.analysis import NAMELESS
from dbt_obs_dagster.sql.columns.expressions import (
    Subqueries,
    aggregates,
    may_make_rows,
    own_nodes,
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
from dbt_obs_dagster.sql.columns.scopes import VisibleNames
from dbt_obs_dagster.sql.parsing import UnreadableError
from dbt_obs_dagster.warehouses.facts import Grammar

_TRACED_ELSEWHERE = ("with_", "expressions", "from_", "joins", "laterals", "windows", "hint")
_SETS_OF_KEYS = (exp.Rollup, exp.Cube, exp.GroupingSets, exp.Tuple, exp.Paren)


class SelectList:
    def __init__(
        self, select: exp.Select, scope: VisibleNames, subqueries: Subqueries, grammar: Grammar
    ) -> None:
        self._select = select
        self._scope = scope
        self._subqueries = subqueries
        self._grammar = grammar
        self._items = [(item, self._item(item, i)) for i, item in enumerate(select.expressions)]
        if scope.notes.caution and grammar.numbers_repeated_columns:
            self._items = list(_with_clashes(self._items))
        self._output = Relation(
            tuple(column for _, part in self._items for column in part.columns),
            tuple(rest for _, part in self._items for rest in part.rest),
            starred=tuple(table for _, part in self._items for table in part.starred),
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
            for column in (part if _only_passes_on(item) else part.marked(rows.digest)).columns
        ]
        return replace(self._output, columns=tuple(columns), rows=rows)

    def _trace(self, expression: Any) -> Trace:
        trace = traced(expression, self._scope, self._subqueries)
        windows = self._select.args.get("windows")
        if windows and any(w.args.get("alias") for w in expression.find_all(exp.Window)):
            return combined("over", [trace, traced(windows, self._scope, self._subqueries)])
        return trace

    def _item(self, item: Any, place: int) -> Relation:
        if isinstance(item, exp.Star):
            return self._with_changes(self._scope.star, item)
        if isinstance(item, exp.Column) and isinstance(item.this, exp.Star):
            return self._with_changes(starred(item, self._scope), item.this)
        if any(map(_expands, own_nodes(item))):
            return Relation.opaque(self._trace(item))
        value = item.this if isinstance(item, exp.Alias) else item
        trace = self._scope.resolve(_parts(value)) if _is_name(value) else self._trace(value)
        name = (_name_of(item, self._grammar) or f"{NAMELESS}{place}").lower()
        trace = self._scope.notes.called(trace, [name])
        written = item.args.get("alias")
        if isinstance(written, exp.Identifier) and written.quoted and (fold := self._grammar.fold):
            is_folded = fold(written.name) == written.name
            trace = trace if is_folded else trace.marked(written.name)
        if isinstance(item, exp.Alias):
            self._scope.aliases[name] = trace
        return Relation(((name, trace),))

    def _with_changes(self, relation: Relation, star: exp.Star) -> Relation:
        """Applies EXCLUDE or EXCEPT, REPLACE and RENAME."""
        if star.args.get("ilike"):
            return Relation.opaque(combined("ilike", [relation.values, self._trace(star)]))
        columns, rest = list(relation.columns), relation.rest

        def take(name: str) -> Trace:
            nonlocal rest
            if (trace := relation.column(name)) is None:
                trace = self._scope.resolve([name])
            elif name not in relation.by_name:
                columns.append((name, trace))
            self._scope.notes.named |= trace.inputs
            rest = tuple(part.without([name]) for part in rest)
            return trace

        for left_out in star.args.get("except_") or ():
            name = left_out.name.lower()
            # `EXCLUDE (t.id)` leaves the other tables' `id` in.
            only = self._scope.resolve(_parts(left_out)) if left_out.text("table") else None
            take(name)
            columns[:] = [(n, t) for n, t in columns if n != name or (only and t != only)]
        for change in star.args.get("replace") or ():
            take(name := change.alias.lower())
            trace = self._trace(change.this)
            columns[:] = [(n, trace if n == name else t) for n, t in columns]
        renames = {c.this.name.lower(): c.alias.lower() for c in star.args.get("rename") or ()}
        for name in renames:
            take(name)
        renamed = tuple((renames.get(name, name), trace) for name, trace in columns)
        return Relation(renamed, rest, starred=relation.starred)

    def _implied_steps(self) -> Iterator[Trace]:
        """What the SELECT list itself does to the rows."""
        computed = [(item, part) for item, part in self._items if not _only_passes_on(item)]
        for item, part in computed:
            if may_make_rows(item, self._grammar):
                yield part.values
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
        for key, clause in sorted(self._select.args.items()):
            if not clause or key in _TRACED_ELSEWHERE:
                continue
            if key in ("match", "into"):
                what = "MATCH_RECOGNIZE" if key == "match" else "SELECT INTO"
                raise UnreadableError(f"it uses {what}")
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
                yield traced(clause, self._scope, self._subqueries).marked(key)

    def _all_keys(self) -> Trace:
        """Every column, whatever its name and place."""
        output = self._output
        traces = [trace for _, trace in output.columns] + [rest.whole for rest in output.rest]
        return combined("keys", sorted(traces, key=lambda trace: trace.digest))

    def _grouping(self, group: exp.Group) -> Trace:
        keys = [self._key(key) for key in group.iter_expressions()]
        if group.args.get("all") or any(map(_says_all, group.expressions)):
            keys += [part.values for item, part in self._items if not surely_aggregates(item)]
        return combined(f"group {bool(group.args.get('totals'))}", keys)

    def _key(self, key: Any) -> Trace:
        if isinstance(key, _SETS_OF_KEYS):
            return combined(key.key, list(map(self._key, key.iter_expressions())))
        if _says_all(key):
            return Trace()
        if key.is_int:
            return _at_position(key, self._output)
        return self._scope.resolve(_parts(key)) if _is_name(key) else self._trace(key)


def ordering(order: Any, output: Relation, scope: VisibleNames, subqueries: Subqueries) -> Trace:
    keys = []
    for ordered in order.expressions:
        key = ordered.this
        if _says_all(key):
            trace = output.values
        elif key.is_int:
            trace = _at_position(key, output)
        elif _is_name(key) and not key.table and key.name.lower() in output.by_name:
            trace = output.by_name[key.name.lower()]
        else:
            trace = traced(key, scope, subqueries)
        keys.append(
            trace.marked(repr([bool(ordered.args.get(k)) for k in ("desc", "nulls_first")]))
        )
    return combined("order", keys)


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


def _name_of(item: Any, grammar: Grammar) -> str:
    """The name that every warehouse gives it. sqlglot would also call `doc->>'a'` `a`."""
    while isinstance(item, exp.Paren) or (isinstance(item, exp.Cast) and grammar.cast_keeps_name):
        item = item.this
    is_field = isinstance(item, exp.Dot) and isinstance(item.expression, exp.Identifier)
    is_named = isinstance(item, (exp.Alias, exp.Column)) or (is_field and grammar.field_gives_name)
    return str(item.output_name) if is_named else ""


def _at_position(key: Any, output: Relation) -> Trace:
    place = int(key.to_py())
    if output.rest or not 0 < place <= len(output.columns):
        return output.values.marked(str(place))
    return output.columns[place - 1][1]


def _says_all(key: Any) -> bool:
    is_word = isinstance(key, exp.Var) or (_is_name(key) and not key.table and not key.this.quoted)
    return is_word and key.name.upper() == "ALL"


def _is_name(node: Any) -> bool:
    return isinstance(node, exp.Column) and isinstance(node.this, exp.Identifier)


def _parts(column: Any) -> list[str]:
    return [part.name for part in column.parts]


def _only_passes_on(item: Any) -> bool:
    value = item.this if isinstance(item, exp.Alias) else item
    star = value.this if isinstance(value, exp.Column) else value
    return _is_name(value) or (isinstance(star, exp.Star) and not star.args.get("replace"))


def _expands(node: Any) -> bool:
    """Whether it makes several columns, as do `COLUMNS(...)`, `(x).*` and `* LIKE 'a%'`."""
    if isinstance(node, exp.Columns):
        return not node.args.get("unpack")
    return isinstance(node, exp.Star) and isinstance(node.parent, exp.Binary)
