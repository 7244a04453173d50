"""The state of Postgres's tables. Its statistics lag and miss writes, so the rows are scanned."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from msgspec import structs

from dbt_obs_dagster.domain.errors import UnavailableError
from dbt_obs_dagster.domain.project.graph import Column
from dbt_obs_dagster.domain.project.session_states import SessionState
from dbt_obs_dagster.domain.project.table_states import TableState
from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.warehouses.postgres.session import WAIT_FOR_LOCKS
from dbt_obs_dagster.warehouses.postgres.session_state import session_state
from dbt_obs_dagster.warehouses.scans import OverBudgetError, ScanBudget
from dbt_obs_dagster.warehouses.session import Session, quoted
from dbt_obs_dagster.warehouses.table_states import Table, with_collations

_SCANS_AT_ONCE = 50
_CATALOG = f"""{WAIT_FOR_LOCKS}
select relname, relkind = 'v',
    -- Autovacuum analyses a table's partitions, and never the table itself.
    case when relkind = 'p' then (
        with recursive parts (part_id) as (
            select pg_class.oid
            union all select inhrelid from pg_inherits inner join parts on inhparent = part_id
        )
        select coalesce(sum(greatest(part.reltuples, 0)), 0)
        from parts inner join pg_class as part on part.oid = part_id where part.relkind = 'r'
    ) else reltuples end,
    concat_ws(' ', pg_class.oid, relfilenode, relacl),
    relkind in ('r', 'p', 'm') and relispopulated and has_table_privilege(pg_class.oid, 'select')
        and has_schema_privilege(relnamespace, 'usage'),
    case when relkind = 'v' then pg_get_viewdef(pg_class.oid) end,
    array(
        select array[attname::text, format_type(atttypid, atttypmod)] from pg_attribute
        where attrelid = pg_class.oid and attnum > 0 and not attisdropped order by attnum
    ),
    array(
        select attname || ' ' || attcollation from pg_attribute
        inner join pg_type on atttypid = pg_type.oid
        where attrelid = pg_class.oid and not attisdropped and attcollation != typcollation
        order by attnum
    )
from pg_class inner join pg_namespace on relnamespace = pg_namespace.oid
where nspname = ? and relname = any(?) and relkind in ('r', 'p', 'm', 'v', 'f')"""
# `xmin` is the transaction that wrote a row.
_SCAN = """select {number}, count(*), sum(hashtextextended(content, 0)), sum(written_by),
    min(written_by) = max(written_by)
from (
    select row(scanned.*)::text as content, xmin::text::bigint as written_by
    from {path} as scanned limit {limit}
) as bounded"""


class Tables:
    def __init__(self, session: Session, database: str) -> None:
        self.session = session
        self._database = database

    def read(
        self, database: str | None, schema: str, names: Sequence[str], budget: ScanBudget
    ) -> dict[str, Table]:
        if database and database.lower() != self._database.lower():
            return {}
        now = datetime.now(UTC)
        missing = TableState(read_at=now, exists=False)
        tables = {name: Table(quoted(schema, name), missing) for name in names}
        small, collations = {}, {}
        for row in self.session.fetch(_CATALOG, [schema, list(names)])[1]:
            name, is_view, estimate, storage, can_scan, sql, columns, collated = row
            collations[name] = collated
            # A table that was never analysed has an estimate of -1, or of 0 before Postgres 14.
            has_estimate = not is_view and estimate > 0
            state = TableState(
                read_at=now,
                is_view=is_view,
                columns=tuple(Column(*column) for column in columns),
                row_count=int(estimate) if has_estimate else None,
                is_estimate=has_estimate or can_scan,
                write_mark=digest(storage),
                definition=sql and digest(sql),
            )
            tables[name] = tables[name]._replace(state=state)
            if can_scan and estimate <= budget.max_rows:
                small[name] = estimate
        in_order = sorted(small, key=small.__getitem__)
        for start in range(0, len(in_order), _SCANS_AT_ONCE):
            some = {name: tables[name] for name in in_order[start : start + _SCANS_AT_ONCE]}
            scanned = self._scanned(some, budget)
            tables |= {n: with_collations(own, collations[n]) for n, own in scanned.items()}
        return tables

    def _scanned(self, tables: Mapping[str, Table], budget: ScanBudget) -> dict[str, Table]:
        names = list(tables)
        scans = " union all ".join(
            _SCAN.format(number=number, path=table.path, limit=budget.max_rows + 1)
            for number, table in enumerate(tables.values())
        )
        try:
            _, rows = self.session.scan(f"set local extra_float_digits = 3; {scans}", budget)
        except OverBudgetError:
            return {}
        except UnavailableError:
            # A table that is locked, or was just dropped, keeps no other from being scanned.
            if len(names) == 1:
                return {}
            halves = names[: len(names) // 2], names[len(names) // 2 :]
            first, second = (self._scanned({n: tables[n] for n in h}, budget) for h in halves)
            return first | second
        return {names[n]: _with_scan(tables[names[n]], budget.max_rows, *scan) for n, *scan in rows}

    def session_state(self, environ: Mapping[str, str]) -> SessionState:
        return session_state(self.session, environ)

    def policies(self, tables: Sequence[Table]) -> dict[str, str]:
        """A scan has dbt's role, so its checksum is of the rows that a policy leaves."""
        return {}


def _with_scan(
    table: Table, max_rows: int, count: int, checksum: Any, writers: Any, has_one_writer: Any
) -> Table:
    if count > max_rows:
        # The estimate let it be scanned, so the estimate is wrong.
        state = structs.replace(table.state, row_count=None)
    else:
        state = structs.replace(
            table.state,
            row_count=count,
            is_estimate=False,
            token=digest(count, checksum),
            write_mark=digest(table.state.write_mark, writers),
            has_one_writer=has_one_writer,
        )
    return table._replace(state=state)
