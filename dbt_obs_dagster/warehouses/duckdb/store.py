"""The store as a DuckDB file of our own."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from dbt_obs_dagster.domain.errors import InputError, ObsError
from dbt_obs_dagster.warehouses.duckdb.connection import connect, quoted
from dbt_obs_dagster.warehouses.tables import RAW_TABLES, SCHEMA, SCHEMA_VERSION, Row

if TYPE_CHECKING:
    import pyarrow as pa

_TYPES = {
    "text": "varchar",
    "integer": "bigint",
    "float": "double",
    "boolean": "boolean",
    "timestamp": "timestamp",
}
_SETTINGS = quoted(SCHEMA, "store_settings")
_READS = (duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN)


class DuckDbWriter:
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._db = connection

    def setting(self, name: str) -> str | None:
        try:
            row = self._db.execute(
                f"select value from {_SETTINGS} where name = ?", [name]
            ).fetchone()
        except duckdb.CatalogException:
            return None
        return row[0] if row else None

    def set(self, name: str, value: str) -> None:
        self._db.execute(f"insert or replace into {_SETTINGS} values (?, ?)", [name, value])

    def create_tables(self) -> None:
        with self._transaction():
            self._db.execute(f"create schema if not exists {SCHEMA}")
            self._db.execute(
                f"create table if not exists {_SETTINGS} (name varchar primary key, value varchar)"
            )
            for table in RAW_TABLES.values():
                columns = ", ".join(f"{quoted(c)} {_TYPES[k]}" for c, k in table.columns.items())
                name = quoted(SCHEMA, table.name)
                self._db.execute(f"create table if not exists {name} ({columns})")
            self.set("schema_version", str(SCHEMA_VERSION))

    def held(self, table: str, column: str, values: Collection[str]) -> frozenset[str]:
        sql = f"select {quoted(column)} from {quoted(SCHEMA, table)} where {quoted(column)} in ?"
        return frozenset(row[0] for row in self._db.execute(sql, [list(values)]).fetchall())

    def append(self, rows: Mapping[str, "Sequence[Row] | pa.Table"]) -> None:
        from dbt_obs_dagster.warehouses.arrow import to_arrow

        with self._transaction():
            for name, table_rows in rows.items():
                if len(table_rows):
                    self._db.register("incoming", to_arrow(RAW_TABLES[name], table_rows))
                    self._db.execute(f"insert into {quoted(SCHEMA, name)} by name from incoming")

    def row_count(self, table: str) -> int:
        return int(
            self._db.execute(f"select count(*) from {quoted(SCHEMA, table)}").fetchall()[0][0]
        )

    def views(self) -> frozenset[str]:
        sql = "select view_name from duckdb_views() where schema_name = ?"
        return frozenset(row[0] for row in self._db.execute(sql, [SCHEMA]).fetchall())

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._db.begin()
        try:
            yield
        except BaseException:
            self._db.rollback()
            raise
        self._db.commit()


class DuckDbStore:
    kind = "duckdb"
    region = None

    def __init__(self, path: Path, lock_wait_s: float) -> None:
        self._path = path
        self._lock_wait_s = lock_wait_s

    @property
    def location(self) -> str:
        return str(self._path)

    @contextmanager
    def writer(self) -> Iterator[DuckDbWriter]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with connect(self._path, self._lock_wait_s) as connection:
            writer = DuckDbWriter(connection)
            self._version(connection)
            writer.create_tables()
            yield writer

    def query(
        self, sql: str, parameters: Sequence[Any] = ()
    ) -> tuple[list[str], list[tuple[Any, ...]]]:
        nothing_yet = ObsError(
            f"{self._path}: nothing has been recorded yet. "
            "Run `dbt-obs run all`, or `dbt-obs ingest TARGET_FOLDER`."
        )
        if not self._path.exists():
            raise nothing_yet
        with connect(self._path, self._lock_wait_s, read_only=True) as connection:
            if self._version(connection) is None:
                raise nothing_yet
            # A read-only database would still let a statement read and write other files.
            connection.execute(f"use {SCHEMA}; set enable_external_access = false")
            try:
                statements = connection.extract_statements(sql)
                if len(statements) != 1 or statements[0].type not in _READS:
                    raise InputError("The store is read-only here: give one SELECT statement.")
                cursor = connection.execute(statements[0], list(parameters))
                return [column[0] for column in cursor.description], cursor.fetchall()
            except duckdb.Error as error:
                raise InputError(f"The query failed: {error}") from None

    def stream(self, sql: str, parameters: Sequence[Any] = ()) -> Iterator["pa.RecordBatch"]:
        with connect(self._path, self._lock_wait_s, read_only=True) as connection:
            connection.execute(f"use {SCHEMA}")
            yield from connection.execute(sql, list(parameters)).to_arrow_reader(10_000)

    def dbt_connection(self) -> dict[str, Any]:
        return {
            "type": "duckdb",
            "path": str(self._path),
            "schema": SCHEMA,
            "retries": {"connect_attempts": 5},
        }

    def _version(self, connection: duckdb.DuckDBPyConnection) -> int | None:
        stamp = DuckDbWriter(connection).setting("schema_version")
        if stamp and int(stamp) > SCHEMA_VERSION:
            raise InputError(
                f"{self._path}: the store has schema version {stamp}, and this dbt-obs reads up "
                f"to {SCHEMA_VERSION}. Upgrade dbt-obs."
            )
        return int(stamp) if stamp else None
