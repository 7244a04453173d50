"""What a monitor says of one measurement."""

from typing import Literal

from msgspec import Struct

from dbt_obs_dagster.settings.sections.monitors import Sensitivity

Status = Literal["learning", "pass", "anomaly"]
# By how much each sensitivity widens the range, and the least change that it calls an anomaly.
WIDTH: dict[Sensitivity, float] = {"low": 1.6, "medium": 1.0, "high": 0.7}
LEAST_CHANGE: dict[Sensitivity, float] = {"low": 0.25, "medium": 0.1, "high": 0.05}


class Verdict(Struct, frozen=True):
    value: float
    # The expected range, and the most likely value. All are None while the monitor is learning.
    low: float | None = None
    high: float | None = None
    usual: float | None = None
    # Whether the value is in the range only because the series has stayed at its level for days.
    is_new_level: bool = False
    # For an hourly series, the most likely values of the next hours.
    ahead: tuple[float, ...] = ()

    @property
    def status(self) -> Status:
        if self.low is None or self.high is None:
            return "learning"
        return "pass" if self.low <= self.value <= self.high else "anomaly"
