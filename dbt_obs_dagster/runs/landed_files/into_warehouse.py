"""Loads a landed file into a source's table in a remote warehouse."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa

from dbt_obs_dagster.domain.errors import InputError, ObsError
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.row_values.errors import Origin
from dbt_obs_dagster.runs.landed_files.column_types import parsed_columns, portable_type
from dbt_obs_dagster.runs.landed_files.ledger import LedgerEntry, ensure_table
from dbt_obs_dagster.runs.landed_files.reading import LANDED, read_file
from dbt_obs_dagster.runs.rules.landed_files import Arrival, ExpectedColumns
from dbt_obs_dagster.settings.sections.sources import Source
from dbt_obs_dagster.warehouses.remote import RemoteWarehouse
from dbt_obs_dagster.warehouses.session import Load, Relation, Statement, StatementError, quoted


def load_file(
    warehouse: RemoteWarehouse, table: Node, source: Source, arrival: Arrival, file: Path
) -> int | None:
    """Loads all rows or none. Returns the row count, or None if the file was appended before."""
    with ExitStack() as stack:
        try:
            session = stack.enter_context(warehouse.connect())
        except InputError as error:
            # A fault in the profile is no reason to refuse the file.
            raise ObsError(str(error)) from None
        entry = LedgerEntry(session, table.label, arrival, file)
        if source.load == "append" and entry.exists():
            return None

        schema = table.schema or warehouse.output["schema"]
        relation = Relation(schema, table.identifier or table.name, table.database)
        read_type = partial(portable_type, dialect=warehouse.adapter.name)
        if session.fold(relation.name) in (session.relations(schema, table.database) or {}):
            own = session.declared_types(relation)
            expected = ExpectedColumns({c: read_type(kind) or "VARCHAR" for c, kind in own.items()})
            types, rows = _read(file, source, expected)
            load = Load(relation, types, rows, parsed_columns(own, types))
        else:
            types, rows = _read(file, source, ExpectedColumns.declared_by(table, read_type))
            load = Load(relation, {session.fold(c): kind for c, kind in types.items()}, rows)
            ensure_table(session, relation, load.columns)

        steps: list[Statement | Load] = [load] if len(load.rows) else []
        if source.load == "replace":
            steps.insert(0, Statement(f"delete from {session.path(relation)} where true"))
        try:
            session.commit([*steps, entry.insert(len(load.rows))])
        except (InputError, StatementError) as error:
            names = " ".join([session.path(relation), *load.columns])
            raise type(error)(Origin(names).without_values(str(error))) from None
        return len(load.rows)


def _read(file: Path, source: Source, expected: ExpectedColumns) -> tuple[dict[str, str], pa.Table]:
    """DuckDB checks and converts the file, so that it is read the same way for every warehouse."""
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
        db.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")
        read_file(db, file, source.csv, expected)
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
            cause = Origin(casts).without_values(str(error))
            raise InputError(f"a value does not fit its column: {cause}") from None
