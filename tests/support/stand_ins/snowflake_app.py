"""fakesnow's server, with what dbt needs for a second build, a query history and denials.

Usage: snowflake_app.py PORT FOLDER. It logs each statement to FOLDER/DATABASE.log and each sign-in
to FOLDER/DATABASE.sign_ins, and denies the statements that match the pattern in
FOLDER/DATABASE.deny. The first statement that matches the pattern in FOLDER/DATABASE.expire finds
that its session has expired. FOLDER/DATABASE.facts has the parameters and policies to report. It
takes one statement in each request, and no script. FOLDER/DATABASE.queries has the user's queries
that are to be listed as recent or running.
"""

import asyncio
import gzip
import importlib
import json
import re
import sys
import time
import uuid
from collections import defaultdict
from contextlib import nullcontext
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
# The parameters that each session signed in with, and the sessions that have a transaction open.
SESSIONS, IN_TRANSACTION = {}, set()
EXPIRED = set()
# A session of fakesnow's is one connection to DuckDB, which takes one statement at a time.
TURNS = defaultdict(asyncio.Lock)
# fakesnow's merges share one row of its catalog, so two at once would clash.
MERGING = asyncio.Lock()
USAGE = """
create or replace table snowflake.account_usage.query_history as select
    QUERY_ID, QUERY_TEXT, START_TIME, END_TIME, EXECUTION_TIME,
    EXECUTION_TIME as TOTAL_ELAPSED_TIME, EXECUTION_STATUS, 'UNKNOWN' as QUERY_TYPE,
    QUERY_TAG, SESSION_ID, 'STANDARD' as WAREHOUSE_TYPE,
    'FAKE' as USER_NAME, 'TRANSFORMING' as WAREHOUSE_NAME, 'X-Small' as WAREHOUSE_SIZE,
    1 as CLUSTER_NUMBER, 0 as QUEUED_PROVISIONING_TIME, 0 as QUEUED_REPAIR_TIME,
    0 as QUEUED_OVERLOAD_TIME, 0 as BYTES_SCANNED, 0 as BYTES_SPILLED_TO_LOCAL_STORAGE,
    0 as BYTES_SPILLED_TO_REMOTE_STORAGE, 0 as BYTES_SENT_OVER_THE_NETWORK,
    0 as PARTITIONS_SCANNED, 0 as PARTITIONS_TOTAL
from sent;
create table if not exists snowflake.account_usage.warehouse_metering_history (
    WAREHOUSE_NAME text, START_TIME timestamptz, CREDITS_USED_COMPUTE decimal(38, 9))
"""
TABLES = """
create or replace table snowflake.account_usage.tables_now (
    TABLE_SCHEMA text, TABLE_NAME text, TABLE_TYPE text, ROW_COUNT bigint, CREATED timestamptz,
    LAST_ALTERED timestamptz, IS_ICEBERG text, IS_DYNAMIC text, IS_HYBRID text,
    IS_TRANSIENT text, CLUSTERING_KEY text, COMMENT text)
"""
WRITE = re.compile(
    r"(?i)\b(?:(?:create|alter|truncate)\b[\w\s]*?\b(?:table|view)(?: if not exists)?"
    r'|(?:insert|merge|copy|then)\s+into|update|delete\s+from)\s+([\w."]+)'
)
ALTERED = {}
FUNCTION = re.compile(
    r"table\(information_schema.query_history\(\s*end_time_range_start => (.*?), "
    r"end_time_range_end => (.*?),\s*result_limit => (\d+)\)\)"
)
AS_A_VIEW = (
    r"(select * from snowflake.account_usage.query_history "
    r"where end_time between \1 and \2 limit \3)"
)


def fill_account_usage(database):
    db = server.shared_fs.connect("SNOWFLAKE", "ACCOUNT_USAGE")._duck_conn
    db.register("sent", pa.Table.from_pylist(HISTORY[database]))
    db.execute(USAGE)


def note_write(sql):
    for written in WRITE.finditer(sql):
        ALTERED[written[1].replace('"', "").rpartition(".")[2].upper()] = datetime.now(UTC)


