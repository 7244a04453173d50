"""A DuckDB file of our own, as the store's database."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from threading import Timer
from typing import TYPE_CHECKING, Any

import duckdb

from dbt_obs_dagster.domain.errors import EmptyStoreError, InputError, ObsError
from dbt_obs_dagster.warehouses.duckdb.connection import DamagedFileError, connect, is_damage
from dbt_obs_dagster.warehouses.duckdb.facts import DUCKDB
from dbt_obs_dagster.warehouses.scans import ScanBudget
from dbt_obs_dagster.warehouses.session import (
    BATCH_ROWS,
    SCHEMA,
    Columns,
    ConflictError,
    Load,
    Relation,
    Result,
    Session,
    Statement,
    StatementError,
    quoted,
)

if TYPE_CHECKING:
    import pyarrow as pa

# A PIVOT is a MULTI, since DuckDB first makes a temporary type from the values of its column. The
# connection is read-only, so nothing else of that kind can change the store.
_READS = (duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN, duckdb.StatementType.MULTI)


def nothing_yet(location: str) -> ObsError:
    return EmptyStoreError(
        f"{location}: nothing has been recorded yet. "
        "Run `dbt-obs run all`, or `dbt-obs ingest TARGET_FOLDER`."
    )


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        if is_damage(error):
            raise
        raise StatementError(str(error)) from None


@contextmanager
def _naming_the_fix() -> Iterator[None]:
    try:
        yield
    except DamagedFileError as error:
        fix = "The store is damaged. `dbt-obs rebuild` makes it again from the archive."
        raise DamagedFileError(f"{error}\n{fix}") from None


class DuckDbSession(Session):
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._db = connection

    def path(self, relation: Relation) -> str:
        return quoted(relation.schema, relation.name)

    def relations(self, schema: str, database: str | None = None) -> dict[str, bool] | None:
        # A parameter would make DuckDB import pandas, where that is installed.
        where = f"where schema_name = {duckdb.ConstantExpression(schema)}"
        _, rows = self.fetch(
            f"""select table_name, false from duckdb_tables() {where}
            union all select view_name, true from duckdb_views() {where}"""
        )
        return dict(rows) or None

    def create_schema(self, schema: str, database: str | None = None) -> None:
        self.define(f"create schema if not exists {quoted(schema)}")

    def add_columns(self, relation: Relation, columns: Columns) -> None:
        # An ALTER takes only one such clause here.
        for name, kind in columns.items():
            super().add_columns(relation, {name: kind})

    def index(self, relation: Relation, columns: Sequence[str]) -> None:
        """DuckDB stores data by column, and needs no index."""

    def commit(self, steps: Sequence[Statement | Load]) -> None:
        with _refusals():
            self._db.begin()
            try:
                for step in steps:
                    if isinstance(step, Load):
                        self._load(step)
                        continue
                    changed = self._db.execute(step.sql, list(step.parameters)).fetchall()
                    if step.must_match and changed == [(0,)]:
                        raise ConflictError
            except BaseException:
                self._db.rollback()
                raise
            self._db.commit()

    def _load(self, load: Load) -> None:
        self._db.register("incoming", load.rows)
        try:
            self._db.execute(f"insert into {self.path(load.relation)} by name from incoming")
        except (duckdb.DataError, duckdb.IntegrityError) as error:
            raise InputError(f"its rows break a rule of the table: {error}") from None

    def fetch(self, sql: str, parameters: Sequence[Any] = ()) -> Result:
        with _refusals():
            cursor = self._db.execute(sql, list(parameters))
            return [column[0] for column in cursor.description], cursor.fetchall()

    def scan(self, sql: str, budget: ScanBudget) -> Result:
        timer = Timer(budget.time_limit(), self._db.interrupt)
        timer.start()
        try:
            return self.fetch(sql)
        except StatementError:
            if not budget.seconds_left:
                raise budget.out_of_time() from None
            raise
        finally:
            timer.cancel()
            timer.join()

    def batches(self, sql: str, parameters: Sequence[Any] = ()) -> Iterator["pa.RecordBatch"]:
        with _refusals():
            yield from self._db.sql(sql, params=list(parameters)).to_arrow_reader(BATCH_ROWS)

    def is_one_select(self, sql: str) -> bool:
        with _refusals():
            statements = self._db.extract_statements(sql)
        return len(statements) == 1 and statements[0].type in _READS


class DuckDb:
    adapter = DUCKDB
    region = None

    def __init__(self, path: Path, lock_wait_s: float) -> None:
        self._path = path
        self._lock_wait_s = lock_wait_s

    @property
    def location(self) -> str:
        return str(self._path)

    @contextmanager
    def connect(self, *, read_only: bool = False) -> Iterator[DuckDbSession]:
        if read_only and not self._path.exists():
            raise nothing_yet(self.location)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with (
            _naming_the_fix(),
            connect(self._path, self._lock_wait_s, read_only=read_only) as connection,
        ):
            if read_only:
                try:
                    connection.execute(f"use {SCHEMA}")
                except duckdb.CatalogException:
                    raise nothing_yet(self.location) from None
                # A read-only database would still let a statement read and write other files.
                connection.execute("set enable_external_access = false")
            yield DuckDbSession(connection)

    def set_aside(self) -> Path:
        """Moves a damaged file and its write-ahead log out of the way, and returns its new path."""
        moved = self._path.with_name(f"store.damaged-{datetime.now(UTC):%Y%m%dT%H%M%S}.duckdb")
        for suffix in (".wal", ""):
            with suppress(FileNotFoundError):
                Path(f"{self._path}{suffix}").rename(f"{moved}{suffix}")
        return moved

    def dbt_connection(self) -> dict[str, Any]:
        return {
            "type": "duckdb",
            "path": str(self._path),
            "schema": SCHEMA,
            "retries": {"connect_attempts": 5},
        }
