"""Reads a landed file into typed rows that fit a table exactly, or refuses it."""

import re
from collections.abc import Mapping
from pathlib import Path

import duckdb

from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.domain.landing import match_columns, plain_name
from dbt_obs_dagster.settings import CsvFormat
from dbt_obs_dagster.warehouses.duckdb.connection import quoted

# The temporary table that `read_file` leaves its rows in.
LANDED = "landed"
CSV_SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz")

_EXACT_NUMBER = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT|DECIMAL")
_UNNAMED = re.compile(r"column\d+")


def read_file(
    db: duckdb.DuckDBPyConnection, path: Path, csv: CsvFormat, types: Mapping[str, str] | None
) -> int:
    """`types` are the table's. With none, the file's own are used. Gives the number of rows."""
    is_csv = path.name.lower().endswith(CSV_SUFFIXES)
    if not is_csv and path.suffix.lower() != ".parquet":
        raise InputError("only CSV and Parquet files can be loaded. Save it as one of those.")
    if path.stat().st_size == 0:
        raise InputError("the file is empty.")
    try:
        if is_csv:
            _read_csv(db, path, csv, as_text=types is not None)
        else:
            db.execute("create temp table as_saved as from read_parquet(?)", [str(path)])
    except (duckdb.InvalidInputException, duckdb.ConversionException, duckdb.IOException) as error:
        raise InputError(
            _unreadable(error, csv) if is_csv else f"it is not a whole Parquet file: {_gist(error)}"
        ) from None

    saved = {row[0]: row[1] for row in db.execute("describe as_saved").fetchall()}
    headers = [header for header in saved if not _is_padding(db, header)]
    if types is None:
        types = {plain_name(header): saved[header] for header in headers}
    matched = match_columns(headers, list(types))
    # Spreadsheets save rows that once held something as a line of separators.
    filled = " or ".join(f"{_text(header)} is not null" for header in headers)
    db.execute(f"delete from as_saved where not ({filled})")

    values = []
    for column, header in matched.items():
        value = quoted(header)
        if saved[header] != types[column]:
            value = _converted(
                db, header, types[column], csv if saved[header] == "VARCHAR" else CsvFormat()
            )
        values.append(f"{value} as {quoted(column)}")
    db.execute(f"create temp table {LANDED} as select {', '.join(values)} from as_saved")
    return int(db.execute(f"select count(*) from {LANDED}").fetchall()[0][0])


def _read_csv(db: duckdb.DuckDBPyConnection, path: Path, csv: CsvFormat, *, as_text: bool) -> None:
    # Naming the date formats keeps DuckDB from guessing whether 01/02 is in January.
    db.execute(
        """create temp table as_saved as from read_csv(
            ?, header = true, quote = '"', escape = '"', comment = '', sample_size = -1,
            all_varchar = ?, encoding = ?, decimal_separator = ?,
            dateformat = ?, timestampformat = ?)""",
        [
            str(path),
            as_text,
            csv.encoding,
            "." if as_text else csv.decimal_separator,
            csv.date_format or "%Y-%m-%d",
            csv.timestamp_format or "%Y-%m-%d %H:%M:%S",
        ],
    )


def _text(header: str) -> str:
    return f"nullif(trim(cast({quoted(header)} as varchar)), '')"


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _is_padding(db: duckdb.DuckDBPyConnection, header: str) -> bool:
    """A column with no name and no value, from separators at the end of each line."""
    filled = f"select count({_text(header)}) from as_saved"
    return bool(_UNNAMED.fullmatch(header)) and db.execute(filled).fetchall() == [(0,)]


def _converted(db: duckdb.DuckDBPyConnection, header: str, kind: str, csv: CsvFormat) -> str:
    """SQL for the column in the table's type, once every value is known to survive that."""
    given = text = _text(header)
    is_exact = bool(_EXACT_NUMBER.match(kind))
    faithful, advice = "true", ""
    if is_exact or kind in ("DOUBLE", "FLOAT"):
        advice = f" Write numbers as 1234{csv.decimal_separator}5, or set csv.decimal_separator."
        if csv.decimal_separator == ",":
            text, faithful = f"replace({given}, ',', '.')", f"not contains({given}, '.')"
        if is_exact:
            # A cast would round 1.5 into an integer column without a word.
            faithful += (
                f" and cast(try_cast({text} as {kind}) as double) = try_cast({text} as double)"
            )
    elif kind.startswith(("DATE", "TIMESTAMP")):
        setting = "date_format" if kind == "DATE" else "timestamp_format"
        advice = f" Write dates as 2024-12-31, or say how they are written in csv.{setting}."
        if pattern := getattr(csv, setting):
            text = f"try_strptime({given}, {_literal(pattern)})"
        else:
            # A cast would read 01/02/24 as the year 1, and drop an offset from UTC.
            faithful = f"regexp_matches({given}, '^[0-9]{{4}}[-/]')"
            if kind != "DATE":
                text = f"try_cast({given} as timestamptz)"
    value = f"try_cast({text} as {kind})"
    misfits = db.execute(
        f"""select rowid + 1, {given}, count(*) over () from as_saved
        where {given} is not null and not coalesce({value} is not null and {faithful}, false)
        order by rowid limit 1"""
    ).fetchall()
    if misfits:
        row, found, count = misfits[0]
        others = f" (and {count - 1} more)" if count > 1 else ""
        where = f"data row {row}, column {header!r}"
        raise InputError(f"{where}: {found[:80]!r} does not fit {kind}{others}.{advice}")
    return value


def _gist(error: duckdb.Error) -> str:
    return " ".join(str(error).split("Possible")[0].split("The search space")[0].split())[:400]


def _unreadable(error: duckdb.Error, csv: CsvFormat) -> str:
    if re.search("encod|unicode", str(error).split("Possible")[0], re.IGNORECASE):
        return f"it is not {csv.encoding} text. Save it as CSV UTF-8, or set csv.encoding."
    return f"it is not a CSV table with as many fields in each row as in its header: {_gist(error)}"
