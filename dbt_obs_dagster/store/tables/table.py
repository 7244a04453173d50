"""What a raw table is."""

from dataclasses import dataclass
from typing import Any, Literal

Kind = Literal["text", "integer", "float", "boolean", "timestamp"]
Row = dict[str, Any]

# The times that reads are bounded by, in order of preference.
_TIMES = (
    "batch_at",
    "loaded_at",
    "reported_at",
    "started_at",
    "checked_at",
    "created_at",
    "launched_at",
)
# History is collected by when a query ended, since a query is listed only then.
_OWN_TIMES = {"raw_queries": "finished_at"}
_KEYS = ("attempt_id", "bundle_id", "snapshot_id", "node_id", "query_id", "started_at")


@dataclass(frozen=True)
class Table:
    name: str
    description: str
    columns: dict[str, Kind]
    # Whether its queued rows outlive the retention, because they say what is true now.
    is_kept: bool = False

    @property
    def key(self) -> str:
        """The first column, which names what a row came from."""
        return next(iter(self.columns))

    @property
    def search_columns(self) -> list[str]:
        """What it is clustered or indexed by: its time, if it has one, and then its keys."""
        times = [name for name in (_OWN_TIMES.get(self.name, ""), *_TIMES) if name in self.columns]
        return list(dict.fromkeys([*times[:1], *(key for key in _KEYS if key in self.columns)]))


def define(name: str, description: str, /, **columns: Kind) -> Table:
    return Table(name, description, columns)


def define_queued(
    name: str, description: str, /, *, is_kept: bool = False, **columns: Kind
) -> Table:
    """A table that `store/queued_rows.py` fills. Each row also names its batch."""
    batch: dict[str, Kind] = {"batch_id": "text", "batch_at": "timestamp"}
    return Table(name, description, batch | columns, is_kept)
