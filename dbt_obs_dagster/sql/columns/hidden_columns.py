"""Puts back the columns that sqlglot takes for other names, since it does not know the tables.

To it, the `email` of `email.lower()` is a schema, and the `doc` of `lower(doc->'a')` is the
parameter of a lambda.
"""

from typing import Any

from sqlglot import exp

from dbt_obs_dagster.sql.parsing import dialect_of
from dbt_obs_dagster.warehouses.adapters import adapter_for

# In a column's `meta`: it is some other kind of name if no table in reach has it.
IS_GUESS = "dbt_obs_is_guess"
# In a call's `meta`: sqlglot knows the function, and did not look it up.
IS_BUILT_IN = "dbt_obs_is_built_in"

_TAKE_A_LAMBDA = frozenset(
    kind + verb
    for kind in ("", "list_", "array_")
    for verb in ("transform", "apply", "filter", "reduce")
)
_HOLD_NAMES = (exp.Column, exp.Table, exp.TableAlias, exp.ColumnDef, exp.DataType, exp.Window)


def restore_columns(statement: Any, dialect: str | None) -> None:
    """Changes the tree in place."""
    for node in list(statement.find_all(exp.Lambda, exp.Dot)):
        if isinstance(node, exp.Lambda):
            if adapter_for(dialect).grammar.has_json_arrow and _is_json_arrow(node):
                document = _column(node.expressions, is_guess=True)
                node.replace(exp.JSONExtract(this=document, expression=node.this))
        elif isinstance(node.expression, exp.Func):
            _restore_call(node, dialect)


def _is_json_arrow(node: Any) -> bool:
    call = node.parent
    if node.args.get("colon") or len(node.expressions) != 1 or isinstance(call, exp.Columns):
        return False
    if not isinstance(call, exp.Anonymous):
        takes_one = isinstance(call, (exp.Transform, exp.ArrayFilter, exp.Reduce))
        return not takes_one or node.arg_key == "this" or isinstance(node.this, exp.Literal)
    # A lambda is the second argument, and what stands before a dot is the first.
    place = 0 if call.meta.get(IS_BUILT_IN) is not None else 1
    return call.name.lower() not in _TAKE_A_LAMBDA or node.index != place


def _restore_call(dot: Any, dialect: str | None) -> None:
    """Writes `x.f(y)` so that `x` is read. Unless calls chain, a bare name there is a schema."""
    before, call = dot.this, dot.expression
    if _path(before) and not adapter_for(dialect).grammar.chains_calls:
        return
    for node in list(before.walk(prune=lambda part: bool(_path(part)))):
        if (path := _path(node)) and not _is_other_name(node, path[0].name):
            node.replace(_column(path, is_guess=node is before))
    known = dialect_of(dialect).parser_class.FUNCTIONS
    call.meta[IS_BUILT_IN] = call.name.upper() in known


def _path(node: Any) -> list[Any]:
    """The parts of a dotted name, or none if it is something else."""
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
        return [*start, node.expression] if (start := _path(node.this)) else []
    return [node] if isinstance(node, exp.Identifier) else []


def _is_other_name(node: Any, name: str) -> bool:
    parent, key = node.parent, node.arg_key
    if isinstance(parent, exp.Window) and key == "partition_by":
        return False
    if isinstance(parent, _HOLD_NAMES) or key in ("alias", "using"):
        return True
    if (type(parent), key) in ((exp.Dot, "expression"), (exp.PropertyEQ, "this")):
        return True
    while node := node.find_ancestor(exp.Lambda):
        if any(parameter.name == name for parameter in node.expressions):
            return True
    return False


def _column(path: list[Any], *, is_guess: bool) -> Any:
    # A column has at most four parts, and any more are the fields of a struct.
    parts = [part.copy() for part in reversed(path[:4])]
    column = exp.Column(**dict(zip(("this", "table", "db", "catalog"), parts, strict=False)))
    column.meta[IS_GUESS] = is_guess
    return exp.Dot.build([column, *(part.copy() for part in path[4:])]) if path[4:] else column
