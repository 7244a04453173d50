"""A connection to Postgres, which loads by COPY."""

import io
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

import psycopg2
from psycopg2.errors import ProgramLimitExceeded, QueryCanceled
from psycopg2.extensions import connection as Connection
from psycopg2.extensions import cursor as Cursor

from dbt_obs_dagster.domain.errors import DeniedError, InputError, ObsError, UnavailableError
from dbt_obs_dagster.warehouses import sql_text
from dbt_obs_dagster.warehouses.remote import RemoteSession, RemoteWarehouse
from dbt_obs_dagster.warehouses.scans import ScanBudget
from dbt_obs_dagster.warehouses.session import (
    BATCH_ROWS,
    SCHEMA,
    ConflictError,
    Load,
    Relation,
    Result,
    Statement,
    StatementError,
    quoted,
)

if TYPE_CHECKING:
    import pyarrow as pa

_REQUIRED = ("host", "port", "user", "database")
_OPTIONAL = ("password", "sslmode", "sslcert", "sslkey", "sslrootcert", "keepalives_idle")
_INSUFFICIENT_PRIVILEGE = "42501"
_QUICK_TO_COUNT = 100_000
# Shorter than the second after which Postgres looks for a deadlock, so that it is never another
# run's dbt that has to give way.
WAIT_FOR_LOCKS = "set local lock_timeout = '500ms';"


@contextmanager
def connect(warehouse: RemoteWarehouse, read_only: bool) -> Iterator["PostgresSession"]:
    output = warehouse.output
    if missing := [key for key in _REQUIRED if output.get(key) is None]:
        raise warehouse.bad_profile(f"it needs {', '.join(missing)}.")
    with _explained(warehouse):
        connection = psycopg2.connect(
            **{key: output[key] for key in (*_REQUIRED, *_OPTIONAL) if output.get(key)},
            connect_timeout=output.get("connect_timeout") or warehouse.timeout_s,
            application_name="dbt-obs",
            client_encoding="utf8",
        )
    with closing(connection):
        connection.readonly = read_only
        yield PostgresSession(warehouse, connection)


@contextmanager
def _explained(warehouse: RemoteWarehouse) -> Iterator[None]:
    try:
        yield
    except psycopg2.Error as error:
        if error.pgcode == _INSUFFICIENT_PRIVILEGE or "permission denied for" in str(error):
            raise DeniedError(warehouse.denied(error)) from None
        is_down = isinstance(error, psycopg2.OperationalError | psycopg2.InterfaceError)
        kind = UnavailableError if is_down else StatementError
        raise kind(warehouse.explain(error)) from None


