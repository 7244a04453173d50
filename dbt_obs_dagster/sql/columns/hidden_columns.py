"""Puts back the columns that sqlglot takes for other names, since it does not know the tables.

To it, the `email` of `email.lower()` is a schema, and the `doc` of `lower(doc->'a')` is the
parameter of a lambda. In turn it takes the `n` of `[n * 2 for n in numbers]` for a column.
"""

from typing import Any

from sqlglot import exp

from dbt_obs_dagster.sql.bound import spend
from dbt_obs_dagster.sql.parsing import dialect_of
from dbt_obs_dagster.warehouses.adapters import adapter_for

# In a column's `meta`: it is some other kind of name if no table in reach has it.
IS_GUESS = "dbt_obs_is_guess"
# In a call's `meta`: sqlglot knows the function, and did not look it up.
IS_BUILT_IN = "dbt_obs_is_built_in"

# In a chained call's `meta`: it is known neither to aggregate nor to make rows.
IS_SCALAR = "dbt_obs_is_scalar"
MAKES_ROWS = (exp.Explode, exp.Unnest, exp.GenerateSeries, exp.Inline)

_TAKE_A_LAMBDA = frozenset(
    kind + verb
    for kind in ("", "list_", "array_")
    for verb in ("transform", "apply", "filter", "reduce")
)
_MAY_HIDE_ONE = {exp.Lambda, exp.Dot, exp.Comprehension, exp.Collate, exp.ToMap}
_HOLD_NAMES = (exp.Column, exp.Table, exp.TableAlias, exp.ColumnDef, exp.DataType, exp.Window)


def restore_columns(statement: Any, dialect: str | None) -> None:
    """Changes the tree in place."""
    for node in [node for node in statement.walk() if type(node) in _MAY_HIDE_ONE]:
        spend(node.depth)
        if isinstance(node, exp.ToMap):
            # In a map, unlike a struct, a key without quotes is a value.
            for key in (entry.this for entry in node.this.expressions):
                if isinstance(key, exp.Identifier) and not is_bound(key, key.name):
                    key.replace(_column([key], is_guess=False))
        elif isinstance(node, exp.Collate):
            if isinstance(node.expression, exp.Column):
                node.expression.replace(exp.Var(this=node.expression.sql()))
        elif isinstance(node, exp.Comprehension):
            _unname_variables(node)
        elif isinstance(node, exp.Lambda):
            grammar = adapter_for(dialect).grammar
            if grammar.has_json_arrow and _is_json_arrow(node):
                document = _column(node.expressions, is_guess=not _starts_with_literal(node.this))
                node.replace(exp.JSONExtract(this=document, expression=node.this))
        elif isinstance(node.expression, exp.Func):
            _restore_call(node, dialect)


def is_bound(node: Any, name: str) -> bool:
    """Whether a lambda or a comprehension around the node has a variable of this name."""
    while parent := node.parent:
        spend()
        variables = parent.expressions if isinstance(parent, exp.Lambda) else []
        if isinstance(parent, exp.Comprehension) and node.arg_key != "iterator":
            variables = [parent.expression, parent.args.get("position")]
        if any(variable and variable.name.lower() == name.lower() for variable in variables):
            return True
        node = parent
    return False


def _unname_variables(comprehension: Any) -> None:
    for column in list(comprehension.find_all(exp.Column)):
        if is_bound(column, column.parts[0].name):
            parts = [part.copy() for part in column.parts]
            column.replace(exp.Dot.build(parts) if parts[1:] else parts[0])


def _starts_with_literal(node: Any) -> bool:
    while isinstance(node, exp.Binary | exp.Cast | exp.In | exp.Not):
        node = node.this
    return isinstance(node, exp.Literal)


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
    call.meta[IS_BUILT_IN] = call.name.upper() in dialect_of(dialect).parser_class.FUNCTIONS
    kind = exp.FUNCTION_BY_NAME.get(call.name.upper())
    call.meta[IS_SCALAR] = kind is not None and not issubclass(kind, (exp.AggFunc, *MAKES_ROWS))
    # With no argument but what stands before it, a built-in function is not one in a schema.
    is_sure = call.meta[IS_BUILT_IN] and not call.expressions
    nodes = list(before.walk(prune=lambda part: bool(_path(part))))
    spend(len(nodes) // 4)
    for node in nodes:
        if (path := _path(node)) and not _is_other_name(node, path[0].name):
            node.replace(_column(path, is_guess=node is before and not is_sure))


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
    return is_bound(node, name)


def _column(path: list[Any], *, is_guess: bool) -> Any:
    # A column has at most four parts, and any more are the fields of a struct.
    parts = [part.copy() for part in reversed(path[:4])]
    column = exp.Column(**dict(zip(("this", "table", "db", "catalog"), parts, strict=False)))
    column.meta[IS_GUESS] = is_guess
    return exp.Dot.build([column, *(part.copy() for part in path[4:])]) if path[4:] else column
