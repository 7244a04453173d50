"""The state of DuckDB's tables. It keeps no sign of a write, so their rows are scanned."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import duckdb
from msgspec import structs

from dbt_obs_dagster.domain.project.graph import Column
from dbt_obs_dagster.domain.project.session_states import SessionState
from dbt_obs_dagster.domain.project.table_states import TableState
from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.warehouses.duckdb.connection import connect
from dbt_obs_dagster.warehouses.duckdb.session_state import session_state
from dbt_obs_dagster.warehouses.duckdb.warehouse import DuckDbSession
from dbt_obs_dagster.warehouses.scans import OverBudgetError, ScanBudget
from dbt_obs_dagster.warehouses.session import StatementError, quoted
from dbt_obs_dagster.warehouses.table_states import Table, with_collations

_SCANS_AT_ONCE = 20
_COLLATION = re.compile(r"[^,(]* COLLATE[^,]*")
# Other types are hashed as text, since DuckDB gives one hash to some of their different values,
# such as 0 and -1 as a HUGEINT, a month and 30 days, or 'a' and 'A' under a collation.
_HASHES_WELL = re.compile(
    r"BOOLEAN|U?(TINYINT|SMALLINT|INTEGER|BIGINT)|DATE|TIMESTAMP.*(?<!\])|BLOB"
    r"|DECIMAL\((\d|1[0-8]),\d+\)"
)


@contextmanager
def open_tables(profile: Profile) -> Iterator["Tables | None"]:
    if not (path := _existing(profile, profile.connection("path"))):
        yield None
        return
    output = profile.output()
    with connect(path, 0, read_only=True) as connection:
        session = DuckDbSession(connection)
        for own in output.get("attach") or ():
            if own.get("type") in (None, "duckdb") and (
                file := _existing(profile, own.get("path"))
            ):
                alias = quoted(own.get("alias") or file.stem)
                # The tables of a file that cannot be opened have no state.
                with suppress(StatementError):
                    session.define(f"attach {_text(str(file))} as {alias} (read_only)")
        yield Tables(session, output)


def _existing(profile: Profile, path: str | None) -> Path | None:
    return file if path and (file := profile.local_path(path)).is_file() else None


class Tables:
    def __init__(self, session: DuckDbSession, output: Mapping[str, Any]) -> None:
        self.session = session
        self._output = output

    def read(
        self, database: str | None, schema: str, names: Sequence[str], budget: ScanBudget
    ) -> dict[str, Table]:
        now, database = datetime.now(UTC), database or ""
        in_database = f"lower(database_name) = lower({_text(database)})"
        where = f"where {in_database} and lower(schema_name) = lower({_text(schema)})"
        _, rows = self.session.fetch(
            f"""with relations as (
                select table_name, estimated_size, sql from duckdb_tables() {where}
                union all select view_name, null, sql from duckdb_views() {where}
            ), columns as (
                select table_name, list([column_name, data_type] order by column_index) as columns
                from duckdb_columns() {where} group by table_name
            )
            select table_name, estimated_size, sql, columns
            from relations left join columns using (table_name)
            union all select null, null, null, null from duckdb_databases() where {in_database}"""
        )
        if not rows:
            return {}
        listed = {name.lower(): rest for name, *rest in rows if name}
        tables, sizes, collations = {}, {}, {}
        for name in names:
            state = TableState(read_at=now, exists=False)
            if name.lower() in listed:
                size, sql, columns = listed[name.lower()]
                state = TableState(
                    read_at=now,
                    is_view=size is None,
                    columns=tuple(Column(*column) for column in columns or ()),
                    definition=digest(sql) if size is None else None,
                )
                if size is not None:
                    sizes[name] = size
                    collations[name] = _COLLATION.findall(sql or "")
            tables[name] = Table(quoted(database, schema, name), state)
        scanned = self._scanned(tables, sizes, budget)
        return tables | {n: with_collations(own, collations[n]) for n, own in scanned.items()}

    def _scanned(
        self, tables: Mapping[str, Table], sizes: dict[str, int], budget: ScanBudget
    ) -> dict[str, Table]:
        # The estimate includes deleted rows. A true count reads no column, so it is always taken.
        large = [name for name, size in sizes.items() if size > budget.max_rows]
        measured = self._measure(tables, dict.fromkeys(large, "null"))
        counts = sizes | {name: count for name, (count, _) in measured.items()}
        small = sorted((n for n in counts if counts[n] <= budget.max_rows), key=counts.__getitem__)
        for start in range(0, len(small), _SCANS_AT_ONCE):
            some = small[start : start + _SCANS_AT_ONCE]
            checksums = {name: _checksum(tables[name].state.columns) for name in some}
            try:
                measured |= self._measure(tables, checksums, budget)
            except OverBudgetError:
                measured |= self._measure(tables, dict.fromkeys(some, "null"))
        return {
            name: tables[name]._replace(
                state=structs.replace(
                    tables[name].state,
                    row_count=count,
                    token=None if checksum is None else digest(count, checksum),
                )
            )
            for name, (count, checksum) in measured.items()
        }

    def _measure(
        self,
        tables: Mapping[str, Table],
        checksums: Mapping[str, str],
        budget: ScanBudget | None = None,
    ) -> dict[str, list[Any]]:
        selects = [
            f"select {_text(name)}, count(*), {checksum} from {tables[name].path}"
            for name, checksum in checksums.items()
        ]
        if not (sql := " union all ".join(selects)):
            return {}
        _, rows = self.session.scan(sql, budget) if budget else self.session.fetch(sql)
        return {name: rest for name, *rest in rows}

    def session_state(self, environ: Mapping[str, str]) -> SessionState:
        return session_state(self.session, self._output, environ)

    def policies(self, tables: Sequence[Table]) -> dict[str, str]:
        return {}


def _checksum(columns: Sequence[Column]) -> str:
    values = map(_hashable, columns)
    # The outer hash mixes the columns, so that the sum changes when two rows swap a value.
    return f"coalesce(sum(hash(hash({', '.join(values)}))), 0)"


def _hashable(column: Column) -> str:
    name = quoted(column.name)
    if column.data_type in ("FLOAT", "DOUBLE"):
        # -0.0 has the hash of 0.0, and another text.
        return f"if({name} = 0 and signbit({name}), -1.4e-45::float, {name})"
    return (
        name
        if _HASHES_WELL.fullmatch(column.data_type or "")
        else f"encode(cast({name} as varchar))"
    )


def _text(value: str) -> str:
    """A parameter would make DuckDB import pandas, where that is installed."""
    return str(duckdb.ConstantExpression(value))
