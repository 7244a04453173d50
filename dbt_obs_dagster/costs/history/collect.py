"""Copies query history into the store, starting a lookback before the last collection's end."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial

import pyarrow as pa
from msgspec import structs

from dbt_obs_dagster.costs.history import bigquery, columns, sources
from dbt_obs_dagster.costs.history.meters import Meters
from dbt_obs_dagster.costs.history.snowflake import SnowflakeHistory
from dbt_obs_dagster.costs.pricing.ledger import Ledger
from dbt_obs_dagster.costs.progress import Coverage
from dbt_obs_dagster.costs.rules.spans import HOUR, Span, on_the_hour
from dbt_obs_dagster.dbt_io.project_files import scrubber_for
from dbt_obs_dagster.domain.errors import DeniedError
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.store.tables.arrow import without_secrets
from dbt_obs_dagster.store.tables.costs import QUERIES

Read = Callable[[datetime, datetime], Iterator[pa.Table]]

_METERING_DELAY = timedelta(hours=6)
# The table function refuses a range that starts more than seven days ago.
_FUNCTION_KEEPS = timedelta(days=7) - HOUR


class HistoryCollector:
    def __init__(
        self, settings: Settings, ledger: Ledger, warehouse: sources.Warehouse, now: datetime
    ) -> None:
        self._settings = settings
        self._ledger = ledger
        self._progress = ledger.progress
        self._warehouse = warehouse
        self._now = now.astimezone(UTC).replace(microsecond=0)
        self._lookback = timedelta(hours=settings.costs.lookback_hours)
        self._backfill = on_the_hour(self._now - timedelta(days=settings.costs.backfill_days))
        self.warnings: list[str] = []

    def collect(self) -> None:
        if self._warehouse.kind == "snowflake":
            self._snowflake()
        else:
            for place in sources.job_places(
                self._settings, self._warehouse, self._progress.regions
            ):
                self._bigquery(place)

    def newest(self, since: datetime) -> None:
        """Reads Snowflake's table function, which has no delay. It does not count as coverage."""
        history = SnowflakeHistory(self._warehouse, self._settings.costs.snowflake, self._progress)
        if parts := list(history.from_function(since, self._now)):
            rows = self._stamped(parts, "table_function")
            self._ledger.enter(Span(since, self._now), {QUERIES.name: rows}, is_last=True)
            self._ledger.catch_up()

    def _snowflake(self) -> None:
        history = SnowflakeHistory(self._warehouse, self._settings.costs.snowflake, self._progress)
        history.look_at_warehouses(self._now)
        meters = Meters(history, self._progress, self._now)
        if self._follow("account_usage", history.scope, history.from_view, meters=meters):
            self.warnings.append(
                "ACCOUNT_USAGE.QUERY_HISTORY cannot be read, so costs are estimates from the "
                "history table function. Missing: metered credits, idle time, other users' "
                "queries, spill, partitions and network bytes. "
                f"To get them: {sources.QUERY_HISTORY_GRANT} {sources.METERING_GRANT}"
            )
            # Metering is not read here, because the whole bill would fall on the few queries that
            # this role can see.
            kept = self._now - _FUNCTION_KEEPS
            if denial := self._follow("table_function", history.scope, history.from_function, kept):
                raise denial
        self.warnings += meters.warnings
        self.warnings += [
            f"The warehouse size {size!r} is not known, so its queries have no credits until "
            "their hours are metered."
            for size in sorted(history.unknown_sizes)
        ]

    def _bigquery(self, place: sources.Place) -> None:
        history = bigquery.BigQueryHistory(self._warehouse)
        every, own = sources.project_jobs(self._settings, place), place.view("JOBS_BY_USER")
        if self._follow("jobs_by_project", every, partial(history.jobs, every)):
            grant = place.grant(sources.PROJECT_JOBS_GRANT)
            if self._follow("jobs_by_user", own, partial(history.jobs, own)):
                self.warnings.append(
                    f"Neither {every} nor JOBS_BY_USER can be read, so costs are only what dbt "
                    f"reported. To get every job: {grant} Or for this account's own: "
                    f"{place.grant(sources.OWN_JOBS_GRANT)}"
                )
            else:
                self.warnings.append(
                    f"{every} cannot be read, so only this account's own jobs have costs. "
                    f"To get the others: {grant}"
                )
        self.warnings += history.price_warnings(self._settings.costs, place.region)

    def _follow(
        self,
        source: str,
        scope: str,
        read: Read,
        kept: datetime | None = None,
        meters: Meters | None = None,
    ) -> DeniedError | None:
        """Collects one source up to now, in steps. Returns its refusal, if it gives one."""
        since, covered = self._resume(source, scope, self._backfill, self._lookback, kept)
        # Hours before the first collected query would look idle, so they are not metered.
        lookback = self._lookback + _METERING_DELAY
        meter_since, metered = self._resume(
            "metering", scope, covered.since, lookback, covered.since
        )
        start = min(since, meter_since) if meters else since
        while start < self._now:
            end = min(start + self._progress.step_hours * HOUR, self._now)
            collected = {}
            if end > since:
                try:
                    parts = list(read(max(start, since), end))
                except DeniedError as denial:
                    return denial
                if parts:
                    collected[QUERIES.name] = self._stamped(parts, source)
                self._progress.cover(source, structs.replace(covered, until=end))
            if meters and end > meter_since:
                collected |= meters.read(Span(max(start, meter_since), end))
                if meters.has_metering:
                    self._progress.cover("metering", structs.replace(metered, until=end))
            self._ledger.enter(Span(start, end), collected, is_last=end == self._now)
            start = end
        return None

    def _stamped(self, parts: list[pa.Table], source: str) -> pa.Table:
        rows = columns.stamped(parts, source, self._now)
        return without_secrets(rows, scrubber_for(self._settings))

    def _resume(
        self, source: str, scope: str, first: datetime, lookback: timedelta, kept: datetime | None
    ) -> tuple[datetime, Coverage]:
        """Returns the time to read from, and the source's coverage so far.

        The store should have everything since `first`, but the warehouse has nothing before `kept`.
        """
        covered = self._progress.covered(source, scope)
        first = max(first, kept or first)
        if covered is None or first < covered.since:
            return first, Coverage(scope, first, first)
        since = on_the_hour(min(covered.until, self._now) - lookback)
        since = max(since, kept or since)
        return since, structs.replace(covered, since=min(covered.since, since))
