"""The rows of the report's tables.

A table names its columns once, which keeps the file small, and `assets/model.js` turns its rows
into objects with those names. A `node`, `verdict`, `thread` or text is a place in a shared list.
"""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, TypeVar

from msgspec import Struct, structs

from dbt_obs_dagster.domain.text import amount

Json = dict[str, Any]
# A node's result. It starts so many milliseconds after its attempt did.
RESULT_COLUMNS = "node verdict thread startMs durationMs criticalStep message blocker".split()  # noqa: SIM905


class Row(Struct, frozen=True, gc=False, rename="camel"):
    """The base of all rows. Field names become camel case on the page."""


RowType = TypeVar("RowType", bound=Row)


def table(row_type: type[RowType], rows: Iterable[RowType]) -> Json:
    return {"columns": row_type.__struct_encode_fields__, "rows": list(map(_cells, rows))}


def _cells(row: Row) -> list[object]:
    """The empty cells at the end are left off, which keeps the file small."""
    cells = list(structs.astuple(row))
    while cells and cells[-1] is None:
        cells.pop()
    return cells


def seconds(at: datetime | None) -> int | None:
    """Returns seconds since 1970, for the page. A time with no zone is in UTC, as in the marts."""
    return None if at is None else int(at.replace(tzinfo=at.tzinfo or UTC).timestamp())


def written(value: float | None) -> str | None:
    """An amount as `dbt-obs cost` prints it."""
    return None if value is None else amount(value)


def short(value: float | None) -> float | None:
    """Rounds to five significant figures, enough to sort, draw and show a duration or a size."""
    return None if value is None else float(f"{value:.5g}")


class AttemptRow(Row, frozen=True, kw_only=True):
    id: str
    job: str
    command: str | None
    status: str
    at: int | None
    seconds: float | None
    error: int | None
    run_id: str | None
    full_refresh: bool
    node_count: int
    threads: int | None
    overhead: float | None
    utilization: float | None
    path_seconds: float | None
    shortest: float | None
    sla: float | None
    breached: bool | None
    # Both are left empty for a run's only try.
    try_number: int | None
    has_next_try: bool | None


class CheckRow(Row, frozen=True):
    """A source's freshness check."""

    node: int
    verdict: int
    age: float | None = None


class CostRow(Row, frozen=True, kw_only=True):
    """One cost total. Amounts also come as text, so the page shows what `dbt-obs cost` prints."""

    # A total is for a node, for a name, or for a name on one day.
    node: int | None = None
    name: str | None = None
    at: int | None = None
    seconds: float | None = None
    method: str | None = None
    cost: float | None = None
    cost_text: str | None = None
    credits: float | None = None
    credits_text: str | None = None
    slot_ms: float | None = None
    billed: float | None = None
    # The cost in the period before, and the part of this period's that auditing adds.
    before: float | None = None
    before_text: str | None = None
    percent: int | None = None
    audit: float | None = None
    audit_text: str | None = None


class ReuseRow(Row, frozen=True):
    """Some runs of a node: those that were left out, could have been, or were needed."""

    node: int
    runs: int
    seconds: float | None
    cost: float | None
    cost_text: str | None
    obstacle: int | None
