"""local-bigquery's server, made to run offline, with a job history and denials.

Usage: bigquery_app.py PORT FOLDER. It logs each job to FOLDER/PROJECT.log, and denies those that
match the pattern in FOLDER/PROJECT.deny. It runs in an environment of its own.

A script is one job, and so one line of the log. BigQuery has no sessions, so what is logged to
FOLDER/PROJECT.sign_ins is each new client's connection. FOLDER/PROJECT.job has the last job's
configuration. The first job that matches the pattern in FOLDER/PROJECT.throttle is over a rate
limit.
"""

import json
import re
import sys
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import pyarrow as pa
import uvicorn
from local_bigquery import app
from local_bigquery.catalog import tables
from local_bigquery.engine import database
from local_bigquery.errors import BigQueryError
from local_bigquery.jobs import query, runner
from local_bigquery.settings import settings

PORT, FOLDER = int(sys.argv[1]), Path(sys.argv[2])
HISTORY = defaultdict(list)
# What is billed for a query that has a limit. It is the least for one that reads a table.
LEAST_BYTES = 10 * 1024 * 1024
JOBS = """
create schema if not exists "{0}".history;
create or replace table "{0}".history.jobs as select
    job_id, query, statement_type, creation_time, creation_time as start_time, end_time,
    cast(labels as struct(key text, value text)[]) as labels, 'QUERY' as job_type, 'DONE' as state,
    null::text as parent_job_id, null::text as reservation_id, 'dbt@example.com' as user_email,
    null::text as edition,
    null::struct(reason text) as error_result, false as cache_hit, 0 as total_bytes_processed,
    -- The least that BigQuery bills for a query that reads a table.
    10 * 1024 * 1024 as total_bytes_billed, 1 as total_slot_ms
from sent
"""
connect, submit, execute = duckdb.connect, runner.submit, query.execute


class WithoutExtensions:
    """DuckLake and the spatial functions would have to be downloaded. Plain databases will do."""

    def __init__(self, config):
        self._db = connect(config={"autoinstall_known_extensions": False})
        self._db.execute("set global TimeZone = 'UTC'")

    def execute(self, sql, *parameters):
        return None if "ducklake" in sql else self._db.execute(sql, *parameters)

    def __getattr__(self, name):
        return getattr(self._db, name)


def attach(db, project):
    db.execute(f"attach if not exists ':memory:' as {database.quote(project)}")
    database._attached.add(project)


def logged_submit(project, job_id, configuration, upload=None):
    sql = configuration.query.query if configuration.query else "load job"
    with (FOLDER / f"{project}.log").open("a") as log:
        print(json.dumps(sql), file=log)
    (FOLDER / f"{project}.job").write_text(configuration.model_dump_json(exclude_none=True))
    denied = FOLDER / f"{project}.deny"
    if denied.exists() and re.search(denied.read_text(), sql, re.IGNORECASE):
        raise BigQueryError("accessDenied", f"Access Denied: Project {project}.")
    if configuration.query:
        LABELS[job_id] = configuration.labels or {}
    return submit(project, job_id, configuration, upload)


def recorded_execute(cursor, project, job_id, config, **options):
    sql, started = config.query, datetime.now(UTC)
    throttled = FOLDER / f"{project}.throttle"
    if throttled.exists() and re.search(throttled.read_text(), sql):
        throttled.unlink()
        message = "Exceeded rate limits: too many table update operations for this table."
        # This is the reason that BigQuery gives for any statement of a script.
        raise BigQueryError("invalidQuery", message)
    if (limit := config.maximumBytesBilled) and int(limit) < LEAST_BYTES:
        message = (
            f"Query exceeded limit for bytes billed: {limit}. {LEAST_BYTES} or higher required."
        )
        raise BigQueryError("invalidQuery", message)
    if view := re.search(r"(`[\w-]+`\.)?`region-[\w-]+`\.INFORMATION_SCHEMA\.JOBS_BY_\w+", sql):
        with database.cursor() as db:
            db.register("sent", pa.Table.from_pylist(HISTORY[project]))
            db.execute(JOBS.format(project))
        config = config.replace(query=sql.replace(view[0], "history.jobs"))
    # local-bigquery's list of partitions has no times.
    if "INFORMATION_SCHEMA.PARTITIONS" in sql:
        config = config.replace(query=sql.replace("last_modified_time", "total_rows"))
    statistics, children, destination = execute(cursor, project, job_id, config, **options)
    for name in WRITE.findall(sql):
        MODIFIED[name.replace("`", "")] = str(int(1000 * datetime.now(UTC).timestamp()))
    HISTORY[project].append(
        {
            "job_id": job_id,
            "query": sql,
            "statement_type": statistics.statementType,
            "creation_time": started,
            "end_time": datetime.now(UTC),
            "labels": [{"key": k, "value": v} for k, v in LABELS.pop(job_id, {}).items()],
        }
    )
    if statistics.statementType == "SELECT" and limit:
        statistics = statistics.replace(totalBytesBilled=str(LEAST_BYTES))
    # dbt reads the table that a build made from here.
    if statistics.statementType == "CREATE_TABLE_AS_SELECT":
        destination = statistics.ddlTargetTable
    return statistics, children, destination


async def counting_clients(scope, receive, send):
    project = re.search(r"/projects/([^/]+)", scope.get("path", ""))
    if project and (project[1], scope["client"]) not in CLIENTS:
        CLIENTS.add((project[1], scope["client"]))
        with (FOLDER / f"{project[1]}.sign_ins").open("a") as log:
            print(datetime.now(UTC).timestamp(), file=log)
    await app(scope, receive, send)


def true_table(project, dataset, name, load=tables.load):
    """local-bigquery counts deleted rows, and its time of change ignores DML."""
    table = load(project, dataset, name)
    if modified := MODIFIED.get(f"{project}.{dataset}.{name}"):
        [(rows,)] = database.fetch(f"select count(*) from {tables.name(project, dataset, name)}")
        modified = max(modified, table.lastModifiedTime)
        return table.replace(lastModifiedTime=modified, numRows=str(rows))
    return table


WRITE = re.compile(r"(?i)\b(?:insert into|merge into|update|delete from|truncate table)\s+(\S+)")
LABELS, MODIFIED, tables.load = {}, {}, true_table
CLIENTS = set()
settings.data_dir = FOLDER / "data"
duckdb.connect, database._attach = WithoutExtensions, attach
database.FUNCTIONS = [path for path in database.FUNCTIONS if path.stem != "geography"]
database.connection()
duckdb.connect, runner.submit, query.execute = connect, logged_submit, recorded_execute
# A client keeps its connection, so that it is counted once.
uvicorn.run(
    counting_clients, host="127.0.0.1", port=PORT, log_level="warning", timeout_keep_alive=3600
)
