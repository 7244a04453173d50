"""What a store has to do, and which one the settings call for."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol

from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.warehouses.duckdb.store import DuckDbStore
from dbt_obs_dagster.warehouses.tables import Row

if TYPE_CHECKING:
    import pyarrow as pa


class Writer(Protocol):
    def setting(self, name: str) -> str | None: ...

    def set(self, name: str, value: str) -> None: ...

    def held(self, table: str, column: str, values: Collection[str]) -> frozenset[str]:
        """Those of the values that the column has."""

    def append(self, rows: Mapping[str, "Sequence[Row] | pa.Table"]) -> None:
        """Adds rows to several tables: all of them or none."""

    def row_count(self, table: str) -> int: ...

    def views(self) -> frozenset[str]: ...


class Store(Protocol):
    """Its methods raise `UnavailableError` for whatever a later try may get past."""

    @property
    def location(self) -> str: ...

    @property
    def kind(self) -> str: ...

    @property
    def region(self) -> str | None: ...

    def stream(self, sql: str, parameters: Sequence[Any] = ()) -> Iterator["pa.RecordBatch"]: ...

    def writer(self) -> AbstractContextManager[Writer]:
        """Creates the raw tables if they are missing."""

    def query(
        self, sql: str, parameters: Sequence[Any] = ()
    ) -> tuple[list[str], list[tuple[Any, ...]]]:
        """The column names and rows of one read-only statement."""

    def dbt_connection(self) -> dict[str, Any]:
        """The profile with which dbt builds the marts."""


def open_store(settings: Settings) -> Store:
    return DuckDbStore(settings.state_dir / "store.duckdb", settings.lock_wait_seconds)
