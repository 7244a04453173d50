"""Converts a landed file's values to a table's types without changing any of them."""

import re

import duckdb

from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.settings import CsvFormat
from dbt_obs_dagster.warehouses.identifiers import quoted

_EXACT_NUMBER = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?$|DECIMAL")


def text_of(field: str) -> str:
    return f"nullif(trim(cast({quoted(field)} as varchar), ' \t\u00a0'), '')"


def converted(
    db: duckdb.DuckDBPyConnection, field: str, header: str, kind: str, csv: CsvFormat
) -> str:
    """SQL for a field of `as_saved` in the given type, once every value is known to fit it."""
    value, fits, advice = _conversion(text_of(field), kind, csv)
    misfits = db.execute(
        f"""select dbt_obs_row, {text_of(field)}, count(*) over () from as_saved
        where {text_of(field)} is not null and not coalesce({fits}, false) order by 1 limit 1"""
    ).fetchall()
    for row, found, count in misfits:
        others = f" (and {count - 1} more)" if count > 1 else ""
        where = f"row {row}, column {header!r}"
        raise InputError(f"{where}: {found[:80]!r} does not fit {kind}{others}.{advice}")
    return value


def inferred_type(db: duckdb.DuckDBPyConnection, field: str, csv: CsvFormat) -> str:
    """The first type that every value fits. A code such as 007 is not a number."""
    given = text_of(field)
    is_code = f"regexp_matches({given}, '^[+0][0-9]|^[0-9]{{19}}|^[a-z]', 'i')"
    for kind, also in (
        ("BIGINT", f"not {is_code} and regexp_full_match({given}, '-?[0-9]+')"),
        ("DOUBLE", f"not {is_code}"),
        ("DATE", "true"),
        ("TIMESTAMP", "true"),
    ):
        fits = f"coalesce({_conversion(given, kind, csv)[1]} and {also}, false)"
        sql = f"select bool_and({fits}) from as_saved where {given} is not null"
        if db.execute(sql).fetchall() == [(True,)]:
            return kind
    return "VARCHAR"


def _conversion(given: str, kind: str, csv: CsvFormat) -> tuple[str, str, str]:
    """SQL for the value, SQL that says whether it is faithful, and advice for when it is not."""
    text, checks, advice = given, [], ""
    is_exact = bool(_EXACT_NUMBER.match(kind))
    if is_exact or kind in ("DOUBLE", "FLOAT"):
        advice = f" Write numbers as 1234{csv.decimal_separator}5, or set csv.decimal_separator."
        if csv.decimal_separator == ",":
            text = f"replace({given}, ',', '.')"
            checks.append(f"not contains({given}, '.')")
        if is_exact:
            # A cast would round 1.5 into an integer column without a word.
            checks.append(f"try_cast({text} as {kind})::double = try_cast({text} as double)")
        if is_exact and "INT" in kind:
            # This is 1000 to some people and 1 to others.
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
