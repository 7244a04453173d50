"""Copies query history into the store, from where the last collection ended less a lookback."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial

import pyarrow as pa

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.errors import DeniedError
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.warehouses.cost_tables import METERING, QUERIES
from dbt_obs_dagster.warehouses.history import bigquery, columns, sources
from dbt_obs_dagster.warehouses.history.snowflake import SnowflakeHistory
from dbt_obs_dagster.warehouses.store import Store
from dbt_obs_dagster.warehouses.tables import Row
from dbt_obs_dagster.workflows.load import STORE

Read = Callable[[datetime, datetime], Iterator[pa.Table]]

_HOUR = timedelta(hours=1)
# A day at a time bounds the ids held in memory, and lets a long catch-up resume.
_WINDOW = timedelta(days=1)
_APPEND_ROWS = 100_000
_METERING_DELAY = timedelta(hours=6)
# The table function refuses a range that starts more than seven days ago.
_FUNCTION_KEEPS = timedelta(days=7) - _HOUR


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
            self._queries("account_usage", history.from_view)
        except DeniedError:
            self.warnings.append(
                "ACCOUNT_USAGE.QUERY_HISTORY cannot be read, so costs are estimates from the "
                "history table function. Missing: metered credits, idle time, other users' "
                "queries, spill, partitions and network bytes. "
                f"To get them: {sources.QUERY_HISTORY_GRANT} {sources.METERING_GRANT}"
            )
            # No metering: the whole bill would fall on the few queries that this role sees.
            self._queries("table_function", history.from_function, self._now - _FUNCTION_KEEPS)
        else:
            self._metering(history)
        self.warnings += [
            f"The warehouse size {size!r} is not known, so its queries have no credits until "
            "their hours are metered."
            for size in sorted(history.unknown_sizes)
        ]

    def _bigquery(self) -> None:
        read = partial(bigquery.read_jobs, self._warehouse)
        relation = sources.project_jobs(self._settings, self._warehouse)
        try:
            self._queries("jobs_by_project", partial(read, relation))
        except DeniedError:
            self.warnings.append(
                f"{relation} cannot be read, so only this account's own jobs have costs. "
                f"To get the others: {sources.PROJECT_JOBS_GRANT}"
            )
            own = sources.jobs_view(self._warehouse, "JOBS_BY_USER")
            self._queries("jobs_by_user", partial(read, own))

    def _queries(self, source: str, read: Read, oldest: datetime | None = None) -> None:
        since = self._since(source, self._lookback)
        since = max(since, oldest or since)
        while since < self._now:
            until = min(since + _WINDOW, self._now)
            seen = self._held(source, since, until)
            parts: list[pa.Table] = []
            for part in read(since, until):
                parts.append(columns.unseen(part, seen))
                if sum(map(len, parts)) >= _APPEND_ROWS:
                    self._write({QUERIES.name: columns.stamped(parts, source, self._now)})
                    parts = []
            rows = columns.stamped(parts, source, self._now) if parts else []
            self._write({QUERIES.name: rows}, {_watermark(source): until})
            since = until

    def _held(self, source: str, since: datetime, until: datetime) -> set[str]:
        sql = f"""select query_id from {QUERIES.name}
            where history_source = ? and finished_at >= ? and finished_at <= ?"""
        _, rows = self._store.query(sql, [source, _naive(since), _naive(until)])
        return {query_id for (query_id,) in rows}

    def _metering(self, history: SnowflakeHistory) -> None:
        since = self._since("metering", self._lookback + _METERING_DELAY)
        try:
            # An hour waits for an hour after its end, or its late queries would look like idling.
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
        held = {(n, hour): c for n, hour, c in self._store.query(sql, [_naive(since)])[1]}
        changed = [row for key, row in hours.items() if held.get(key) != row["credits"]]
        self._write({METERING.name: changed}, {_watermark("metering"): self._now})

    def _since(self, source: str, lookback: timedelta) -> datetime:
        """On the hour, so that no metered hour is shared among only some of its queries."""
        with self._archive.leases.hold(STORE, "another load"), self._store.writer() as writer:
            mark = writer.setting(_watermark(source))
        since = self._now - timedelta(days=self._settings.costs.backfill_days)
        if mark:
            since = min(datetime.fromisoformat(mark), self._now) - lookback
        return since.replace(minute=0, second=0, microsecond=0)

    def _write(
        self,
        rows: Mapping[str, Sequence[Row] | pa.Table],
        marks: Mapping[str, datetime] | None = None,
    ) -> None:
        with self._archive.leases.hold(STORE, "another load"), self._store.writer() as writer:
            if filled := {name: table for name, table in rows.items() if len(table)}:
                writer.append(filled)
            for name, moment in (marks or {}).items():
                writer.set(name, moment.isoformat())
        self.added.update({name: len(table) for name, table in filled.items()})


def _watermark(source: str) -> str:
    return f"history_until_{source}"


def _naive(moment: datetime) -> datetime:
    return moment.replace(tzinfo=None)
