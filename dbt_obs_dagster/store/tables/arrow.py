"""Rows as Arrow tables, which every warehouse's bulk path takes."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from dbt_obs_dagster.store.tables.raw import Row, Table

# Times are stored without a zone, in UTC, because that alone reads the same everywhere.
_TYPES = {
    "text": pa.large_string(),
    "integer": pa.int64(),
    "float": pa.float64(),
    "boolean": pa.bool_(),
    "timestamp": pa.timestamp("us"),
}


def to_arrow(table: Table, rows: Sequence[Row] | pa.Table) -> pa.Table:
    schema = pa.schema([(name, _TYPES[kind]) for name, kind in table.columns.items()])
    if isinstance(rows, pa.Table):
        return rows.select(schema.names).cast(schema)
    return pa.Table.from_pylist(rows, schema)


def without_nul(rows: pa.Table) -> pa.Table:
    """Replaces NUL characters. Postgres cannot store them, and all stores must give equal rows."""
    columns = [
        pc.replace_substring(column, "\0", "\ufffd") if column.type == _TYPES["text"] else column
        for column in rows.columns
    ]
    return pa.Table.from_arrays(columns, schema=rows.schema)
