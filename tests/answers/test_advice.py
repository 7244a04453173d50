"""Advice, bottlenecks and flaky tests in the real marts, and the alerts that follow from them."""

from datetime import UTC, datetime, timedelta

import pytest

from dbt_obs_dagster.alerts.slowness import check_slowness
from dbt_obs_dagster.alerts.sweep import sweep
from dbt_obs_dagster.domain.records import FurtherTry, NodeResult, ReuseDecision
from dbt_obs_dagster.store.durations import last_durations
from dbt_obs_dagster.store.store import open_store
from tests.support.artifacts import entry
from tests.support.history import History
from tests.support.timeline import HOURLY, ORDERS, SHOP, STG, TEST, VISITS, Timeline, changed

GIB = 2**30


@pytest.fixture
def shop(workspace):
    return Timeline(workspace)


def builds(shop, node_id, durations, ending=0, **options):
    for place, seconds in enumerate(durations):
        ago = ending + 60 * (len(durations) - place)
        shop.run(ago, {node_id: "success"}, seconds={node_id: seconds}, took=seconds, **options)


def advice(shop, history=None):
    shop.load(history)
    rows = shop.workspace.query("select name, advice, evidence from model_advice")
    return {(name, kind): evidence for name, kind, evidence in rows}


def with_checksum(checksum):
    return changed(SHOP, STG, checksum={"name": "sha256", "checksum": checksum})


def test_a_long_table_that_grows_should_be_incremental(shop):
    entries = changed(SHOP, VISITS, config={"materialized": "incremental"})
    growing = [400, 410, 440, 450, 480, 490]
    builds(shop, STG, growing, entries=entries)
    builds(shop, VISITS, growing, entries=entries)
    builds(shop, ORDERS, [400, 401, 400, 590, 402, 400], entries=entries)
    assert advice(shop) == {
        ("stg", "make_incremental"): (
            "It is rebuilt whole, and over 6 builds went from 400.0 s to 480.0 s."
        )
    }
    shop.workspace.configure(advice={"long_build_seconds": 500})
    assert advice(shop) == {}


@pytest.mark.parametrize(("checksum", "words"), [("new", "changed"), ("old", "did not change")])
def test_a_regression_says_whether_the_sql_changed_at_that_point(shop, checksum, words):
    builds(shop, STG, [9, 10, 11, 10], 400, entries=with_checksum("old"))
    builds(shop, STG, [40], 200, entries=with_checksum(checksum))
    builds(shop, STG, [42.25], entries=with_checksum("later"))
    assert advice(shop) == {
        (
            "stg",
            "regression",
        ): "Its last build took 42.3 s, against a median of 10.5 s in 6 builds. "
        f"The last 2 were slow. Its SQL {words} when it slowed."
    }
    [(since,)] = shop.workspace.query("select slow_since from model_advice")
    assert since == shop.now.replace(tzinfo=None) - timedelta(minutes=260, seconds=-40)
    assert "Find what slowed it. Its last build" in shop.workspace.cli("why", "stg").out


def test_failures_full_refreshes_and_old_runs_are_no_part_of_the_usual_time(shop):
    builds(shop, STG, [1] * 9, 60 * 24 * 31)
    builds(shop, STG, [30, 31, 32, 33], 100)
    for minutes in range(90, 80, -1):
        shop.run(minutes, {STG: "error"}, seconds={STG: 0.1})
    builds(shop, STG, [900], full_refresh=True)
    assert advice(shop) == {}
    assert shop.workspace.query("select run_count, median_s from model_durations") == [(4, 31.5)]


