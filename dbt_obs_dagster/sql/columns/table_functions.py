"""The columns and rows of UNNEST, FLATTEN, VALUES and other functions in FROM."""

from typing import Any

from sqlglot import exp

from dbt_obs_dagster.sql.columns.relations import Relation, Trace, combined
from dbt_obs_dagster.sql.columns.scopes import Tracer, VisibleNames
from dbt_obs_dagster.sql.names import key_of

_AROUND_THE_CALL = ("alias", "db", "catalog", "joins", "pivots")
_HOLD_A_CALL = (exp.Table, exp.Lateral, exp.TableFromRows)
# A function that sqlglot does not know is judged by its name, as it is anywhere else.
_ROWS_FROM_ARGUMENTS = (
    exp.Values,
    exp.Unnest,
    exp.Explode,
    exp.GenerateSeries,
    exp.Generator,
    exp.Anonymous,
)


def table_function(source: Any, scope: VisibleNames, tracer: Tracer) -> Relation:
    call = [[k, v] for k, v in sorted(source.args.items()) if k not in _AROUND_THE_CALL and v]
    trace = tracer([source.key, call], scope)
    # A function can be given a whole CTE by its name.
    names = (word.name.lower() for word in source.find_all(exp.Column, exp.Literal))
    given = [cte.whole for name in names if (cte := scope.ctes.get(name))]
    callee = source.this if isinstance(source, _HOLD_A_CALL) else source
    if not isinstance(callee, _ROWS_FROM_ARGUMENTS):
        given.append(Trace.outside("table"))
    trace = combined("function", [trace, *given])
    names_given = [name for name, _ in scope.notes.column_names(source)]
    if isinstance(offset := callee and callee.args.get("offset"), exp.Identifier):
        names_given.append(key_of(offset, scope.notes.grammar))
    if len(names_given) == _width(callee) and not scope.notes.grammar.unnests_fields:
        columns = [(name, trace.marked(str(i))) for i, name in enumerate(names_given)]
        return Relation(tuple(columns), (), trace)
    return Relation.opaque(trace)


def _width(callee: Any) -> int | None:
    """How many columns a table function has, if that is known."""
    if isinstance(callee, exp.Values):
        return len(callee.expressions[0].expressions) or 1
    if isinstance(callee, exp.Unnest):
        return len(callee.expressions) + bool(callee.args.get("offset"))
    # sqlglot names the six columns of Snowflake's FLATTEN.
    return 6 if isinstance(callee, exp.Explode) else None
