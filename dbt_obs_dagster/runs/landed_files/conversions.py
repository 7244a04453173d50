"""Converts a landed file's values to a table's types without changing any of them."""

import re

import duckdb

from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.runs.rules.csv_layout import DATE, NUMBER
from dbt_obs_dagster.settings.sections.sources import CsvFormat
from dbt_obs_dagster.warehouses.session import quoted

_EXACT_NUMBER = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?$|DECIMAL")
# A postcode, a phone number or a long id would lose digits as a number.
_CODE = r"0\d+(\.\d+)?|\+\d{7,}|\d{19,}"


def text_of(header: str) -> str:
    return f"nullif(trim(cast({quoted(header)} as varchar), ' \t\u00a0'), '')"


def matches(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {duckdb.ConstantExpression(pattern)}, 'i')"


def converted(db: duckdb.DuckDBPyConnection, header: str, kind: str, csv: CsvFormat) -> str:
    """Returns SQL that converts a column of `as_saved`. Raises if a value does not fit the type."""
    value, fits, advice = _conversion(text_of(header), kind, csv)
    if misfit := _first_misfit(db, header, kind, fits):
        raise InputError(misfit + advice)
    return value


def inferred_type(db: duckdb.DuckDBPyConnection, header: str, csv: CsvFormat) -> str:
    """Infers a column's type from its values.

    The table keeps this type, so a stray value among numbers or dates is refused.
    """
    given = text_of(header)
    is_date = matches(given, DATE)
    for pattern in filter(None, (csv.date_format, csv.timestamp_format)):
        is_date += f" or try_strptime({given}, {duckdb.ConstantExpression(pattern)}) is not null"
    # Each value counts once, so that a repeated N/A does not outnumber the numbers.
    [(rows, values, codes, numbers, dates)] = db.execute(
        f"""select count(*), count({given}), count(*) filter ({matches(given, _CODE)}),
        count(*) filter ({matches(given, NUMBER)}), count(*) filter ({is_date})
        from (select distinct {quoted(header)} from as_saved)"""
    ).fetchall()
    if not rows:
        raise InputError(
            f"it has no rows to show the type of column {header!r}. Declare it in dbt."
        )
    if not values or 2 * max(numbers, dates) < values or (codes and dates < values):
        return "VARCHAR"
    if numbers > dates:
        kinds = {"BIGINT": matches(given, r"[-+]?\d+"), "DOUBLE": matches(given, NUMBER)}
    else:
        kinds = {"DATE": "true", "TIMESTAMP": "true"}
    misfits = {}
    for kind, is_plain in kinds.items():
        _, fits, advice = _conversion(given, kind, csv)
        if not (misfit := _first_misfit(db, header, kind, f"{fits} and {is_plain}")):
            return kind
        misfits[kind] = misfit + advice
    has_times = db.execute(f"from as_saved where contains({given}, ':') limit 1").fetchall()
    nearest = misfits.get("DOUBLE") or misfits["TIMESTAMP" if has_times else "DATE"]
    raise InputError(f"{nearest} If the column is text, give it `data_type: text` in the source.")


def _first_misfit(db: duckdb.DuckDBPyConnection, header: str, kind: str, fits: str) -> str | None:
    for row, count in db.execute(
        f"""select dbt_obs_row, count(*) over () from as_saved
        where {text_of(header)} is not null and not coalesce({fits}, false) order by 1 limit 1"""
    ).fetchall():
        others = f" (and {count - 1} more)" if count > 1 else ""
        return (
            f"row {row}, column {header!r}: its value does not fit {kind}{others}. "
            "Leave a missing value empty."
        )
    return None


def _conversion(given: str, kind: str, csv: CsvFormat) -> tuple[str, str, str]:
    """Returns SQL for the value, SQL that checks that nothing was lost, and advice if it was."""
    text, checks, advice = given, [], ""
    is_exact = bool(_EXACT_NUMBER.match(kind))
    if is_exact or kind in ("DOUBLE", "FLOAT"):
        advice = f" Write numbers as 1234{csv.decimal_separator}5, or set csv.decimal_separator."
        if csv.decimal_separator == ",":
            text = f"replace({given}, ',', '.')"
            checks.append(f"not contains({given}, '.')")
        if is_exact:
            # A cast would silently round 1.5 to fit an integer column.
            checks.append(f"try_cast({text} as {kind})::double = try_cast({text} as double)")
        if is_exact and "INT" in kind:
            # A value such as 1.000 or 1,000 means 1000 to some people and 1 to others.
            checks.append(f"not regexp_matches({given}, '^-?[1-9][0-9]{{0,2}}[.,]000$')")
    elif kind.startswith(("DATE", "TIMESTAMP")):
        setting = "date_format" if kind == "DATE" else "timestamp_format"
        advice = f" Write dates as 2024-12-31, or say how they are written in csv.{setting}."
        if pattern := getattr(csv, setting):
            text = f"try_strptime({given}, {duckdb.ConstantExpression(pattern)})"
        else:
            # A plain cast would read 01/02/24 as the year 1, and drop an offset from UTC.
            checks.append(f"regexp_matches({given}, '^[0-9]{{4}}[-/]')")
            text = f"try_cast({given} as timestamptz)"
        if kind == "DATE":
            checks.append(f"{text} = date_trunc('day', {text})")
    value = f"try_cast({text} as {kind})"
    return value, " and ".join([f"{value} is not null", *checks]), advice
