"""Reads the series of a replay from a CSV file, by the same rules as a landed file."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import duckdb

from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.monitors.rules.replay import Point
from dbt_obs_dagster.runs.landed_files.conversions import converted, matches, text_of
from dbt_obs_dagster.runs.landed_files.csv_file import read_csv
from dbt_obs_dagster.runs.rules.landed_files import ExpectedColumns
from dbt_obs_dagster.settings.sections.sources import CsvFormat

MOST_POINTS = 100_000
_MOST_BYTES = 20_000_000
_LARGEST_VALUE = 1e30
_COLUMNS = ExpectedColumns({"at": None, "value": None})


def read_series(path: Path, csv: CsvFormat) -> tuple[list[Point], int]:
    """Returns the points, oldest first, and the number of rows that have no value."""
    try:
        if not path.is_file():
            raise InputError("there is no such file.")
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"it is larger than {_MOST_BYTES // 10**6} MB. Replay a part of it.")
        rows = _rows(path, csv)
        points = [_point(*row) for row in rows if row[3] is not None]
        if not points:
            raise InputError("it has no values. Give it a row for each time, under `at,value`.")
    except InputError as error:
        # The reader names a source's settings, which are options here.
        message = re.sub(r"csv\.(\w+)", lambda m: "--" + m[1].replace("_", "-"), str(error))
        raise InputError(f"{path}: {message}") from None
    points.sort(key=lambda point: point.at.replace(tzinfo=point.at.tzinfo or UTC))
    return points, len(rows) - len(points)


def _rows(path: Path, csv: CsvFormat) -> list[tuple[int, str | None, datetime | None, float]]:
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
        db.execute("set TimeZone = 'UTC'")
        read_csv(db, path, csv.encoding, _COLUMNS)
        if db.execute(f"from as_saved offset {MOST_POINTS}").fetchone():
            raise InputError(f"it has more than {MOST_POINTS:,} rows. Replay a part of it.")
        headers = _COLUMNS.match([row[0] for row in db.execute("describe as_saved").fetchall()])
        at, value = headers["at"][0], headers["value"][0]
        try:
            typed = f"{converted(db, at, 'TIMESTAMP', csv)}, {converted(db, value, 'DOUBLE', csv)}"
        except duckdb.InvalidInputException as error:
            raise InputError(f"csv.timestamp_format cannot be used: {error}") from None
        if "decimal_separator" not in csv.model_fields_set:
            _refuse_thousands_points(db, text_of(value))
        return db.execute(f"select dbt_obs_row, {text_of(at)}, {typed} from as_saved").fetchall()


def _refuse_thousands_points(db: duckdb.DuckDBPyConnection, text: str) -> None:
    """Beside 400, the value 1.156 probably means 1156, and would look like a drop."""
    has_hundreds, is_grouped = matches(text, r"-?\d{3}"), matches(text, r"-?[1-9]\d{0,2}\.\d{3}")
    for row, found in db.execute(
        f"""select min(dbt_obs_row) filter ({is_grouped}), min({text}) filter ({is_grouped})
        from as_saved
        having bool_or({has_hundreds}) and bool_and({is_grouped}) filter (contains({text}, '.'))"""
    ).fetchall():
        raise InputError(
            f"from row {row}, the point in values such as {found} may separate thousands. "
            "Remove it, or if it is a decimal point, give csv.decimal_separator as '.'."
        )


def _point(row: int, text: str | None, at: datetime | None, value: float) -> Point:
    if not isinstance(at, datetime) or not 1 < at.year < 9999:
        raise InputError(f"row {row} has a value, and no time under `at`.")
    if not abs(value) <= _LARGEST_VALUE:
        raise InputError(f"row {row}: {value} cannot be judged. Leave a missing value empty.")
    # A time with an offset keeps it, since the patterns follow the local clock.
    with suppress(ValueError):
        if (written := datetime.fromisoformat(text or "")).tzinfo:
            at = written
    return Point(at, value)
