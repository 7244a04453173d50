"""Rows as Arrow tables, which every warehouse's bulk path takes."""

from collections.abc import Iterator, Sequence
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from dbt_obs_dagster.domain.secrets import Scrubber
from dbt_obs_dagster.store.tables.table import Row, Table

# Times are stored without a zone, in UTC, because that alone reads the same everywhere.
_TYPES = {
    "text": pa.large_string(),
    "integer": pa.int64(),
    "float": pa.float64(),
    "boolean": pa.bool_(),
    "timestamp": pa.timestamp("us"),
}
_USER = "user_name"


def to_arrow(table: Table, rows: Sequence[Row] | pa.Table) -> pa.Table:
    schema = pa.schema([(name, _TYPES[kind]) for name, kind in table.columns.items()])
    if isinstance(rows, pa.Table):
        return rows.select(schema.names).cast(schema)
    return pa.Table.from_pylist(rows, schema)


def without_nul(rows: pa.Table) -> pa.Table:
    """Replaces NUL characters. Postgres cannot store them, and all stores must give equal rows."""
    columns = [
        pc.replace_substring(column, "\0", "\ufffd") if _may_have_nul(column) else column
        for column in rows.columns
    ]
    return pa.Table.from_arrays(columns, schema=rows.schema)


def _may_have_nul(column: pa.ChunkedArray) -> bool:
    """Searching a column's bytes at once is many times faster than searching each value."""
    texts = (chunk.buffers()[2] for chunk in column.chunks if column.type == _TYPES["text"])
    return any(b"\0" in text.to_pybytes() for text in texts if text)


def without_secrets(rows: pa.Table, scrubber: Scrubber) -> pa.Table:
    """Masks the users' names in query history, since a profile's user may be a secret.

    The other texts there are ids, names of warehouses and nodes, and words from fixed lists.
    """
    if _USER not in rows.schema.names:
        return rows
    # Snowflake gives a name in upper case, however the profile writes it.
    upper = Scrubber(*(map(str.upper, kind) for kind in scrubber.kinds))
    names = pc.unique(rows[_USER]).drop_null()
    masked = pa.array([upper.text(scrubber.text(name)) for name in names.to_pylist()], names.type)
    place = rows.schema.get_field_index(_USER)
    return rows.set_column(place, _USER, masked.take(pc.index_in(rows[_USER], names)))


def by_day(rows: pa.Table, time: str) -> Iterator[tuple[date, pa.Table]]:
    days = rows[time].cast(pa.date32())
    found = pc.unique(days).drop_null().to_pylist()
    for day in found:
        yield day, rows if len(found) == 1 else rows.filter(pc.equal(days, day))
