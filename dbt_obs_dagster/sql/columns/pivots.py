"""The columns and rows of PIVOT and UNPIVOT."""

from typing import Any

from sqlglot import exp

from dbt_obs_dagster.sql.columns.expressions import is_name
from dbt_obs_dagster.sql.columns.relations import Relation, Trace, combined
from dbt_obs_dagster.sql.columns.scopes import Tracer, VisibleNames
from dbt_obs_dagster.sql.names import key_of, spelling_of


def pivoted(relation: Relation, pivots: list[Any], around: VisibleNames, trace: Tracer) -> Relation:
    for pivot in pivots:
        scope = around.only(relation)
        unpivoted = _unpivoted(pivot, scope, trace) if pivot.unpivot else None
        relation = unpivoted or _opaque(pivot, scope, trace)
        relation = relation.renamed(around.notes.column_names(pivot))
    return relation


def _opaque(pivot: Any, scope: VisibleNames, trace: Tracer) -> Relation:
    """The columns that a pivot does not name are its keys, so each one counts for all."""
    # Its values can be written as names.
    scope = scope.lenient()
    stated = [[k, v] for k, v in sorted(pivot.args.items()) if k not in ("this", "with_") and v]
    return Relation.opaque(combined("pivot", [scope.star.whole, trace(stated, scope)]))


def _unpivoted(pivot: Any, scope: VisibleNames, trace: Tracer) -> Relation | None:
    """None unless it lists the columns that it stacks."""
    notes, relation, into = scope.notes, scope.star, pivot.args.get("into")
    if len(pivot.fields) == 1 and isinstance(pivot.fields[0], exp.In):
        label, entries = pivot.fields[0].this, pivot.fields[0].expressions
        made = [name for value in pivot.expressions for name in _listed(value)]
    elif pivot.this and not any(map(pivot.args.get, ("fields", "using", "group"))):
        label, entries = into.this if into else exp.to_identifier("name"), pivot.expressions
        made = into.expressions if into else [exp.to_identifier("value")]
    else:
        return None
    stacked = [_listed(e.this if isinstance(e, exp.Alias) else e) for e in entries]
    if not stacked or not all(
        len(row) == len(made) and all(map(_is_bare_name, row)) for row in stacked
    ):
        return None
    if not all(isinstance(name, exp.Identifier) or _is_bare_name(name) for name in (label, *made)):
        return None
    values = [
        combined("unpivot", [trace(c, scope) for c in own]) for own in zip(*stacked, strict=True)
    ]
    # A row's label is the name of its column, unless it is given one.
    labels = [[e.alias, *(c.name for c in row)] for e, row in zip(entries, stacked, strict=True)]
    spellings = [trace(column, scope).spelling for row in stacked for column in row]
    named = [(label, Trace().marked(repr([labels, spellings])))]
    new = list(zip(made, values, strict=True))
    is_value_first = notes.grammar.unpivots_value_first or pivot.args.get("value_columns_first")
    new = [*new, *named] if is_value_first else [*named, *new]
    gone = {relation.key_for(notes.path(column)[-1]) for row in stacked for column in row}
    columns = [column for column in relation.columns if column[0] not in gone]
    for name, value in new:
        name = notes.last_name(name) if _is_bare_name(name) else name
        key = key_of(name, notes.grammar)
        columns.append((key, notes.called(value, [key]).spelled(spelling_of(name, notes.grammar))))
    # A row whose values are null is left out.
    kept = [Trace(str(len(stacked)))] if pivot.args.get("include_nulls") else values
    rows = combined("unpivot", [relation.rows, named[0][1], *kept])
    rest = tuple(part.without(gone) for part in relation.rest)
    return Relation(tuple(columns), rest, rows, relation.starred)


def _listed(node: Any) -> list[Any]:
    return node.expressions if isinstance(node, exp.Tuple) else [node.unnest()]


def _is_bare_name(node: Any) -> bool:
    return is_name(node) and not node.table
