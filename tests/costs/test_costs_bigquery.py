"""BigQuery's jobs go through the real collector into the real marts, at the list prices."""

import json

import pytest

from dbt_obs_dagster.domain.records import NodeResult
from tests.support.artifacts import entry, result, target_folder
from tests.support.costs import TEST, A, B, collect, queries, record_attempt, rows, statement
from tests.support.history import History, at, comment

GIB = 2**30


def leading(node_id, invocation_id=None):
    """dbt-bigquery puts its comment first, and a long statement has none at its end."""
    return f"{comment(node_id, invocation_id).partition(chr(10))[2]}\nselect {'1, ' * 3000}1"


@pytest.fixture(scope="module")
def shop(module_workspace):
    shop, history = module_workspace, History("bigquery")
    history.job("on demand", 2**40)
    history.job("small", 10_485_760, total_bytes_processed=1000)
    history.job("cached", 0, cache_hit=True)
    history.job("refused", None, error_result={"reason": "invalidQuery"})
    history.job("stopped", None, error_result={"reason": "stopped"})
    history.job("reserved", GIB, reservation_id="p:EU.etl", total_slot_ms=7_200_000)
    history.job("load", GIB, job_type="LOAD")
    history.job("running", GIB, state="RUNNING")

    history.job("script", 3 * GIB, "inv-script", statement_type="SCRIPT", query=leading(A))
    history.job("child 1", GIB, parent_job_id="script")
    history.job("child 2", 2 * GIB, parent_job_id="script")
    history.job("hidden", None, "inv-script", query=leading(B))
    history.job("labelled", GIB, "inv-script")
    history.job("appended", GIB, query=comment(TEST, "inv-script"))
    record_attempt(shop, "script", "bigquery", at("10:00"))

    for name, seconds in (("wide", 20), ("instant", 0)):
        history.job(name, 2 * GIB, total_slot_ms=600_000, total_bytes_processed=GIB)
        sent = [statement(A, at("11:00"), query_id=name)]
        start = at("11:00") if seconds else at("12:00")
        record_attempt(shop, name, "bigquery", start, seconds, sent, project_name="slots")
    told = [NodeResult(node_id=A, status="success", query_id="too old", bytes_billed=2**39)]
    record_attempt(shop, "old", "bigquery", at("09:00"), results=told, project_name="old")
    assert collect(shop, history).warnings == []
    shop.priced = queries(shop, "cost, cost_method")
    return shop


@pytest.mark.parametrize(
    ("job_id", "cost", "method"),
    [
        ("on demand", 6.25, "bytes_billed"),
        ("small", 0.0000596, "bytes_billed"),
        ("cached", 0, "bytes_billed"),
        ("refused", 0, "bytes_billed"),
        ("stopped", None, None),
        ("hidden", None, None),
        ("reserved", 0.08, "slot_time"),
        ("too old", 3.125, "estimated"),
    ],
)
def test_cost(shop, job_id, cost, method):
    assert shop.priced[job_id] == (cost and pytest.approx(cost, rel=1e-4), method)


def test_only_finished_queries_are_rows(shop):
    assert not {"load", "running", "script"} & shop.priced.keys()


def test_a_script_counts_once_on_its_node_and_a_hidden_job_as_unknown(shop):
    sql = """select bytes_billed, round(cost, 7), unknown_cost_count from fct_node_costs
        where attempt_id = 'script' and resource_type = 'model' order by node_id"""
    assert rows(shop, sql) == [(3 * GIB, 0.0183105, 0), (None, None, 1)]
    sql = """select query_count, unknown_cost_count, gib_billed from fct_invocation_costs
        where attempt_id = 'script'"""
    assert rows(shop, sql) == [(5, 1, 5)]


def test_each_rule_of_attribution(shop):
    found = queries(shop, "matched_by, attempt_id, node_id")
    assert [found[i] for i in ("wide", "child 1", "appended", "labelled", "small")] == [
        ("query_id", "wide", A),
        ("comment", "script", A),
        ("comment", "script", TEST),
        ("label", "script", None),
        ("none", None, None),
    ]


def test_an_invocation_has_its_slots_and_parallelism(shop):
    sql = """select query_count, duration_s, slot_s, gib_processed, gib_billed, parallelism
        from fct_invocation_costs where project_name = 'slots' order by started_at"""
    assert rows(shop, sql) == [(1, 20, 600, 1, 2, 30), (1, 0, 600, 1, 2, None)]


def test_a_project_has_its_averages(shop):
    sql = """select run_count, avg_query_count, avg_duration_s, avg_slot_s, avg_gib_processed,
            avg_gib_billed, avg_parallelism, first_run_at, last_run_at
        from cost_by_project where project_name = 'slots'"""
    first, last = (at(clock).replace(tzinfo=None) for clock in ("11:00", "12:00"))
    assert rows(shop, sql) == [(2, 1, 10, 600, 1, 2, 30, first, last)]


def test_ingested_artifacts_are_priced_from_what_dbt_reported(workspace, tmp_path):
    workspace.configure(costs={"bigquery": {"tib_price": 5}})
    response = {"job_id": "j", "bytes_billed": 2**41}
    folder = target_folder(tmp_path / "run", [entry(A)], [result(A, adapter_response=response)])
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["metadata"]["adapter_type"] = "bigquery"
    (folder / "manifest.json").write_text(json.dumps(manifest))
    assert workspace.cli("ingest", folder).code == 0
    assert rows(workspace, "select cost, cost_method from fct_node_costs") == [(10, "estimated")]
