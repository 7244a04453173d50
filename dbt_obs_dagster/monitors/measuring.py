"""Measures what a table's state does not say, at the end of an attempt.

The warehouse is still awake then. With the default settings, a table is queried only once, for
its past, and on Postgres for the count of one that is too large for a checksum.
"""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from math import isfinite

from dbt_obs_dagster.dbt_io.manifests.node_details import Details
from dbt_obs_dagster.domain.errors import ObsError, UnavailableError, did_you_mean
from dbt_obs_dagster.domain.project.graph import Column, Node
from dbt_obs_dagster.domain.row_values.errors import Origin
from dbt_obs_dagster.monitors import stored
from dbt_obs_dagster.monitors.failing_rows import Sampler
from dbt_obs_dagster.monitors.rules.masking import Masking
from dbt_obs_dagster.monitors.rules.measurements import Measurements, Past
from dbt_obs_dagster.monitors.rules.options import Options, our_meta
from dbt_obs_dagster.monitors.rules.results import Standing
from dbt_obs_dagster.monitors.sensitivity import masking_after
from dbt_obs_dagster.runs.attempts.inspection import Inspection
from dbt_obs_dagster.runs.rules.attempt_state import target_of
from dbt_obs_dagster.settings.sections.monitors import Measure, TableMonitors

# Long enough for the detector's weeks, and for the ends of three months.
_PAST_HOURS = 100 * 24
_MEASURES: dict[Measure, str] = {
    "null_rate": "count({})",
    "distinct_count": "count(distinct {})",
    "min": "min({})",
    "max": "max({})",
    "mean": "avg({})",
}
_NUMBER = re.compile(
    r"(u?(tiny|small|big|huge)?int(eger|\d*)|(big)?(numeric|decimal)|number|float\d*|real"
    r"|double( precision)?)(\(.*\))?",
    re.IGNORECASE,
)


def measure_tables(inspection: Inspection) -> Mapping[str, bytes]:
    return stored.MEASUREMENTS.holding(_Measurer(inspection).everything())