def test_advice_from_query_history(shop):
    metrics = {
        "scans": {"partitions_scanned": 950, "partitions_total": 1000},
        "prunes": {"partitions_scanned": 50, "partitions_total": 1000},
        "spills": {
            "bytes_spilled_to_local_storage": 3 * GIB,
            "bytes_spilled_to_remote_storage": GIB,
        },
        "shuffles": {"bytes_sent_over_the_network": 20 * GIB},
        "waits": {"queued": 200},
    }
    ids = {f"model.shop.{name}": figures for name, figures in metrics.items()}
    entries = list(map(entry, ids))
    attempt = shop.run(90, dict.fromkeys(ids, "success"), entries=entries, adapter="snowflake")
    history = History("snowflake")
    for node_id, figures in ids.items():
        start = shop.now - timedelta(minutes=90)
        history.query(f"{attempt} {node_id}", start, 600, "WH", "Small", **figures)
    assert advice(shop, history) == {
        ("scans", "cluster_or_partition"): (
            "A build executes for 600.0 s and scans 95% of 1000 partitions."
        ),
        ("spills", "larger_warehouse"): (
            "A build spills 3.0 GiB locally and 1.0 GiB remotely, and sends 0.0 GiB over the "
            "network, on Small."
        ),
        ("shuffles", "larger_warehouse"): (
            "A build spills 0.0 GiB locally and 0.0 GiB remotely, and sends 20.0 GiB over the "
            "network, on Small."
        ),
        ("waits", "reduce_queueing"): "A build waits 200.0 s in the queue, 25% of its time.",
    }


def test_the_critical_path_of_a_worked_example(shop):
    """Two threads took 23 s over 34 s of work. The chain that nothing can shorten is 17 s:

    raw 2 > a 3 > a's test 4 > joined's unit test 2 > joined 5 > joined's test 1.
    """
    nodes = {
        "model.shop.side": ((), 1, 0, 10),
        "model.shop.b": ((), 2, 0, 6),
        "seed.shop.raw": ((), 2, 6, 2),
        "model.shop.a": (("seed.shop.raw",), 2, 8, 3),
        "test.shop.of_a": (("model.shop.a",), 1, 11, 4),
        "test.shop.of_both": (("model.shop.a", "model.shop.b"), 2, 11, 1),
        "unit_test.shop.unit": (("model.shop.joined",), 1, 15, 2),
        "model.shop.joined": (("model.shop.shim", "model.shop.b"), 1, 17, 5),
        "test.shop.of_joined": (("model.shop.joined",), 1, 22, 1),
    }
    entries = [entry(node_id, *parents) for node_id, (parents, *_) in nodes.items()]
    entries.append(entry("model.shop.shim", "model.shop.a", materialized="ephemeral"))
    first = shop.now - timedelta(minutes=10, seconds=-5)
    results = [
        NodeResult(
            node_id=node_id,
            status="success",
            thread=f"Thread-{thread}",
            started_at=first + timedelta(seconds=start),
            finished_at=first + timedelta(seconds=start + seconds),
            duration_s=seconds,
        )
        for node_id, (_, thread, start, seconds) in nodes.items()
    ]
    shop.workspace.configure(sla_minutes={"hourly": 0.25})
    shop.run(10, results, entries=entries, took=30)
    shop.load()
    path = ["raw", "a", "of_a", "unit", "joined", "of_joined"]
    assert shop.workspace.query(
        """select critical_path, critical_path_s, busy_s, thread_utilization, overhead_s,
        shortest_possible_s, sla_s, sla_breached from fct_bottlenecks"""
    ) == [(" > ".join(path), 17, 34, pytest.approx(34 / 46), 7, 24, 15, True)]
    assert shop.workspace.query(
        "select name from fct_node_executions where critical_step > 0 order by critical_step"
    ) == [(name,) for name in path]


def test_a_launch_is_told_the_last_durations_of_its_kind(shop):
    ours = {"project_name": "tiny", "target_name": "dev"}
    builds(shop, STG, [50], ending=600, full_refresh=True, **ours)
    builds(shop, STG, [3, 4], **ours)
    shop.run(5, {STG: "error"}, **ours)
    shop.load()
    found = [last_durations(shop.workspace.settings, full_builds) for full_builds in (False, True)]
    assert found == [{STG: 4}, {STG: 50}]


def test_a_reused_model_is_not_counted_as_built(shop):
    for minutes, status in ((30, "success"), (20, "reused"), (10, "error")):
        shop.run(minutes, {STG: status})
    [failing] = shop.ask("reliability")["total"]["failing"]
    assert (failing["failures"], failing["builds"]) == (1, 2)


