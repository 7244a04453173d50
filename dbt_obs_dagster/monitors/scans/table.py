"""One table as the monitors' queries see it, and what those share within an attempt."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from threading import Lock
from typing import Any

from msgspec import structs

from dbt_obs_dagster.dbt_io.manifests.node_details import Details
from dbt_obs_dagster.domain.errors import ObsError, UnavailableError, did_you_mean
from dbt_obs_dagster.domain.project.graph import Column, Node
from dbt_obs_dagster.domain.row_values.errors import Origin
from dbt_obs_dagster.domain.text import shortened
from dbt_obs_dagster.monitors import stored
from dbt_obs_dagster.monitors.rules.masking import Masking
from dbt_obs_dagster.monitors.rules.measurements import Bookmark, Measurements, relation_of
from dbt_obs_dagster.monitors.rules.options import Options, our_meta
from dbt_obs_dagster.monitors.rules.values.query import Rows, is_text
from dbt_obs_dagster.monitors.sensitivity import masking_after
from dbt_obs_dagster.runs.attempts.inspection import Inspection
from dbt_obs_dagster.runs.rules.attempt_state import target_of
from dbt_obs_dagster.settings.sections.monitors import Measure
from dbt_obs_dagster.warehouses.scans import OverBudgetError, ScanBudget

MASKED = "it is made from something that is sensitive or not known"
_PAUSE_S = 24 * 3600
_LONGEST_CAUSE = 200
# A warehouse's errors begin with its address.
_PLACE = re.compile(r"\A\w+ \(.*?, schema \w+\): ")


class Scans:
    def __init__(self, run: Inspection) -> None:
        self.run, monitors = run, run.settings.monitors
        self.options = Options(monitors, self.warn)
        self.found = Measurements()
        self.standing = stored.standing_of(run.archive, target_of(run.record))
        self.bills_time = run.adapter.is_metered and not run.adapter.bills_reads
        # A table's past is read once, so the attempt that first meets it gets the longer time.
        is_first = not run.paths.keys() <= self.standing.results.keys() | self.standing.gaps.keys()
        seconds = monitors.scan_seconds(is_billed=self.bills_time and not is_first)
        self._turn = Lock()
        self.budget = ScanBudget(monitors.max_scan_rows, seconds, monitors.max_scan_bytes)

    @cached_property
    def details(self) -> Details:
        record = self.run.record
        return Details(self.run.archive.manifest(record.envelope.manifest_id or record.manifest_id))

    @cached_property
    def masking(self) -> Masking:
        run = self.run
        return masking_after(run.settings, run.archive, run.record, run.column_names)

    def masked(self, node_id: str, columns: Sequence[str]) -> list[str]:
        """Following the columns of a large project takes seconds, and none of the warehouse's."""
        with self._turn, self.budget.stopped():
            return self.masking.masked(node_id, columns) if columns else []

    def warn(self, message: str) -> None:
        self.run.warn(self.run.scrubber.text(message))


