"""The road by which a feature's own rows reach the store: through the archive, with the attempts.

A feature declares its tables with `define_queued`, lists them in `QUEUED_TABLES`, and calls
`queue_rows`. The next load adds a batch's rows once, in the transaction that loads the attempts, so
the feature sends no statement of its own. `dbt-obs rebuild` loads every batch again.

Rows are only ever added. Where newer rows replace older ones, the mart picks the last `batch_at`.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import msgspec

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.documents import GZIP, Format
from dbt_obs_dagster.archive.journal import Journal
from dbt_obs_dagster.store.tables.raw import BATCHES, RAW_TABLES
from dbt_obs_dagster.store.tables.table import Row, Table


class RowBatch(msgspec.Struct, frozen=True):
    at: datetime
    # Whether the retention leaves it alone.
    is_kept: bool
    # By table and then by column, which is several times smaller than by row.
    tables: dict[str, dict[str, list[Any]]]


def row_batches(archive: Archive) -> Journal[RowBatch]:
    return archive.journal("rows", Format(RowBatch, packing=GZIP))


def queue_rows(
    archive: Archive, batch_id: str, at: datetime, *rows: tuple[Table, Sequence[Row]]
) -> None:
    """Stores a batch, unless one has that id already. Repeating a step is therefore harmless.

    The id must be fit for a file name. A row may leave out a column, which is then NULL, and its
    times are aware.
    """
    filled = [(table, some) for table, some in rows if some]
    tables = {
        table.name: {
            column: [row.get(column) for row in some]
            for column in table.columns
            if column not in ("batch_id", "batch_at")
        }
        for table, some in filled
    }
    if tables:
        is_kept = any(table.is_kept for table, _ in filled)
        row_batches(archive).add(batch_id, RowBatch(at, is_kept, tables))


def batch_rows(batch_id: str, batch: RowBatch) -> Mapping[str, list[Row]]:
    stamp = {"batch_id": batch_id, "batch_at": batch.at}
    rows = {BATCHES.name: [stamp | {"prunable_at": None if batch.is_kept else batch.at}]}
    for name, columns in batch.tables.items():
        kinds = RAW_TABLES[name].columns
        typed = [
            msgspec.convert(values, list[datetime | None])
            if kinds.get(column) == "timestamp"
            else values
            for column, values in columns.items()
        ]
        rows[name] = [
            stamp | dict(zip(columns, values, strict=True)) for values in zip(*typed, strict=True)
        ]
    return rows
