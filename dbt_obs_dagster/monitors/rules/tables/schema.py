"""Compares a table's columns with those that it had."""

import re
from collections.abc import Mapping
from math import inf
from typing import Any, NamedTuple

# In each of these, a type holds all the values of those before it.
_WIDER = (
    ("TINYINT", "SMALLINT", "INT", "BIGINT", "INT128"),
    ("UTINYINT", "USMALLINT", "UINT", "UBIGINT", "UINT128"),
    ("FLOAT", "DOUBLE"),
    ("DECIMAL", "BIGDECIMAL"),
)
_TEXTS = ("CHAR", "BPCHAR", "NCHAR", "VARCHAR", "NVARCHAR", "TEXT")
_DIGITS = {"TINYINT": 3, "SMALLINT": 5, "INT": 10, "BIGINT": 19}


class ColumnChange(NamedTuple):
    name: str
    # None for a column that was added, and for one that was dropped.
    old_type: str | None
    new_type: str | None

    def is_harmless(self, dialect: str | None) -> bool:
        """Whether every query that worked before still does."""
        if self.old_type is None or self.new_type is None:
            return self.old_type is None
        old, new = (_parsed(text, dialect) for text in (self.old_type, self.new_type))
        return old is not None and new is not None and _holds(new, old)

    @property
    def words(self) -> str:
        if self.old_type is None:
            return f"gained the column {self.name} ({self.new_type})"
        if self.new_type is None:
            return f"lost the column {self.name} ({self.old_type})"
        return f"has the column {self.name} as {self.new_type}, no longer as {self.old_type}"


def column_changes(before: Mapping[str, str], now: Mapping[str, str]) -> list[ColumnChange]:
    if before == now:
        return []
    changes = (ColumnChange(name, before.get(name), now.get(name)) for name in {**before, **now})
    return [change for change in changes if change.old_type != change.new_type]


def _parsed(text: str, dialect: str | None) -> Any:
    from sqlglot import exp
    from sqlglot.errors import SqlglotError

    # BigQuery's fields may have a keyword for a name, and its API gives them without quotes.
    quoted = re.sub(r"(?<=[<,]) ?(\w+) ", r"`\1` ", text) if "STRUCT<" in text else text
    try:
        return exp.DataType.build(quoted, dialect=dialect)
    except (SqlglotError, ValueError):
        return None


def _holds(new: Any, old: Any) -> bool:
    was, now = (getattr(kind.this, "name", "") for kind in (old, new))
    if was == now == "STRUCT":
        fields = {field.name.lower(): field.kind for field in new.expressions}
        olds = ((field.name.lower(), field.kind) for field in old.expressions)
        return all(name in fields and _holds(fields[name], kind) for name, kind in olds)
    if was == now and was in ("ARRAY", "MAP"):
        is_alike = len(old.expressions) == len(new.expressions)
        return is_alike and all(map(_holds, new.expressions, old.expressions))
    if was == now == "ENUM":
        return set(old.expressions) <= set(new.expressions)
    before, after = _sizes(old), _sizes(new)
    if now == "DECIMAL" and (was == now or was in _DIGITS):
        # The digits before the point, and those after it.
        before = [_DIGITS[was], 0] if was in _DIGITS else before
        digits = [(s[0] - s[1], s[1]) if s[0] < inf else (inf, inf) for s in (before, after)]
        return digits[0][0] <= digits[1][0] and digits[0][1] <= digits[1][1]
    if any(was in order and now in order[order.index(was) + 1 :] for order in _WIDER):
        return True
    return (was == now or (was in _TEXTS and now in _TEXTS)) and before[0] <= after[0]


def _sizes(kind: Any) -> list[float]:
    """Its length or precision, and its scale. A type with none has no limit."""
    given = [int(size.name) for size in kind.expressions if size.name.isdigit()]
    return [*given, 0] if given else [inf, inf]
