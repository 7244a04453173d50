"""What the monitors measure for themselves at the end of an attempt, beyond each table's state.

The types are stored in the archive, so only add fields to them, each with a default.
"""

from typing import Any, ClassVar

from msgspec import Struct

from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.monitors.rules.values.figures import Values
from dbt_obs_dagster.settings.sections.monitors import Measure


class Past(Struct, frozen=True):
    """How a table grew, going by a timestamp column."""

    column: str
    # The rows of each hour that has any, by how many whole hours before the read it ended.
    rows_by_age: dict[int, int] = {}
    has_older_rows: bool = False
    # The ages of the minutes that have rows, among the newest of this many.
    minutes: list[int] = []
    # The earlier look from which the ages count, if this read is not the table's first.
    as_of: float | None = None
    MINUTES: ClassVar[int] = 6 * 60


class Sample(Struct, frozen=True):
    """Some of a test's failing rows, already masked."""

    columns: list[str]
    rows: list[list[Any]]
    masked: list[str] = []


class Bookmark(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where the scans of one table left off."""

    # When its values were last tried, and a digest of its token and of all that was asked then.
    tried_at: float = 0
    asked: str | None = None
    # The numbers whose level was left out then, as they may be sensitive.
    masked: tuple[str, ...] = ()
    # Its timestamp, the bounds of its last two loads, and their rows and the table's.
    timestamp: str | None = None
    bounds: tuple[int, int, int] | None = None
    last_rows: int = 0
    table_rows: int = 0
    # Its timestamp, if that has turned out to hold only dates.
    dates_only: str | None = None
    # Where its rows are counted by their timestamp: the newest so far, and the count up to it.
    counted: tuple[int, int] | None = None
    # The scans that failed, each with why, and the time before which it is not tried again.
    paused: dict[str, tuple[str, float]] = {}


class Measurements(Struct, kw_only=True, omit_defaults=True):
    """Everything is by node id."""

    # The exact counts of tables whose state has none.
    row_counts: dict[str, int] = {}
    pasts: dict[str, Past] = {}
    # Every measure that is asked for, by column. It is None if it could not be taken.
    columns: dict[str, dict[str, dict[Measure, float | None]]] = {}
    samples: dict[str, Sample] = {}
    # The tables that have value monitors, each with None if it was not measured this time.
    values: dict[str, Values | None] = {}
    bookmarks: dict[str, Bookmark] = {}
    # Why something is not watched, by what that is.
    gaps: dict[str, dict[str, str]] = {}


def relation_of(node: Node) -> str:
    """Jobs with targets of their own may find one source in different places."""
    return f"{node.database}.{node.schema}.{node.identifier or node.name}"
