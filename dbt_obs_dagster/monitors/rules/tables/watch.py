"""One read of one table, and the standing results that its monitors bring up to date."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from msgspec import structs

from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.project.table_states import TableState
from dbt_obs_dagster.monitors.rules.measurements import Past
from dbt_obs_dagster.monitors.rules.results import NOW_USUAL, Key, Monitor, Result
from dbt_obs_dagster.monitors.rules.tables.history import Clock, TableHistory
from dbt_obs_dagster.monitors.rules.tables.schema import ColumnChange
from dbt_obs_dagster.monitors.rules.values.figures import Values
from dbt_obs_dagster.monitors.rules.verdicts import Verdict
from dbt_obs_dagster.settings.sections.monitors import Measure, TableMonitors

_A_LEVEL_LASTS = timedelta(days=2)
BACK_TO_NORMAL = "is back to normal: it "


@dataclass(frozen=True)
class Read:
    """What one attempt found of a table, and what it did to it."""

    node: Node
    state: TableState
    # Exact, or else None.
    rows: int | None
    is_built: bool = False
    # Whether an edit to the project is behind this change to its columns.
    is_edited: Callable[[ColumnChange], bool] = lambda _: False
    # Why its rows are not judged this time, such as "a full refresh".
    excuse: str | None = None
    past: Past | None = None
    # None if no measure was tried, in which case the last results stand.
    measures: Mapping[str, Mapping[Measure, float | None]] | None = None
    # With no `values`, the last results of its value monitors stand.
    has_value_monitors: bool = False
    values: Values | None = None
    dialect: str | None = None
    # Whether models are held on it, so that no habit or purge explains why it has no rows.
    needs_rows: bool = False


@dataclass
class Watch:
    read: Read
    history: TableHistory
    options: TableMonitors
    clock: Clock
    # The table's standing results. They are brought up to date.
    standing: dict[Key, Result]
    # The anomalies that ended, each with the words of its recovery.
    ended: list[tuple[Result, str | None]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.at = float(int(self.read.state.read_at.timestamp()))

    def key(self, monitor: Monitor, column: str | None = None) -> Key:
        return self.read.node.node_id, monitor, column

    def is_told(self, result: Result) -> bool:
        return result.key in self.standing and self.standing[result.key].is_anomaly

    def again(self, last: Result) -> Result:
        return structs.replace(last, measured_at=self.read.state.read_at)

    def result(
        self, monitor: Monitor, verdict: Verdict, column: str | None = None, **more: Any
    ) -> Result:
        return Result(
            node_id=self.read.node.node_id,
            name=self.read.node.label,
            monitor=monitor,
            column_name=column,
            measured_at=self.read.state.read_at,
            value=float(verdict.value),
            expected_low=verdict.low,
            expected_high=verdict.high,
            usual=verdict.usual,
            status=verdict.status,
            **more,
        )

    def judged(
        self, monitor: Monitor, verdict: Verdict, column: str | None = None, **more: Any
    ) -> Result:
        result = self.result(monitor, verdict, column, **more)
        if result.is_anomaly or not self.is_told(result):
            return self.settle(result)
        anomaly = self.standing[result.key]
        if result.status == "learning" or not (verdict.is_new_level or _is_back(result, anomaly)):
            return result
        if (
            verdict.is_new_level
            and result.measured_at - (anomaly.since or result.measured_at) > _A_LEVEL_LASTS
        ):
            return self.settle(result, f"{result.found}. {NOW_USUAL}")
        return self.settle(result, BACK_TO_NORMAL + result.words)

    def settle(self, result: Result, recovery: str | None = None) -> Result:
        """Makes a result the standing one."""
        last = self.standing.get(result.key)
        if result.is_anomaly:
            since = last.since if last else None
            result = structs.replace(result, since=since or result.measured_at)
        elif last and last.is_anomaly:
            self.ended.append((last, recovery or result.found))
        self.standing[result.key] = result
        return result

    def drop(self, monitor: Monitor, column: str | None = None) -> list[Result]:
        for key in [k for k in self.standing if k[1] == monitor and column in (None, k[2])]:
            if (last := self.standing.pop(key)).is_anomaly:
                self.ended.append((last, None))
        return []


def recovery(words: str | None, standing: Sequence[Result], is_partly_known: bool) -> str | None:
    """A table is said to be back to normal only if all of its monitors are."""
    still = [result for result in standing if result.is_anomaly]
    if not (words and (still or is_partly_known)):
        return words
    return words.removeprefix(BACK_TO_NORMAL) + (f", but still {still[0].found}" if still else "")


def _is_back(result: Result, anomaly: Result) -> bool:
    """Whether the value is nearer to the usual than to a continuing anomaly.

    A quiet hour's range is wide, so it may pass while the incident goes on. That would give a
    recovery each night and an alert each morning.
    """
    if not (anomaly.usual and result.usual and min(anomaly.usual, result.usual) > 0):
        return True
    then, now = max(anomaly.value / anomaly.usual, 0), result.value / result.usual
    return now >= (1 + then) / 2 if then < 1 else now <= (1 + min(then, 3)) / 2
