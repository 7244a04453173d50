"""What the warehouse says of a table or view at one moment.

The type is stored in the archive, so only add fields to it, each with a default.
"""

from datetime import datetime

from msgspec import Struct

from dbt_obs_dagster.domain.project.graph import Column


class TableState(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A relation that could not be looked up has no state at all, and never counts as missing."""

    read_at: datetime
    exists: bool = True
    is_view: bool = False
    # In the table's order, with the names and types that the warehouse gives them.
    columns: tuple[Column, ...] = ()
    # None for a view, and wherever the warehouse has no true count.
    row_count: int | None = None
    # Whether it is an ordinary table whose rows only a query could count exactly: on Postgres one
    # that was not scanned, and on BigQuery one with a streaming buffer. There may be no estimate.
    is_estimate: bool = False
    # While this stays the same, so do the rows. It is a checksum of the rows on DuckDB and
    # Postgres, and elsewhere it moves with every write. None if nothing exact is known, as for a
    # view.
    token: str | None = None
    # Where the token is a checksum, this also moves with a write that leaves the same rows.
    write_mark: str | None = None
    # On Postgres: whether one transaction wrote all the rows. None if there are none.
    has_one_writer: bool | None = None
    # For a view: while this stays the same, so does its SQL.
    definition: str | None = None
    # The last write, if the warehouse keeps its time.
    changed_at: datetime | None = None
    # Whether the warehouse deletes it, or its partitions, once they reach an age.
    expires: bool = False
