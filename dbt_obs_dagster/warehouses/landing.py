"""Loads a landed file into a source's table in Snowflake, BigQuery or Postgres."""

import hashlib
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import pyarrow as pa

from dbt_obs_dagster.domain.errors import InputError, ObsError
from dbt_obs_dagster.domain.graph import Node
from dbt_obs_dagster.domain.landing import Arrival
from dbt_obs_dagster.settings import Source
from dbt_obs_dagster.warehouses.column_types import portable_type
from dbt_obs_dagster.warehouses.duckdb.landed_file import LANDED, read_file
from dbt_obs_dagster.warehouses.identifiers import quoted
from dbt_obs_dagster.warehouses.remote import RemoteWarehouse
from dbt_obs_dagster.warehouses.session import (
    Columns,
    Load,
    Relation,
    Session,
    Statement,
    create_table,
)
from dbt_obs_dagster.warehouses.tables import SCHEMA
from dbt_obs_dagster.warehouses.values import naive_utc

# Written in the load's own transaction, so that no crash can make a file load twice.
_LEDGER = Relation(SCHEMA, "landed_files_v1")
_LEDGER_COLUMNS = {
    "source": "VARCHAR",
    "file_name": "VARCHAR",
    "sha256": "VARCHAR",
    "row_count": "BIGINT",
    "loaded_at": "TIMESTAMP",
}


def load_file(
    warehouse: RemoteWarehouse, table: Node, source: Source, arrival: Arrival, file: Path
) -> int | None:
    """Loads every row or none. Gives their number, or None if this content was loaded before."""
    with file.open("rb") as content:
        entry = [table.label, arrival.name, hashlib.file_digest(content, "sha256").hexdigest()]
    with ExitStack() as stack:
        try:
            session = stack.enter_context(warehouse.connect())
        except InputError as error:
            # A fault in the profile is no reason to refuse the file.
            raise ObsError(str(error)) from None
        _ensure(session, _LEDGER, {session.fold(c): kind for c, kind in _LEDGER_COLUMNS.items()})
        ledger = session.path(_LEDGER)
        seen = f"select 1 from {ledger} where source = ? and file_name = ? and sha256 = ?"
        if source.load == "append" and session.fetch(seen, entry)[1]:
            return None

        schema = table.schema or warehouse.output["schema"]
        relation = Relation(schema, table.identifier or table.name, table.database)
        if session.fold(relation.name) in (session.relations(schema, table.database) or {}):
            types = {
                column: portable_type(declared, warehouse.kind) or "VARCHAR"
                for column, declared in session.declared_types(relation).items()
            }
            load = Load(relation, *_read(file, source, types))
        else:
            types, rows = _read(file, source, _declared_types(table, warehouse.kind))
            load = Load(relation, {session.fold(c): kind for c, kind in types.items()}, rows)
            _ensure(session, relation, load.columns)

        steps: list[Statement | Load] = [load] if len(load.rows) else []
        if source.load == "replace":
            steps.insert(0, Statement(f"delete from {session.path(relation)} where true"))
        noted = f"insert into {ledger} ({', '.join(_LEDGER_COLUMNS)}) values (?, ?, ?, ?, ?)"
        now = naive_utc(datetime.now(UTC))
        session.commit([*steps, Statement(noted, [*entry, len(load.rows), now])])
        return len(load.rows)


def _ensure(session: Session, relation: Relation, columns: Columns) -> None:
    found = session.relations(relation.schema, relation.database)
    if found is None:
        session.create_schema(relation.schema, relation.database)
    if session.fold(relation.name) not in (found or {}):
        create_table(session, relation, columns)


def _declared_types(table: Node, dialect: str) -> dict[str, str] | None:
    """Those that the source declares, if it does so for all of its columns."""
    types = {}
    for column in table.columns:
        if not column.data_type:
            return None
        if not (kind := portable_type(column.data_type, dialect)):
            raise ObsError(
                f"{table.path}: source {table.label} has a bad data_type: {column.data_type!r}."
            )
        types[column.name] = kind
    return types or None


def _read(file: Path, source: Source, types: Columns | None) -> tuple[dict[str, str], pa.Table]:
    """DuckDB checks and converts the file, so that it is read the same way for every warehouse."""
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
        db.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")
        read_file(db, file, source.csv, types)
        found = {
            name: portable_type(kind, "duckdb") or "VARCHAR"
            for name, kind, *_ in db.execute(f"describe {LANDED}").fetchall()
        }
        casts = ", ".join(
            f"cast({quoted(c)} as {kind}) as {quoted(c)}" for c, kind in found.items()
        )
        try:
            return found, db.sql(f"select {casts} from {LANDED}").to_arrow_table()
        except duckdb.ConversionException as error:
            raise InputError(f"a value does not fit its column: {error}") from None
