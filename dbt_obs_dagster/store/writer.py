"""Writes to the raw tables, the same way on every database."""

import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import date, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from dbt_obs_dagster.store.tables.raw import RAW_TABLES
from dbt_obs_dagster.store.tables.table import Row, Table
from dbt_obs_dagster.warehouses.session import (
    SCHEMA,
    Load,
    Relation,
    Session,
    Statement,
    naive_utc,
)

if TYPE_CHECKING:
    import pyarrow as pa

SETTINGS = Relation(SCHEMA, "store_settings")
VERSION = "schema_version"

_REVISION = "revision"
TYPES = {
    "text": "VARCHAR",
    "integer": "BIGINT",
    "float": "DOUBLE",
    "boolean": "BOOLEAN",
    "timestamp": "TIMESTAMP",
}
# BigQuery takes 10,000 parameters, and both it and Snowflake 1 MB of statement.
_MOST_VALUES = 5_000
# A delete names each id once for every table.
MOST_IDS = 500


class RowsByKey(NamedTuple):
    """The rows of a table that have one of the values in a column."""

    table: str
    column: str
    values: Collection[str]


class RowsByTime(NamedTuple):
    """The rows of a table from one time until before another, or with None, those with no time."""

    table: str
    column: str
    span: tuple[datetime, datetime] | None


class Wanted(NamedTuple):
    """Asks which of the values a column of text holds, or with None, for all that it holds."""

    table: str
    column: str
    values: Collection[str] | None = None


def rows_keyed_by(column: str, ids: Collection[str]) -> list[RowsByKey]:
    return [RowsByKey(t.name, column, ids) for t in RAW_TABLES.values() if t.key == column]


def rows_of_bundles(ids: Collection[str]) -> list[RowsByKey]:
    return rows_keyed_by("bundle_id", ids) + rows_keyed_by("attempt_id", ids)


def rows_of_snapshots(ids: Collection[str]) -> list[RowsByKey]:
    return rows_keyed_by("snapshot_id", ids)


def in_parts(ids: Collection[str]) -> list[list[str]]:
    listed = list(ids)
    return [listed[start : start + MOST_IDS] for start in range(0, len(listed), MOST_IDS)]


def read_settings(session: Session) -> dict[str, str]:
    return dict(session.fetch(f"select name, value from {session.path(SETTINGS)}")[1])


def create_settings(session: Session, version: int) -> None:
    """Creates the settings table and its rows in one statement.

    Two first loads could otherwise both add the rows.
    """
    text = session.column_type("VARCHAR")
    rows = " union all ".join(
        f"select cast('{name}' as {text}) as name, cast('{value}' as {text}) as value"
        for name, value in ((VERSION, version), (_REVISION, "none"))
    )
    session.define(f"create table if not exists {session.path(SETTINGS)} as {rows}")


def create_missing_tables(session: Session, relations: Collection[str]) -> None:
    for table in RAW_TABLES.values():
        if session.fold(table.name) not in relations:
            relation = Relation(SCHEMA, table.name)
            session.create_table(relation, _columns(session, table))
            session.index(relation, table.search_columns)


def _columns(session: Session, table: Table) -> dict[str, str]:
    return {session.fold(name): TYPES[kind] for name, kind in table.columns.items()}


