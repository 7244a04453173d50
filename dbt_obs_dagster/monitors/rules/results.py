"""What the monitors last said of each table, and how that reads in a sentence.

The types are stored in the archive, so only add fields to them, each with a default.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from msgspec import Struct

from dbt_obs_dagster.domain.alerts import Kind
from dbt_obs_dagster.domain.text import counted, moment, span
from dbt_obs_dagster.monitors.rules.measurements import Bookmark
from dbt_obs_dagster.monitors.rules.verdicts import Status
from dbt_obs_dagster.settings.sections.monitors import Measure

ValueMonitor = Literal["null_share", "distinct_share", "zero_share", "level", "repeated_rows"]
Monitor = Literal["volume", "freshness", "schema"] | Measure | ValueMonitor
Unit = Literal["rows", "rows added", "seconds unchanged", "columns"]
Key = tuple[str, Monitor, str | None]

# An anomaly that has ended can still explain one in a model that is built only weekly.
ENDINGS_KEPT = timedelta(days=8)
# How the words of an anomaly end, if it is over although nothing was repaired.
ACCEPTED = "which was accepted as normal"
NOW_USUAL = "That has lasted for days, so it now counts as usual"
_MEASURES = {
    "null_rate": "null rate",
    "distinct_count": "distinct count",
    "min": "minimum",
    "max": "maximum",
    "mean": "mean",
}
_VALUES = {
    "null_share": "NULLs",
    "distinct_share": "distinct values",
    "zero_share": "zeros or negatives",
    "level": "level",
    "repeated_rows": "repeated rows",
}


class Result(Struct, frozen=True, kw_only=True, gc=False):
    """One judgement. `--json` prints these fields unchanged."""

    node_id: str
    name: str
    monitor: Monitor
    column_name: str | None = None
    measured_at: datetime
    value: float
    unit: Unit | None = None
    expected_low: float | None = None
    expected_high: float | None = None
    usual: float | None = None
    status: Status
    detail: str | None = None
    # For an anomaly: when it began, and the node whose anomaly explains it, which may be its own.
    since: datetime | None = None
    explained_by: str | None = None

    @property
    def key(self) -> Key:
        return self.node_id, self.monitor, self.column_name

    @property
    def kind(self) -> Kind:
        """The kind of its alert."""
        return self.monitor if self.monitor in ("volume", "freshness", "schema") else "column"  # type: ignore[return-value]

    @property
    def is_anomaly(self) -> bool:
        return self.status == "anomaly"

    @property
    def is_of_values(self) -> bool:
        return self.monitor in _VALUES

    @property
    def is_by_name(self) -> bool:
        """Whether it is a measure that the settings ask for."""
        return self.monitor in _MEASURES

    @property
    def is_a_share(self) -> bool:
        return self.monitor == "null_rate" or (self.is_of_values and self.monitor != "level")

    @property
    def reading_name(self) -> str:
        return f"{self.monitor} {self.column_name or ''}"

    @property
    def is_a_first(self) -> bool:
        """Whether it is new to the table. That may fail a test, although it is no anomaly."""
        if self.monitor == "schema":
            return self.column_name is not None
        if self.monitor == "distinct_share":
            return self.usual == 1 and self.value < 1
        return self.is_of_values and self.usual == 0 and self.value > 0

    @property
    def title(self) -> str:
        if self.kind != "column":
            return self.monitor
        if self.is_by_name or self.monitor == "level":
            return f"{(_MEASURES | _VALUES)[self.monitor]} of {self.column_name}"
        return _VALUES[self.monitor] + (f" in {self.column_name}" if self.column_name else "")

    @property
    def short_title(self) -> str:
        """A table has dozens of value monitors, which a list names as one."""
        return "values" if self.is_of_values else self.title

    def found_in(self, where: str) -> str:
        """What a value monitor measured. `where` names the column, unless the subject does."""
        if self.monitor == "level":
            size = f"{self.value:,.0f}" if self.value >= 10 else f"{self.value:.2g}"
            usual = f" that are {size} times their usual size" * (self.usual is not None)
            return f"has numbers{where}{usual}"
        share = {0: "no", 1: "only"}.get(self.value) or self._figure(self.value)  # type: ignore[call-overload]
        return f"has {share} {_VALUES[self.monitor]}{where}"

    @property
    def usually(self) -> str | None:
        if self.usual is None or self.monitor == "level":
            return None
        return f"usually {self._figure(self.usual) if self.usual else 'none'}"

    @property
    def is_plain(self) -> bool:
        """Whether it is an anomaly of the rows that needed no learning, which `detail` names."""
        return self.monitor == "volume" and self.is_anomaly and self.detail is not None

    @property
    def found(self) -> str:
        """What was measured, as the rest of a sentence that starts with the table's name."""
        if self.monitor == "schema":
            return self.detail or f"has its {counted(int(self.value), 'column')}"
        if self.monitor == "freshness":
            return f"has not changed for {span(self.value)}" if self.value else "has new data"
        if self.is_of_values:
            where = f" in {self.column_name}" if self.column_name else ""
            return " ".join(filter(None, [self.found_in(where), self.detail]))
        if self.monitor != "volume":
            return f"has a {self.title} of {self._figure(self.value)}"
        if self.is_plain:
            return str(self.detail)
        verb = "has" if self.unit == "rows" else "lost" if self.value < 0 else "gained"
        return f"{verb} {self._figure(abs(self.value))} row{'s' * (abs(self.value) != 1)}"

    @property
    def expected(self) -> str | None:
        if self.expected_low is None or self.expected_high is None:
            return None
        if self.monitor == "freshness":
            return f"a change within {span(self.expected_high)}"
        low, high = map(self._figure, (self.expected_low, self.expected_high))
        if self.monitor == "schema":
            return f"the {high} column{'s' * (high != '1')} that it had"
        if self.monitor == "level":
            return f"{self.expected_low:.2g} to {self.expected_high:.2g} times"
        if self.is_of_values:
            limit = f"at least {low}" if self.monitor == "distinct_share" else f"up to {high}"
            return f"{limit}, {self.usually}"
        unit = {"rows": " rows", "rows added": " new rows"}.get(self.unit or "", "")
        return f"{low} to {high}{unit}" if low != high else f"{low}{unit}"

    @property
    def words(self) -> str:
        """What was measured and what was expected, to follow the table's name."""
        if self.status == "learning":
            why = None if self.is_of_values else self.detail
            return f"{self.found} ({why or 'still learning'})"
        if self.is_plain or (self.monitor == "schema" and not self.is_anomaly):
            return self.found
        return f"{self.found} (expected {self.expected})"

    def _figure(self, number: float) -> str:
        if self.is_a_share:
            return f"{100 * number:.3g}%"
        return f"{number:,.0f}" if abs(number) >= 1000 or number == int(number) else f"{number:.4g}"


