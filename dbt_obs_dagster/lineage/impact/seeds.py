"""Reads a seed's file as far as to tell its columns, and whether its table can take the values."""

import csv
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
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


@dataclass
class SeedFile:
    # Each column's distinct values that are not null.
    values: dict[str, set[str]] = field(default_factory=dict)
    # Why dbt will refuse it.
    problem: str | None = None

    def kind(self, column: str) -> str:
        fitting = (k for k, form in _KINDS.items() if all(map(form.fullmatch, self.values[column])))
        return next(fitting, "VARCHAR")

    def fits(self, column: str, data_type: str) -> bool:
        forms = (form for types, form in _TAKES.items() if types.match(data_type))
        form = next(forms, None) if "[" not in data_type else None
        return form is None or all(map(form.fullmatch, self.values[column]))


def read_seed(path: Path, config: Mapping[str, Any]) -> SeedFile | None:
    """None if the file cannot be read."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = csv.reader(file, delimiter=config.get("delimiter") or ",")
            header = next(rows, [])
            seed = SeedFile({name: set() for name in header})
            for row in rows:
                if len(row) > len(header):
                    seed.problem = (
                        f"line {rows.line_num} of its file has more values than its header"
                    )
                for name, value in zip(header, map(str.strip, row), strict=False):
                    if value.lower() not in ("", "null"):
                        seed.values[name].add(value)
    except UnicodeError:
        return SeedFile(problem="its file is not UTF-8")
    except (OSError, csv.Error, TypeError):
        return None
    return seed