class _Measurer:
    def __init__(self, inspection: Inspection) -> None:
        self._run = inspection
        self._options = Options(inspection.settings.monitors, self._warn)
        self._found = Measurements()
        self._deadline = time.monotonic() + inspection.settings.table_state.max_scan_seconds

    def everything(self) -> Measurements:
        run = self._run
        built = {result.node_id for result in run.record.results if result.outcome == "success"}
        tables = [(node, self._options.of(node)) for node in map(run.graph.node, run.paths)]
        tables = [(node, own) for node, own in tables if own.enabled]
        for node, own in tables:
            if node.is_source or node.node_id in built:
                self._measure_columns(node, own)
            self._count(node, own)
        if run.settings.failing_rows.keep:
            self._sample_failures()
        # What there is no time for now is read after the next attempt.
        for node, own in tables:
            if own.learn_from_past and (own.volume or own.freshness) and self._has_time:
                self._read_past(node, own)
        return self._found

    def _count(self, node: Node, own: TableMonitors) -> None:
        state = self._run.states[node.node_id]
        if state.row_count is None:
            is_wanted = self._options.asks_for_volume(node)
        else:
            is_wanted = state.is_estimate and state.row_count <= own.max_scan_rows
        if is_wanted and (own.volume or own.freshness) and self._has_time:
            with self._noting(f"The rows of {node.label} were not counted"):
                _, rows = self._run.session.fetch(f"select count(*) from {self._path(node)}")
                self._found.row_counts[node.node_id] = int(rows[0][0])

    def _measure_columns(self, node: Node, own: TableMonitors) -> None:
        asked = dict(own.columns)
        for name, column in self._details.of(node.node_id).columns.items() if node.columns else ():
            if (given := our_meta(column.all_meta, "monitors")) is not None:
                for checked in self._options.checked({"columns": {name: given}}, node):
                    asked = checked.columns | asked
        if not asked:
            return
        values: dict[str, dict[Measure, float | None]] = {
            n: dict.fromkeys(m) for n, m in asked.items()
        }
        self._found.columns[node.node_id] = values
        with self._noting(f"The columns of {node.label} were not measured"):
            if (self._run.states[node.node_id].row_count or 0) > own.max_scan_rows:
                raise ObsError(f"it has more than max_scan_rows, {own.max_scan_rows:,}.")
            if not self._has_time:
                raise ObsError("table_state.max_scan_seconds had passed.")
            wanted = list(self._measurable(node, asked))
            selected = ", ".join(["count(*)", *(sql for _, _, sql in wanted)])
            _, [(rows, *figures)] = self._run.session.fetch(
                f"select {selected} from {self._path(node)}"
            )
            for (name, measure, _), figure in zip(wanted, figures, strict=True):
                if rows and figure is not None and isfinite(figure):
                    is_rate = measure == "null_rate"
                    values[name][measure] = (rows - figure) / rows if is_rate else float(figure)

    def _measurable(
        self, node: Node, asked: Mapping[str, list[Measure]]
    ) -> Iterator[tuple[str, Measure, str]]:
        for name, measures in asked.items():
            if not (column := self._column(node, name)):
                continue
            for measure in measures:
                # Unlike a count, these are a row's value, or give one away in a small table.
                is_value = measure in ("min", "max", "mean")
                if is_value and not _NUMBER.fullmatch(column.data_type or ""):
                    self._warn(f"{node.label}: {name} has no {measure}, as it is not a number.")
                elif is_value and self._masking.masked(node.node_id, [column.name]):
                    self._warn(
                        f"{node.label}: the {measure} of {name} is not taken, as it is made from "
                        "something that is sensitive or not known."
                    )
                else:
                    quoted = self._run.session.quote(column.name)
                    yield name, measure, _MEASURES[measure].format(quoted)

    def _read_past(self, node: Node, own: TableMonitors) -> None:
        node_id, state = node.node_id, self._run.states[node.node_id]
        rows = self._found.row_counts.get(node_id, None if state.is_estimate else state.row_count)
        results = self._standing.results.get(node_id, ())
        has_learnt = any(r.unit == "rows added" and r.status != "learning" for r in results)
        if not rows or rows > own.max_scan_rows or has_learnt:
            return
        timestamp = own.timestamp_column or self._details.of(node_id).timestamp
        if not timestamp or self._standing.pasts_read.get(node_id) == timestamp:
            return
        # A past that cannot be read counts as read, so that it costs one try and no more.
        self._found.pasts[node_id] = Past(timestamp)
        if own.timestamp_column:
            if not (column := self._column(node, timestamp)):
                return
            sql = self._run.session.quote(column.name)
        else:
            # To dbt, `loaded_at_field` is SQL.
            sql = f"({timestamp})"
        seconds = self._run.adapter.epoch_sql.format(sql)
        age = f"floor(({int(state.read_at.timestamp())} - {seconds}) / 3600)"
        with self._noting(f"The past of {node.label} was not read from {timestamp}"):
            _, hours = self._run.session.fetch(
                f"""select case when age > {_PAST_HOURS} then {_PAST_HOURS} else age end, count(*)
                from (select {age} as age from {self._path(node)}) as aged
                where age >= 0 group by 1"""
            )
            by_age = {int(hour): int(count) for hour, count in hours}
            has_older_rows = bool(by_age.pop(_PAST_HOURS, 0))
            self._found.pasts[node_id] = Past(timestamp, by_age, has_older_rows)

    def _sample_failures(self) -> None:
        run, options = self._run, self._run.settings.failing_rows
        for result in run.record.results:
            test, sql = result.node_id, run.unmasked_sql.get(result.node_id)
            if result.status in ("fail", "warn") and sql and self._has_time:
                table = self._details.of(test).failures_table(run.record.envelope.arguments)
                # The warehouse's error may quote a row's values, so it is left out.
                try:
                    sampler = Sampler(run.session, self._details, self._masking, self._run.scrubber)
                    self._found.samples[test] = sampler.sample(test, sql, table, options.limit)
                except ObsError:
                    label = run.graph.node(test).label
                    self._warn(f"No rows of {label} were kept. See `dbt-obs show {label} --rows`.")

    def _column(self, node: Node, name: str) -> Column | None:
        columns = self._run.states[node.node_id].columns
        by_name = {c.name.lower(): c for c in columns} | {c.name: c for c in columns}
        if not (found := by_name.get(name) or by_name.get(name.lower())):
            hint = did_you_mean(name.lower(), (column.name.lower() for column in columns))
            self._warn(f"{node.label} has no column {name!r} to monitor.{hint}")
        return found

    def _path(self, node: Node) -> str:
        return self._run.paths[node.node_id]

    @property
    def _has_time(self) -> bool:
        return time.monotonic() < self._deadline

    @cached_property
    def _details(self) -> Details:
        record = self._run.record
        return Details(
            self._run.archive.manifest(record.envelope.manifest_id or record.manifest_id)
        )

    @cached_property
    def _masking(self) -> Masking:
        run = self._run
        columns = {i: tuple(c.name.lower() for c in s.columns) for i, s in run.states.items()}
        return masking_after(run.settings, run.archive, run.record, columns)

    @cached_property
    def _standing(self) -> Standing:
        return stored.standing_of(self._run.archive, target_of(self._run.record))

    def _warn(self, message: str) -> None:
        self._run.warn(self._run.scrubber.text(message))

    @contextmanager
    def _noting(self, what: str) -> Iterator[None]:
        try:
            yield
        except UnavailableError as error:
            columns = (c.name for state in self._run.states.values() for c in state.columns)
            names = " ".join([*self._run.paths.values(), *columns])
            self._warn(f"{what}: {Origin(names).without_values(str(error))}")
        except ObsError as error:
            self._warn(f"{what}: {error}")
