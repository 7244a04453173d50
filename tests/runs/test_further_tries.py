"""Transient errors and time limits, with real dbt. Those on Postgres share a project."""

import re

import psutil
import pytest

from dbt_obs_dagster.archive.index import add_to_index, stored_index
from dbt_obs_dagster.dbt_io.command import Command
from dbt_obs_dagster.dbt_io.manifests.manifest import decode_graph
from dbt_obs_dagster.runs.attempts.attempt import Attempt, CallingRun, Plan
from dbt_obs_dagster.runs.rules.repeating import BuildConfig, repeated_hook, repeated_write
from tests.support.browser import open_browser, rows_of, visiting, write_report
from tests.support.dagster_ui import dagster_ui
from tests.support.troubled_shop import Shop, deadlock, hang, lose_connection
from tests.support.warehouses import KINDS
from tests.support.workspace import wait_for

pytestmark = pytest.mark.e2e

APPEND = {"materialized": "incremental"}
MODELS = {
    "one": ("select 1 as id", {"pre_hook": deadlock(1, 2)}),
    "other": ("select 1 as id", {"pre_hook": deadlock(2, 1)}),
    "joined": ("select id from {{ ref('one') }} join {{ ref('other') }} using (id)", {}),
    "cut_before": ("select 1 as id", APPEND | {"post_hook": lose_connection("before")}),
    "cut_after": (
        "select 1 as id",
        APPEND | {"post_hook": {"sql": lose_connection("after"), "transaction": False}},
    ),
    "slow": (hang("hang"), {}),
    "below_slow": ("select * from {{ ref('slow') }}", {"tags": ["hourly", "growth"]}),
}


@pytest.fixture(scope="module")
def shop(workspace_on):
    shop = Shop(workspace_on("postgres"), MODELS, ["before", "after", "hang", "in_test"])
    shop.workspace.write(
        "tests/cut_test.sql",
        "select * from {{ ref('cut_before') }} where case when nextval('public.in_test') < 0 "
        "then pg_terminate_backend(pg_backend_pid()) else false end",
    )
    return shop


def run(shop, **settings):
    shop.configure(**settings)
    return shop.cli("run", "hourly")


def test_a_deadlock_and_lost_connections_end_green_with_no_alert(shop):
    for switch, times in (("deadlock", 2), ("before", 1), ("in_test", 1)):
        shop.arm(switch, times)

    outcome = run(shop)

    assert outcome.code == 0, outcome.err
    assert shop.new_alerts() == {}
    assert {name: shop.rows(name) for name in MODELS} == dict.fromkeys(MODELS, 1)
    first, second, third = tries = shop.last_run()
    assert [(a["try_number"], a["status"]) for a in tries] == [
        (1, "failed"),
        (2, "failed"),
        (3, "success"),
    ]
    [victim] = [name for name in ("one", "other") if shop.results(first)[name] == "error"]
    assert shop.results(second).keys() == {victim, "joined", "cut_before", "cut_test"}
    assert shop.results(third) == {"cut_test": "pass"}
    assert shop.query(
        "select first_attempt_id, try_number from fct_invocations where not has_next_try"
    ) == [(first["attempt_id"], 3)]
    assert set(
        shop.query("select name, transient_error from fct_node_executions where is_retried")
    ) == {
        (victim, "a deadlock"),
        ("cut_before", "a lost connection"),
        ("cut_test", "a lost connection"),
    }
    assert shop.query("select count(distinct attempt_id) from fct_node_costs") == [(3,)]
    assert shop.cli("status", "--check").code == 0
    assert (
        "needed a retry in 1 run in the last 7 days, after a deadlock"
        in shop.cli("why", victim).out
    )
    assert shop.cli("reliability", "--json").json()["total"]["failing"] == []
    assert [run.is_success for run in shop.workspace.runs("hourly")] == [True]


