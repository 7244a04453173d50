"""Which errors are transient, what may be repeated, and what a further try builds."""

from datetime import UTC, datetime

import pytest
from msgspec import structs

from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.records import (
    Ending,
    Envelope,
    FreshnessResult,
    NodeResult,
    Policy,
    Record,
    Statement,
    WholeStatement,
)
from dbt_obs_dagster.runs.rules.limits import Limits, long_after_s, mistakes_in_meta, usual_run_s
from dbt_obs_dagster.runs.rules.repeating import (
    BuildConfig,
    Sent,
    may_have_committed,
    repeated_hook,
    repeated_write,
)
from dbt_obs_dagster.runs.rules.tries import Tried, decide, transient_error
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.warehouses.adapters import adapter_for

NOW = datetime(2026, 1, 1, tzinfo=UTC)
CONNECTING = 'connection to server at "db" (10.0.0.1), port 5432 failed: '
QUERY = "01b43b22-0509-2fce-0003-29019743c13b"
DEADLOCK, LOST = "deadlock detected", "server closed the connection unexpectedly"
ERRORS = {
    "postgres": {
        f"{DEADLOCK}\n  DETAIL:  Process 1 waits": "a deadlock",
        "could not serialize access due to concurrent update": "a conflict",
        "canceling statement due to lock timeout": "a conflict",
        LOST: "a lost connection",
        "terminating connection due to administrator command": "a lost connection",
        "SSL SYSCALL error: EOF detected": "a lost connection",
        f"{CONNECTING}Connection refused": "a refused connection",
        f"{CONNECTING}FATAL:  the database system is starting up": "a refused connection",
        f'{CONNECTING}FATAL:  password authentication failed for user "u"': None,
        'could not translate host name "typo" to address: Name or service not known': None,
        "canceling statement due to statement timeout": None,
        "canceling statement due to user request": None,
        f'invalid input syntax for type integer: "{DEADLOCK}"': None,
        f'invalid input syntax for type integer: "x\n{DEADLOCK}"': None,
    },
    "snowflake": {
        f"000603 (XX000): {QUERY}: SQL execution internal error:\nProcessing": "an internal",
        f"000625 (57014): Statement '{QUERY}' has locked table 'T' in transaction 1": "a conflict",
        "290503: HTTP 503: Service Unavailable": "an unavailable",
        "290429: 290429: HTTP 429: Too Many Requests": "a rate limit",
        "250003: Failed to execute request: Read timed out.": "a lost connection",
        "250001: Could not connect to Snowflake backend after 2 attempt(s).": "a lost connection",
        "250001 (08001): Failed to connect to DB: a:443. Incorrect username or password": None,
        "250003: Failed to execute request: certificate verify failed": None,
        "000630 (57014): Statement reached its statement or warehouse timeout of 300": None,
        "000604 (57014): SQL execution canceled": None,
        "002003 (42S02): SQL compilation error:\nObject 'T' does not exist": None,
    },
    "bigquery": {
        "Exceeded rate limits: too many table update operations for this table.": "a rate limit",
        "Job exceeded rate limits: Your table exceeded quota for table update": "a rate limit",
        "Could not serialize access to table p:d.t due to concurrent update": "a conflict",
        "Query error: Transaction is aborted due to concurrent update against": "a conflict",
        "The job encountered an error during execution. Retrying the job may": "an internal",
        "500 An internal error occurred and the request could not be completed.": "an internal",
        "Timeout of 60.0s exceeded, last exception: 503 GET https://b: down": "an unavailable",
        "('Connection aborted.', RemoteDisconnected('Remote end closed'))": "a lost connection",
        "Quota exceeded: Your project exceeded quota for free query bytes scanned": None,
        "Operation did not complete within the designated timeout of 300 seconds.": None,
        "Job execution was cancelled: User requested cancellation": None,
        "Bad int64 value: Exceeded rate limits": None,
    },
    "duckdb": {
        'IO Error: Could not set lock on file "a.duckdb": Conflicting lock is held in x': "a lock",
        'TransactionContext Error: Catalog write-write conflict on alter with "t"': "a conflict",
        'IO Error: No files found that match the pattern "a.csv"': None,
    },
    "trino": {DEADLOCK: None},
}


