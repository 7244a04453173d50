"""How many tests and sources are in each state. What is unknown is never counted as passing."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from dbt_obs_dagster.store.marts.rows import NodeHealth

_TEST_STATES = {"failure": "failing", "warning": "warning", "success": "passing"}


class TestCounts(Struct, frozen=True):
    failing: int = 0
    warning: int = 0
    passing: int = 0
    not_run: int = 0


class SourceCounts(Struct, frozen=True):
    """The fields are the values of `NodeHealth.freshness`."""

    stale: int = 0
    check_failed: int = 0
    late: int = 0
    fresh: int = 0
    old: int = 0
    not_checked: int = 0


def state_of_test(row: NodeHealth) -> str:
    """A field of `TestCounts`."""
    return _TEST_STATES.get(row.last_outcome or "", "not_run")


def count_tests(rows: Iterable[NodeHealth]) -> TestCounts:
    return TestCounts(**Counter(state_of_test(row) for row in rows if row.is_test))


def count_sources(rows: Iterable[NodeHealth]) -> SourceCounts:
    """Counts sources by freshness. A source with no freshness limit is not counted."""
    return SourceCounts(**Counter(str(row.freshness) for row in rows if row.freshness))
