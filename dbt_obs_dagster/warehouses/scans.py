"""The budget within which our own queries read the team's tables."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from dbt_obs_dagster.domain.errors import UnavailableError


class OverBudgetError(UnavailableError):
    """A scan was stopped, or not begun. The message follows "it"."""


class ScanBudget:
    """How much one read may scan. The rows are for one table, and the rest for all together."""

    def __init__(self, max_rows: int, max_seconds: float, max_bytes: int | None = None) -> None:
        self.max_rows = max_rows
        self.max_seconds = max_seconds
        self._deadline = time.monotonic() + max_seconds
        # Only a warehouse that bills what is read counts these.
        self.max_bytes = self.bytes_left = max_bytes

    @property
    def seconds_left(self) -> float:
        return max(0, self._deadline - time.monotonic())

    @property
    def is_mostly_left(self) -> bool:
        has_bytes = 2 * (self.bytes_left or 0) >= (self.max_bytes or 0)
        return has_bytes and 2 * self.seconds_left >= self.max_seconds

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """The time of this work does not count."""
        began = time.monotonic()
        try:
            yield
        finally:
            self._deadline += time.monotonic() - began

    def time_limit(self) -> float:
        """The seconds that the next scan may take. To each warehouse, 0 would mean no limit."""
        if (seconds := self.seconds_left) < 0.01:
            raise self.out_of_time()
        return seconds

    def out_of_time(self) -> OverBudgetError:
        return OverBudgetError(f"did not fit in max_scan_seconds, {self.max_seconds:g}")

    def out_of_bytes(self) -> OverBudgetError:
        return OverBudgetError(f"did not fit in max_scan_bytes, {self.max_bytes or 0:,}")
