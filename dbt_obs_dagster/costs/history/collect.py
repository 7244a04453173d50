"""Copies query history into the store, starting a lookback before the last collection's end."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial

import msgspec
import pyarrow as pa
from msgspec import Struct, structs

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.costs.history import bigquery, columns, sources
from dbt_obs_dagster.costs.history.snowflake import SnowflakeHistory
from dbt_obs_dagster.domain.errors import DeniedError
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.load import STORE
from dbt_obs_dagster.store.store import Store
from dbt_obs_dagster.store.tables.costs import METERING, QUERIES
from dbt_obs_dagster.store.tables.raw import Row, Table

Read = Callable[[datetime, datetime], Iterator[pa.Table]]

_SETTING = "history_from_{}"
_HOUR = timedelta(hours=1)
# A day at a time bounds the ids held in memory, and lets a long catch-up resume.
_WINDOW = timedelta(days=1)
_APPEND_ROWS = 50_000
_METERING_DELAY = timedelta(hours=6)
# The table function refuses a range that starts more than seven days ago.
_FUNCTION_KEEPS = timedelta(days=7) - _HOUR


class Coverage(Struct, frozen=True):
    """The time range of one history source that the store has.

    A different `scope` selects different rows, so collection starts over when it changes.
    """

    scope: str
    since: datetime
    until: datetime


class HistoryCollector:
    def __init__(
        self,
        settings: Settings,
        archive: Archive,
        store: Store,
        warehouse: sources.Warehouse,
        now: datetime,
    ) -> None:
        self._settings = settings
        self._archive = archive
        self._store = store
        self._warehouse = warehouse
        self._now = now.astimezone(UTC).replace(microsecond=0)
        self._lookback = timedelta(hours=settings.costs.lookback_hours)
        self._backfill = _on_the_hour(self._now - timedelta(days=settings.costs.backfill_days))
        self.added: Counter[str] = Counter()
        self.warnings: list[str] = []

    def collect(self) -> None:
        if self._warehouse.kind == "snowflake":
            self._snowflake()
        else:
            self._bigquery()

    def _snowflake(self) -> None:
        history = SnowflakeHistory(self._warehouse, self._settings.costs.snowflake)
        try:
            covered = self._queries("account_usage", history.scope, history.from_view)
        except DeniedError:
            self.warnings.append(
                "ACCOUNT_USAGE.QUERY_HISTORY cannot be read, so costs are estimates from the "
                "history table function. Missing: metered credits, idle time, other users' "
                "queries, spill, partitions and network bytes. "
                f"To get them: {sources.QUERY_HISTORY_GRANT} {sources.METERING_GRANT}"
            )
            # Metering is not read here, because the whole bill would fall on the few queries that
            # this role can see.
            kept = self._now - _FUNCTION_KEEPS
            self._queries("table_function", history.scope, history.from_function, kept)
        else:
            self._metering(history, covered.since)
        self.warnings += [
            f"The warehouse size {size!r} is not known, so its queries have no credits until "
            "their hours are metered."
            for size in sorted(history.unknown_sizes)
        ]

    def _bigquery(self) -> None:
        read = partial(bigquery.read_jobs, self._warehouse)
        relation = sources.project_jobs(self._settings, self._warehouse)
        try:
            self._queries("jobs_by_project", relation, partial(read, relation))
        except DeniedError:
            self.warnings.append(
                f"{relation} cannot be read, so only this account's own jobs have costs. "
                f"To get the others: {sources.PROJECT_JOBS_GRANT}"
            )
            own = sources.jobs_view(self._warehouse, "JOBS_BY_USER")
            self._queries("jobs_by_user", own, partial(read, own))

    def _queries(
        self, source: str, scope: str, read: Read, kept: datetime | None = None
    ) -> Coverage:
        since, covered = self._resume(source, scope, self._backfill, self._lookback, kept)
        while since < self._now:
            until = min(since + _WINDOW, self._now)
            stored_ids = self._stored_ids(source, since, until)
            parts: list[pa.Table] = []
            for part in read(since, until):
                parts.append(columns.without(part, stored_ids))
                if sum(map(len, parts)) >= _APPEND_ROWS:
                    self._write(QUERIES, columns.stamped(parts, source, self._now))
                    parts = []
            rows = columns.stamped(parts, source, self._now) if parts else []
            self._write(QUERIES, rows, {source: structs.replace(covered, until=until)})
            since = until
        return covered

    def _stored_ids(self, source: str, since: datetime, until: datetime) -> set[str]:
        sql = f"""select query_id from {QUERIES.name}
            where history_source = ? and finished_at >= ? and finished_at <= ?"""
        batches = self._store.stream(sql, [source, since, until])
        return {query_id for batch in batches for query_id in batch.column(0).to_pylist()}

    def _metering(self, history: SnowflakeHistory, first: datetime) -> None:
        """Copies hourly metering from `first` on.

        Earlier hours have no queries and would look idle.
        """
        lookback = self._lookback + _METERING_DELAY
        since, covered = self._resume("metering", history.scope, first, lookback, kept=first)
        try:
            # An hour is read only an hour after its end, or its late queries would look like idle
            # time.
            readings = history.metering(since, self._now - 2 * _HOUR)
        except DeniedError:
            self.warnings.append(
                "WAREHOUSE_METERING_HISTORY cannot be read, so credits stay estimates and idle "
                f"time is missing. To get them: {sources.METERING_GRANT}"
            )
            return
        # A warehouse that was dropped and made again has two rows in that hour.
        hours: dict[tuple[str, int], Row] = {}
        for reading in {tuple(r.values()): r for r in readings}.values():
            key = (reading["warehouse_name"], reading["hour_number"])
            credits = reading["credits"] + hours.get(key, {}).get("credits", 0)
            hours[key] = reading | {"credits": credits, "collected_at": self._now}
        sql = f"""select warehouse_name, hour_number, credits from {METERING.name}
            where started_at >= ? order by collected_at"""
        stored = {(n, hour): c for n, hour, c in self._store.query(sql, [since])[1]}
        changed = [row for key, row in hours.items() if stored.get(key) != row["credits"]]
        self._write(METERING, changed, {"metering": structs.replace(covered, until=self._now)})

    def _resume(
        self, source: str, scope: str, first: datetime, lookback: timedelta, kept: datetime | None
    ) -> tuple[datetime, Coverage]:
        """Returns the time to read from, and the source's coverage so far.

        The store should have everything since `first`, but the warehouse has nothing before `kept`.
        """
        with self._archive.leases.hold(STORE, "another load"), self._store.writer() as writer:
            stored = writer.setting(_SETTING.format(source))
        covered = msgspec.json.decode(stored, type=Coverage) if stored else None
        first = max(first, kept or first)
        if covered is None or covered.scope != scope or first < covered.since:
            return first, Coverage(scope, first, first)
        since = _on_the_hour(min(covered.until, self._now) - lookback)
        since = max(since, kept or since)
        return since, structs.replace(covered, since=min(covered.since, since))

    def _write(
        self,
        table: Table,
        rows: Sequence[Row] | pa.Table,
        covered: Mapping[str, Coverage] | None = None,
    ) -> None:
        with self._archive.leases.hold(STORE, "another load"), self._store.writer() as writer:
            if len(rows):
                writer.append({table.name: rows})
            for source, coverage in (covered or {}).items():
                writer.set(_SETTING.format(source), msgspec.json.encode(coverage).decode())
        self.added[table.name] += len(rows)


def _on_the_hour(moment: datetime) -> datetime:
    """Rounds down to the hour, so that no metered hour is shared among only some of its queries."""
    return moment.replace(minute=0, second=0, microsecond=0)
