"""fakesnow's server, with what dbt needs for a second build, a query history and denials.

Usage: snowflake_app.py PORT FOLDER. It logs each statement to FOLDER/DATABASE.log, and denies those
that match the pattern in FOLDER/DATABASE.deny.
"""

import gzip
import importlib
import json
import re
import sys
import time
import uuid
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import uvicorn
from fakesnow import transforms
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

# The package has a function of the same name.
server = importlib.import_module("fakesnow.server")
PORT, FOLDER = int(sys.argv[1]), Path(sys.argv[2])
HISTORY = defaultdict(list)
USAGE = """
create or replace table snowflake.account_usage.query_history as select
    QUERY_ID, QUERY_TEXT, START_TIME, END_TIME, EXECUTION_TIME,
    EXECUTION_TIME as TOTAL_ELAPSED_TIME, EXECUTION_STATUS, 'UNKNOWN' as QUERY_TYPE,
    'FAKE' as USER_NAME, 'TRANSFORMING' as WAREHOUSE_NAME, 'X-Small' as WAREHOUSE_SIZE,
    1 as CLUSTER_NUMBER, 0 as QUEUED_PROVISIONING_TIME, 0 as QUEUED_REPAIR_TIME,
    0 as QUEUED_OVERLOAD_TIME, 0 as BYTES_SCANNED, 0 as BYTES_SPILLED_TO_LOCAL_STORAGE,
    0 as BYTES_SPILLED_TO_REMOTE_STORAGE, 0 as BYTES_SENT_OVER_THE_NETWORK,
    0 as PARTITIONS_SCANNED, 0 as PARTITIONS_TOTAL
from sent;
create table if not exists snowflake.account_usage.warehouse_metering_history (
    WAREHOUSE_NAME text, START_TIME timestamptz, CREDITS_USED_COMPUTE decimal(38, 9))
"""


def fill_account_usage(database):
    db = server.shared_fs.connect("SNOWFLAKE", "ACCOUNT_USAGE")._duck_conn
    db.register("sent", pa.Table.from_pylist(HISTORY[database]))
    db.execute(USAGE)


def to_snowflake_arrow(table, rowtype, convert=server.to_sf):
    """fakesnow sends a NULL time as 1970."""
    sent = convert(table, rowtype)
    for n, field in enumerate(table.schema):
        if pa.types.is_timestamp(field.type):
            sent = sent.set_column(n, sent.field(n), pc.if_else(table[n].is_null(), None, sent[n]))
    return sent


def from_binding(binding, convert=server.from_binding):
    if binding["value"] is not None and binding["type"] == "REAL":
        return float(binding["value"])
    value = None if binding["value"] is None else convert(binding)
    return value.replace(tzinfo=None) if binding["type"] == "TIMESTAMP_NTZ" else value


def runnable(sql):
    sql = re.sub(r"(?i)\bor replace\s+temporary\s+(view|table)", r"or replace \1", sql)
    if inserted := re.search(r"(?is)^(.*\bmerge into\b.*\bvalues\s*\()([^()]*)(\).*)$", sql):
        names = (name.strip() for name in inserted[2].split(","))
        qualified = (name if "." in name else f"DBT_INTERNAL_SOURCE.{name}" for name in names)
        sql = inserted[1] + ", ".join(qualified) + inserted[3]
    return sql


def refusal(code, message):
    return {"success": False, "code": code, "message": message, "data": {"errorCode": code}}


async def run(request, body):
    async def receive():
        return {"type": "http.request", "body": json.dumps(body).encode()}

    headers = [pair for pair in request.scope["headers"] if pair[0] != b"content-encoding"]
    response = await server.query_request(Request(request.scope | {"headers": headers}, receive))
    answer = json.loads(response.body)
    # The connector would retry a 500 for minutes.
    return refusal("000603", answer["message"]) if response.status_code == 500 else answer


async def body_of(request):
    raw = await request.body()
    return json.loads(gzip.decompress(raw) if request.headers.get("Content-Encoding") else raw)


async def login_request(request):
    (FOLDER / "login.json").write_text(json.dumps((await body_of(request))["data"]))
    return await server.login_request(request)


async def query_request(request):
    body = await body_of(request)
    sql, database = body["sqlText"], server.to_conn(server.to_token(request)).database.lower()
    with (FOLDER / f"{database}.log").open("a") as log:
        print(json.dumps(sql), file=log)
    denied, started = FOLDER / f"{database}.deny", time.time()
    if denied.exists() and re.search(denied.read_text(), sql, re.IGNORECASE):
        if "account_usage" in sql:
            return JSONResponse(refusal("002003", "Object does not exist or not authorized."))
        return JSONResponse(refusal("003001", "Insufficient privileges to operate on schema."))
    if names := re.search(r'show terse objects in schema "(.*)"\."(.*)"', sql):
        # fakesnow lists nothing for a schema that is not there, where Snowflake fails.
        found = "from duckdb_schemas() where database_name = ? and schema_name = ?"
        if not server.shared_fs.duck_conn.cursor().execute(found, names.groups()).fetchall():
            return JSONResponse(refusal("002043", "Object does not exist."))
    if "snowflake.account_usage." in sql:
        fill_account_usage(database)
    if re.search(r"(?i)\bmerge into\b", sql):
        await run(request, {"sqlText": "commit"})
    answer = await run(request, body | {"sqlText": runnable(sql)})
    HISTORY[database].append(
        {
            "QUERY_ID": answer["data"].get("queryId") or str(uuid.uuid4()),
            "QUERY_TEXT": sql,
            "START_TIME": datetime.fromtimestamp(started, UTC),
            "END_TIME": datetime.now(UTC),
            "EXECUTION_TIME": int(1000 * (time.time() - started)),
            "EXECUTION_STATUS": "SUCCESS" if answer["success"] else "FAIL",
        }
    )
    return JSONResponse(answer)


server.to_sf, server.from_binding = to_snowflake_arrow, from_binding
# It would make a float of every sum of integers.
transforms.numeric_agg_implicit_cast = lambda expression: expression
server.app.router.routes[:0] = [
    Route("/session/v1/login-request", login_request, methods=["POST"]),
    Route("/queries/v1/query-request", query_request, methods=["POST"]),
]
uvicorn.run(server.app, host="127.0.0.1", port=PORT, log_level="warning")
