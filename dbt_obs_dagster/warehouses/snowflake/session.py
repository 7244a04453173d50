"""A connection to Snowflake, which loads a few rows by one INSERT, and many by PUT and COPY."""

import io
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from itertools import groupby
from math import ceil
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from dagster_snowflake import SnowflakeResource
from snowflake.connector import errors

from dbt_obs_dagster.domain.errors import DeniedError, InputError, UnavailableError
from dbt_obs_dagster.warehouses.inline_rows import field_names, inline_rows
from dbt_obs_dagster.warehouses.remote import OUR_TAG, RemoteSession, RemoteWarehouse
from dbt_obs_dagster.warehouses.scans import ScanBudget
from dbt_obs_dagster.warehouses.session import (
    Columns,
    ConflictError,
    HiddenError,
    Load,
    Relation,
    Result,
    Statement,
    StatementError,
)
from dbt_obs_dagster.warehouses.snowflake import loading

T = TypeVar("T")

_NEEDS_NO_QUOTES = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*")
# No active warehouse, and insufficient privileges.
_DENIED = (606, 3001)
# "Does not exist or not authorized", "cannot be performed", and "no current database".
_HIDDEN = (2003, 2043, 90105)
# The session no longer exists, or one of its tokens has expired, is unknown or is invalid.
_EXPIRED = range(390110, 390116)
# Without this timeout, the connector retries a failing service for ever.
_STATEMENT_TIMEOUT_S = 900


def _arguments(warehouse: RemoteWarehouse) -> dict[str, Any]:
    """Returns the connector's arguments, with any refresh token exchanged and private key read."""
    from dbt.adapters.snowflake import SnowflakeCredentials

    credentials = warehouse.credentials(SnowflakeCredentials)
    place = ("account", "database", "warehouse", "role", "platform_detection_timeout_seconds")
    arguments = {name: getattr(credentials, name, None) for name in place}
    if credentials.insecure_mode:
        arguments["insecure_mode"] = True
    return {k: v for k, v in (arguments | credentials.auth_args()).items() if v is not None}


def resource_for(warehouse: RemoteWarehouse) -> SnowflakeResource:
    """Makes a resource that holds the profile's secrets, so it must not be in the definitions."""
    try:
        arguments = _arguments(warehouse)
    except ModuleNotFoundError:
        raise
    except Exception as error:
        raise warehouse.bad_profile(error) from None
    # The resource's own fields take neither OAuth nor dbt's form of a private key.
    resource = SnowflakeResource(
        user=arguments.get("user", ""),
        authenticator=arguments.get("authenticator", "snowflake"),
        additional_snowflake_connection_args=arguments,
    )
    return _for_the_store(resource, warehouse)


def _for_the_store(resource: SnowflakeResource, warehouse: RemoteWarehouse) -> SnowflakeResource:
    """Keeps the resource's sign-in, and sets the session up as our SQL needs it."""
    parameters = {"QUERY_TAG": OUR_TAG}
    if endpoint := warehouse.output.get("s3_stage_vpce_dns_name"):
        parameters["S3_STAGE_VPCE_DNS_NAME"] = endpoint
    session = {
        # dbt builds the marts with the profile, so the raw tables have to be in its database.
        "database": warehouse.output.get("database"),
        "schema": warehouse.schema,
        # A commit's first change then begins its transaction, which saves a statement.
        "autocommit": False,
        # A session ends after four idle hours, and a token may be too old by then to sign in again.
        "client_session_keep_alive": True,
        "paramstyle": "qmark",
        "timezone": "UTC",
        "login_timeout": warehouse.timeout_s,
        "network_timeout": _STATEMENT_TIMEOUT_S,
        "session_parameters": parameters,
    }
    fields = resource.model_dump(by_alias=True, exclude_none=True, exclude={"connector"})
    arguments = (resource.additional_snowflake_connection_args or {}) | session
    # The arguments win over this field, which only keeps the resource from sending a last COMMIT.
    fields["autocommit"] = True
    return type(resource)(**fields | {"additional_snowflake_connection_args": arguments})


