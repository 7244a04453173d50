"""The answer of `dbt-obs impact --diff`. `--json` prints these fields unchanged."""

from typing import Any, Literal

from msgspec import Struct

from dbt_obs_dagster.lineage.rules.impact.answer import Impact


class Figures(Struct, frozen=True, kw_only=True):
    """Of one column on one side. Only numbers have a sum, and only they and times a range."""

    type: str
    # None for a table with no rows.
    null_rate: float | None = None
    sum: Any = None
    min: Any = None
    max: Any = None


class ColumnDiff(Struct, frozen=True, kw_only=True):
    name: str
    # None on the side that lacks the column.
    before: Figures | None
    after: Figures | None
    # In how many of the rows that both sides have it differs. None if rows could not be paired.
    changed: int | None = None
    # Its name before, if that had another case.
    was_named: str | None = None
    # Why it does not count towards the rows that changed.
    left_out: str | None = None
    # Whether it may be sensitive, and so has no sum or range.
    is_masked: bool = False
    # In a table with no difference: whether its values may be equal only nearly, or in any order.
    is_inexact: bool = False

    @property
    def is_retyped(self) -> bool:
        return bool(self.before and self.after and self.before.type != self.after.type)

    @property
    def is_reshaped(self) -> bool:
        return not (self.before and self.after) or self.is_retyped or bool(self.was_named)


class SampleRow(Struct, frozen=True):
    # A changed row is there twice, as `before` and as `after`.
    change: Literal["added", "removed", "before", "after"]
    values: dict[str, Any]


class ModelDiff(Struct, frozen=True, kw_only=True):
    node_id: str
    name: str
    # `unproven` has no difference that could be seen, and one of the `doubts`.
    status: Literal["identical", "unproven", "differs", "new", "removed"]
    rows_before: int = 0
    rows_after: int = 0
    rows_added: int = 0
    rows_removed: int = 0
    rows_changed: int = 0
    # With none, whole rows were counted, and a changed row is one removed and one added.
    key: list[str] = []
    columns: list[ColumnDiff] = []
    is_reordered: bool = False
    # The names in SQL of its table before and after, if they differ.
    moves: tuple[str, str] | None = None
    # How the two sides of a table that keeps its rows began.
    start: str | None = None
    # Why the figures may not be the edit's whole effect, or not only that.
    doubts: list[str] = []
    notes: list[str] = []
    exposures: list[str] = []
    samples: list[SampleRow] = []

    @property
    def inexact(self) -> list[str]:
        return [column.name for column in self.columns if column.is_inexact]

    @property
    def rows_touched(self) -> int:
        return self.rows_added + self.rows_removed + self.rows_changed


class TestChange(Struct, frozen=True, kw_only=True):
    __test__ = False

    node_id: str
    name: str
    # dbt's statuses. The first is None for a test that the base does not have.
    before: str | None
    after: str
    failures_before: int | None = None
    failures_after: int | None = None


class Estimate(Struct, frozen=True, kw_only=True):
    """For the builds, if no model comes out identical. None is unknown."""

    models: int = 0
    tests: int = 0
    seconds: float | None = None
    cost: float | None = None
    currency: str | None = None
    # Whether some of the builds have no history, so that the figures are too low.
    is_partial: bool = False


class ImpactOnData(Impact, frozen=True, kw_only=True):
    # False only if every affected table is proved to stay as it is, and no test newly fails.
    data_differs: bool
    diffs: list[ModelDiff]
    # The reason for each affected table that has no entry in `diffs`, and for each test that was
    # not run, by its id.
    not_compared: dict[str, str]
    tests_not_run: dict[str, str]
    # The ids of the affected tables that need no comparing, since all that they read is identical.
    below_identical: list[str]
    tests_run: int
    test_changes: list[TestChange]
    estimate: Estimate
    # With `--keep`, the names in SQL of each node's tables, before and after.
    kept: dict[str, tuple[str | None, str | None]]
    # Why it was refused, or ended early.
    stopped: str | None
