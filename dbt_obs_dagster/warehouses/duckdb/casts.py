"""Finds the casts that DuckDB binds and cannot do. It only says so when a value reaches one."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import duckdb

Json = dict[str, Any]

_NUMBERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "FLOAT", "DOUBLE", "DECIMAL")
# A value of each type. Whether a cast between two of them exists does not depend on the value.
_SAMPLES = {
    **dict.fromkeys((*_NUMBERS, "BOOLEAN"), "0"),
    **dict.fromkeys(("DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE"), "2000-01-01"),
    **dict.fromkeys(("TIME", "INTERVAL"), "01:00:00"),
    "UUID": "0" * 32,
}


def failing_casts(db: duckdb.DuckDBPyConnection, select: str) -> set[str]:
    """Takes the casts from the query's plan, and tries each on a value of our own or a literal."""
    plan: Json = {}
    with suppress(duckdb.Error, RecursionError):
        [(text,)] = db.execute(
            "select json_serialize_plan(?, optimize := false)", [select]
        ).fetchall()
        plan = json.loads(text)
    found = set()
    for value, source, target in set(_casts(plan)):
        try:
            db.execute(f"select cast(cast(? as {source}) as {target})", [value]).fetchall()
        except duckdb.ConversionException as error:
            found.add(str(error).partition("\n")[0])
    return found


def _casts(plan: Json) -> Iterator[tuple[str, str, str]]:
    """Yields a value, its type and the type that it is cast to."""
    waiting: list[Any] = [plan]
    while waiting:
        match part := waiting.pop():
            case {
                "type": "OPERATOR_CAST",
                "function_data": {"try_cast": False},
                "children": [child],
                "return_type": {"id": target},
            } if target in _SAMPLES:
                match child:
                    case {"value": {"type": {"id": "VARCHAR"}, "value": str(text)}}:
                        # With no width, a decimal would refuse a number that the query's takes.
                        yield text, "VARCHAR", "DOUBLE" if target == "DECIMAL" else target
                    case {"return_type": {"id": source}} if source in _SAMPLES:
                        yield _SAMPLES[source], source, target
        if isinstance(part, dict | list):
            waiting += part.values() if isinstance(part, dict) else part
