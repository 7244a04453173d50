"""Asks a warehouse whether it would accept a query, and for its columns, without running it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

import sqlglot
from sqlglot.errors import TokenError

from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.project.graph import Column
from dbt_obs_dagster.domain.secrets import Scrubber
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.warehouses.session import quoted

T = TypeVar("T")

TIMEOUT_S = 60
SEVERAL_STATEMENTS = "It has several statements."
_NOT_A_QUERY = "It is not a query."
_WRITES = {"insert", "update", "delete", "merge"}
# These only choose the error. What keeps a statement from running is the way it is sent.
_STATEMENTS = _WRITES | {
    *("alter", "attach", "begin", "call", "comment", "commit", "copy", "create", "declare", "do"),
    *("drop", "execute", "explain", "export", "grant", "install", "load", "pragma", "revoke"),
    *("rollback", "set", "truncate", "use", "vacuum"),
}


class RefusedError(Exception):
    """The warehouse says that the SQL is wrong. The text is its own message, in one line."""


class NotBoundError(Exception):
    """The warehouse cannot tell whether the SQL is right. The text says why, in one line."""


class Binder(ABC):
    """It connects when first asked. If that fails, each query raises a `NotBoundError`."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._stack = ExitStack()
        self._connection: Any = None
        self._failure: str | None = None

    def columns(self, sql: str) -> tuple[Column, ...]:
        """The columns of the table that `create table ... as (sql)` would make.

        dbt puts a query in parentheses too, so a last `;` is refused here as it is in a run.
        """
        try:
            _require_one_query(sql, self._profile.connection("type"))
            # The first line stays the first, since messages may count lines.
            columns = tuple(self._describe(f"select * from ({sql}\n) as bound"))
        except RefusedError as error:
            raise RefusedError(self._one_line(error)) from None
        except (NotBoundError, ObsError) as error:
            raise NotBoundError(self._one_line(error)) from None
        seen = set()
        for column in columns:
            if column.name in seen:
                raise RefusedError(self._one_line(f'column "{column.name}" is there twice'))
            seen.add(column.name)
        return columns

    def late_errors(self, sql: str) -> set[str]:
        """For a query that binds, the errors that the warehouse keeps until a row comes to them."""
        return set()

    def load_error(self, seed: Path, delimiter: str, columns: Sequence[Column]) -> str | None:
        """Where the warehouse reads a seed's file itself, why these columns could not take it."""
        return None

    def empty_table(self, columns: Sequence[Column]) -> str:
        """A select with these columns and no row."""
        values = (
            f"{self._null(column.data_type) if column.data_type else 'null'} "
            f"as {self.quote(column.name)}"
            for column in columns
        )
        # A limit keeps the planner from folding the NULLs into the expressions that read them.
        return f"select {', '.join(values)} limit 0"

    def quote(self, name: str) -> str:
        return quoted(name)

    def has_database(self, name: str) -> bool | None:
        """Whether dbt can build in a database of this name. None if the warehouse cannot tell."""
        return _if_known(lambda: self._has_database(name))

    def has_role(self, name: str) -> bool | None:
        """Whether `grants` can name this grantee. None if the warehouse cannot tell."""
        return _if_known(lambda: self._has_role(name))

    def same_contract_type(self, a: str, b: str) -> bool:
        """Whether dbt takes two types that `columns` gave for the same in a contract."""
        return a == b or self._contract_type(a) == self._contract_type(b)

    def close(self) -> None:
        """Lets go of the connection. A later question opens another."""
        self._connection = None
        self._stack.close()

    def _opened(self, connect: Callable[[], AbstractContextManager[T]]) -> T:
        if self._connection is None and self._failure is None:
            try:
                self._connection = self._stack.enter_context(connect())
            except ObsError as error:
                # It is not tried again, since each try may wait for a timeout.
                self._failure = str(error)
        if self._failure is not None:
            raise NotBoundError(self._failure)
        return cast(T, self._connection)

    @cached_property
    def _scrubber(self) -> Scrubber:
        return self._profile.scrubber()

    def _one_line(self, message: object) -> str:
        return " ".join(self._scrubber.text(str(message)).split())

    def _null(self, data_type: str) -> str:
        return f"cast(null as {data_type})"

    def _has_role(self, name: str) -> bool | None:
        return None

    @abstractmethod
    def _has_database(self, name: str) -> bool | None: ...

    @abstractmethod
    def _describe(self, select: str) -> Sequence[Column]:
        """Must run nothing, even if the text holds further statements."""

    @abstractmethod
    def _contract_type(self, data_type: str) -> object:
        """What dbt's adapter keeps of a type when it compares a model with its contract."""


def _if_known(ask: Callable[[], bool | None]) -> bool | None:
    try:
        return ask()
    except (RefusedError, NotBoundError, ObsError):
        return None


def _require_one_query(sql: str, dialect: str | None) -> None:
    try:
        tokens = sqlglot.tokenize(sql, dialect)
    except TokenError:
        # The warehouse has better words for an open quote.
        return
    # The text as written keeps its quotes, so a string or a name is never taken for a keyword.
    words = [sql[token.start : token.end + 1].lower() for token in tokens]
    if ";" in words and set(words[words.index(";") :]) != {";"}:
        raise NotBoundError(SEVERAL_STATEMENTS)
    if words and words[0] in _STATEMENTS:
        raise NotBoundError(_NOT_A_QUERY)
    for at, word in enumerate(words):
        if word in _WRITES and words[at - 2 : at] in (["as", "("], ["materialized", "("]):
            raise NotBoundError("It changes rows.")
        if word in _WRITES and words[0] == "with" and words[at - 1] == ")":
            raise NotBoundError(_NOT_A_QUERY)
