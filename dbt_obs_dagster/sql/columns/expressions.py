"""Traces one expression, and says whether it can change the number of rows."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from sqlglot import exp

from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.sql.analysis import Input
from dbt_obs_dagster.sql.bound import spend
from dbt_obs_dagster.sql.columns.hidden_columns import IS_BUILT_IN, IS_GUESS, IS_SCALAR, MAKES_ROWS
from dbt_obs_dagster.sql.columns.relations import Relation, Trace, combined
from dbt_obs_dagster.sql.columns.scopes import VisibleNames
from dbt_obs_dagster.sql.names import plain
from dbt_obs_dagster.sql.parsing import QUERIES
from dbt_obs_dagster.sql.volatility import may_read_elsewhere
from dbt_obs_dagster.warehouses.facts import Grammar

# Traces a subquery, which can see the names of the given scope.
Subqueries = Callable[[Any, VisibleNames], Relation]

# These read columns by position, by pattern or by a name in a string.
_READS_ANY_COLUMN = (exp.Columns, exp.PositionalColumn, exp.Parameter)
_TRACED_WHOLE = (exp.Column, exp.Table, *QUERIES)
_MAY_READ = (*_TRACED_WHOLE, *_READS_ANY_COLUMN, exp.Star, exp.Window, exp.Func)
# `isinstance` is slow to say no for sqlglot's compiled classes.
_is_a: Callable[[type, tuple[type, ...]], bool] = cache(issubclass)
_WORD = re.compile(r"[\w$]+")


def traced(expression: Any, scope: VisibleNames, subqueries: Subqueries) -> Trace:
    """Digests the syntax tree, with each column replaced by what it stands for."""
    words: list[str] = []
    inputs: set[Input] = set()
    # A stack, since a generated chain of ORs can be deeper than Python's recursion allows.
    stack = [expression]
    while stack:
        node = stack.pop()
        if isinstance(node, list):
            words.append(f"[{len(node)}")
            stack += reversed(node)
        elif not isinstance(node, exp.Expression):
            words.append(str(node))
        elif isinstance(node, exp.Identifier):
            words.append(repr(node.name) if node.quoted else node.name)
        elif isinstance(node, exp.Var):
            words.append(node.name.upper())
        else:
            if _is_a(node.__class__, _MAY_READ) and (trace := _read_by(node, scope, subqueries)):
                words.append(trace.digest)
                inputs |= trace.inputs
                if isinstance(node, _TRACED_WHOLE) and not _is_star(node):
                    continue
            args = {k: v for k, v in node.args.items() if v is not None and v != []}
            if isinstance(node, exp.Anonymous) and isinstance(node.this, str):
                args["this"] = node.this.lower()
            keys = sorted(args)
            words.append(f"{node.key}({','.join(keys)})")
            stack += (args[key] for key in reversed(keys))
    spend(len(words) // 4 + len(inputs) // 32)
    return Trace(digest(*words), frozenset(inputs))


def is_name(node: Any) -> bool:
    return isinstance(node, exp.Column) and isinstance(node.this, exp.Identifier)


def _is_star(node: Any) -> bool:
    return isinstance(node, exp.Column) and isinstance(node.this, exp.Star)


def _read_by(node: Any, scope: VisibleNames, subqueries: Subqueries) -> Trace | None:
    if isinstance(node, exp.Column):
        if isinstance(node.this, exp.Identifier):
            parts = scope.notes.path(node)
            if node.meta_get(IS_GUESS):
                return scope.lookup(parts) or _schema_or_lost_column(parts, scope)
            return scope.resolve(parts)
        return starred(node, scope).values
    if isinstance(node, (*QUERIES, exp.Table)):
        relation = subqueries(node, scope)
        return relation.rows if isinstance(node.parent, exp.Exists) else relation.whole
    if isinstance(node, exp.Star):
        is_whole_row = not isinstance(node.parent, (exp.Count, exp.Column, exp.Dot))
        return scope.star.values if is_whole_row else None
    if isinstance(node, _READS_ANY_COLUMN):
        return scope.star.values
    if isinstance(node, exp.Window) and node.args.get("alias") and node.arg_key != "windows":
        return traced(scope.windows, replace(scope, windows=[]), subqueries)
    if isinstance(node, exp.DynamicIdentifier):
        return scope.everything()
    if isinstance(node, exp.Func) and not node.meta_get(IS_BUILT_IN):
        # A function in a schema is the team's own, whatever its name.
        is_in_schema = isinstance(node.parent, exp.Dot) and node.arg_key == "expression"
        if may_read_elsewhere(node) or (is_in_schema and IS_BUILT_IN not in node.meta):
            return combined("function", [Trace.outside("function"), *_tables_in_text(node, scope)])
    return None


def _schema_or_lost_column(parts: list[str], scope: VisibleNames) -> Trace:
    scope.notes.named |= {(table.node_id, plain(parts[0])) for table in scope.star.starred}
    scope.notes.unresolved.add(plain(parts[0]))
    return Trace.outside(".".join(parts))


def _tables_in_text(call: Any, scope: VisibleNames) -> Iterator[Trace]:
    """A function such as `query` or `crosstab` is given a table, or a whole query, as a text."""
    texts = (node.name for node in call.walk() if node.is_string or isinstance(node, exp.RawString))
    words = dict.fromkeys(word for text in texts for word in _WORD.findall(text.lower()))
    spend(len(words))
    for word in words:
        if cte := scope.ctes.get(word):
            yield cte.whole
        elif known := scope.notes.find((word,)):
            yield scope.notes.table(known).whole


def starred(column: exp.Column, scope: VisibleNames) -> Relation:
    """What `t.*` stands for. `t` is a table, or a struct whose fields are unknown."""
    if not (path := scope.notes.path(column)[:-1]):
        return scope.star
    if relation := scope.source(path[-1]):
        return relation
    if scope.outer and not scope.lists(path[0]) and (relation := scope.outer.source(path[-1])):
        return relation.marked("outer")
    return Relation.opaque(combined("fields", [scope.resolve(path)]))


def own_nodes(expression: Any, *kinds: Any) -> list[Any]:
    """The parts of these kinds in an expression, without those of its subqueries."""
    if not any(_is_a(kind, kinds) for kind in set(map(type, expression.walk()))):
        return []
    nodes = expression.walk(prune=lambda node: isinstance(node, QUERIES))
    return [node for node in nodes if isinstance(node, kinds)]


def aggregates(expression: Any) -> bool:
    """Whether it has an aggregate. One in a subquery counts, since it can belong to this query."""
    return any(not _is_windowed(call) for call in expression.find_all(exp.AggFunc))


def surely_aggregates(expression: Any) -> bool:
    return any(not _is_windowed(call) for call in own_nodes(expression, exp.AggFunc))


def _is_windowed(call: Any) -> bool:
    while isinstance(call.parent, (exp.Filter, exp.IgnoreNulls, exp.RespectNulls, exp.WithinGroup)):
        call = call.parent
    return isinstance(call.parent, exp.Window) and call.arg_key == "this"


def unknown_functions(expression: Any) -> list[str]:
    return [n.name.lower() for n in own_nodes(expression, exp.Anonymous) if _is_unknown_call(n)]


def _is_unknown_call(node: Any) -> bool:
    return isinstance(node, exp.Anonymous) and not node.meta_get(IS_SCALAR)


def may_make_rows(expression: Any, grammar: Grammar) -> bool:
    for node in own_nodes(expression, exp.Anonymous, *MAKES_ROWS):
        # In `x IN UNNEST(...)`, the rows are only searched.
        if isinstance(node, MAKES_ROWS) and node.arg_key != "unnest":
            return True
        # Where any function may, one that sqlglot does not know counts as doing so.
        if grammar.has_set_functions and _is_unknown_call(node):
            return True
    return False
