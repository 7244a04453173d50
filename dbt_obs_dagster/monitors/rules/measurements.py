"""What the monitors measure for themselves at the end of an attempt, beyond each table's state.

The types are stored in the archive, so only add fields to them, each with a default.
"""

from typing import Any, ClassVar

from msgspec import Struct

from dbt_obs_dagster.settings.sections.monitors import Measure


class Past(Struct, frozen=True):
    """How a table grew, going by a timestamp column."""

    column: str
    # The rows of each hour that has any, by how many whole hours before the read it ended.
    rows_by_age: dict[int, int] = {}
    has_older_rows: bool = False
    # The ages of the minutes that have rows, among the newest of this many.
    minutes: list[int] = []
    MINUTES: ClassVar[int] = 6 * 60


class Sample(Struct, frozen=True):
    """Some of a test's failing rows, already masked."""

    columns: list[str]
    rows: list[list[Any]]
    masked: list[str] = []


class Measurements(Struct, kw_only=True, omit_defaults=True):
    """Everything is by node id."""

    # The exact counts of tables whose state has none.
    row_counts: dict[str, int] = {}
    pasts: dict[str, Past] = {}
    # Every measure that is asked for, by column. It is None if it could not be taken.
    columns: dict[str, dict[str, dict[Measure, float | None]]] = {}
    samples: dict[str, Sample] = {}