class Writer:
    def __init__(
        self,
        connect: Callable[[], Session],
        settings: dict[str, str],
        relations: Mapping[str, bool],
    ) -> None:
        self._connect = connect
        self._settings = settings
        self._relations = relations

    @cached_property
    def _session(self) -> Session:
        """A writer that only finds the stored settings unchanged never connects."""
        return self._connect()

    def setting(self, name: str) -> str | None:
        return self._settings.get(name)

    def set(self, name: str, value: str) -> None:
        table = self._session.path(SETTINGS)
        self._session.commit(
            [
                Statement(f"delete from {table} where name = ?", [name]),
                Statement(f"insert into {table} (name, value) values (?, ?)", [name, value]),
            ]
        )
        self._settings[name] = value

    def held(self, table: str, column: str, values: Collection[str]) -> frozenset[str]:
        """Returns those of `values` that are already stored in the column."""
        return self.look_up([Wanted(table, column, values)])[0]

    def distinct(self, table: str, column: str) -> frozenset[str]:
        return self.look_up([Wanted(table, column)])[0]

    def look_up(self, wanted: Sequence[Wanted]) -> list[frozenset[str]]:
        """Returns the stored values for each of `wanted`, in as few statements as possible."""
        statements: list[tuple[list[str], list[str]]] = []
        for number, (table, column, values) in enumerate(wanted):
            name = self._column(column)
            select = f"select distinct {number} as asked, {name} as found from {self._table(table)}"
            filters = (
                [(f"{name} is not null", [])] if values is None else self._among(column, values)
            )
            for where, some in filters:
                if not statements or len(statements[-1][1]) + len(some) > _MOST_VALUES:
                    statements.append(([], []))
                statements[-1][0].append(f"{select} where {where}")
                statements[-1][1].extend(some)
        found: list[list[str]] = [[] for _ in wanted]
        for selects, parameters in statements:
            for number, value in self._session.fetch(" union all ".join(selects), parameters)[1]:
                found[int(number)].append(value)
        return list(map(frozenset, found))

    def rows_by_day(self, table: str, column: str) -> dict[date | None, int]:
        day = f"cast({self._column(column)} as date)"
        sql = f"select {day} as on_day, count(*) as n from {self._table(table)} group by 1"
        return {day: int(count) for day, count in self._session.fetch(sql)[1]}

    def read(self, rows: RowsByTime) -> Iterator["pa.Table"]:
        """Streams the rows, with the same column names and types from every database."""
        import pyarrow as pa

        from dbt_obs_dagster.store.tables.arrow import to_arrow

        schema = to_arrow(RAW_TABLES[rows.table], []).schema
        columns = ", ".join(map(self._column, schema.names))
        sql = f"select {columns} from {self._table(rows.table)} where {self._during(rows)}"
        for batch in self._session.batches(sql):
            yield pa.table(batch).rename_columns(schema.names).cast(schema, safe=False)

    def append(
        self,
        rows: Mapping[str, "Sequence[Row] | pa.Table"],
        *,
        replacing: Sequence[RowsByKey | RowsByTime] = (),
        setting: tuple[str, str] | None = None,
    ) -> None:
        """Adds rows to several tables, after deleting those that they replace: all or nothing.

        Raises a `ConflictError` if another writer has appended since this one was opened, because
        what `held` said may no longer be true. With `setting`, the name of a stored setting and its
        new value, the conflict is with a writer that has changed that setting.
        """
        filled = {name: table_rows for name, table_rows in rows.items() if len(table_rows)}
        deletions = [statement for old in replacing for statement in self._deleting(old)]
        if not (filled or deletions or setting):
            return
        from dbt_obs_dagster.store.tables.arrow import to_arrow, without_nul

        claimed, value = setting or (_REVISION, uuid.uuid4().hex)
        claim = Statement(
            f"update {self._session.path(SETTINGS)} set value = ? where name = ? and value = ?",
            [value, claimed, self.setting(claimed)],
            must_match=True,
        )
        loads = [
            Load(
                Relation(SCHEMA, name),
                _columns(self._session, RAW_TABLES[name]),
                without_nul(to_arrow(RAW_TABLES[name], table_rows)),
            )
            for name, table_rows in filled.items()
        ]
        self._session.commit([claim, *deletions, *loads])
        self._settings[claimed] = value

    def delete(self, rows: Sequence[RowsByKey]) -> None:
        self.append({}, replacing=rows)

    def delete_before(self, table: str, column: str, when: datetime) -> None:
        """Deletes the rows before `when`. A row with exactly that time, or with none, is kept."""
        sql = f"delete from {self._table(table)} where {self._column(column)} < ?"
        self._session.commit([Statement(sql, [naive_utc(when)])])

    def last_version(self, table: str, columns: Sequence[str]) -> tuple[int, list[tuple[Any, ...]]]:
        """For a table with a `version`: the highest one, or -1, and these columns of its rows."""
        version, path = self._column("version"), self._table(table)
        _, rows = self._session.fetch(
            f"select {version}, {', '.join(map(self._column, columns))} from {path} "
            f"where {version} = (select max({version}) from {path})"
        )
        return int(rows[0][0]) if rows else -1, [tuple(row[1:]) for row in rows]

    def row_count(self, table: str) -> int:
        return self._counted([table])[table]

    def row_counts(self) -> dict[str, int]:
        """Returns each raw table's row count, which is an estimate where counting would be slow."""
        estimates = self._session.large_tables(SCHEMA)
        counts = self._counted([table for table in RAW_TABLES if table not in estimates])
        return {table: estimates.get(table) or counts[table] for table in RAW_TABLES}

    def _counted(self, tables: Sequence[str]) -> dict[str, int]:
        counts = ", ".join(f"(select count(*) from {self._table(t)}) as n_{t}" for t in tables)
        [row] = self._session.fetch(f"select {counts}")[1]
        return dict(zip(tables, map(int, row), strict=True))

    def views(self) -> frozenset[str]:
        return frozenset(name.lower() for name, is_view in self._relations.items() if is_view)

    def _among(self, column: str, values: Collection[str]) -> Iterator[tuple[str, list[str]]]:
        listed = list(values)
        for start in range(0, len(listed), _MOST_VALUES):
            some = listed[start : start + _MOST_VALUES]
            yield f"{self._column(column)} in ({', '.join('?' * len(some))})", some

    def _deleting(self, rows: RowsByKey | RowsByTime) -> list[Statement]:
        if isinstance(rows, RowsByTime):
            return [Statement(f"delete from {self._table(rows.table)} where {self._during(rows)}")]
        table, column, values = rows
        return [
            Statement(f"delete from {self._table(table)} where {where}", some)
            for where, some in self._among(column, values)
        ]

    def _during(self, rows: RowsByTime) -> str:
        column = self._column(rows.column)
        if rows.span is None:
            return f"{column} is null"
        start, end = (naive_utc(moment).isoformat(" ") for moment in rows.span)
        return f"{column} >= '{start}' and {column} < '{end}'"

    def _table(self, name: str) -> str:
        return self._session.path(Relation(SCHEMA, name))

    def _column(self, name: str) -> str:
        return self._session.quote(self._session.fold(name))