@contextmanager
def connect(warehouse: RemoteWarehouse) -> Iterator["SnowflakeSession"]:
    with ExitStack() as stack:

        def sign_in() -> Any:
            stack.close()
            given = warehouse.resource
            resource = _for_the_store(given, warehouse) if given else resource_for(warehouse)
            with _explained(warehouse):
                # The resource closes its connection only if nothing was raised.
                return stack.enter_context(closing(stack.enter_context(resource.get_connection())))

        yield SnowflakeSession(warehouse, sign_in)


class _ExpiredError(UnavailableError):
    """Snowflake has ended the session, and did not run the statement."""


@contextmanager
def _explained(warehouse: RemoteWarehouse) -> Iterator[None]:
    try:
        yield
    except errors.Error as error:
        if error.errno in _EXPIRED:
            raise _ExpiredError(warehouse.explain(error)) from None
        if error.errno in _DENIED:
            raise DeniedError(warehouse.denied(error)) from None
        if error.errno in _HIDDEN:
            raise HiddenError(warehouse.explain(error)) from None
        kind = StatementError if isinstance(error, errors.ProgrammingError) else UnavailableError
        raise kind(warehouse.explain(error)) from None
    except OSError as error:
        raise UnavailableError(warehouse.explain(error)) from None


class SnowflakeSession(RemoteSession):
    def __init__(self, warehouse: RemoteWarehouse, sign_in: Callable[[], Any]) -> None:
        super().__init__(warehouse)
        self._sign_in = sign_in
        self._connection = sign_in()

    def _signed_in(self, work: Callable[[], T]) -> T:
        """Does the work, in a new session if this one has ended in spite of its heartbeat.

        An account's session policy may allow as little as five idle minutes.
        """
        try:
            return work()
        except _ExpiredError:
            self.__dict__.pop("_stage", None)
            self._connection = self._sign_in()
            return work()

    @contextmanager
    def _executed(
        self, sql: str, parameters: Sequence[Any] = (), timeout_s: int | None = None
    ) -> Iterator[Any]:
        """Yields the cursor of a statement that is no part of a transaction."""

        def execute() -> Any:
            with _explained(self._warehouse):
                return self._connection.cursor().execute(sql, list(parameters), timeout=timeout_s)

        with self._signed_in(execute) as cursor, _explained(self._warehouse):
            yield cursor

    def with_cursor(self, work: Callable[[Any], T]) -> T:
        def explained() -> T:
            with _explained(self._warehouse), self._connection.cursor() as cursor:
                return work(cursor)

        return self._signed_in(explained)

    def fold(self, name: str) -> str:
        if name.startswith('"') and name.endswith('"'):
            return name[1:-1].replace('""', '"')
        return name.upper() if _NEEDS_NO_QUOTES.fullmatch(name) else name

    def path(self, relation: Relation) -> str:
        return self._path(relation.database, relation.schema, relation.name)

    def _path(self, database: str | None, schema: str, *below: str) -> str:
        warehouse = self._warehouse
        names = (database or warehouse.output["database"], warehouse.real_schema(schema), *below)
        return ".".join(self.quote(self.fold(name)) for name in names)

    def relations(self, schema: str, database: str | None = None) -> dict[str, bool] | None:
        """Uses SHOW, which needs no running warehouse. The information schema would start one."""
        try:
            objects = self._dicts(f"show terse objects in schema {self._path(database, schema)}")
        except HiddenError:
            return None
        return {row["name"]: row["kind"] == "VIEW" for row in objects}

    def declared_types(self, relation: Relation) -> dict[str, str]:
        described = self._dicts(f"describe table {self.path(relation)}")
        return {row["name"]: row["type"] for row in described}

    def identity(self) -> dict[str, str]:
        role = self._warehouse.output.get("role") or self._connection.role
        return {"role": role} if role else {}

    def create_schema(self, schema: str, database: str | None = None) -> None:
        self.define(f"create schema if not exists {self._path(database, schema)}")

    def add_columns(self, relation: Relation, columns: Columns) -> None:
        # An ALTER takes only one such clause here.
        for name, kind in columns.items():
            super().add_columns(relation, {name: kind})

    def index(self, relation: Relation, columns: Sequence[str]) -> None:
        """Declares the time as the clustering key, without the reclustering that is billed.

        Rows arrive in order of time, so their micro-partitions are in that order already.
        """
        if columns and columns[0].endswith("_at"):
            table, time = self.path(relation), self.quote(self.fold(columns[0]))
            self.define(f"alter table {table} cluster by (to_date({time}))")
            self.define(f"alter table {table} suspend recluster")

    def commit(self, steps: Sequence[Statement | Load]) -> None:
        self._signed_in(lambda: self._change_all(steps))
        # This is never sent again: a new session would have nothing to commit, and would succeed.
        with _explained(self._warehouse), self._connection.cursor() as cursor:
            cursor.execute("commit")

    def _change_all(self, steps: Sequence[Statement | Load]) -> None:
        # Files go up first: DDL would end the transaction, and an upload would prolong its locks.
        ready = list(self._ready(steps))
        with _explained(self._warehouse), self._connection.cursor() as cursor:
            try:
                for statement, copied in ready:
                    self._change(cursor, statement, copied)
            except BaseException:
                with suppress(errors.Error):
                    cursor.execute("rollback")
                raise

    def _ready(self, steps: Sequence[Statement | Load]) -> Iterator[tuple[Statement, int | None]]:
        """Yields each statement to send. A COPY comes with the number of rows that it must load."""
        for _, group in groupby(steps, type):
            alike = list(group)
            yield from ((step, None) for step in alike if isinstance(step, Statement))
            loads = [step for step in alike if isinstance(step, Load)]
            if arrays := inline_rows(loads):
                yield loading.insert_all(self, loads, arrays), None
                continue
            for load in loads:
                yield Statement(loading.copy_into(self, load, self._put(load))), len(load.rows)

    @cached_property
    def _stage(self) -> str:
        """A private stage, which Snowflake drops with its files when this session ends."""
        stage = self._path(None, self._warehouse.schema, f"load_{uuid.uuid4().hex}")
        self.define(f"create temporary stage {stage}")
        return stage

    def _put(self, load: Load) -> str:
        data = io.BytesIO()
        rows = load.rows.rename_columns(field_names(0, load)) if load.parsed else load.rows
        pq.write_table(rows, data)
        data.seek(0)
        folder = f"@{self._stage}/{uuid.uuid4().hex}/"
        with _explained(self._warehouse), self._connection.cursor() as cursor:
            cursor.execute(
                f"put file://rows.parquet {folder} auto_compress=false", file_stream=data
            )
        return folder

    def _change(self, cursor: Any, statement: Statement, staged: int | None) -> None:
        try:
            cursor.execute(statement.sql, list(statement.parameters))
        except errors.DatabaseError as error:
            if not (error.sqlstate or "").startswith(("22", "23")):
                raise
            cause = self._warehouse.scrub(str(error))
            raise InputError(f"its rows break a rule of the table: {cause}") from None
        if statement.must_match and not cursor.rowcount:
            raise ConflictError
        if staged is None:
            return
        # COPY succeeds when it finds no file.
        copied = sum(int(row.get("rows_loaded", 0)) for row in _as_dicts(cursor))
        if copied != staged:
            cause = f"COPY loaded {copied} of {staged} rows, and was undone."
            raise UnavailableError(self._warehouse.explain(cause))

    def fetch(self, sql: str, parameters: Sequence[Any] = ()) -> Result:
        with self._executed(sql, parameters) as cursor:
            return [column.name for column in cursor.description], cursor.fetchall()

    def scan(self, sql: str, budget: ScanBudget) -> Result:
        """After the timeout, the connector has Snowflake cancel the query."""
        try:
            with self._executed(sql, timeout_s=ceil(budget.time_limit())) as cursor:
                return [column.name for column in cursor.description], cursor.fetchall()
        except StatementError:
            if not budget.seconds_left:
                raise budget.out_of_time() from None
            raise

    def _dicts(self, sql: str) -> list[dict[str, Any]]:
        with self._executed(sql) as cursor:
            return _as_dicts(cursor)

    def batches(self, sql: str, parameters: Sequence[Any] = ()) -> Iterator[pa.RecordBatch]:
        if sql.startswith("show "):
            # Snowflake answers SHOW in JSON, never in Arrow.
            yield from pa.Table.from_pylist(self._dicts(sql)).to_batches()
            return
        with self._executed(sql, parameters) as cursor:
            for table in cursor.fetch_arrow_batches():
                yield from table.to_batches()


def _as_dicts(cursor: Any) -> list[dict[str, Any]]:
    names = [column.name.lower() for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
