"""One span's rows in a DuckDB in memory, where the SQL beside this file prices them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC
from pathlib import Path

import duckdb
import pyarrow as pa

from dbt_obs_dagster.costs.pricing.stored import literal
from dbt_obs_dagster.costs.rules.spans import HOUR, Span
from dbt_obs_dagster.store.tables.costs import METERING, QUERIES, QUERY_READINGS, QUERY_USAGE
from dbt_obs_dagster.warehouses.duckdb.connection import small_database
from dbt_obs_dagster.warehouses.session import BATCH_ROWS

_STEPS = ("owners.sql", "credits.sql", "usage.sql")
_READINGS_KEYS = {
    METERING.name: "warehouse_name, hour_number",
    QUERY_READINGS.name: "query_id, kind, hour_number",
}
_FACTS = [name for name in QUERY_USAGE.columns if name not in ("version", "digest")]
_DIGESTED = ", ".join(f"round({n}, 11)" if n.endswith("_credits") else n for n in _FACTS)
# A row that has changed gets a new version, and one that is gone gets a version with no digest.
_CHANGES = f"""
with fresh as (
    select {", ".join(_FACTS)}, left(md5(row({_DIGESTED})::varchar), 16) as digest from usage
),
stored as (
    select query_id, started_at, max(version) as version, arg_max_null(digest, version) as digest
    from raw_query_usage
    where started_at >= changed_from() and started_at < changed_until() or query_id in (from wanted)
    group by query_id, started_at
)
select query_id, started_at, fresh.* exclude (query_id, started_at),
    coalesce(stored.version, 0) + 1 as version
from fresh full join stored using (query_id, started_at)
where fresh.digest is distinct from stored.digest"""


class Worksheet:
    def __init__(self, db: duckdb.DuckDBPyConnection, stored: Mapping[str, pa.Table]) -> None:
        self._db = db
        self._tables: dict[str, pa.Table] = {}
        for name, rows in stored.items():
            self._put(name, rows)

    def add(self, name: str, rows: pa.Table) -> pa.Table:
        """Adds the collected rows that the store lacks, and returns those."""
        self._put("collected", rows)
        if name == QUERIES.name:
            sql = f"from collected anti join {name} using (query_id, history_source)"
        else:
            keys = _READINGS_KEYS[name]
            sql = f"""select collected.* from collected left join (
                    select {keys}, arg_max(credits, collected_at) as credits, true as is_stored
                    from {name} group by all
                ) as stored using ({keys})
                where is_stored is null or collected.credits is distinct from stored.credits"""
        stored = self._tables[name]
        new = self._db.sql(sql).to_arrow_table().cast(rows.schema)
        self._put(name, pa.concat_tables([stored, new.select(stored.schema.names)]))
        return new

    def queries_in(self, span: Span) -> int:
        start, end = map(literal, span)
        sql = f"select count(*) from raw_queries where finished_at between {start} and {end}"
        return int(self._db.sql(sql).fetchall()[0][0])

    def needed_for(self, changed: Span) -> Span:
        """The span whose rows decide the prices of the statements that touch `changed`."""
        overlap = f"finished_at >= {literal(changed.start)} and started_at < {literal(changed.end)}"
        [(first, last)] = self._db.sql(
            f"""select least(min(started_at), {literal(changed.start)}),
                greatest(max(finished_at), {literal(changed.end - HOUR)})
            from (select started_at, finished_at from raw_queries
                union all select started_at, finished_at from raw_attempts)
            where {overlap}"""
        ).fetchall()
        return Span(first.replace(tzinfo=UTC), last.replace(tzinfo=UTC)).whole_hours()

    def new_usage(self, changed: Span) -> pa.Table:
        """The rows to add to `raw_query_usage`, for the statements that touch `changed`."""
        for name, moment in zip(("changed_from", "changed_until"), changed, strict=True):
            self._db.execute(f"create macro {name}() as timestamp {literal(moment)}")
        for step in _STEPS:
            self._db.execute(Path(__file__).with_name(step).read_text(encoding="utf-8"))
        return self._db.sql(_CHANGES).to_arrow_table(BATCH_ROWS).sort_by("started_at")

    def _put(self, name: str, rows: pa.Table) -> None:
        self._tables[name] = rows
        self._db.register(name, rows)


@contextmanager
def worksheet(stored: Mapping[str, pa.Table]) -> Iterator[Worksheet]:
    # Floats are added in a fixed order there, so that an unchanged row keeps its digest.
    with small_database() as db:
        # DuckDB does not know the size of an Arrow table, and would hold the wrong side of a join.
        db.execute("set disabled_optimizers = 'join_order,build_side_probe_side'")
        yield Worksheet(db, stored)