def test_an_append_that_may_have_committed_is_told_and_a_hung_model_is_stopped(shop, chromium):
    before = {name: shop.rows(name) for name in ("cut_before", "cut_after")}
    for switch in ("before", "after", "hang"):
        shop.arm(switch)

    outcome = run(shop, model_timeout_minutes=0.05)

    assert outcome.code == 1
    assert {name: shop.rows(name) - rows for name, rows in before.items()} == dict.fromkeys(
        before, 1
    )
    assert shop.sessions() == []
    first, second = shop.last_run()
    assert (first["status"], second["status"]) == ("timed_out", "timed_out")
    assert "model.tiny.slow: It was stopped after" in outcome.err
    assert shop.results(first).items() >= {"slow": "timed_out", "joined": "success"}.items()
    assert shop.results(second) == {"cut_before": "success", "cut_test": "pass"}
    alerts = shop.new_alerts()
    assert alerts["finance"].count("[alert]") == 1
    assert "cut_before" not in alerts["finance"]
    assert "because its write may have committed" in alerts["finance"]
    assert "slow timed out" in alerts["finance"]
    assert "at its limit of 3 s (model_timeout_minutes). It usually takes 0." in alerts["finance"]
    assert "blocks 1 growth model" in alerts["growth"]
    assert "whether the node's last write took effect" in shop.cli("why", "cut_after").out
    assert "its ancestor slow timed out" in shop.cli("why", "below_slow").out
    with dagster_ui(shop.workspace) as ui:
        slow, below, retried = map(ui.asset, ("slow", "below_slow", "cut_before"))
    assert (slow.status, below.status, below.why.result) == ("Failed", "Materialized", "Warning")
    assert "it timed out" in slow.why.description
    assert "its ancestor slow timed out" in below.why.description
    assert (retried.metadata["try"], retried.why.result) == (2, "Passed")
    assert "needed a retry in 2 runs" in retried.why.description
    file = write_report(shop.workspace)
    with open_browser(chromium) as browser, visiting(browser) as visit:
        assert "slow timed out at" in visit(file).inner_text(".causes")
        page = visit(file, f"runs/{first['attempt_id']}?nodes-q=timed+out")
        assert [(row["Node"], row["Status"]) for row in rows_of(page, "nodes")] == [
            ("slow", "Timed out")
        ]
        page = visit(file, "models?models-q=retries+cut_before")
        page.get_by_role("link", name="cut_before").click()
        page.get_by_text("It needed a retry in 2 runs").wait_for()


def test_a_run_past_its_limit_keeps_what_finished_and_leaves_no_session(shop):
    shop.arm("hang")

    outcome = run(shop, timeout_minutes=0.25)

    assert outcome.code == 1
    assert "reached its limit of 15 s (timeout_minutes), while it waited on slow" in outcome.err
    [attempt] = shop.last_run()
    assert attempt["status"] == "timed_out"
    assert shop.results(attempt).items() >= {"slow": "timed_out", "joined": "success"}.items()
    wait_for(lambda: not shop.sessions(), "the query to end", 10)
    assert "default" not in shop.new_alerts()
    assert shop.cli("retry").code == 0
    assert shop.results(shop.last_run()[0]) == {"slow": "success", "below_slow": "success"}
    assert "recovered" in shop.new_alerts()["finance"]


def test_an_error_that_outlasts_the_tries_is_told_once_and_so_is_the_habit(shop):
    shop.arm("before", 2)

    assert run(shop, retries=1).code == 1

    assert len(shop.last_run()) == 2
    told = shop.new_alerts()["finance"]
    assert told.count("[alert]") == 1
    assert "not tried again after a lost connection, because no try was left" in told
    shop.arm("before")
    assert shop.cli("retry").code == 0
    assert "cut_before needed a retry in 4 runs in the last 7 days" in shop.new_alerts()["finance"]


def test_a_worker_that_is_killed_while_it_waits_leaves_the_failure_told(shop):
    shop.configure(retry_wait_seconds=600)
    shop.arm("before")
    archive, sealed = shop.workspace.archive, len(shop.workspace.archive.sealed_ids())
    worker = shop.workspace.fork("run", "hourly")
    wait_for(lambda: len(archive.sealed_ids()) > sealed, "the first try")
    psutil.Process(worker.pid).kill()
    worker.wait()

    shop.workspace.record()

    assert [attempt["status"] for attempt in shop.last_run()] == ["failed", "killed"]
    alerts = shop.new_alerts()
    assert "hourly was killed" in alerts["default"]
    assert "cut_before failed" in alerts["finance"]
    assert shop.cli("why", "joined", "--json").json()["state"] == "ok"


