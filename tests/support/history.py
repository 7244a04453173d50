"""A warehouse's history views, in DuckDB. The collectors' own SQL is translated to read them."""

import re
from datetime import UTC, datetime, timedelta

import duckdb
import sqlglot

from dbt_obs_dagster.domain.errors import DeniedError

TABLES = """
create schema usage;
create table usage.query_history (
    query_id text, query_text text, query_type text default 'SELECT', user_name text,
    execution_status text default 'SUCCESS', warehouse_name text, warehouse_size text,
    start_time timestamptz, end_time timestamptz, cluster_number int default 1,
    total_elapsed_time bigint, execution_time bigint, queued_provisioning_time int default 0,
    queued_repair_time int default 0, queued_overload_time int default 0, bytes_scanned bigint,
    bytes_spilled_to_local_storage bigint, bytes_spilled_to_remote_storage bigint,
    bytes_sent_over_the_network bigint, partitions_scanned bigint, partitions_total bigint,
    query_tag text default '', session_id bigint, warehouse_type text);
create table usage.warehouse_metering_history (
    warehouse_name text, start_time timestamptz, credits_used_compute decimal(38, 9));
create table usage.query_metering_history (
    query_id text, warehouse_name text, query_metering_hour timestamptz,
    credits_used_compute decimal(38, 9));
create table usage.query_attribution_history (
    query_id text, warehouse_name text, start_time timestamptz,
    credits_used_query_acceleration decimal(38, 9));
create table usage.dynamic_table_refresh_history (
    query_id text, database_name text, schema_name text, name text, refresh_start_time timestamptz);
create table usage.warehouses (
    name text, type text default 'STANDARD', resource_constraint text, auto_suspend int default 600,
    enable_query_acceleration text default 'false');
create table usage.jobs (
    job_id text, parent_job_id text, job_type text default 'QUERY', state text default 'DONE',
    statement_type text, user_email text, query text, reservation_id text, edition text,
    creation_time timestamptz, start_time timestamptz, end_time timestamptz,
    total_bytes_processed bigint, total_bytes_billed bigint, total_slot_ms bigint,
    cache_hit boolean, error_result struct(reason text), labels struct(key text, value text)[]);
"""
_FUNCTION = re.compile(
    r"table\(information_schema.query_history\(\s*end_time_range_start => (.*?), "
    r"end_time_range_end => (.*?),\s*result_limit => (\d+)\)\)"
)


def at(clock, day=1):
    return datetime.fromisoformat(f"2026-03-{day:02}T{clock}").replace(tzinfo=UTC)


def comment(node_id=None, invocation_id=None, target="prod"):
    keys = {"target_name": target, "node_id": node_id, "invocation_id": invocation_id}
    pairs = "".join(f', "{key}": "{value}"' for key, value in keys.items() if value)
    return f'select 1\n/* {{"app": "dbt"{pairs}}} */'


class History:
    region = "EU"

    def __init__(self, kind, database=":memory:"):
        self.kind = kind
        self.denied = []
        self.statements = []
        self.db = duckdb.connect(database)
        self.db.execute("set TimeZone = 'UTC'")
        if not self.db.execute("from duckdb_tables()").fetchall():
            self.db.execute(TABLES)

    @property
    def adapter(self):
        # Both of `RELEASES` import this file too, and have no such module.
        from dbt_obs_dagster.warehouses.adapters import adapter_for

        return adapter_for(self.kind)

    def stream(self, sql, parameters=()):
        self.statements.append(sql)
        if any(name in sql for name in self.denied):
            raise DeniedError("not authorized")
        sql = re.sub(
            r"(`\w+`\.)?`region-[\w-]+`\.INFORMATION_SCHEMA\.JOBS_BY_\w+", "usage.jobs", sql
        )
        sql = sql.replace("snowflake.account_usage", "usage")
        sql = sql.replace("show warehouses", "select * from usage.warehouses")
        sql = _FUNCTION.sub(
            r"(select * from usage.query_history where end_time between \1 and \2 "
            r"order by end_time desc limit \3)",
            sql,
        )
        [sql] = sqlglot.transpile(sql, read=self.kind, write="duckdb")
        yield from self.db.sql(sql, params=list(parameters)).to_arrow_reader(10_000)

    def insert(self, table, **row):
        marks = ", ".join("?" * len(row))
        sql = f"insert into usage.{table} ({', '.join(row)}) values ({marks})"
        self.db.execute(sql, list(row.values()))

    def query(self, query_id, start, seconds, warehouse, size="X-Small", queued=0, **columns):
        self.insert(
            "query_history",
            query_id=query_id,
            start_time=start,
            end_time=start + timedelta(seconds=queued + seconds),
            total_elapsed_time=1000 * (queued + seconds),
            execution_time=1000 * seconds,
            queued_overload_time=1000 * queued,
            warehouse_name=warehouse,
            warehouse_size=size,
            **columns,
        )

    def meter(self, warehouse, hour, credits):
        self.insert(
            "warehouse_metering_history",
            warehouse_name=warehouse,
            start_time=hour,
            credits_used_compute=credits,
        )

    def job(self, job_id, billed=None, label=None, start=None, app=None, **columns):
        start = start or at("10:00:05")
        labels = {"dbt_invocation_id": label, "app": app}
        self.insert(
            "jobs",
            job_id=job_id,
            creation_time=start,
            start_time=start,
            end_time=start + timedelta(seconds=5),
            total_bytes_billed=billed,
            labels=[{"key": key, "value": value} for key, value in labels.items() if value],
            **columns,
        )