@pytest.mark.parametrize("adapter", ERRORS)
@pytest.mark.parametrize(
    "wrapped",
    [
        "Database Error in model m (models/m.sql)\n  {}",
        "Database Error\n  {}",
        "shop-on-run-start-0 failed, error:\n {}",
        "PARTIAL SUCCESS (1/2)\nException on worker thread. Database Error\n  {}",
    ],
    ids=["node", "command", "hook", "batch"],
)
def test_only_the_warehouses_own_words_make_an_error_transient(adapter, wrapped):
    for error, name in ERRORS[adapter].items():
        found = transient_error(wrapped.format(error), adapter_for(adapter).faults)
        assert (found and found.name[: len(name or "?")]) == name, error


def test_what_a_macro_raises_is_not_transient():
    error = "Compilation Error in model m (models/m.sql)\n  deadlock detected"
    assert transient_error(error, adapter_for("postgres").faults) is None


def model(name, *parents, **more):
    more = {"materialized": "table", "schema": "s", "resource_type": "model"} | more
    return Node(node_id=name, name=name, parents=parents, **more)


APPENDS = model("t", materialized="incremental")
INSERT = 'insert into "db"."s"."t" select * from "t__dbt_tmp1"'
KEYED = BuildConfig("merge", has_key=True)


@pytest.mark.parametrize(
    ("sent", "in_transaction", "is_undone", "count"),
    [
        ([INSERT], True, False, 0),
        ([INSERT, "COMMIT"], True, False, 2),
        (["/* hook */ commit;", INSERT], True, False, 2),
        (["select 'commit'", INSERT], True, False, 0),
        ([INSERT, "COMMIT"], True, True, 0),
        ([INSERT], False, False, 1),
        ([INSERT], False, True, 0),
        ([f"{INSERT}; drop table x"], False, True, 1),
    ],
)
def test_what_may_have_committed(sent, in_transaction, is_undone, count):
    statements = [Sent(sql, place < len(sent)) for place, sql in enumerate(sent, 1)]
    found = may_have_committed(statements, in_transaction=in_transaction, last_is_undone=is_undone)
    assert len(found) == count


def vouched(word):
    return structs.replace(APPENDS, meta=f'{{"dbt_obs": {{"idempotent": {word}}}}}')


@pytest.mark.parametrize(
    ("node", "config", "sql", "is_safe"),
    [
        (model("t"), BuildConfig(), "create or replace table s.t as select 1", True),
        (APPENDS, BuildConfig("append"), INSERT, False),
        (APPENDS, BuildConfig("append"), "create or replace table s.t as select 1", False),
        (APPENDS, BuildConfig("append"), "create or replace table *****.t as select 1", False),
        (APPENDS, BuildConfig("append"), "create or replace view s.t__dbt_tmp as select 1", True),
        (APPENDS, BuildConfig("append", has_key=True), INSERT, False),
        (APPENDS, BuildConfig("merge"), INSERT, False),
        (APPENDS, BuildConfig("own_strategy", has_key=True), INSERT, False),
        (APPENDS, BuildConfig("merge", True, has_predicates=True), INSERT, False),
        (APPENDS, BuildConfig("merge", True, hooks=["update {{ this }} set n = 1"]), INSERT, False),
        (APPENDS, KEYED, INSERT, True),
        (APPENDS, BuildConfig("insert_overwrite"), INSERT, True),
        (model("t", materialized="insert_by_period"), KEYED, INSERT, False),
        (model("t", resource_type="snapshot", materialized=""), BuildConfig("check"), INSERT, True),
        (vouched("true"), BuildConfig("append"), INSERT, True),
        (vouched("false"), KEYED, INSERT, False),
        (model("t"), BuildConfig(), "insert into audit.log values (1)", False),
        (model("t"), BuildConfig(), "call load_more()", False),
        (model("t"), BuildConfig(), "grant select on s.t to reader; delete from s.queue", True),
    ],
)
def test_what_may_be_written_again(node, config, sql, is_safe):
    assert (repeated_write(node, config, [sql]) is None) == is_safe