def with_true_tables(sql, database):
    """fakesnow's list of tables lacks views, counts deleted rows, and never moves LAST_ALTERED."""
    db = server.shared_fs.connect("SNOWFLAKE", "ACCOUNT_USAGE")._duck_conn
    db.execute(TABLES)
    listed = "select table_schema, table_name, table_type from information_schema.tables"
    where = "where lower(table_catalog) = ? and table_schema not ilike '%information_schema'"
    for schema, name, kind in db.execute(f"{listed} {where}", [database]).fetchall():
        rows = (
            "null" if kind == "VIEW" else f'(select count(*) from {database}."{schema}"."{name}")'
        )
        at = ALTERED.get(name.upper(), datetime.fromtimestamp(0, UTC))
        values = f"?, ?, ?, {rows}, ?, ?, 'NO', 'NO', 'NO', 'YES', null, null"
        db.execute(
            f"insert into snowflake.account_usage.tables_now values ({values})",
            [schema, name, kind, at, at],
        )
    return re.sub(r"\S+information_schema.tables", "snowflake.account_usage.tables_now", sql)


def with_governance(sql, database):
    """fakesnow has no parameters, list of functions, time of a commit, streams or policies."""
    file = FOLDER / f"{database}.facts"
    facts = json.loads(file.read_text()) if file.exists() else {}

    def named(kind):
        return [name for name in facts.get(kind, ()) if f'"{name.upper()}"' in sql]

    if sql == "show parameters in user":
        given = {"TIMEZONE": "America/Los_Angeles"} | facts.get("parameters", {})
        return " union all ".join(
            f"select '{key}' as k, '{value}' as v" for key, value in given.items()
        )
    if sql == "show user functions in account":
        return f"select 0 as created_on, 'SAFE_DIVIDE' as name where {'functions' in facts}"
    if sql == "show streams in account":
        name = f"{database}.analytics.{facts.get('stream')}".upper()
        return f"""select '{name}' as "table_name" where {"stream" in facts}"""
    if sql.startswith("explain select hash(*)"):
        step = "'DynamicSecureView' as operation, 'T (+ RowAccessPolicy)' as objects"
        return f"select {step}" if named("row access") else "select 'TableScan' as operation"
    if sql.startswith("describe table") and named("masking"):
        return """select 'ID' as "name", 'HIDDEN' as "policy name" """
    return re.sub(r"system\$last_change_commit_time\('.*?'\)", str(facts.get("commit", 0)), sql)


def with_listed_queries(sql, database):
    """No query of fakesnow's is ever running while another is answered."""
    file = FOLDER / f"{database}.queries"
    rows = [("", 0, "", "", 0), *(json.loads(file.read_text()) if file.exists() else ())]
    listed = " union all ".join(
        f"select '{name}' as query_id, {session} as session_id, '{status}' as execution_status, "
        f"'{text}' as query_text, dateadd(second, -{age}, current_timestamp()) as start_time"
        for name, session, status, text, age in rows
    )
    sql = re.sub(r"table\(information_schema.query_history_by_user\(.*?\)\)", f"({listed})", sql)
    return re.sub(r"system\$cancel_query\(.*?\)", "'query terminated'", sql)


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


def single_inserts(sql):
    """fakesnow has no INSERT ALL, so each of its clauses becomes an INSERT."""
    _, *clauses, select, source = sql.splitlines()
    fields = dict(field.split(" as ")[::-1] for field in select.removeprefix("select ").split(", "))
    for clause in clauses:
        part, into, names = re.fullmatch(
            r"when part = (\d+) then (.*) values \((.*)\)", clause
        ).groups()
        values = ", ".join(fields[name] for name in names.split(", "))
        yield f"insert {into} select {values} {source} where {fields['part']} = {part}"


def refusal(code, message):
    return {"success": False, "code": code, "message": message, "data": {"errorCode": code}}


