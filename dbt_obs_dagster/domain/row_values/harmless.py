"""The errors, and the parts of errors, that are known never to hold a row's value."""

import re

# The line with which dbt starts an error. What belongs to that error is indented below it.
HEADER = re.compile(
    r"\s*(?:\S+: |Exception on worker thread\. )?"
    r"(?P<kind>Database|Runtime|Compilation|Parsing|Dependency) Error"
    r"(?: in (?:[\w-]+ ){1,2}\S+ \(.*\)| in [\w -]+)?\s*"
)

_CODES = r"\d{6} \(\w{5}\): (?:[0-9a-f-]{36}: )?"

# These errors arise before a row is read, or have nothing to do with one.
_DUCKDB = r"(?:Binder|Catalog|Parser|Dependency|Permission|Connection|IO|HTTP|Out of Memory) Error:"
_POSTGRES = (
    r"(?:column|function|operator)\b.*"
    r"(?:does not exist|already exists|is ambiguous|must appear in|but expression is of type)"
    r"|syntax error at|permission denied|must be owner|canceling statement|deadlock detected"
    r"|connection to server|could not connect|could not translate host|server closed the connection"
    r"|terminating connection|cannot drop|missing FROM-clause|cross-database references"
)
_SNOWFLAKE = (
    r"SQL (?:compilation error|access control error|execution canceled)|Failed to connect"
    r"|No active warehouse|Warehouse '[^']+' cannot be resumed|Statement reached its statement"
)
_BIGQUERY = (
    r"Syntax error:|Unrecognized name:|Not found:|Access Denied:|No matching signature for"
    r"|Function not found:|Name \w+ not found inside|Quota exceeded|Exceeded rate limits"
    r"|Resources exceeded|Query exceeded limit|Operation did not complete within"
    r"|Cannot query over table|Column name \w+ is ambiguous|SELECT list expression references"
)
_DBT = (
    r"This model has an enforced contract|The source and target schemas on this incremental"
    r"|'\w+' is undefined|Required var |Env var required|macro '\w+' takes |Snapshot target "
    r"|Could not compute freshness|dbt could not find an? |Invalid incremental strategy"
    r"|The incremental strategy "
    r"|\w+ '[\w.-]+' \(.*\) depends on a "
)
WHOLE_ERROR = re.compile(
    rf"\s*(?:{_CODES}|\d{{3}} |Query error: )?"
    rf"(?:{_DUCKDB}|{_POSTGRES}|{_SNOWFLAKE}|{_BIGQUERY}|{_DBT})"
)

# What an audit says itself, in place of dbt or through it.
_OURS = (
    r"(?:dbt-obs: |It cannot be audited, |Its tests had passed\. |It was published, but ).*"
    r"|(?:CONTEXT: +)?PL/pgSQL function pg_temp\w*\.dbt_obs_\w+\([\w,\[\]]*\) line \d+ at [\w ]+"
)

WHOLE_LINE = re.compile(
    rf"\s*(?:{_OURS}|"
    r"> (?:in|called by) .*\(.*\)|Unhandled error while executing \S*"
    r"|File \"[^\"]+\", line \d+(?:, in \S+)?|PARTIAL SUCCESS \(\d+/\d+\)"
    r"|\d+ of \d+ (?:WARN|FAIL|ERROR)\b.*\[.* in [\d.]+s\]|compiled (?:SQL|[cC]ode) at \S+"
    r"|\S*on-run-(?:start|end)\S* failed(?:, error:)?|\(and \d+ more failed\)|.*\bhttps://console\.cloud\.google\.com/bigquery\?\S+)\s*"
)

# The lines in which dbt tells how a run is going.
PROGRESS = re.compile(
    r"\d+ of \d+ (?:START|OK|PASS|WARN|FAIL|ERROR|SKIP|NO-OP) .* \.* ?\[[\w ,.()/-]*\]"
    r"|Running with dbt=\S+|Registered adapter: \S+|Found (?:\d+ [a-z ]+,? ?)+"
    r"|Concurrency: \d+ threads \(target='[^']*'\)|Done\.(?: [A-Z-]+=\d+)+"
    r"|Finished running (?:\d+ [a-z ]+,? ?)+ ?[\d.]+ seconds \([\d.]+s\)\."
    r"|Completed (?:successfully|with (?:(?:and )?\d+ [a-z ]+,? ?)+:)"
    r"|\s*(?:Failure|Warning) in [\w ]+ \(\S+\)|\s*Got \d+ results?, configured to \w+ if .{1,20}"
)

# Codes, places in the SQL or in a file, classes of error, and types.
PART = (
    rf"^\s*{_CODES}|\bat \[\d+:\d+\]|\b(?i:line|position|pos|byte):? \d{{1,5}}(?![-.@/]?\w)"
    r"|\b(?:[a-z_]+\.)*[A-Z][A-Za-z]*(?:Error|Exception)\b"
    r"|\b(?i:u?(?:tiny|small|big|huge)?int|float|utf-?)(?:8|16|32|64|128)?(?![\w@.-]*\w)"
    r"|\b(?i:decimal|numeric|number|varchar|varying|character|char)\(\d{1,8}(?:, ?\d{1,2})?\)"
    r"|'(?:str|int|float|bool|dict object|None(?:Type)?)'"
    r"|'(?:VARCHAR|INTEGER|BIGINT|DOUBLE|DATE|TIMESTAMP)'"
    r"|\bprecision \d{1,2}, scale \d{1,2}\b|\bYYYY-MM-DD[-A-Z :.±|\[\]]*"
)

# What follows one of these is the name of something in the warehouse.
BEFORE_A_NAME = re.compile(
    r'\b(?:(?:column|relation|constraint|table|view|index|function|sequence) "'
    r"|(?:source column|failed on column|operation to table|constraint failed:) )$"
)