@pytest.mark.parametrize(
    ("sql", "is_safe"),
    [
        ("create table if not exists audit.log (id text); grant usage on schema s to r", True),
        ("insert into audit.log values ('the-invocation')", True),
        ("/* the-invocation */ insert into raw.orders select * from landing", False),
        ("truncate audit.log", False),
    ],
)
def test_which_hooks_may_run_again(sql, is_safe):
    assert (repeated_hook(START, [sql], "the-invocation") is None) == is_safe


@pytest.mark.parametrize(
    ("sql", "writers", "is_safe"),
    [
        ("select log_it('t')", {"log_it"}, False),
        ("select audit.log_it('t')", None, False),
        ("select pg_sleep(1)", {"log_it"}, True),
        ("select count(*) from s.t", None, True),
    ],
)
def test_a_function_may_write(sql, writers, is_safe):
    assert (repeated_write(model("t"), BuildConfig(), [sql], writers) is None) == is_safe
    assert (repeated_hook(START, [sql], None, writers) is None) == is_safe


START = Node(node_id="start", name="shop-on-run-start-0", resource_type="operation")
GRAPH = Graph.of(
    [
        model("a"),
        model("b"),
        model("below_a", "a"),
        model("below_both", "a", "b"),
        APPENDS,
        model("goes_on", continues_on_error=True),
        model("below_goes_on", "goes_on"),
        START,
        Node(node_id="raw", name="raw", resource_type="source", has_freshness=True),
    ]
)
SKIPPED = dict.fromkeys(("below_a", "below_both"), "skipped")


def decided(results, sent=(), flags=(), no_try=None, no_retry=None, **more):
    """A result is a status, or the text of an error. Other models have succeeded."""
    results = dict.fromkeys(GRAPH.assets, "success") | results
    errors = {i: text for i, text in results.items() if text and " " in text}
    planned = tuple(GRAPH.assets)
    record = Record(
        envelope=Envelope(
            attempt_id="first",
            started_at=NOW,
            policy=Policy(),
            command="build",
            planned=planned,
            arguments=flags,
        ),
        ending=Ending(status="failed", finished_at=NOW),
        results=[
            NodeResult(node_id=i, status="error" if i in errors else text, message=errors.get(i))
            for i, text in results.items()
            if text
        ],
        statements=[
            Statement(node_id=i, status="success", started_at=NOW, sql=sql) for i, sql in sent
        ],
    )
    whole = more.pop("whole", [WholeStatement(i, True, sql) for i, sql in sent])
    faults = adapter_for("postgres").faults
    given = {"errors": errors, "sent": whole, "in_transaction": True, **more}
    record, following = decide(
        Tried(record=record, graph=GRAPH, faults=faults, **given), no_try, no_retry
    )
    assert record.has_next_try == (following is not None)
    return following, {r.node_id: r.fault.obstacle for r in record.results if r.fault}


def test_only_what_failed_and_what_that_alone_blocked_runs_again():
    following, _ = decided({"a": DEADLOCK, "b": "division by zero"} | SKIPPED)
    assert (following.nodes, following.causes) == ({"a", "below_a"}, ("a deadlock",))
    assert (following.link.number, following.link.status) == (2, "failed")
    assert following.link.error_message == "In try 1, b: division by zero"


@pytest.mark.parametrize(
    ("results", "more", "obstacle"),
    [
        ({"a": "division by zero"}, {}, None),
        ({"a": "timed_out"}, {}, None),
        ({"a": DEADLOCK}, {"no_try": "it is a full refresh"}, "it is a full refresh"),
        ({"a": DEADLOCK}, {"no_retry": "no try was left"}, "no try was left"),
        ({"a": DEADLOCK, "b": "a typo"}, {"flags": ("--fail-fast",)}, "the run stops"),
        ({"a": DEADLOCK}, {"command_error": "a crash"}, "dbt then failed"),
        ({"a": DEADLOCK}, {"whole": None}, "dbt's log does not show"),
        ({"goes_on": DEADLOCK}, {}, "the nodes below it were built"),
        ({"t": LOST}, {"sent": [("t", INSERT), ("t", "COMMIT")]}, "its write may have"),
        ({"t": LOST}, {"sent": [("t", INSERT)], "in_transaction": False}, "its write may have"),
        ({"a": DEADLOCK}, {"sent": [("start", "insert into x values (1)")]}, "the hook shop-on"),
        ({"a": DEADLOCK}, {"sent": [(None, "insert into x values (1)")]}, "a hook of the project"),
        ({"start": DEADLOCK}, {}, "dbt cannot run it again"),
        (
            {"a": DEADLOCK, "t": "skipped"},
            {"sent": [("t", INSERT), ("t", "COMMIT")], "flags": ("--fail-fast",)},
            "the run stops",
        ),
    ],
)
def test_what_is_never_tried_again(results, more, obstacle):
    following, obstacles = decided(results, **more)
    assert following is None
    assert [found[: len(obstacle)] for found in obstacles.values()] == [obstacle] * bool(obstacle)