class Ending(Struct, frozen=True):
    """An anomaly that is over."""

    anomaly: Result
    at: datetime
    # The recovery, to follow the table's name. None if it is only no longer watched.
    words: str | None


class Gap(Struct, frozen=True):
    """Something of a table that is not watched. `--json` prints these fields unchanged."""

    node_id: str
    name: str
    # Such as "values", and a clause such as "it is a view".
    what: str
    why: str


class Standing(Struct, kw_only=True):
    """Where the monitors of one project and target stand."""

    project_name: str | None
    target_name: str | None
    # By node id. An anomaly stays here until it is over.
    results: dict[str, list[Result]] = {}
    endings: list[Ending] = []
    # The timestamp column from which each table's past was read, by node id.
    pasts_read: dict[str, str] = {}
    # Where the scans of each table left off, by node id and then by relation.
    bookmarks: dict[str, dict[str, Bookmark]] = {}
    # What is not watched, by node id.
    gaps: dict[str, list[Gap]] = {}
    # The last results that were new to their tables and no anomalies, kept as long as endings.
    firsts: list[Result] = []

    @property
    def scope(self) -> tuple[str | None, str | None]:
        return self.project_name, self.target_name

    @property
    def place(self) -> dict[str, str | None]:
        return {"project_name": self.project_name, "target_name": self.target_name}

    @property
    def anomalies(self) -> list[Result]:
        """Those that nothing upstream explains come first."""
        found = [r for results in self.results.values() for r in results if r.is_anomaly]
        return sorted(found, key=lambda r: (r.explained_by is not None, r.name, r.monitor))

    def name_of(self, node_id: str) -> str:
        return next((result.name for result in self.results.get(node_id, ())), node_id)

    def end(self, anomaly: Result, at: datetime, words: str | None) -> None:
        self.endings.append(Ending(anomaly, at, words))

    def forget_old_endings(self, now: datetime) -> None:
        last = {e.anomaly.key: e for e in self.endings if now - e.at < ENDINGS_KEPT}
        self.endings = list(last.values())
        firsts = {r.key: r for r in self.firsts if now - r.measured_at < ENDINGS_KEPT}
        self.firsts = list(firsts.values())


class Check(NamedTuple):
    passed: bool
    description: str
    metadata: dict[str, str]


def check_of(results: Sequence[Result]) -> Check | None:
    """Returns None while every monitor is learning, since unknown is not passing."""
    if all(result.status == "learning" for result in results):
        return None
    at = max(result.measured_at for result in results)
    anomalies = " ".join(f"{r.name} {r.words}." for r in results if r.is_anomaly)
    learning = ", ".join(dict.fromkeys(r.short_title for r in results if r.status == "learning"))
    shown = [r for r in results if r.is_anomaly or not r.is_of_values]
    return Check(
        not anomalies,
        anomalies or f"No anomaly.{f' Still learning: {learning}.' if learning else ''}",
        {"measured": moment(at)} | {_label(r): f"{r.status}: {r.words}" for r in shown},
    )


def _label(result: Result) -> str:
    is_of_column = result.monitor == "schema" and result.column_name
    return f"schema of {result.column_name}" if is_of_column else result.title
