"""The list of loaded files that each warehouse keeps, so that no file is appended twice."""

import hashlib
from datetime import UTC, datetime
from pathlib import Path

from dbt_obs_dagster.runs.rules.landed_files import Arrival
from dbt_obs_dagster.warehouses.session import (
    SCHEMA,
    Columns,
    Relation,
    Session,
    Statement,
    naive_utc,
)

_LEDGER = Relation(SCHEMA, "landed_files_v1")
_COLUMNS = {
    "source": "VARCHAR",
    "file_name": "VARCHAR",
    "sha256": "VARCHAR",
    "row_count": "BIGINT",
    "loaded_at": "TIMESTAMP",
}


class LedgerEntry:
    """One file, known by its source, name and content."""

    def __init__(self, session: Session, source: str, arrival: Arrival, file: Path) -> None:
        ensure_table(session, _LEDGER, {session.fold(c): kind for c, kind in _COLUMNS.items()})
        self._session = session
        self._ledger = session.path(_LEDGER)
        with file.open("rb") as content:
            self._key = [source, arrival.name, hashlib.file_digest(content, "sha256").hexdigest()]

    def exists(self) -> bool:
        sql = f"select 1 from {self._ledger} where source = ? and file_name = ? and sha256 = ?"
        return bool(self._session.fetch(sql, self._key)[1])

    def insert(self, rows: int) -> Statement:
        """Returns the statement that adds this file to the ledger.

        Run it in the load's own transaction, so that no crash can make a file load twice.
        """
        sql = f"insert into {self._ledger} ({', '.join(_COLUMNS)}) values (?, ?, ?, ?, ?)"
        return Statement(sql, [*self._key, rows, naive_utc(datetime.now(UTC))])


def ensure_table(session: Session, relation: Relation, columns: Columns) -> None:
    found = session.relations(relation.schema, relation.database)
    if found is None:
        session.create_schema(relation.schema, relation.database)
    if session.fold(relation.name) not in (found or {}):
        session.create_table(relation, columns)