def test_a_hook_that_is_vouched_for_keeps_nothing_from_a_try():
    sent = [("start", "insert into x values (1)")]
    assert decided({"a": DEADLOCK}, sent, has_idempotent_hooks=True)[0].nodes == {"a"}


def test_a_connection_that_is_refused_at_the_start_repeats_all_but_what_is_held():
    results = dict.fromkeys(GRAPH.assets) | {"t": "held"}
    error = f"Database Error\n  {CONNECTING}Connection refused"
    assert decided(results, command_error=error)[0].nodes == GRAPH.assets - {"t"}


def test_after_a_stop_for_one_node_the_others_go_on_unless_they_may_have_committed():
    results = {"a": "timed_out", "b": "interrupted", "t": "interrupted"} | dict.fromkeys(SKIPPED)
    sent = [("t", INSERT), ("t", "COMMIT")]
    following, told = decided(results, sent, no_retry="retries is 0", was_stopped_for_a_node=True)
    assert told == {"t": "its write may have committed, and could add the same rows again"}
    assert (following.nodes, following.causes, following.link.status) == ({"b"}, (), "timed_out")


def test_a_freshness_check_is_tried_again_too():
    envelope = Envelope(
        attempt_id="a",
        started_at=NOW,
        policy=Policy(),
        command="source freshness",
        planned=("raw",),
    )
    record = Record(
        envelope=envelope,
        ending=Ending(status="failed", finished_at=NOW),
        freshness=[FreshnessResult(node_id="raw", status="runtime error")],
    )
    faults = adapter_for("postgres").faults
    tried = Tried(record=record, graph=GRAPH, faults=faults, errors={"raw": LOST})
    record, following = decide(tried, None, None)
    assert (following.nodes, record.freshness[0].fault.is_retried) == ({"raw"}, True)


def test_a_schedule_comes_before_the_settings_and_a_models_meta_before_both():
    hourly = {"retries": 0, "model_timeout_minutes": 5}
    settings = Settings(timeout_minutes=90, model_timeout_minutes=20, schedules={"hourly": hourly})
    assert Limits.of(settings, "hourly") == Limits(0, 10, 5400, 300)
    assert Limits.of(settings, "all") == Limits(2, 10, 5400, 1200)
    assert Limits.of(Settings(), "all").of_node(APPENDS) is None
    for given, seconds in (("0.5", 30), ('"2"', 120), ("0", 300), ("true", 300), ('"soon"', 300)):
        node = model("m", meta=f'{{"dbt_obs": {{"model_timeout_minutes": {given}}}}}')
        assert Limits.of(settings, "hourly").of_node(node) == seconds
        assert len(list(mistakes_in_meta(node))) == (seconds == 300)
    assert [Limits(first_wait_s=10).wait_s(used) for used in range(5)] == [10, 30, 90, 270, 300]


@pytest.mark.parametrize(
    "given", [{"retries": -1}, {"retries": True}, {"retries": 99}, {"timeout_minutes": 0}], ids=str
)
def test_a_senseless_limit_is_refused(given):
    with pytest.raises(ValueError, match=next(iter(given))):
        Settings(**given)


def test_a_run_is_long_only_against_runs_that_did_as_much():
    mostly_reused, whole = [(2, 5.0)] * 30, [(100, 500.0), (100, 600.0), (95, 900.0)]
    assert usual_run_s(whole + mostly_reused, 100) == 600
    assert usual_run_s(whole[:2] + mostly_reused, 100) is None
    assert [long_after_s(usual, Settings()) for usual in (60, 600)] == [660, 1800]
