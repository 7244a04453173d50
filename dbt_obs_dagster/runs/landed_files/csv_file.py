"""Reads a CSV file as text into the temporary table `as_saved`.

DuckDB's own reader is not used: it takes a ragged row for the header, and drops all above it.
"""

import csv
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import duckdb
import pyarrow as pa

from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.runs.landed_files.conversions import matches, text_of
from dbt_obs_dagster.runs.rules.csv_layout import TOTAL_LABEL, Cell, find_header, is_totals_row
from dbt_obs_dagster.runs.rules.landed_files import ExpectedColumns, plain_name
from dbt_obs_dagster.warehouses.session import quoted

_TITLE_ROWS = 20
_BATCH_ROWS = 50_000


def read_csv(
    db: duckdb.DuckDBPyConnection, path: Path, encoding: str, expected: ExpectedColumns
) -> None:
    csv.field_size_limit(2**30)
    not_text = InputError(f"it is not {encoding} text. Save it as CSV UTF-8, or set csv.encoding.")
    try:
        with path.open(
            encoding="utf-8-sig" if encoding == "utf-8" else encoding, newline=""
        ) as file:
            header = find_header(list(islice(file, _TITLE_ROWS)), expected.types)
            file.seek(0)
            lines = islice(file, header.number - 1, None)
            reader = csv.reader(
                lines, delimiter=header.delimiter, skipinitialspace=True, strict=True
            )
            cells = [cell.strip() for cell in next(reader)]
            names = [name for name in cells if name]
            if "\0" in "".join(names):
                raise not_text
            if not names or len(set(map(plain_name, names))) < len(names):
                raise InputError(f"its header, row {header.number}, must name each column once.")
            expected.match(names)
            _store(db, _data_rows(enumerate(reader, header.number + 1), cells), names)
    except UnicodeError:
        raise not_text from None
    except csv.Error as error:
        line = header.number - 1 + reader.line_num
        raise InputError(f"line {line} has unbalanced quotes: {error}.") from None
    _refuse_totals(db, names)


def _data_rows(rows: Iterable[tuple[int, list[str]]], header: list[str]) -> Iterator[list[str]]:
    """Yields each data row with its row number first, leaving out empty rows and columns."""
    positions = [position for position, name in enumerate(header) if name]
    for number, row in rows:
        filled = {position for position, cell in enumerate(row) if cell.strip()}
        if not filled:
            continue
        if len(row) <= positions[-1] or not filled.issubset(positions):
            raise InputError(
                f"row {number} does not have as many fields as the header has names. "
                "Give it one for each, and put a value that holds the delimiter in quotes."
            )
        if len(positions) > 1 and all(row[at].strip() == header[at] for at in positions):
            raise InputError(f"row {number} repeats the header. Delete that row.")
        yield [str(number), *(row[position] for position in positions)]


def _store(db: duckdb.DuckDBPyConnection, rows: Iterator[list[str]], names: list[str]) -> None:
    declared = ", ".join(f"{quoted(name)} varchar" for name in names)
    db.execute(f"create temp table as_saved (dbt_obs_row bigint, {declared})")
    while batch := list(islice(rows, _BATCH_ROWS)):
        columns = {str(at): list(values) for at, values in enumerate(zip(*batch, strict=True))}
        db.from_arrow(pa.table(columns)).insert_into("as_saved")


def _refuse_totals(db: duckdb.DuckDBPyConnection, names: list[str]) -> None:
    """Refuses a file whose first or last row holds totals, which would double every sum."""
    texts = [text_of(name) for name in names]
    numbers = [f"try_cast(replace({text}, ',', '.') as double)" for text in texts]
    labelled = " or ".join(matches(f"coalesce({text}, '')", TOTAL_LABEL) for text in texts)
    # Only a row with a label or an empty cell is worth adding up the whole file for.
    has_gap = " or ".join(f"{text} is null" for text in texts)
    for end in ("desc", "asc"):
        for row, *own in db.execute(
            f"""select dbt_obs_row, [{", ".join(texts)}], [{", ".join(numbers)}]
            from (from as_saved order by dbt_obs_row {end} limit 1) where {labelled} or {has_gap}"""
        ).fetchall():
            [(other_rows, *others)] = db.execute(
                f"""select count(*), [{", ".join(f"count({text})" for text in texts)}],
                [{", ".join(f"sum({number})" for number in numbers)}]
                from as_saved where dbt_obs_row != {row} and not ({labelled})"""
            ).fetchall()
            if is_totals_row(list(map(Cell, *own, *others)), other_rows):
                raise InputError(
                    f"row {row} looks like a row of totals, which would be counted twice. "
                    "Delete it, or if it is data, move it between two other rows."
                )
