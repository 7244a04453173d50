"""Reads a seed's file as far as to tell its columns, and whether its table can take the values."""

import csv
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from string import ascii_lowercase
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
    path: Path
    delimiter: str
    # Each column's distinct values that are not null.
    values: dict[str, set[str]] = field(default_factory=dict)
    # Why dbt will refuse it.
    problem: str | None = None

    def kind(self, column: str) -> str:
        fitting = (k for k, form in _KINDS.items() if all(map(form.fullmatch, self.values[column])))
        return next(fitting, "VARCHAR")

    def fits(self, column: str, data_type: str) -> bool:
        values, bits = self.values[column], _BITS.get(data_type.lower())
        form = next((form for types, form in _TAKES.items() if types.match(data_type)), None)
        if form is None or "[" in data_type:
            return True
        whole = (Decimal(value) for value in values if _KINDS["integer"].fullmatch(value))
        is_within = not bits or all(-(2**bits) <= number < 2**bits for number in whole)
        return is_within and all(map(form.fullmatch, values))


def read_seed(path: Path, config: Mapping[str, Any]) -> SeedFile | None:
    """None if the file cannot be read."""
    if len(delimiter := str(config.get("delimiter") or ",")) != 1:
        return SeedFile(path, delimiter, problem="its delimiter is not one character")
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = csv.reader(file, delimiter=delimiter)
            # dbt names a column that has no name by the letter of its place.
            header = [
                name or ascii_lowercase[at % 26] * (at // 26 + 1)
                for at, name in enumerate(next(rows, []))
            ]
            seed = SeedFile(path, delimiter, {name: set() for name in header})
            for row in rows:
                if len(row) > len(header):
                    seed.problem = (
                        f"line {rows.line_num} of its file has more values than its header"
                    )
                for name, value in zip(header, row, strict=False):
                    if value.strip().lower() not in ("", "null"):
                        seed.values[name].add(value.strip())
    except UnicodeError:
        return SeedFile(path, delimiter, problem="its file is not UTF-8")
    except (OSError, csv.Error, ValueError):
        return None
    return seed
