"""Judges one read of one table, and adds it to the table's history."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any
from zlib import crc32

import numpy as np
from msgspec import structs

from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.domain.project.table_states import TableState
from dbt_obs_dagster.domain.text import counted
from dbt_obs_dagster.monitors.rules.detector.calendar import DAY, DAYS_COMPARED, HOUR, WEEK
from dbt_obs_dagster.monitors.rules.detector.judge import judge
from dbt_obs_dagster.monitors.rules.measurements import Past
from dbt_obs_dagster.monitors.rules.results import Key, Monitor, Result
from dbt_obs_dagster.monitors.rules.tables.freshness import longest_wait
from dbt_obs_dagster.monitors.rules.tables.history import Clock, Series, TableHistory
from dbt_obs_dagster.monitors.rules.tables.schema import column_changes
from dbt_obs_dagster.monitors.rules.tables.volume import Counts, judge_rows, judge_rows_added
from dbt_obs_dagster.monitors.rules.verdicts import Verdict
from dbt_obs_dagster.settings.sections.monitors import Measure, TableMonitors

# After this long, a lost column or a table that has stopped is taken as the way things are.
SCHEMA_SETTLES = timedelta(days=7)
_SILENCE_SETTLES_S = 14 * DAY
_A_LEVEL_LASTS = timedelta(days=2)
_OWED_FOR_S = 3 * DAY
_NULL_RATE_TOLERANCE = 0.01
_NOW_USUAL = "That has lasted for days, so it now counts as usual"


@dataclass(frozen=True)
class Read:
    """What one attempt found of a table, and what it did to it."""

    node: Node
    state: TableState
    # Exact, or else None.
    rows: int | None
    is_built: bool = False
    # Whether the project, or the columns above, were edited since the table's last build.
    is_edited: Callable[[], bool] = bool
    # Why its rows are not judged this time, such as "a full refresh".
    excuse: str | None = None
    past: Past | None = None
    # None if no measure was tried, in which case the last results stand.
    measures: Mapping[str, Mapping[Measure, float | None]] | None = None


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
        self._at = float(int(self.read.state.read_at.timestamp()))

    def judgements(self) -> list[Result]:
        read, history, options = self.read, self.history, self.options
        if read.past and read.rows is not None:
            self._learn_past(read.past, read.rows)
        found = list(self._schema()) if options.schema_changes else self._drop("schema")
        if read.state.exists:
            found += self._freshness() if options.freshness else self._drop("freshness")
            found += self._volume() if options.volume else self._drop("volume")
            found += self._columns()
            if read.rows is not None:
                history.counts = history.counts.plus(self._at, read.rows)
        history.read_at = read.state.read_at.timestamp()
        return found

    def _learn_past(self, past: Past, rows: int) -> None:
        if not past.rows_by_age:
            return
        oldest = max(past.rows_by_age) + 1
        by_age = np.zeros(max(oldest, DAYS_COMPARED * 24 * past.has_older_rows) + 1)
        by_age[list(past.rows_by_age)] = list(past.rows_by_age.values())
        # The table as it stood an hour ago, two hours ago, and so on. Its first hour may be a part.
        counts = np.maximum(rows - by_age.cumsum(), 0)[: len(by_age) - 2][::-1]
        times = self._at - HOUR * np.arange(len(counts), 0, -1, dtype=np.float64)
        self.history.counts = Series.of(times, counts)
        self.history.changes = Series.of(times[1:][counts[1:] != counts[:-1]], np.array([]))
        self.history.past_until, self.history.token = self._at, None

    def _volume(self) -> list[Result]:
        read, history, at = self.read, self.history, self._at
        if (rows := read.rows) is None:
            return []
        counts = Counts.of(history.counts)
        last = self.standing.get(self._key("volume"))
        step = rows - float(counts.values[-1]) if len(counts.values) else None
        unit = "rows added" if counts.grows else "rows"
        if step and read.excuse:
            # The history is moved to meet the new count, so that the jump is not a load.
            if counts.grows or read.node.resource_type == "seed":
                history.counts = Series.of(counts.times, counts.values + step)
            verdict, why = Verdict(step if counts.grows else rows), f"not judged: {read.excuse}"
            return [self._judged("volume", verdict, unit=unit, detail=why)]
        if step == 0 and last and (counts.grows or last.status == "pass"):
            # Whether a table should have changed by now is for its freshness to say.
            return [] if counts.grows else [self._settle(self._again(last))]
        sensitivity = self.options.sensitivity
        if not counts.grows:
            verdict = judge_rows(counts, at, rows, self.clock, sensitivity)
            return [self._judged("volume", verdict, unit=unit)]
        owed = history.owed if at < history.owed_until else 0
        verdict = judge_rows_added(counts, at, rows, self.clock, sensitivity, owed)
        if step == 0:
            # It has only just been learnt, and the last load is not this attempt's to judge.
            verdict = verdict if verdict.status == "pass" else Verdict(0)
        if verdict.low is not None and verdict.usual is not None and verdict.value < verdict.low:
            history.owed = owed + verdict.usual - verdict.value
            history.owed_until = at + _OWED_FOR_S
        return [self._judged("volume", verdict, unit=unit)]

    def _freshness(self) -> list[Result]:
        read, history, at = self.read, self.history, self._at
        token = read.state.token
        if read.rows is None:
            return []
        has_changed = history.counts.last_value not in (None, read.rows)
        if not has_changed and history.token:
            if token is None:
                return []
            has_changed = token != history.token
        history.token = token
        if has_changed:
            history.changes = history.changes.plus(at)
        # A model that was not built is failing or overdue, which has an alert of its own.
        elif not (read.is_built or read.node.is_source):
            return []
        last = self.standing.get(self._key("freshness"))
        if has_changed and last and last.status == "pass" and at < history.wait_good_until:
            # A change passes whatever the limit is, so the last limit will do.
            return [self._settle(structs.replace(self._again(last), value=0.0))]
        # The tables take turns, so that no one `record` works out every limit again.
        history.wait_good_until = at + WEEK + crc32(read.node.node_id.encode()) % WEEK
        changes = history.changes.times
        limit = longest_wait(
            self.clock.local(changes),
            history.counts.times,
            self.clock.local_at(history.past_until),
            self.options.sensitivity,
        )
        age = at - float(
            changes[-1] if len(changes) else history.counts.time(0) if history.counts else at
        )
        verdict = Verdict(age) if limit is None else Verdict(age, 0, limit)
        result = self._result("freshness", verdict, unit="seconds unchanged")
        if limit is not None and age > max(_SILENCE_SETTLES_S, 3 * limit) and self._is_told(result):
            history.changes = Series()
            result = self._result("freshness", Verdict(age), unit="seconds unchanged")
            return [self._settle(result, f"{result.found}. {_NOW_USUAL}")]
        return [self._settle(result, "is changing again" if has_changed else None)]

    def _schema(self) -> Iterator[Result]:
        read, history = self.read, self.history
        before, now = history.columns, {c.name: c.data_type or "?" for c in read.state.columns}
        # A model's table may be missing because its build failed, which has an alert of its own.
        if not now and (read.state.exists or not read.node.is_source or not before):
            return
        changes = column_changes(before, now) if before and now else []
        lost = [change for change in changes if not (change.is_harmless or read.is_edited())]
        intact = Verdict(len(before) - len(lost), len(before), len(before))
        found = []
        for change in changes:
            is_lost, detail = change in lost, change.words
            if not (is_lost or change.is_harmless):
                detail += ", after an edit"
                history.edited_at = read.state.read_at.timestamp()
            verdict = intact if is_lost else structs.replace(intact, value=len(before))
            found.append(
                self._result("schema", verdict, change.name, unit="columns", detail=detail)
            )
        if not now:
            gone = Verdict(0, len(before), len(before))
            found = [self._result("schema", gone, unit="columns", detail="no longer exists")]
        elif not found:
            verdict = intact if before else Verdict(len(now))
            found = [self._result("schema", verdict, unit="columns")]

        history.columns = (now or before) | {c.name: before[c.name] for c in lost}
        for key in [
            k for k in self.standing if k[1] == "schema" and k not in {r.key for r in found}
        ]:
            if (last := self.standing.pop(key)).is_anomaly:
                words = f"has the column {key[2]} as before" if key[2] else "exists again"
                self.ended.append((last, words if now else None))
        for result in found:
            since = self.standing[result.key].since if result.key in self.standing else None
            if result.is_anomaly and since and result.measured_at - since >= SCHEMA_SETTLES:
                history.columns = expecting(history.columns, result.column_name, now)
                result = structs.replace(result, status="pass", expected_low=result.value)
                yield self._settle(result, f"{result.found}. {_NOW_USUAL}")
            else:
                yield self._settle(result)
        history.seen_columns = now if history.columns != now else {}

    def _columns(self) -> Iterator[Result]:
        if (measures := self.read.measures) is None:
            return
        asked = {
            self._key(m, column): v for column, own in measures.items() for m, v in own.items()
        }
        for key in [k for k, r in self.standing.items() if r.kind == "column" and k not in asked]:
            self._drop(*key[1:])
        for (_, monitor, column), value in asked.items():
            if value is None:
                continue
            series = self.history.measures.get(name := f"{monitor} {column}") or Series()
            verdict = judge(
                self.clock.local(series.times),
                series.values,
                self.clock.local_at(self._at),
                value,
                self.options.sensitivity,
                is_count=False,
                tolerance=_NULL_RATE_TOLERANCE if monitor == "null_rate" else 0,
            )
            if monitor == "null_rate" and verdict.high is not None:
                verdict = structs.replace(verdict, high=min(verdict.high, 1))
            self.history.measures[name] = series.plus(self._at, value)
            yield self._judged(monitor, verdict, column)

    def _key(self, monitor: Monitor, column: str | None = None) -> Key:
        return self.read.node.node_id, monitor, column

    def _is_told(self, result: Result) -> bool:
        return result.key in self.standing and self.standing[result.key].is_anomaly

    def _again(self, last: Result) -> Result:
        return structs.replace(last, measured_at=self.read.state.read_at)

    def _result(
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

    def _judged(
        self, monitor: Monitor, verdict: Verdict, column: str | None = None, **more: Any
    ) -> Result:
        result = self._result(monitor, verdict, column, **more)
        if result.is_anomaly or not self._is_told(result):
            return self._settle(result)
        anomaly = self.standing[result.key]
        if result.status == "learning" or not (verdict.is_new_level or _is_back(result, anomaly)):
            return result
        if (
            verdict.is_new_level
            and result.measured_at - (anomaly.since or result.measured_at) > _A_LEVEL_LASTS
        ):
            return self._settle(result, f"{result.found}. {_NOW_USUAL}")
        words = f"is back to normal: it {result.words}"
        if anomaly.value < 0 and result.unit == "rows added" and result.value < -anomaly.value / 2:
            words = (
                f"is growing again, but without the {counted(int(-anomaly.value), 'row')} it lost"
            )
        return self._settle(result, words)

    def _settle(self, result: Result, recovery: str | None = None) -> Result:
        """Makes a result the standing one."""
        last = self.standing.get(result.key)
        if result.is_anomaly:
            since = last.since if last else None
            result = structs.replace(result, since=since or result.measured_at)
        elif last and last.is_anomaly:
            self.ended.append((last, recovery or result.found))
        self.standing[result.key] = result
        return result

    def _drop(self, monitor: Monitor, column: str | None = None) -> list[Result]:
        for key in [k for k in self.standing if k[1] == monitor and column in (None, k[2])]:
            if (last := self.standing.pop(key)).is_anomaly:
                self.ended.append((last, None))
        return []


def expecting(expected: dict[str, str], column: str | None, seen: dict[str, str]) -> dict[str, str]:
    """The expected columns, once the change to one of them, or to all, is taken as right."""
    if column is None:
        return dict(seen)
    kept = {name: kind for name, kind in expected.items() if name != column}
    return kept | ({column: seen[column]} if column in seen else {})


def _is_back(result: Result, anomaly: Result) -> bool:
    """Whether the value is nearer to the usual than to a continuing anomaly.

    A quiet hour's range is wide, so it may pass while the incident goes on. That would give a
    recovery each night and an alert each morning.
    """
    if not (anomaly.usual and result.usual and min(anomaly.usual, result.usual) > 0):
        return True
    then, now = max(anomaly.value / anomaly.usual, 0), result.value / result.usual
    return now >= (1 + then) / 2 if then < 1 else now <= (1 + min(then, 3)) / 2
