"""Compares some days of a table in the archive with the same days in the store."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import duckdb
import pyarrow as pa

from dbt_obs_dagster.store.tables.arrow import to_arrow
from dbt_obs_dagster.store.tables.copied import CopiedTable
from dbt_obs_dagster.warehouses.duckdb.connection import small_database
from dbt_obs_dagster.warehouses.session import naive_utc

Span = tuple[datetime, datetime]


class Differences:
    """Where the two disagree about a row the archive is right, since the store can be edited."""

    def __init__(self, db: duckdb.DuckDBPyConnection, copied: CopiedTable) -> None:
        self._db = db
        self._time = copied.time
        identity = ", ".join(copied.identity)
        # A commit that failed is tried again later, so of two files the later one was committed.
        db.execute(
            f"""create table archived as from files semi join (
                    select max(rowid) as last_row from files group by {identity}
                ) on files.rowid = last_row;
            drop table files"""
        )
        same = " and ".join(
            f"stored.{c} is not distinct from archived.{c}" for c in copied.identity
        )
        db.execute(f"create table only_stored as from stored anti join archived on {same}")
        db.execute(f"create table only_archived as from archived anti join stored on {same}")
        db.execute("create view whole as from archived union all from only_stored")

    def rows_by_hour(self) -> dict[datetime, int]:
        sql = f"""select date_trunc('hour', {self._time}), count(*)
            from (from stored union all from archived) group by 1"""
        return {hour.replace(tzinfo=UTC): count for hour, count in self._db.sql(sql).fetchall()}

    def only_stored(self, span: Span) -> pa.Table:
        return self._rows("only_stored", span)

    def only_archived(self, span: Span) -> pa.Table:
        return self._rows("only_archived", span)

    def whole(self, span: Span) -> pa.Table:
        return self._rows("whole", span)

    def store_is_wrong(self, span: Span) -> bool:
        """Whether the store has a row that was changed, or has one twice."""
        during = self._during(span)
        extra = f"""select hash(stored) from stored where {during}
            except all select hash(whole) from whole where {during}"""
        return bool(self._db.sql(f"from ({extra}) limit 1").fetchall())

    def _rows(self, table: str, span: Span) -> pa.Table:
        sql = f"from {table} where {self._during(span)}"
        return self._db.sql(sql).to_arrow_table().sort_by(self._time)

    def _during(self, span: Span) -> str:
        start, end = map(naive_utc, span)
        return f"{self._time} >= '{start}' and {self._time} < '{end}'"


@contextmanager
def differences(
    copied: CopiedTable, files: Iterable[pa.Table | None], stored: Iterable[pa.Table]
) -> Iterator[Differences]:
    """`files` come in the order of their writing, with None for one that is lost."""
    with small_database() as db:
        for name, parts in (("files", files), ("stored", stored)):
            db.from_arrow(to_arrow(copied.table, [])).create(name)
            for rows in filter(None, parts):
                db.register("incoming", rows)
                db.execute(f"insert into {name} by name from incoming")
            db.unregister("incoming")
        yield Differences(db, copied)