class PostgresSession(RemoteSession):
    def __init__(self, warehouse: RemoteWarehouse, connection: Connection) -> None:
        super().__init__(warehouse)
        self.connection = connection

    def path(self, relation: Relation) -> str:
        return quoted(self._warehouse.real_schema(relation.schema), relation.name)

    def relations(self, schema: str, database: str | None = None) -> dict[str, bool] | None:
        own = self._warehouse.output["database"]
        if database not in (None, own):
            raise ObsError(f"The profile reaches only database {own!r}, and not {database!r}.")
        _, rows = self.fetch(
            """select relname, relkind = 'v' from pg_namespace
            left join pg_class on relnamespace = pg_namespace.oid where nspname = ?""",
            [self._warehouse.real_schema(schema)],
        )
        return {name: is_view for name, is_view in rows if name} if rows else None

    def declared_types(self, relation: Relation) -> dict[str, str]:
        _, rows = self.fetch(
            """select attname, format_type(atttypid, atttypmod) from pg_attribute
            where attrelid = cast(? as regclass) and attnum > 0 and not attisdropped
            order by attnum""",
            [self.path(relation)],
        )
        return dict(rows)

    def create_schema(self, schema: str, database: str | None = None) -> None:
        self.define(f"create schema if not exists {quoted(self._warehouse.real_schema(schema))}")

    def define(self, sql: str) -> None:
        with self._transaction() as cursor:
            # Two sessions that create the same thing at once fail, in spite of IF NOT EXISTS.
            cursor.execute(f"select pg_advisory_xact_lock(hashtext('{SCHEMA}')); {sql}")

    def index(self, relation: Relation, columns: Sequence[str]) -> None:
        for column in columns:
            name, table = self.quote(f"{relation.name}_{column}"), self.path(relation)
            self.define(f"create index if not exists {name} on {table} ({self.quote(column)})")

    def large_tables(self, schema: str) -> dict[str, int]:
        sql = "select relname, n_live_tup from pg_stat_user_tables where schemaname = ?"
        schema = self._warehouse.real_schema(schema)
        return dict(self.fetch(f"{sql} and n_live_tup > {_QUICK_TO_COUNT}", [schema])[1])

    def commit(self, steps: Sequence[Statement | Load]) -> None:
        with self._transaction() as cursor:
            for step in steps:
                if isinstance(step, Load):
                    self._copy(cursor, step)
                    continue
                _execute(cursor, step.sql, step.parameters)
                if step.must_match and not cursor.rowcount:
                    raise ConflictError

    def _copy(self, cursor: Cursor, load: Load) -> None:
        from pyarrow import csv

        # Arrow quotes every text and no NULL, which is how COPY tells the two apart.
        data = io.BytesIO()
        csv.write_csv(load.rows, data, csv.WriteOptions(include_header=False))
        data.seek(0)
        columns = ", ".join(map(self.quote, load.columns))
        try:
            cursor.copy_expert(
                f"copy {self.path(load.relation)} ({columns}) from stdin (format csv)", data, 2**20
            )
        except (psycopg2.DataError, psycopg2.IntegrityError, ProgramLimitExceeded) as error:
            cause = self._warehouse.scrub(error.diag.message_primary or "")
            raise InputError(f"its rows break a rule of the table: {cause}") from None

    def fetch(self, sql: str, parameters: Sequence[Any] = ()) -> Result:
        with self._transaction() as cursor:
            _execute(cursor, sql, parameters)
            return [column.name for column in cursor.description or ()], cursor.fetchall()

    def scan(self, sql: str, budget: ScanBudget) -> Result:
        milliseconds = int(1000 * budget.time_limit())
        with self._transaction() as cursor:
            cursor.execute(f"{WAIT_FOR_LOCKS} set local statement_timeout = {milliseconds}")
            try:
                cursor.execute(sql)
            except QueryCanceled:
                raise budget.out_of_time() from None
            return [column.name for column in cursor.description or ()], cursor.fetchall()

    def batches(self, sql: str, parameters: Sequence[Any] = ()) -> Iterator["pa.RecordBatch"]:
        import pyarrow as pa

        with self._transaction(), self.connection.cursor("stream") as cursor:
            _execute(cursor, sql, parameters)
            while rows := cursor.fetchmany(BATCH_ROWS):
                names = [column.name for column in cursor.description or ()]
                yield pa.record_batch(list(map(list, zip(*rows, strict=True))), names)

    @contextmanager
    def _transaction(self) -> Iterator[Cursor]:
        """Opens a transaction with local settings, since a pooler may reuse the connection."""
        role = self._warehouse.output.get("role")
        with _explained(self._warehouse), self.connection, self.connection.cursor() as cursor:
            # Compiling the marts' long plans to machine code takes longer than running them, and
            # the default price of a random read makes a day's costs scan whole tables.
            cursor.execute(
                f"set local search_path = {self._warehouse.schema}; set local timezone = 'UTC'; "
                "set local jit = off; set local random_page_cost = 1.1"
                + (f"; set local role {role}" if role else "")
            )
            yield cursor


def _execute(cursor: Cursor, sql: str, parameters: Sequence[Any]) -> None:
    if parameters:
        marked = sql_text.with_markers(sql.replace("%", "%%"), "postgres", lambda _: "%s")
        cursor.execute(marked, list(parameters))
    else:
        cursor.execute(sql)
