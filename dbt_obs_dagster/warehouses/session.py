"""What each database has to do, so that one store and one file loader serve them all."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from dbt_obs_dagster.domain.errors import DeniedError, UnavailableError

if TYPE_CHECKING:
    import pyarrow as pa

Result = tuple[list[str], list[tuple[Any, ...]]]
# Column types go by DuckDB's names: VARCHAR, BIGINT, DOUBLE, BOOLEAN, DATE, TIME, TIMESTAMP,
# TIMESTAMPTZ and DECIMAL(p,s).
Columns = Mapping[str, str]

BATCH_ROWS = 10_000


class StatementError(UnavailableError):
    """The database refused a statement. Where we wrote it, no attempt is to blame."""


class HiddenError(StatementError, DeniedError):
    """The warehouse does not say whether an object is missing or only not granted."""


class ConflictError(UnavailableError):
    def __init__(self) -> None:
        super().__init__("Another collector wrote to the store at the same moment. Try again.")


class Relation(NamedTuple):
    """Its names are taken as dbt takes them. With no database, it is in the profile's."""

    schema: str
    name: str
    database: str | None = None


@dataclass(frozen=True)
class Statement:
    sql: str
    parameters: Sequence[Any] = ()
    # If it changes no row, its transaction is undone with a `ConflictError`.
    must_match: bool = False


@dataclass(frozen=True)
class Load:
    relation: Relation
    # By their exact names in the database, in the order of `rows`.
    columns: Columns
    rows: "pa.Table"


class Session(Protocol):
    """One connection. Parameters are written `?`, and our own tables need no schema in a read."""

    def fold(self, name: str) -> str:
        """The exact name that one written without quotes stands for."""

    def quote(self, exact: str) -> str: ...

    def path(self, relation: Relation) -> str: ...

    def column_type(self, kind: str) -> str: ...

    def relations(self, schema: str, database: str | None = None) -> dict[str, bool] | None:
        """Whether each is a view, by its exact name. None if there is no such schema."""

    def create_schema(self, schema: str, database: str | None = None) -> None: ...

    def define(self, sql: str) -> None:
        """Runs one statement of DDL."""

    def index(self, relation: Relation, columns: Sequence[str]) -> None:
        """One index for each, where the database would be slow without."""

    def large_tables(self, schema: str) -> dict[str, int]:
        """About how many rows each table has, where to count them the database would read them."""

    def commit(self, steps: Sequence[Statement | Load]) -> None:
        """Does all of them or none. Rows that do not fit raise an `InputError`."""

    def fetch(self, sql: str, parameters: Sequence[Any] = ()) -> Result: ...

    def batches(self, sql: str, parameters: Sequence[Any] = ()) -> Iterator["pa.RecordBatch"]: ...

    def is_one_select(self, sql: str) -> bool: ...


class RemoteSession(Session, Protocol):
    def declared_types(self, relation: Relation) -> dict[str, str]:
        """Each column's type, in the database's own words."""

    def identity(self) -> dict[str, str]:
        """What to put for the `<names>` in a grant."""


class Warehouse(Protocol):
    @property
    def kind(self) -> str: ...

    @property
    def location(self) -> str: ...

    @property
    def region(self) -> str | None: ...

    def connect(self, *, read_only: bool = False) -> AbstractContextManager[Session]: ...

    def dbt_connection(self) -> dict[str, Any]:
        """The profile with which dbt builds the marts. It may hold secrets."""


def create_table(session: Session, relation: Relation, columns: Columns) -> None:
    declared = (f"{session.quote(c)} {session.column_type(kind)}" for c, kind in columns.items())
    session.define(f"create table if not exists {session.path(relation)} ({', '.join(declared)})")


SCHEMA = "dbt_obs"
