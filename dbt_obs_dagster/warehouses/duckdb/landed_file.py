"""Reads a landed file into typed rows that fit a table exactly, or refuses it."""

from collections.abc import Mapping
from pathlib import Path

import duckdb

from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.domain.landing import match_columns, plain_name
from dbt_obs_dagster.settings import CsvFormat
from dbt_obs_dagster.warehouses.duckdb.conversions import converted, inferred_type
from dbt_obs_dagster.warehouses.duckdb.csv_file import read_csv
from dbt_obs_dagster.warehouses.identifiers import quoted

# The temporary table that `read_file` leaves its rows in.
LANDED = "landed"

_CSV_SUFFIXES = (".csv", ".tsv", ".txt")


def read_file(
    db: duckdb.DuckDBPyConnection, path: Path, csv: CsvFormat, types: Mapping[str, str] | None
) -> int:
    """`types` are the table's. With none, the file's own are used. Gives the number of rows."""
    is_csv = path.suffix.lower() in _CSV_SUFFIXES
    if not is_csv and path.suffix.lower() != ".parquet":
        raise InputError("only CSV and Parquet files can be loaded. Save it as one of those.")
    fields = (
        read_csv(db, path, csv.encoding, list(types or ())) if is_csv else _read_parquet(db, path)
    )
    saved = {row[0]: row[1] for row in db.execute("describe as_saved").fetchall()}
    if types is None:
        types = {
            plain_name(header): inferred_type(db, field, csv) if is_csv else saved[field]
            for header, field in fields.items()
        }

    values = []
    for column, header in match_columns(list(fields), list(types)).items():
        field = fields[header]
        value = quoted(field) if not is_csv else f"nullif({quoted(field)}, '')"
        if saved[field] != types[column]:
            written_as = csv if is_csv else CsvFormat()
            value = converted(db, field, header, types[column], written_as)
        values.append(f"{value} as {quoted(column)}")
    db.execute(f"create temp table {LANDED} as select {', '.join(values)} from as_saved")
    return int(db.execute(f"select count(*) from {LANDED}").fetchall()[0][0])


def _read_parquet(db: duckdb.DuckDBPyConnection, path: Path) -> dict[str, str]:
    try:
        db.execute(
            "create temp table as_saved as "
            "select row_number() over () as dbt_obs_row, * from read_parquet(?)",
            [str(path)],
        )
    except duckdb.Error as error:
        raise InputError(f"it is not a whole Parquet file: {str(error)[:300]}") from None
    return {name: name for name in db.table("as_saved").columns[1:]}