def test_a_decision_costs_the_same_if_an_earlier_release_loaded_it(shop):
    shop.workspace.configure(costs={"hourly_rate": 3600})
    times = {"started_at": shop.now - timedelta(minutes=10), "duration_s": 4}
    needless = ReuseDecision(True, "unchanged", "nothing changed")
    shop.run(10, [NodeResult(node_id=STG, status="success", reuse=needless, **times)])
    shop.load()
    sql = "select cost, saved_cost from fct_reuse_decisions"
    assert shop.workspace.query(sql) == [(4, 4)]
    with open_store(shop.workspace.settings).warehouse.connect() as session:
        for table in ("raw_attempts", "raw_node_results"):
            session.define(f"update dbt_obs.{table} set statement_s = null")
    assert shop.workspace.query(sql) == [(4, 4)]


def test_a_test_is_flaky_when_its_verdict_keeps_changing(shop):
    for minutes, status in (
        (90, "pass"),
        (80, "fail"),
        (70, "fail"),
        (60, "skipped"),
        (50, "pass"),
    ):
        shop.run(minutes, {TEST: status})
    shop.load()
    assert shop.workspace.query("from flaky_tests") == []
    shop.run(40, {TEST: "fail"})
    shop.load()
    assert shop.workspace.query(
        "select node_id, run_count, failure_count, flip_count from flaky_tests"
    ) == [(TEST, 5, 3, 3)]


def alerts(shop):
    shop.load()
    settings, archive, shown = shop.workspace.settings, shop.workspace.archive, []
    check_slowness(settings, archive, open_store(settings), datetime.now(UTC))
    sweep(settings, archive, lambda text, _: shown.append(text))
    return shown


def test_an_sla_breach_alerts_once_and_recovers(shop):
    shop.workspace.configure(sla_minutes={"hourly": 5})
    shop.run(50, HOURLY, took=600)
    shop.workspace.record()
    [(message,)] = shop.workspace.query("select message from fct_alerts")
    assert "1 SLA breached" in message
    assert "hourly took 10 min, over its SLA of 5 min" in message
    shop.run(30, HOURLY, took=700)
    shop.run(15, status="canceled", took=1)
    assert alerts(shop) == []
    shop.run(10, HOURLY, took=100)
    [recovery] = alerts(shop)
    assert "hourly is within its SLA again" in recovery


def test_an_sla_is_that_of_the_run_with_all_its_tries(shop):
    shop.workspace.configure(sla_minutes={"hourly": 5})
    link = FurtherTry(2, "first", first_started_at=shop.now - timedelta(minutes=20))
    shop.run(16, HOURLY, took=120, further_try=link)
    [alert] = alerts(shop)
    assert "hourly took 6 min, over its SLA of 5 min, in 2 tries" in alert
    [job] = [job for job in shop.ask("status")["jobs"] if job["job"] == "hourly"]
    assert (job["duration_s"], job["sla_breached"]) == (360, True)


def test_a_regression_alerts_only_the_domains_that_ask(shop):
    quiet = {"silence": False}
    shop.workspace.configure(alerts=quiet)
    for node_id in (STG, VISITS):
        builds(shop, node_id, [10, 10, 10, 60])
    assert alerts(shop) == []
    domains = {"finance": {"alert_on_regressions": True}, "growth": {}}
    shop.workspace.configure(domains=domains, alerts=quiet)
    [message] = alerts(shop)
    assert "finance: 1 model slower than usual" in message
    assert "took 60.0 s, against a median of 10.0 s" in message
    assert alerts(shop) == []
    shop.run(5, {STG: "success"})
    [recovery] = alerts(shop)
    assert "stg is no longer slower than usual" in recovery


def test_an_sla_for_no_job_is_refused(workspace):
    workspace.configure(sla_minutes={"hourley": 5})
    outcome = workspace.cli("status")
    assert (outcome.code, "Did you mean 'hourly'?" in outcome.err) == (2, True)
