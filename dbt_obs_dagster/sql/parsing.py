"""Parses one query, or says why it cannot be read."""

import logging
from typing import Any, NamedTuple

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token

from dbt_obs_dagster.domain.secrets import parseable

MOST_CHARACTERS = 2_000_000
QUERIES = (exp.Select, exp.SetOperation, exp.Subquery)

# sqlglot warns of each statement that it only half understands, which is reported as unknown here.
logging.getLogger("sqlglot").setLevel(logging.ERROR)


class UnreadableError(Exception):
    """The SQL cannot be read. The text is a clause about the node, such as "its SQL is ..."."""


class Parsed(NamedTuple):
    query: Any
    tokens: list[Token]


def dialect_of(adapter_type: str | None) -> Dialect:
    """An adapter that sqlglot does not know gets its general dialect."""
    return Dialect.get_or_raise(adapter_type if Dialect.get(adapter_type or "") else None)


def parse_query(sql: str, adapter_type: str | None) -> Parsed:
    if len(sql) > MOST_CHARACTERS:
        raise UnreadableError(f"its SQL is over {MOST_CHARACTERS:,} characters long")
    dialect, sql = dialect_of(adapter_type), parseable(sql.removeprefix("\ufeff"))
    try:
        tokens = dialect.tokenize(sql)
        parsed = dialect.parser().parse(tokens, sql)
    except RecursionError:
        raise UnreadableError("its SQL is nested too deeply") from None
    except (SqlglotError, ValueError) as error:
        errors = error.errors if isinstance(error, ParseError) else []
        where = f" at line {errors[0]['line']}" if errors else ""
        raise UnreadableError(f"its SQL does not parse{where}") from None
    statements = [s for s in parsed if s and not isinstance(s, exp.Semicolon)]
    if len(statements) != 1 or not isinstance(statements[0], (*QUERIES, exp.Values, exp.Pivot)):
        raise UnreadableError("it is not one SELECT")
    return Parsed(statements[0], tokens)
