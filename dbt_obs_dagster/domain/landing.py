"""Rules for files that land for a source."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from dbt_obs_dagster.domain.errors import InputError

# What editors, spreadsheets, browsers and copy tools leave beside a file or write it under.
_UNFINISHED = re.compile(
    r"^[._~]|(\.tmp|\.part|\.partial|\.crdownload|\.swp|~)$|^thumbs\.db$|^desktop\.ini$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Arrival:
    """One version of one file. Saving it again is a new arrival."""

    source: str
    name: str
    size: int
    modified: float

    @property
    def arrival_id(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()[:32]


def is_data_file(name: str) -> bool:
    return not any(_UNFINISHED.search(part) for part in name.split("/"))


def plain_name(header: str) -> str:
    """`Spend Date` and `spend_date` name the same column."""
    return re.sub(r"[\W_]+", "_", header.casefold()).strip("_")


def match_columns(headers: Sequence[str], columns: Sequence[str]) -> dict[str, str]:
    """Maps each of the table's columns to its header in the file."""
    by_name = {plain_name(header): header for header in headers}
    matched = {c: c if c in headers else by_name.get(plain_name(c)) for c in columns}
    missing = [column for column, header in matched.items() if header is None]
    extra = [header for header in headers if header not in matched.values()]
    problems = [
        *([f"it lacks the column(s) {', '.join(missing)}"] if missing else []),
        *([f"the table has no column {', '.join(map(repr, extra[:10]))}"] if extra else []),
    ]
    if problems:
        raise InputError(f"{', and '.join(problems)}. The header must name: {', '.join(columns)}.")
    return {column: header for column, header in matched.items() if header is not None}


def header_likeness(cells: Sequence[str], columns: Sequence[str]) -> tuple[int, int]:
    """Higher for a row that names more of the table's columns, then for one that is no title."""
    names = [plain_name(cell) for cell in cells if cell.strip()]
    return len(set(map(plain_name, columns)).intersection(names)), min(len(names), 2)
