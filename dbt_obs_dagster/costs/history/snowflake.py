"""Snowflake's query history and metering, as rows of the raw tables."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from dbt_obs_dagster.costs.history import columns
from dbt_obs_dagster.costs.history.columns import HOUR_MS, integers, seconds
from dbt_obs_dagster.costs.history.sources import Warehouse
from dbt_obs_dagster.costs.rules.credits import credits_per_hour
from dbt_obs_dagster.settings.sections.costs import SnowflakeCosts
from dbt_obs_dagster.store.tables.table import Row

RESULT_LIMIT = 10_000
# Snowflake strips a comment that comes first, so only the end of the text is of use.
_IN_BOTH = f"""query_id, user_name, query_type as statement_type, execution_status,
    start_time as started_at, end_time as finished_at, total_elapsed_time, execution_time,
    queued_provisioning_time, queued_repair_time, queued_overload_time,
    warehouse_name, warehouse_size, cluster_number, bytes_scanned,
    {columns.text_end_sql("query_text", "right")}"""
_ONLY_IN_THE_VIEW = """bytes_spilled_to_local_storage as bytes_spilled_local,
    bytes_spilled_to_remote_storage as bytes_spilled_remote,
    bytes_sent_over_the_network as bytes_sent_over_network, partitions_scanned, partitions_total"""


class SnowflakeHistory:
    def __init__(self, warehouse: Warehouse, options: SnowflakeCosts) -> None:
        self._warehouse = warehouse
        self._schema = options.account_usage
        self._names = sorted(name.upper() for name in options.warehouses)
        self.scope = " ".join([self._schema, *self._names])
        self.unknown_sizes: set[str] = set()

    def from_view(self, since: datetime, until: datetime) -> Iterator[pa.Table]:
        sql = f"select {_IN_BOTH}, {_ONLY_IN_THE_VIEW} from {self._schema}.query_history"
        return map(self._queries, self._read(sql, "end_time", since, until))

    def from_function(self, since: datetime, until: datetime) -> Iterator[pa.Table]:
        """Reads history from the table function, halving the range whenever the result is full.

        The function's row limit applies before any WHERE, so a full result may be missing rows.
        """
        sql = f"""select {_IN_BOTH} from table(information_schema.query_history(
            end_time_range_start => {_moment(since)}, end_time_range_end => {_moment(until)},
            result_limit => {RESULT_LIMIT}))"""
        parts = [self._queries(batch) for batch in columns.chunks(self._warehouse.stream(sql))]
        half = timedelta(seconds=(until - since).total_seconds() // 2)
        if sum(part.num_rows for part in parts) >= RESULT_LIMIT and half:
            yield from self.from_function(since, since + half)
            yield from self.from_function(since + half, until)
        else:
            # Snowflake gives a query that is still running an end time in 1970.
            wanted = pc.field("finished_at") >= pc.field("started_at")
            if self._names:
                name = pc.field("warehouse_name")
                wanted &= name.is_null() | pc.utf8_upper(name).isin(self._names)
            yield from (part.filter(wanted) for part in parts)

    def metering(self, since: datetime, until: datetime) -> list[Row]:
        sql = f"""select warehouse_name, start_time, credits_used_compute
            from {self._schema}.warehouse_metering_history"""
        readings: list[Row] = []
        for batch in self._read(sql, "start_time", since, until):
            reading = {
                "warehouse_name": batch["warehouse_name"],
                "started_at": columns.times(batch["start_time"]),
                "hour_number": pc.divide(columns.epoch_ms(batch["start_time"]), HOUR_MS),
                "credits": batch["credits_used_compute"].cast(pa.float64()),
            }
            readings += pa.table(reading).drop_null().to_pylist()
        return readings

    def _read(
        self, sql: str, column: str, since: datetime, until: datetime
    ) -> Iterator[pa.RecordBatch]:
        sql += f" where {column} >= {_moment(since)} and {column} < {_moment(until)}"
        if self._names:
            # Statements that need no warehouse are free, and still count among a model's.
            marks = ", ".join("?" * len(self._names))
            sql += f" and (warehouse_name is null or upper(warehouse_name) in ({marks}))"
        return columns.chunks(self._warehouse.stream(sql, self._names))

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
            "duration_s": seconds(batch["total_elapsed_time"]),
            "execution_s": seconds(execution),
            "queued_s": seconds(pc.add(pc.add(provisioning, repair), overload)),
            "from_ms": since,
            "until_ms": until,
            "first_hour": pc.divide(since, HOUR_MS),
            "last_hour": pc.divide(last_instant, HOUR_MS),
            "credits_per_hour": self._hourly_credits(columns.text(batch["warehouse_size"])),
        }
        return columns.as_queries(batch, derived | columns.comment_columns(batch))

    def _hourly_credits(self, sizes: pa.Array) -> pa.Array:
        encoded = sizes.dictionary_encode()
        rates = {size: credits_per_hour(size) for size in encoded.dictionary.to_pylist()}
        self.unknown_sizes.update(size for size, rate in rates.items() if rate is None)
        return pa.array(rates.values(), pa.float64()).take(encoded.indices)


def _moment(moment: datetime) -> str:
    return f"cast({columns.literal(moment)} as timestamp_ltz)"