async def run(request, body):
    async def receive():
        return {"type": "http.request", "body": json.dumps(body).encode()}

    headers = [pair for pair in request.scope["headers"] if pair[0] != b"content-encoding"]
    response = await server.query_request(Request(request.scope | {"headers": headers}, receive))
    answer = json.loads(response.body)
    if column := re.search(r'Referenced column "(.*?)" not found', answer.get("message") or ""):
        answer = refusal("000904", f"SQL compilation error:\ninvalid identifier '{column[1]}'")
        return answer | {"data": answer["data"] | {"sqlState": "42000"}}
    # The connector would retry a 500 for minutes.
    return refusal("000603", answer["message"]) if response.status_code == 500 else answer


async def body_of(request):
    raw = await request.body()
    return json.loads(gzip.decompress(raw) if request.headers.get("Content-Encoding") else raw)


async def run_as_snowflake(request, body):
    sql, token = body["sqlText"], server.to_token(request)
    if is_merge := re.search(r"(?i)\bmerge into\b", sql):
        await run(request, {"sqlText": "commit"})
    if sql in ("commit", "rollback"):
        IN_TRANSACTION.discard(token)
    is_change = re.match(r"(insert|update|delete|copy) ", sql)
    if is_change and SESSIONS[token].get("AUTOCOMMIT") is False and token not in IN_TRANSACTION:
        IN_TRANSACTION.add(token)
        await run(request, {"sqlText": "begin"})
    if re.fullmatch(r"alter table \S+ (cluster by .*|suspend recluster)", sql):
        sql = "select 'Statement executed successfully.' as status"
    parts = single_inserts(sql) if sql.startswith("insert all") else [runnable(sql)]
    # fakesnow's clone never replaces a table.
    if cloned := re.match(r"create or replace (?:transient )?table (\S+) (clone \S+)", sql):
        parts = [f"drop table if exists {cloned[1]}", f"create table {cloned[1]} {cloned[2]}"]
    for part in parts:
        async with MERGING if is_merge else nullcontext():
            answer = await run(request, body | {"sqlText": part})
        if not answer["success"]:
            break
    return answer


async def login_request(request):
    data = (await body_of(request))["data"]
    (FOLDER / "login.json").write_text(json.dumps(data))
    database = request.query_params.get("databaseName", "").lower()
    with (FOLDER / f"{database}.sign_ins").open("a") as log:
        print(time.time(), file=log)
    response = await server.login_request(request)
    token = json.loads(response.body)["data"]["token"]
    SESSIONS[token] = data["SESSION_PARAMETERS"]
    # fakesnow would begin a transaction at a SELECT too, which then hides later changes.
    server.to_conn(token)._autocommit = True
    return response


async def has_expired(request, sql, file):
    token = server.to_token(request)
    if file.exists() and re.search(file.read_text(), sql):
        file.unlink()
        EXPIRED.add(token)
        await run(request, {"sqlText": "rollback"})
    return token in EXPIRED


async def query_request(request):
    async with TURNS[server.to_token(request)]:
        return await answer_to(request)


async def answer_to(request):
    body = await body_of(request)
    sql, database = body["sqlText"], server.to_conn(server.to_token(request)).database.lower()
    with (FOLDER / f"{database}.log").open("a") as log:
        print(json.dumps(sql), file=log)
    if await has_expired(request, sql, FOLDER / f"{database}.expire"):
        message = "Authentication token has expired.  The user must authenticate again."
        return JSONResponse(refusal("390114", message) | {"data": None})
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
    readable = FUNCTION.sub(AS_A_VIEW, sql)
    if "snowflake.account_usage." in readable:
        fill_account_usage(database)
    note_write(sql)
    if re.search(r"t\.last_altered|is_transient|clustering_key", sql):
        readable = with_true_tables(sql, database)
    readable = with_listed_queries(with_governance(readable, database), database)
    answer = await run_as_snowflake(request, body | {"sqlText": readable})
    token = server.to_token(request)
    HISTORY[database].append(
        {
            "QUERY_ID": answer["data"].get("queryId") or str(uuid.uuid4()),
            "QUERY_TEXT": sql,
            "QUERY_TAG": SESSIONS[token].get("QUERY_TAG", ""),
            "SESSION_ID": list(SESSIONS).index(token),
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
