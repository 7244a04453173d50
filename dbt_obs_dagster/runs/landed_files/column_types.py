"""The few types through which a landed file's values reach a warehouse's columns."""

from collections.abc import Collection, Mapping

from sqlglot import exp
from sqlglot.errors import SqlglotError

from dbt_obs_dagster.warehouses.adapters import adapter_for

_Type = exp.DataType.Type
_KINDS = {
    **dict.fromkeys(exp.DataType.INTEGER_TYPES - {_Type.BIT}, "BIGINT"),
    **dict.fromkeys(exp.DataType.FLOAT_TYPES, "DOUBLE"),
    **dict.fromkeys((_Type.TIMESTAMPTZ, _Type.TIMESTAMPLTZ), "TIMESTAMPTZ"),
    **dict.fromkeys(
        (_Type.TIMESTAMP, _Type.TIMESTAMPNTZ, _Type.DATETIME, _Type.TIMESTAMP_NS), "TIMESTAMP"
    ),
    _Type.BOOLEAN: "BOOLEAN",
    _Type.DATE: "DATE",
    _Type.TIME: "TIME",
}
_MOST_DIGITS = 38
_PARSED = {"JSON", "VARIANT", "OBJECT", "ARRAY", "BYTES", "GEOGRAPHY"}


def parsed_columns(declared: Mapping[str, str], loaded: Collection[str]) -> dict[str, str]:
    """The loaded columns whose text stands for another type, each with that type."""
    return {name: declared[name] for name in loaded if declared.get(name) in _PARSED}


def portable_type(declared: str, dialect: str) -> str | None:
    """Maps a declared type to a portable one, or returns None if it is not a known type.

    A type that the warehouse has to parse itself maps to VARCHAR.
    """
    try:
        parsed = exp.DataType.build(declared, dialect=dialect)
    except SqlglotError:
        return None
    if parsed.this not in (_Type.DECIMAL, _Type.BIGDECIMAL):
        return _KINDS.get(parsed.this, "VARCHAR")
    precision, scale, *_ = [*(int(size.name) for size in parsed.expressions), 0, 0]
    if not precision:
        return f"DECIMAL({_MOST_DIGITS},9)"
    if adapter_for(dialect).integers_as == f"DECIMAL({precision},{scale})":
        return "BIGINT"
    return f"DECIMAL({min(precision, _MOST_DIGITS)},{min(scale, _MOST_DIGITS)})"
