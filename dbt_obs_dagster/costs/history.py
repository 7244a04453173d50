"""Copies query history into the store, starting a lookback before the last collection's end."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

import pyarrow as pa
from msgspec import structs

from dbt_obs_dagster.costs.pricing.ledger import Ledger
from dbt_obs_dagster.costs.progress import Coverage
from dbt_obs_dagster.costs.rules.spans import HOUR, Span, on_the_hour
from dbt_obs_dagster.domain.errors import DeniedError
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import scrubber_for
from dbt_obs_dagster.store.tables.arrow import to_arrow, without_secrets
from dbt_obs_dagster.store.tables.costs import METERING, QUERIES, QUERY_READINGS
from dbt_obs_dagster.warehouses.history import Meter, QueryHistory, Read

_METERING_DELAY = timedelta(hours=6)
_SCHEMA = to_arrow(QUERIES, []).schema


class HistoryCollector:
    def __init__(
        self, settings: Settings, ledger: Ledger, history: QueryHistory, now: datetime
    ) -> None:
        self._settings = settings
        self._ledger = ledger
        self._progress = ledger.progress
        self._history = history
        self._now = now.astimezone(UTC).replace(microsecond=0)
        self._lookback = timedelta(hours=settings.costs.lookback_hours)
        self._backfill = on_the_hour(self._now - timedelta(days=settings.costs.backfill_days))

    def collect(self) -> None:
        self._history.collect(self._follow, self._now)

    def newest(self, since: datetime) -> None:
        """Reads the source that has no delay, if there is one. It does not count as coverage."""
        if newest := self._history.newest():
            source, read = newest
            collected = {QUERIES.name: self._queries(read(since, self._now), source)}
            self._ledger.enter(Span(since, self._now), collected, is_last=True)
            self._ledger.catch_up()

    def _follow(
        self,
        source: str,
        scope: str,
        read: Read,
        kept: datetime | None = None,
        meters: Meter | None = None,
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
                    collected[QUERIES.name] = self._queries(read(max(start, since), end), source)
                except DeniedError as denial:
                    return denial
                self._progress.cover(source, structs.replace(covered, until=end))
            if meters and end > meter_since:
                metering, readings = meters.read(max(start, meter_since), end)
                collected[METERING.name] = to_arrow(METERING, metering)
                collected[QUERY_READINGS.name] = to_arrow(QUERY_READINGS, readings)
                if meters.has_metering:
                    self._progress.cover("metering", structs.replace(metered, until=end))
            self._ledger.enter(Span(start, end), collected, is_last=end == self._now)
            start = end
        return None

    def _queries(self, parts: Iterable[pa.Table], source: str) -> pa.Table:
        rows = pa.concat_tables([_SCHEMA.empty_table(), *map(_as_queries, filter(len, parts))])
        for name, value in (("history_source", source), ("collected_at", self._now)):
            field = _SCHEMA.field(name)
            column = pa.repeat(pa.scalar(value, field.type), rows.num_rows)
            rows = rows.set_column(_SCHEMA.get_field_index(name), field, column)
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


def _as_queries(rows: pa.Table) -> pa.Table:
    """Rows of `raw_queries`. A column that the reader did not give is unknown.

    The columns are copied, since each would keep its whole batch in memory, with the queries' text.
    """
    given = set(rows.schema.names)
    columns = [
        pa.concat_arrays(rows[field.name].chunks).cast(field.type, safe=False)
        if field.name in given
        else pa.nulls(rows.num_rows, field.type)
        for field in _SCHEMA
    ]
    return pa.Table.from_arrays(columns, schema=_SCHEMA)
