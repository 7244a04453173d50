"""Reading SQL in a warehouse's own dialect."""

from collections.abc import Callable

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

from dbt_obs_dagster.domain.errors import InputError

_FIRST_WORDS = ("select", "with", "(")


def is_one_select(sql: str, dialect: str) -> bool:
    try:
        tokens = sqlglot.tokenize(sql, dialect)
        if not tokens or tokens[0].text.lower() not in _FIRST_WORDS:
            return False
        parsed = sqlglot.parse(sql, dialect)
    except SqlglotError as error:
        cause = str(error)
        if isinstance(error, ParseError) and error.errors:
            cause = "{highlight!r} is not expected on line {line}.".format(**error.errors[0])
        raise InputError(f"The query cannot be read as {dialect} SQL: {cause}") from None
    statements = [s for s in parsed if s and not isinstance(s, exp.Semicolon)]
    return (
        len(statements) == 1
        and isinstance(statements[0], exp.Query)
        and not statements[0].find(exp.DML, exp.DDL, exp.Into, exp.Command)
    )


def with_markers(sql: str, dialect: str, marker: Callable[[int], str]) -> str:
    """Replaces each `?` that is not in a string, a name or a comment."""
    places = [t.start for t in sqlglot.tokenize(sql, dialect) if sql[t.start] == "?"]
    starts, ends = [0, *(place + 1 for place in places)], [*places, len(sql)]
    first, *rest = (sql[start:end] for start, end in zip(starts, ends, strict=True))
    return first + "".join(marker(number) + piece for number, piece in enumerate(rest))
