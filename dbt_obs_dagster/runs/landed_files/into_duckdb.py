"""Loads a landed file into a source's table in the user's DuckDB database."""

from pathlib import Path

import duckdb

from dbt_obs_dagster.domain.errors import InputError, ObsError
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.row_values.errors import Origin
from dbt_obs_dagster.runs.landed_files.ledger import LedgerEntry
from dbt_obs_dagster.runs.landed_files.reading import LANDED, read_file
from dbt_obs_dagster.runs.rules.landed_files import Arrival, ExpectedColumns
from dbt_obs_dagster.settings.sections.sources import Source
from dbt_obs_dagster.warehouses.duckdb.connection import connect
from dbt_obs_dagster.warehouses.duckdb.warehouse import DuckDbSession
from dbt_obs_dagster.warehouses.session import Relation, quoted


class _UserSession(DuckDbSession):
    """Puts the database's name in each path, because a schema may have the same name."""

    @property
    def database(self) -> str:
        return str(self.fetch("select current_database()")[1][0][0])

    def path(self, relation: Relation) -> str:
        return quoted(self.database, relation.schema, relation.name)

    def create_schema(self, schema: str, database: str | None = None) -> None:
        self.define(f"create schema if not exists {quoted(self.database, schema)}")

    def read_type(self, declared: str) -> str | None:
        try:
            return str(self._db.sqltype(declared))
        except duckdb.Error:
            return None


def load_file(
    database: Path, wait_s: float, table: Node, source: Source, arrival: Arrival, file: Path
) -> int | None:
    """Loads all rows or none. Returns the row count, or None if the file was appended before."""
    with connect(database, wait_s) as db:
        session = _UserSession(db)
        if table.database and table.database.lower() != session.database.lower():
            raise ObsError(
                f"Files load only into the profile's own database, {session.database!r}, "
                f"and source {table.label} is in {table.database!r}."
            )
        entry = LedgerEntry(session, table.label, arrival, file)
        if source.load == "append" and entry.exists():
            return None

        relation = Relation(table.schema or "main", table.identifier or table.name)
        name = session.path(relation)
        try:
            described = db.execute(f"describe {name}").fetchall()
            expected = ExpectedColumns({row[0]: row[1] for row in described})
        except duckdb.CatalogException:
            expected = ExpectedColumns.declared_by(table, session.read_type)
        rows = read_file(db, file, source.csv, expected)
        db.begin()
        session.create_schema(relation.schema)
        session.define(f"create table if not exists {name} as from {LANDED} limit 0")
        try:
            if source.load == "replace":
                db.execute(f"delete from {name}")
            db.execute(f"insert into {name} by name from {LANDED}")
        except duckdb.ConstraintException as error:
            cause = Origin(" ".join([name, *expected.types])).without_values(str(error))
            raise InputError(f"its rows break a rule of the table: {cause}") from None
        ledger_insert = entry.insert(rows)
        db.execute(ledger_insert.sql, ledger_insert.parameters)
        db.commit()
        return rows