@pytest.mark.repeat
@pytest.mark.parametrize("kind", KINDS)
def test_of_all_that_dbt_itself_sends_only_an_append_forbids_a_further_try(workspace_on, kind):
    shop = workspace_on(kind)
    shop.make_portable()
    keyed = "materialized='incremental', unique_key='id'"
    shop.write("models/keyed.sql", f"{{{{ config({keyed}) }}}} select 1 as id")
    shop.write("models/appended.sql", "{{ config(materialized='incremental') }} select 1 as id")
    shop.write("seeds/codes.csv", "id\n1\n")
    for number in range(2):
        caller = CallingRun("all", str(number), pytest.fail, pytest.fail)
        plan = Plan(Command("build"), shop.settings.policy, None, frozenset())
        attempt = Attempt(shop.settings, shop.archive, caller, plan)
        list(attempt.run())
        assert attempt.record.status == "success", attempt.record.error_message
        graph = decode_graph(
            shop.archive.manifest(shop.archive.record(attempt.attempt_id).manifest_id)
        )
        refused = {}
        for statement in attempt.record.statements:
            node, sent = graph.node(statement.node_id or ""), [statement.sql]
            config = BuildConfig("merge", has_key=node.name == "keyed")
            if repeated_write(node, config, sent) if node.name else repeated_hook(node, sent, None):
                refused[node.name] = statement.sql
        assert refused.keys() == {"appended"}, refused


def test_a_long_run_is_told_while_it_is_running(shop):
    shop.cli("run", "hourly")
    shop.new_alerts()
    # The usual time needs three whole runs, and this one stands for them.
    entry = stored_index(shop.workspace.archive)[shop.last_run()[0]["attempt_id"]]
    add_to_index(shop.workspace.archive, dict.fromkeys("ab", entry))
    shop.configure(alerts={"long_run_minutes": 0.1})
    shop.arm("hang")
    worker = shop.workspace.fork("run", "hourly")
    told = shop.workspace.root / "to_finance.txt"

    wait_for(lambda: told.exists() and "It waits on" in told.read_text(), "the alert")

    assert worker.poll() is None
    assert re.search(
        r"hourly is still running after .*, and usually takes .*\. It waits on slow",
        shop.new_alerts()["finance"],
    )
    worker.terminate()
    worker.wait()
    assert "hourly has ended: canceled" in shop.new_alerts()["finance"]
    assert shop.sessions() == []


def test_on_duckdb_dbt_is_stopped_for_a_node_and_started_again_for_the_rest(workspace):
    tags = "tags=['hourly', 'finance'], materialized='table'"
    limit = "meta={'dbt_obs': {'model_timeout_minutes': 0.02}}"
    endless = "select max(hash(a.range, b.range)) as id from range(1e6::int) a, range(1e6::int) b"
    workspace.write("models/a_slow.sql", f"{{{{ config({tags}, {limit}) }}}} {endless}")
    workspace.write("models/below.sql", f"{{{{ config({tags}) }}}} from {{{{ ref('a_slow') }}}}")
    workspace.configure(threads=1, retries=0)

    outcome = workspace.cli("run", "all")

    assert outcome.code == 1
    assert workspace.query("select status from fct_invocations") == [("timed_out",)] * 2
    statuses = workspace.statuses("resource_type = 'model'")
    assert statuses.pop("below", "skipped") == "skipped"
    assert statuses == {"a_slow": "timed_out"} | dict.fromkeys(
        ("first", "second", "third"), "success"
    )
    assert outcome.out.count("[alert]") == 1
    assert "No earlier build says how long it usually takes" in outcome.out


def test_a_failure_keeps_its_sql_and_rows_when_dbt_is_stopped_for_another_node(workspace):
    limit = "materialized='table', meta={'dbt_obs': {'model_timeout_minutes': 0.03}}"
    endless = "select max(hash(a.range, b.range)) as id from range(1e6::int) a, range(1e6::int) b"
    workspace.write(
        "models/slow.sql", f"{{{{ config({limit}) }}}} {endless} -- {{{{ ref('third') }}}}"
    )
    workspace.write("models/other.sql", "select null::int as id")
    tested = "models: [{name: other, columns: [{name: id, data_tests: [not_null]}]}]"
    workspace.write("models/other.yml", tested)
    workspace.configure(threads=1, retries=0, failing_rows={"keep": True})

    assert workspace.cli("run", "all").code == 1

    [attempt] = workspace.cli("runs", "--json").json()
    assert attempt["error"].endswith("(and 1 more failed)")
    assert "where id is null" in workspace.cli("show", "not_null_other_id").out
    assert "range(1e6::int)" in workspace.cli("show", "slow").out
    assert workspace.query("select row_json from fct_failing_rows") == [('{"id": null}',)]