class Table:
    def __init__(self, scans: Scans, node: Node) -> None:
        self.scans, self.node, self.node_id = scans, node, node.node_id
        self.options = scans.options.of(node)
        self.state = scans.run.states[node.node_id]
        self.now = self.state.read_at.timestamp()
        own = scans.standing.bookmarks.get(node.node_id, {})
        self.bookmark = own.get(relation_of(node)) or Bookmark()

    @property
    def count(self) -> int | None:
        """None unless it is known. An estimate may be far too low."""
        exact = None if self.state.is_estimate else self.state.row_count
        return self.scans.found.row_counts.get(self.node_id, exact)

    def require_size(self) -> int:
        """Returns the count of a table that may be scanned."""
        if (count := self.count) is None:
            raise ObsError("the number of its rows is not known")
        if count > self.options.max_scan_rows:
            raise ObsError(f"it has more than max_scan_rows, {self.options.max_scan_rows:,}")
        return count

    @cached_property
    def last_look(self) -> float | None:
        results = self.scans.standing.results.get(self.node_id, ())
        return max((result.measured_at.timestamp() for result in results), default=None)

    @cached_property
    def measures(self) -> dict[str, list[Measure]]:
        """Those that its columns are given by name, in the settings or in their `meta`."""
        node, scans, asked = self.node, self.scans, dict(self.options.columns)
        for name, column in scans.details.of(node.node_id).columns.items() if node.columns else ():
            if (given := our_meta(column.all_meta, "monitors")) is not None:
                for checked in scans.options.checked({"columns": {name: given}}, node):
                    asked = checked.columns | asked
        return asked

    @cached_property
    def timestamp(self) -> str | None:
        """As the user gave it."""
        return self.options.timestamp_column or self.scans.details.of(self.node_id).timestamp

    @cached_property
    def rows(self) -> Rows:
        run = self.scans.run
        # To dbt, `loaded_at_field` is SQL.
        sql = self.timestamp and f"({self.timestamp})"
        types = {column.name.lower(): column.data_type for column in self.state.columns}
        if name := self.options.timestamp_column:
            column = self.column(name)
            sql = run.session.quote(column.name) if column else None
        if sql and is_text(types.get((self.timestamp or "").strip('"`').lower())):
            sql = f"cast({sql} as {run.adapter.column_type('TIMESTAMPTZ')})"
        given = self.scans.details.of(self.node_id).filter if self.node.is_source else None
        return Rows(run.adapter, run.paths[self.node_id], self.now, sql, given)

    def column(self, name: str) -> Column | None:
        columns = self.state.columns
        by_name = {c.name.lower(): c for c in columns} | {c.name: c for c in columns}
        if not (found := by_name.get(name) or by_name.get(name.lower())):
            hint = did_you_mean(name.lower(), (column.name.lower() for column in columns))
            self.scans.warn(f"{self.node.label} has no column {name!r} to monitor.{hint}")
        return found

    def scan(self, sql: str) -> list[tuple[Any, ...]]:
        return self.scans.run.session.scan(sql, self.scans.budget)[1]

    def mark(self, **changes: Any) -> None:
        self.bookmark = structs.replace(self.bookmark, **changes)
        self.scans.found.bookmarks[self.node_id] = self.bookmark

    def leave_out(self, what: str, why: str) -> None:
        self.scans.found.gaps.setdefault(self.node_id, {})[what] = why

    def pause(self, what: str, why: str) -> None:
        """What has failed would cost the same again, so it waits for a day."""
        paused = {k: v for k, v in self.bookmark.paused.items() if v[1] > self.now}
        self.mark(paused=paused | {what: (why, self.now + _PAUSE_S)})

    def why_paused(self, what: str) -> str | None:
        why, until = self.bookmark.paused.get(what, (None, 0))
        return why if self.now < until else None

    @contextmanager
    def trying(self, what: str) -> Iterator[None]:
        """A failure leaves `what` unwatched, and costs nothing else."""
        had_room = self.scans.budget.is_mostly_left
        try:
            yield
        except ObsError as error:
            why = self.cause(error)
            if isinstance(error, OverBudgetError):
                if had_room:
                    self.pause(what, why)
                else:
                    why = "other tables used up the budget for scans before its turn"
            self.leave_out(what, why)

    def cause(self, error: ObsError) -> str:
        if isinstance(error, OverBudgetError):
            return f"its scan {error}"
        if not isinstance(error, UnavailableError):
            return str(error)
        # The warehouse's error may quote a row's values.
        names = [self.rows.source(), self.timestamp or "", *(c.name for c in self.state.columns)]
        text = (
            Origin(" ".join(names))
            .without_values(_PLACE.sub("", str(error)))
            .strip()
            .partition("\n")[0]
        )
        return f"its scan failed: {shortened(self.scans.run.scrubber.text(text), _LONGEST_CAUSE)}"
