"""What each database implements, with its errors and the store's schema name.

It lets one store and one file loader serve every database, with the same Python types from each.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from dbt_obs_dagster.domain.errors import DeniedError, UnavailableError
from dbt_obs_dagster.warehouses.facts import Adapter
from dbt_obs_dagster.warehouses.scans import ScanBudget

if TYPE_CHECKING:
    import pyarrow as pa

Result = tuple[list[str], list[tuple[Any, ...]]]
# Column types go by DuckDB's names: VARCHAR, BIGINT, DOUBLE, BOOLEAN, DATE, TIME, TIMESTAMP,
# TIMESTAMPTZ and DECIMAL(p,s).
Columns = Mapping[str, str]

BATCH_ROWS = 10_000
# The schema that holds the raw tables and the marts.
SCHEMA = "dbt_obs"


class StatementError(UnavailableError):
    """The database refused a statement. If the SQL is ours, no bundle is set aside for it."""


class HiddenError(StatementError, DeniedError):
    """The warehouse does not say whether an object is missing or only not granted."""


class ConflictError(UnavailableError):
    def __init__(self) -> None:
        super().__init__("Another collector wrote to the store at the same moment. Try again.")


class Relation(NamedTuple):
    """A table or view, named as dbt would name it. With no database, it is in the profile's."""

    schema: str
    name: str
    database: str | None = None


@dataclass(frozen=True)
class Statement:
    sql: str
    parameters: Sequence[Any] = ()
    # If true and the statement changes no row, its transaction is undone with a `ConflictError`.
    must_match: bool = False


@dataclass(frozen=True)
class Load:
    relation: Relation
    # The columns by their exact names in the database, in the order that `rows` has them.
    columns: Columns
    rows: "pa.Table"
    # The declared types of the columns, such as JSON ones, whose text the warehouse has to parse.
    parsed: Mapping[str, str] = field(default_factory=dict)


class Session(ABC):
    """One connection. Parameters are written `?`, and our own tables need no schema in a read.

    Each default is what most databases do.
    """

    def fold(self, name: str) -> str:
        """Returns the exact name that the database gives to a name written without quotes."""
        return name

    def quote(self, exact: str) -> str:
        return quoted(exact)

    def column_type(self, kind: str) -> str:
        return kind

    def define(self, sql: str) -> None:
        """Runs one statement of DDL."""
        self.fetch(sql)

    def create_table(self, relation: Relation, columns: Columns) -> None:
        declared = ", ".join(self._declared(columns))
        self.define(f"create table if not exists {self.path(relation)} ({declared})")

    def add_columns(self, relation: Relation, columns: Columns) -> None:
        """Adds those of the columns that the table lacks."""
        added = (f"add column if not exists {column}" for column in self._declared(columns))
        self.define(f"alter table {self.path(relation)} {', '.join(added)}")

    def _declared(self, columns: Columns) -> list[str]:
        return [f"{self.quote(name)} {self.column_type(kind)}" for name, kind in columns.items()]

    def large_tables(self, schema: str) -> dict[str, int]:
        """Returns estimated row counts for the tables that would be slow to count exactly."""
        return {}

    @abstractmethod
    def path(self, relation: Relation) -> str: ...

    @abstractmethod
    def relations(self, schema: str, database: str | None = None) -> dict[str, bool] | None:
        """Returns whether each relation is a view, by exact name, or None if there is no schema."""

    @abstractmethod
    def create_schema(self, schema: str, database: str | None = None) -> None: ...

    @abstractmethod
    def index(self, relation: Relation, columns: Sequence[str]) -> None:
        """Indexes or clusters a table by these columns. A time, if there is one, comes first."""

    @abstractmethod
    def commit(self, steps: Sequence[Statement | Load]) -> None:
        """Runs all the steps in one transaction. Rows that do not fit raise an `InputError`."""

    @abstractmethod
    def fetch(self, sql: str, parameters: Sequence[Any] = ()) -> Result: ...

    @abstractmethod
    def scan(self, sql: str, budget: ScanBudget) -> Result:
        """Runs a query on the team's tables, and stops it with an `OverBudgetError`."""

    @abstractmethod
    def batches(self, sql: str, parameters: Sequence[Any] = ()) -> Iterator["pa.RecordBatch"]: ...

    @abstractmethod
    def is_one_select(self, sql: str) -> bool: ...


class Warehouse(Protocol):
    @property
    def adapter(self) -> Adapter: ...

    @property
    def location(self) -> str: ...

    @property
    def region(self) -> str | None: ...

    def connect(self, *, read_only: bool = False) -> AbstractContextManager[Session]: ...

    def dbt_connection(self) -> dict[str, Any]:
        """The profile with which dbt builds the marts. It may hold secrets."""


def quoted(*identifiers: str) -> str:
    """Quotes as standard SQL does, which suits every warehouse but BigQuery."""
    return ".".join('"' + identifier.replace('"', '""') + '"' for identifier in identifiers)


def naive_utc(value: Any) -> Any:
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).replace(tzinfo=None)
    return value


def plain(value: Any) -> Any:
    """A decimal with no places is an int, as where Postgres sums integers. Others are floats."""
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value.as_tuple().exponent == 0 else float(value)
    return naive_utc(value)
