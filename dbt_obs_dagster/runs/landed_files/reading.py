"""Reads a landed file into typed rows that fit a table exactly, or refuses it."""

from pathlib import Path

import duckdb

from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.runs.landed_files.conversions import converted, inferred_type
from dbt_obs_dagster.runs.landed_files.csv_file import read_csv
from dbt_obs_dagster.runs.rules.landed_files import ExpectedColumns
from dbt_obs_dagster.settings.sections.sources import CsvFormat
from dbt_obs_dagster.warehouses.session import quoted

# The temporary table that `read_file` leaves its rows in.
LANDED = "landed"

_CSV_SUFFIXES = (".csv", ".tsv", ".txt")


def read_file(
    db: duckdb.DuckDBPyConnection, path: Path, csv: CsvFormat, expected: ExpectedColumns
) -> int:
    """Reads a file into the table `LANDED`, and returns the number of rows.

    A column with no expected type takes its type from the file.
    """
    if is_csv := path.suffix.lower() in _CSV_SUFFIXES:
        read_csv(db, path, csv.encoding, expected)
    elif path.suffix.lower() == ".parquet":
        _read_parquet(db, path)
    else:
        raise InputError("only CSV and Parquet files can be loaded. Save it as one of those.")

    saved = {row[0]: row[1] for row in db.execute("describe as_saved").fetchall()[1:]}
    values = []
    for column, (header, kind) in expected.match(list(saved)).items():
        kind = kind or (inferred_type(db, header, csv) if is_csv else saved[header])
        value = f"nullif({quoted(header)}, '')" if is_csv else quoted(header)
        if kind != saved[header]:
            value = converted(db, header, kind, csv if is_csv else CsvFormat())
        values.append(f"{value} as {quoted(column)}")
    db.execute(f"create temp table {LANDED} as select {', '.join(values)} from as_saved")
    return int(db.execute(f"select count(*) from {LANDED}").fetchall()[0][0])


def _read_parquet(db: duckdb.DuckDBPyConnection, path: Path) -> None:
    try:
        db.execute(
            "create temp table as_saved as "
            "select row_number() over () as dbt_obs_row, * from read_parquet(?)",
            [str(path)],
        )
    except duckdb.Error as error:
        raise InputError(f"it is not a whole Parquet file: {str(error)[:300]}") from None
