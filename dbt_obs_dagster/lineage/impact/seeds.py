"""Reads a seed's file as far as to tell its columns, and whether its table can take the values."""

import csv
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

# The types that dbt infers, in the order that it tries them. Any other column is text.
_KINDS = {
    "integer": re.compile(r"[-+]?\d+"),
    "DOUBLE": re.compile(r"[-+]?(\d[\d,]*\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE),
    "DATE": re.compile(r"\d{4}-\d\d?-\d\d?"),
    "TIMESTAMP": re.compile(r"\d{4}-\d\d?-\d\d?([ T]\d.*)?"),
    "BOOLEAN": re.compile(r"true|false", re.IGNORECASE),
}
# The types that take only some values, each with a pattern that none of those fails to match.
_TAKES = {
    re.compile(r"\w*int\d*$|integer|numeric|number|decimal|double|float|real", re.I): re.compile(
        r"[-+]?[\d,_.]+(e[-+]?\d+)?|[-+]?(inf|infinity|nan)", re.I
    ),
    re.compile(r"date|time", re.I): re.compile(r".*\d.*|[-+]?infinity|epoch", re.I),
    re.compile(r"bool", re.I): re.compile(r"true|false|[tfyn01]|yes|no|on|off", re.I),
}
_BITS = {"smallint": 15, "int": 31, "integer": 31, "bigint": 63}


@dataclass
class SeedFile:
    # Each column's distinct values that are not null.
    values: dict[str, set[str]] = field(default_factory=dict)
    # Why dbt will refuse it.
    problem: str | None = None
    # The first line with fewer values than the header, and the columns with a value of spaces.
    short_line: int | None = None
    blank: set[str] = field(default_factory=set)

    def kind(self, column: str) -> str:
        fitting = (k for k, form in _KINDS.items() if all(map(form.fullmatch, self.values[column])))
        return next(fitting, "VARCHAR")

    def fits(self, column: str, data_type: str, *, with_blanks: bool) -> bool:
        values, bits = self.values[column], _BITS.get(data_type.lower())
        form = next((form for types, form in _TAKES.items() if types.match(data_type)), None)
        if form is None or "[" in data_type:
            return True
        whole = (Decimal(value) for value in values if _KINDS["integer"].fullmatch(value))
        is_within = not bits or all(-(2**bits) <= number < 2**bits for number in whole)
        is_filled = not (with_blanks and column in self.blank)
        return is_within and is_filled and all(map(form.fullmatch, values))


def read_seed(path: Path, config: Mapping[str, Any]) -> SeedFile | None:
    """None if the file cannot be read."""
    if len(delimiter := str(config.get("delimiter") or ",")) != 1:
        return SeedFile(problem="its delimiter is not one character")
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = csv.reader(file, delimiter=delimiter)
            header = next(rows, [])
            seed = SeedFile({name: set() for name in header})
            for row in rows:
                if len(row) > len(header):
                    seed.problem = (
                        f"line {rows.line_num} of its file has more values than its header"
                    )
                if 0 < len(row) < len(header):
                    seed.short_line = seed.short_line or rows.line_num
                for name, value in zip(header, row, strict=False):
                    if value.isspace():
                        seed.blank.add(name)
                    elif value.strip().lower() not in ("", "null"):
                        seed.values[name].add(value.strip())
    except UnicodeError:
        return SeedFile(problem="its file is not UTF-8")
    except (OSError, csv.Error, ValueError):
        return None
    return seed
