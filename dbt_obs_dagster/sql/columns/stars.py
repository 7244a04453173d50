"""What stands for several columns: `*` with EXCLUDE, EXCEPT, REPLACE or RENAME, and its like."""

from typing import Any

from sqlglot import exp

from dbt_obs_dagster.sql.bound import UnreadableError, spend
from dbt_obs_dagster.sql.columns.expressions import is_name, own_nodes
from dbt_obs_dagster.sql.columns.relations import Relation, combined
from dbt_obs_dagster.sql.columns.scopes import Tracer, VisibleNames
from dbt_obs_dagster.sql.names import key_of, spelling_of
from dbt_obs_dagster.warehouses.facts import Grammar


def with_changes(
    relation: Relation, star: exp.Star, scope: VisibleNames, tracer: Tracer
) -> Relation:
    if star.args.get("ilike"):
        return Relation.opaque(combined("ilike", [relation.values, tracer(star, scope)]))
    columns, rest = list(relation.columns), relation.rest

    notes = scope.notes

    def path_of(column: Any) -> list[str]:
        if not is_name(column):
            raise UnreadableError("its `*` has a change that is not understood")
        return notes.path(column)

    def take(written: str) -> str:
        nonlocal rest
        spend(len(columns) // 8)
        name = relation.key_for(written)
        if (trace := relation.column(name)) is None:
            trace = scope.resolve([name])
        elif name not in relation.by_name:
            columns.append((name, trace))
        notes.named |= trace.inputs
        rest = tuple(part.without([name]) for part in rest)
        return name

    for left_out in star.args.get("except_") or ():
        path = path_of(left_out)
        # `EXCLUDE (t.id)` leaves the other tables' `id` in.
        only = scope.resolve(path) if path[1:] else None
        name = take(path[-1])
        columns[:] = [(n, t) for n, t in columns if n != name or (only and t != only)]
    for change in star.args.get("replace") or ():
        name = take(key_of(alias := change.args["alias"], notes.grammar))
        trace = tracer(change, scope).spelled(spelling_of(alias, notes.grammar))
        columns[:] = [(n, trace if n == name else t) for n, t in columns]
    renames = {}
    for change in star.args.get("rename") or ():
        path, alias = path_of(change.this), change.args["alias"]
        if path[1:]:
            raise UnreadableError("it renames a column of one table under a `*`")
        renames[take(path[0])] = alias
    for place, (name, trace) in enumerate(columns):
        if alias := renames.get(name):
            spelling = spelling_of(alias, notes.grammar)
            columns[place] = key_of(alias, notes.grammar), trace.spelled(spelling)
    return Relation(tuple(columns), rest, starred=relation.starred)


def expands(item: Any, grammar: Grammar) -> bool:
    """Whether it makes several columns, as do `COLUMNS(...)`, `(x).*` and `* LIKE 'a%'`."""
    value = item.unalias().unnest()
    if isinstance(value, exp.Star | exp.Column):
        return bool(value.is_star)
    # The `unnest` of a struct makes a column of each field. One of a list is given an alias.
    is_unnest = isinstance(value, exp.Explode) and grammar.numbers_repeated_columns
    if is_unnest and (value.expressions or not item.alias):
        return True
    for node in own_nodes(item, exp.Columns, exp.Star):
        if isinstance(node, exp.Columns) and not node.args.get("unpack"):
            return True
        if isinstance(node, exp.Star):
            holder = node.parent.parent if isinstance(node.parent, exp.Column) else node.parent
            if isinstance(holder, exp.Binary):
                return True
    return False
