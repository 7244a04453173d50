"""Loads a landed file into a source's table in the user's DuckDB database."""

import hashlib
from pathlib import Path

import duckdb

from dbt_obs_dagster.domain.errors import InputError, ObsError
from dbt_obs_dagster.domain.graph import Node
from dbt_obs_dagster.domain.landing import Arrival
from dbt_obs_dagster.settings import Source
from dbt_obs_dagster.warehouses.duckdb.connection import connect
from dbt_obs_dagster.warehouses.duckdb.landed_file import LANDED, read_file
from dbt_obs_dagster.warehouses.identifiers import quoted
from dbt_obs_dagster.warehouses.tables import SCHEMA

# Written in the load's own transaction, so that no crash can make a file load twice.
_LEDGER = "landed_files_v1"


def load_file(
    database: Path, wait_s: float, table: Node, source: Source, arrival: Arrival, file: Path
) -> int | None:
    """Loads every row or none. Gives their number, or None if this content was loaded before."""
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()
    with connect(database, wait_s) as db:
        [(catalog,)] = db.execute("select current_database()").fetchall()
        if (table.database or catalog).lower() != catalog.lower():
            raise ObsError(
                f"Files load only into the profile's own database, {catalog!r}, "
                f"and source {table.label} is in {table.database!r}."
            )
        schema = quoted(catalog, table.schema or "main")
        name = f"{schema}.{quoted(table.identifier or table.name)}"
        ledger = quoted(catalog, SCHEMA, _LEDGER)
        db.execute(f"create schema if not exists {quoted(catalog, SCHEMA)}")
        db.execute(
            f"""create table if not exists {ledger} (
                source varchar, file_name varchar, sha256 varchar, row_count bigint,
                loaded_at timestamp)"""
        )
        entry = [table.label, arrival.name, digest]
        seen = f"from {ledger} where source = ? and file_name = ? and sha256 = ?"
        if source.load == "append" and db.execute(seen, entry).fetchall():
            return None

        rows = read_file(db, file, source.csv, _column_types(db, name, table))
        db.begin()
        try:
            db.execute(f"create schema if not exists {schema}")
            db.execute(f"create table if not exists {name} as from {LANDED} limit 0")
            if source.load == "replace":
                db.execute(f"delete from {name}")
            db.execute(f"insert into {name} by name from {LANDED}")
        except duckdb.ConstraintException as error:
            raise InputError(f"its rows break a rule of the table: {error}") from None
        db.execute(f"insert into {ledger} values (?, ?, ?, ?, now())", [*entry, rows])
        db.commit()
        return rows


def _column_types(db: duckdb.DuckDBPyConnection, name: str, table: Node) -> dict[str, str] | None:
    """The table's, else those that the source declares for all of its columns."""
    try:
        return {row[0]: row[1] for row in db.execute(f"describe {name}").fetchall()}
    except duckdb.CatalogException:
        declared = {column.name: column.data_type for column in table.columns if column.data_type}
    if not declared or len(declared) < len(table.columns):
        return None
    try:
        return {column: str(db.sqltype(kind)) for column, kind in declared.items()}
    except duckdb.Error as error:
        raise ObsError(f"{table.path}: source {table.label} has a bad data_type: {error}") from None
