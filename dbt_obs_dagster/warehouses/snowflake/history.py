"""Snowflake's query history, as rows of `raw_queries`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from dbt_obs_dagster.domain.errors import DeniedError
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.warehouses import history_columns as columns
from dbt_obs_dagster.warehouses.history import Follow, Notes, Probe, QueryHistory, Read, Source
from dbt_obs_dagster.warehouses.history_columns import HOUR_MS, integers, seconds
from dbt_obs_dagster.warehouses.remote import OUR_TAG
from dbt_obs_dagster.warehouses.snowflake.credits import ADAPTIVE, SNOWPARK, credits_per_hour, shown
from dbt_obs_dagster.warehouses.snowflake.meters import METERING_GRANT, Meters, moment

RESULT_LIMIT = 10_000
_LOOK_AGAIN = timedelta(days=1)
# The table function refuses a range that starts more than seven days ago.
_FUNCTION_KEEPS = timedelta(days=7, hours=-1)
_GRANT = "grant database role snowflake.governance_viewer to role <role>;"
# Snowflake strips a comment that comes first, so only the end of the text is of use.
_IN_BOTH = f"""query_id, user_name, query_type as statement_type, execution_status,
    start_time as started_at, end_time as finished_at, total_elapsed_time, execution_time,
    queued_provisioning_time, queued_repair_time, queued_overload_time,
    warehouse_name, warehouse_size, warehouse_type, cluster_number, bytes_scanned, session_id,
    case when query_tag = '{OUR_TAG}' then 1 else 0 end as is_ours,
    {columns.text_end_sql("query_text", "right")}"""
_ONLY_IN_THE_VIEW = """bytes_spilled_to_local_storage as bytes_spilled_local,
    bytes_spilled_to_remote_storage as bytes_spilled_remote,
    bytes_sent_over_the_network as bytes_sent_over_network, partitions_scanned, partitions_total"""


class SnowflakeHistory(QueryHistory):
    has_meter = True

    def __init__(self, settings: Settings, source: Source, notes: Notes) -> None:
        super().__init__(settings, source, notes)
        self.schema = settings.costs.snowflake.account_usage
        self._names = sorted(name.upper() for name in settings.costs.snowflake.warehouses)
        self._unknown_sizes: set[str] = set()

    def collect(self, follow: Follow, now: datetime) -> None:
        self._look_at_warehouses(now)
        scope, meters = " ".join([self.schema, *self._names]), Meters(self, self._notes, now)
        if follow("account_usage", scope, self._from_view, meters=meters):
            self.warnings.append(
                "ACCOUNT_USAGE.QUERY_HISTORY cannot be read, so costs are estimates from the "
                "history table function. Missing: metered credits, idle time, other users' "
                "queries, spill, partitions and network bytes. "
                f"To get them: {_GRANT} {METERING_GRANT}"
            )
            # Metering is not read here, because the whole bill would fall on the few queries that
            # this role can see.
            source, read = self.newest()
            if denial := follow(source, scope, read, now - _FUNCTION_KEEPS):
                raise denial
        self.warnings += meters.warnings
        self.warnings += [
            f"The warehouse size {size!r} is not known, so its queries have no credits until "
            "their hours are metered."
            for size in sorted(self._unknown_sizes)
        ]

    def probes(self) -> list[Probe]:
        queries = f"select query_id from {self.schema}.query_history limit 0"
        meters = f"select warehouse_name from {self.schema}.warehouse_metering_history limit 0"
        return [
            Probe("query history", queries, _GRANT),
            Probe("warehouse metering", meters, METERING_GRANT),
        ]

    def newest(self) -> tuple[str, Read]:
        return "table_function", self._from_function

    def _look_at_warehouses(self, now: datetime) -> None:
        """Once a day, notes what history does not say. SHOW needs no running warehouse."""
        last = self._notes.warehouses_at
        if last and abs(now - last) < _LOOK_AGAIN:
            return
        self._notes.warehouses_at = now
        with suppress(DeniedError):
            for batch in self.stream("show warehouses"):
                for row in batch.to_pylist():
                    self._notes.warehouses[row["name"]] = facts = shown(row)
                    self._needs("acceleration", facts.is_accelerated)

    def _from_view(self, since: datetime, until: datetime) -> Iterator[pa.Table]:
        scope, names = self.in_scope()
        sql = f"""select {_IN_BOTH}, {_ONLY_IN_THE_VIEW} from {self.schema}.query_history
            where end_time >= {moment(since)} and end_time < {moment(until)} and {scope}"""
        return map(self._queries, self.stream(sql, names))

    def _from_function(self, since: datetime, until: datetime) -> Iterator[pa.Table]:
        """Reads history from the table function, halving the range whenever the result is full.

        The function's row limit applies before any WHERE, so a full result may be missing rows.
        """
        sql = f"""select {_IN_BOTH} from table(information_schema.query_history(
            end_time_range_start => {moment(since)}, end_time_range_end => {moment(until)},
            result_limit => {RESULT_LIMIT}))"""
        parts = [self._queries(batch) for batch in self.stream(sql)]
        half = timedelta(seconds=(until - since).total_seconds() // 2)
        if sum(part.num_rows for part in parts) >= RESULT_LIMIT and half:
            yield from self._from_function(since, since + half)
            yield from self._from_function(since + half, until)
        else:
            # Snowflake gives a query that is still running an end time in 1970.
            wanted = pc.field("finished_at") >= pc.field("started_at")
            if self._names:
                name = pc.field("warehouse_name")
                wanted &= name.is_null() | pc.utf8_upper(name).isin(self._names)
            yield from (part.filter(wanted) for part in parts)

    def in_scope(self) -> tuple[str, tuple[str, ...]]:
        """A condition for the warehouses in the settings, and its parameters."""
        if not self._names:
            return "true", ()
        # Statements that need no warehouse are free, and still count among a model's.
        marks = ", ".join("?" * len(self._names))
        return f"(warehouse_name is null or upper(warehouse_name) in ({marks}))", (*self._names,)

    def stream(self, sql: str, parameters: Sequence[str] = ()) -> Iterator[pa.RecordBatch]:
        return columns.chunks(self._source.stream(sql, parameters))

    def _needs(self, reading: str, is_needed: bool) -> None:
        if is_needed and reading not in self._notes.readings:
            self._notes.readings.append(reading)

    def _queries(self, batch: pa.RecordBatch) -> pa.Table:
        execution = pc.max_element_wise(integers(batch["execution_time"]), 0)
        # Compiling and queueing come first, so execution is the end of the elapsed time.
        until = columns.epoch_ms(batch["finished_at"])
        since = pc.subtract(until, execution)
        last_instant = pc.max_element_wise(since, pc.subtract(until, 1))
        provisioning, repair, overload = (
            integers(batch[f"queued_{cause}_time"]).fill_null(0)
            for cause in ("provisioning", "repair", "overload")
        )
        succeeded = pc.equal(pc.utf8_lower(columns.text(batch["execution_status"])), "success")
        derived = {
            "status": pc.if_else(succeeded, "success", "error"),
            "started_at": columns.times(batch["started_at"]),
            "finished_at": columns.times(batch["finished_at"]),
            "duration_s": seconds(batch["total_elapsed_time"]),
            "execution_s": seconds(execution),
            "queued_s": seconds(pc.add(pc.add(provisioning, repair), overload)),
            "from_ms": since,
            "until_ms": until,
            "first_hour": pc.divide(since, HOUR_MS),
            "last_hour": pc.divide(last_instant, HOUR_MS),
            "is_ours": pc.equal(integers(batch["is_ours"]), 1),
        }
        kinds = columns.text(batch["statement_type"])
        self._needs("refresh", bool(pc.any(pc.starts_with(kinds, "REFRESH_DYNAMIC")).as_py()))
        return columns.with_derived(batch, derived | self._rates(batch))

    def _rates(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        """What each query's warehouse costs an hour, and how long it stays awake."""
        names, sizes, types = (
            columns.text(batch[f"warehouse_{part}"]) for part in ("name", "size", "type")
        )
        rates = {size: credits_per_hour(size) for size in pc.unique(sizes).drop_null().to_pylist()}
        self._needs("adaptive", ADAPTIVE in rates)
        is_serverless = pc.starts_with(names, "COMPUTE_SERVICE_WH").fill_null(False)
        priced = pc.unique(sizes.filter(pc.invert(is_serverless))).drop_null().to_pylist()
        self._unknown_sizes.update(s for s in priced if rates[s] is None and s != ADAPTIVE)
        facts = self._notes.warehouses
        multipliers = _looked_up(names, {name: f.multiplier for name, f in facts.items()})
        is_snowpark = pc.match_substring(types, "SNOWPARK").fill_null(False)
        return {
            "warehouse_name": names,
            "credits_per_hour": _looked_up(sizes, rates),
            "multiplier": pc.if_else(is_snowpark, SNOWPARK, multipliers),
            "auto_suspend_s": _looked_up(names, {n: f.auto_suspend_s for n, f in facts.items()}),
        }


def _looked_up(keys: pa.Array, figures: Mapping[str, float | None]) -> pa.Array:
    places = pc.index_in(keys, pa.array(figures, keys.type))
    return pa.array(figures.values(), pa.float64()).take(places)
