"""Reads a CSV file as text into the temporary table `as_saved`.

DuckDB's own reader is not used: it takes a ragged row for the header, and drops all above it.
"""

import csv
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import duckdb
import pyarrow as pa

from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.domain.landing import header_likeness, match_columns, plain_name

_DELIMITERS = ",;\t|"
_TITLE_ROWS = 20
_BATCH_ROWS = 50_000


def read_csv(
    db: duckdb.DuckDBPyConnection, path: Path, encoding: str, columns: Sequence[str]
) -> dict[str, str]:
    """Maps each header to its field. `columns` are the table's, if it has any yet."""
    csv.field_size_limit(2**30)
    try:
        with path.open(
            encoding="utf-8-sig" if encoding == "utf-8" else encoding, newline=""
        ) as file:
            top = list(islice(file, _TITLE_ROWS))
            delimiter, line = _find_header(top, columns)
            file.seek(0)
            reader = csv.reader(
                islice(file, line, None), delimiter=delimiter, skipinitialspace=True, strict=True
            )
            names = [cell.strip() for cell in next(reader)]
            positions = _positions(names, columns)
            rows = _data_rows(enumerate(reader, line + 2), list(positions.values()))
            fields = [f"field_{position}" for position in positions.values()]
            _store(db, rows, fields)
    except UnicodeError:
        advice = "Save it as CSV UTF-8, or set csv.encoding."
        raise InputError(f"it is not {encoding} text. {advice}") from None
    except csv.Error as error:
        raise InputError(f"line {line + reader.line_num} has unbalanced quotes: {error}.") from None
    return dict(zip(positions, fields, strict=True))


def _find_header(lines: list[str], columns: Sequence[str]) -> tuple[str, int]:
    """The delimiter and the line, below any title, that read most like the table's header."""
    candidates = [(d, n) for n, line in enumerate(lines) if line.strip() for d in _DELIMITERS]
    if not candidates:
        raise InputError("the file is empty.")

    def likeness(candidate: tuple[str, int]) -> tuple[int, int]:
        delimiter, number = candidate
        return header_likeness(next(csv.reader([lines[number]], delimiter=delimiter)), columns)

    return max(candidates, key=likeness)


def _positions(names: list[str], columns: Sequence[str]) -> dict[str, int]:
    positions = {name: position for position, name in enumerate(names) if name}
    if not positions or len(set(map(plain_name, positions))) < sum(map(bool, names)):
        raise InputError(f"its header must name each column once, and is: {names[:20]}.")
    if columns:
        match_columns(list(positions), columns)
    return positions


def _data_rows(rows: Iterator[tuple[int, list[str]]], positions: list[int]) -> Iterator[list[str]]:
    """Each with its number first. Spreadsheets pad a table with empty rows and columns."""
    for number, row in rows:
        filled = [position for position, cell in enumerate(row) if cell.strip()]
        if not filled:
            continue
        if len(row) <= positions[-1] or not set(filled).issubset(positions):
            raise InputError(f"row {number} does not have as many fields as the header has names.")
        yield [str(number), *(row[position] for position in positions)]


def _store(db: duckdb.DuckDBPyConnection, rows: Iterator[list[str]], fields: list[str]) -> None:
    declared = ", ".join(f"{field} varchar" for field in fields)
    db.execute(f"create temp table as_saved (dbt_obs_row bigint, {declared})")
    while batch := list(islice(rows, _BATCH_ROWS)):
        table = pa.table(list(map(list, zip(*batch, strict=True))), names=["row", *fields])
        db.from_arrow(table).insert_into("as_saved")
