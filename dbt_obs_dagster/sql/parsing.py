"""Parses one query within bounds, or says why it cannot be read."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from dbt_obs_dagster.domain.secrets import parseable
from dbt_obs_dagster.sql.bound import MOST_CHARACTERS, MOST_DEPTH, MOST_TOKENS
from dbt_obs_dagster.sql.bound import UnreadableError as UnreadableError

QUERIES = (exp.Select, exp.SetOperation, exp.Subquery)
_WRITING = (exp.DML, exp.Alter, exp.Create)
OPENING = frozenset({TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE})
CLOSING = frozenset({TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE})
_FIT_ANY_STACK = 5_000
_LARGE_STACK = 512 * 2**20
_GO_ON = frozenset({TokenType.DOT, TokenType.L_BRACKET})

# sqlglot warns of each statement that it only half understands, which is reported as unknown here.
logging.getLogger("sqlglot").setLevel(logging.ERROR)


class Parsed(NamedTuple):
    query: Any
    tokens: list[Token]


@cache
def dialect_of(adapter_type: str | None) -> Dialect:
    """An adapter that sqlglot does not know gets its general dialect."""
    return Dialect.get_or_raise(adapter_type if Dialect.get(adapter_type or "") else None)


def parse_query(sql: str, adapter_type: str | None, *, may_write: bool = False) -> Parsed:
    """With `may_write`, it may also be a statement that makes or changes a table."""
    if len(sql) > MOST_CHARACTERS:
        raise UnreadableError(f"its SQL is over {MOST_CHARACTERS:,} characters long")
    dialect, sql = dialect_of(adapter_type), parseable(sql.removeprefix("\ufeff"))
    try:
        tokens = dialect.tokenize(sql)
        _check_size(tokens)
        # sqlglot tries one reading after another, which can double its work at each level.
        parse = partial(dialect.parser(max_nodes=50_000 + 2 * len(tokens)).parse, tokens, sql)
        parsed = parse() if len(tokens) < _FIT_ANY_STACK else _on_large_stack(parse)
    except RecursionError:
        raise UnreadableError("its SQL is nested too deeply") from None
    except (SqlglotError, ValueError) as error:
        errors = error.errors if isinstance(error, ParseError) else []
        if errors and errors[0]["description"].startswith("Maximum number"):
            raise UnreadableError("parsing its SQL takes too many steps") from None
        where = f" at line {errors[0]['line']}" if errors else ""
        raise UnreadableError(f"its SQL does not parse{where}") from None
    statements = [s for s in parsed if s and not isinstance(s, exp.Semicolon)]
    kinds = (*QUERIES, exp.Values, exp.Pivot, *(_WRITING if may_write else ()))
    if len(statements) != 1 or not isinstance(statements[0], kinds):
        raise UnreadableError("it is not one SELECT")
    return Parsed(statements[0], tokens)


def _on_large_stack(parse: Callable[[], Any]) -> Any:
    """The compiled sqlglot does not check its recursion, so a full stack would end the process."""
    with ThreadPoolExecutor(1) as pool:
        usual = threading.stack_size(_LARGE_STACK)
        try:
            result = pool.submit(parse)
        finally:
            threading.stack_size(usual)
    return result.result()


def _check_size(tokens: list[Token]) -> None:
    if len(tokens) > MOST_TOKENS:
        raise UnreadableError(f"its SQL has over {MOST_TOKENS:,} words and signs")
    # For each open bracket, the calls in a chain such as `x.f().g()`, which nest as brackets do.
    chained = [0]
    for token, following in pairwise(tokens):
        if token.token_type in OPENING:
            chained.append(0)
        elif token.token_type in CLOSING and chained[1:]:
            chained.pop()
            chained[-1] = chained[-1] + 1 if following.token_type in _GO_ON else 0
        else:
            continue
        if len(chained) + chained[-1] > MOST_DEPTH:
            raise UnreadableError("its SQL is nested too deeply")
