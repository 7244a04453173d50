"""Snowflake's history goes through the real collector into the real marts. At $3 a credit."""

import pytest

from dbt_obs_dagster.domain.records import NodeResult
from dbt_obs_dagster.store.marts.build import ensure_marts
from dbt_obs_dagster.store.store import open_store
from tests.support.costs import TEST, A, B, collect, queries, record_attempt, rows, statement
from tests.support.history import History, at, comment

RATES = {"snowflake": {"credit_price": 3, "multipliers": {"gen2": 1.35}}}
TEN = at("10:00")
SPELLINGS = {"2X-Large": 32, "XXLARGE": 32, "x2large": 32, "6X-Large": 512}


def worked_examples():
    """Each has a warehouse of its own."""
    history = History("snowflake")
    history.query("queued", TEN, 360, "QUEUE", queued=60)
    history.query("twin 1", TEN, 900, "TWINS", "Medium")
    history.query("twin 2", TEN, 900, "TWINS", "Medium")
    history.query("cluster 1", TEN, 900, "CLUSTERS", "Medium")
    history.query("cluster 2", TEN, 900, "CLUSTERS", "Medium", cluster_number=2)
    history.query("long", TEN, 1800, "OVERLAP", "Small")
    history.query("short", at("10:15"), 900, "OVERLAP", "Small")
    for size in [*SPELLINGS, "Gigantic"]:
        history.query(size, TEN, 3600, f"SIZE {size}", size)
    history.query("gen2", TEN, 3600, "GEN2", "Large")
    history.query("describe", TEN, 1, None, None)

    history.query("a", TEN, 600, "METERED", query_text=comment(A, "inv-metered"))
    history.query("b", TEN, 300, "METERED", query_text=comment(B, "inv-metered"))
    history.query("theirs", at("10:30"), 300, "METERED", query_text="select 'hunter2'")
    history.meter("METERED", TEN, 2.0)
    history.meter("METERED", at("11:00"), 0.4)
    history.query("across", at("10:50"), 1200, "ACROSS")
    history.meter("ACROSS", TEN, 1.0)
    history.meter("ACROSS", at("11:00"), 0.5)
    history.query("half metered", at("10:30"), 3600, "HALF")
    history.meter("HALF", TEN, 0.7)

    for step in range(8):
        history.query(
            f"step {step}",
            at(f"12:0{step}"),
            36,
            "STEPS",
            queued=2,
            bytes_scanned=1000,
            bytes_spilled_to_local_storage=2**32,
            bytes_spilled_to_remote_storage=step,
            bytes_sent_over_the_network=7,
            partitions_scanned=2,
            partitions_total=5,
        )
    for _ in range(2):
        history.query("duplicate", TEN, 360, "DUPLICATE")

    def sent(query_id, text, clock="14:10", **columns):
        history.query(query_id, at(clock), 360, query_id, query_text=text, **columns)

    sent("cut", "select " + "x" * 100_000)
    sent("logged", comment(B, "inv-metered"))
    sent("failed test", comment(TEST, "inv-rules"), execution_status="FAIL")
    sent("default comment", comment(B))
    sent("other target", comment(B, target="dev"))
    sent("other time", comment(B), "16:00")
    sent("other run", comment(B, "inv-elsewhere"))
    sent("no node", comment(None, "inv-rules"))
    sent("default, no node", comment())
    sent("pasted", f"{comment(A, 'inv-metered')} union all {comment(B, 'inv-rules')};")
    sent("data", """select '{"app": "dbt", "node_id": "hunter2"}' /* a note */""")
    history.query("free", at("18:00"), 1, None, None)
    return history


@pytest.fixture(scope="module")
def shop(module_workspace):
    shop = module_workspace
    shop.configure(costs=RATES)

    def attempt(name, clock, logged=(), **more):
        statements = [statement(node, at(clock), query_id=i) for node, i in logged]
        record_attempt(shop, name, "snowflake", at(clock), statements=statements, **more)

    attempt("metered", "10:00")
    attempt("steps", "12:00", [(A, f"step {step}") for step in range(8)], job_name="nightly")
    attempt("rules", "14:00", [(A, "cut"), (A, "logged")])
    attempt("early", "18:00", [(A, "free"), (A, "not there yet")], target_name="dev")
    results = [NodeResult(node_id=A, status="success", query_id="across")]
    attempt("ingested", "10:40", results=results, job_name=None, target_name="ci")
    shop.collected = collect(shop, worked_examples())
    shop.priced = queries(shop)
    return shop


@pytest.mark.parametrize(
    ("query_id", "credits", "method"),
    [
        ("queued", 0.1, "estimated"),
        ("twin 1", 0.5, "estimated"),
        ("twin 2", 0.5, "estimated"),
        ("cluster 1", 1.0, "estimated"),
        ("long", 0.75, "estimated"),
        ("short", 0.25, "estimated"),
        *((size, credits, "estimated") for size, credits in SPELLINGS.items()),
        ("gen2", 10.8, "estimated"),
        ("describe", 0, "no_warehouse"),
        ("a", 1.0, "metered"),
        ("b", 0.5, "metered"),
        ("theirs", 0.5, "metered"),
        ("across", 1.5, "metered"),
        ("half metered", 0.7 + 0.5, "estimated"),
        ("duplicate", 0.1, "estimated"),
    ],
)
def test_credits(shop, query_id, credits, method):
    assert shop.priced[query_id] == (pytest.approx(credits), pytest.approx(3 * credits), method)


def test_an_unknown_size_has_no_figure_and_is_named(shop):
    assert shop.priced["Gigantic"] == (None, None, None)
    [warning] = shop.collected.warnings
    assert "'Gigantic'" in warning


def test_all_rows_sum_to_the_meter_with_idle_and_other_use_shown(shop):
    sql = """select used_by, node_id, credits, cost, query_count from fct_queries
        where warehouse_name = 'METERED' order by 1, 2"""
    assert rows(shop, sql) == [
        ("dbt", A, 1.0, 3.0, 1),
        ("dbt", B, 0.5, 1.5, 1),
        ("idle", None, 0.4, 1.2, 0),
        ("not_dbt", None, 0.5, 1.5, 1),
    ]


def test_the_statements_of_an_incremental_model_are_one_row(shop):
    sql = """select query_count, credits, cost, cost_method, domain, execution_s, queued_s,
            bytes_scanned, bytes_spilled_local, bytes_spilled_remote, bytes_sent_over_network,
            partitions_scanned, partitions_total
        from fct_node_costs where attempt_id = 'steps' and node_id = ?"""
    assert rows(shop, sql, A) == [
        (8, 0.08, 0.24, "estimated", "finance", 288, 16, 8000, 2**35, 28, 56, 16, 40)
    ]


def test_each_rule_of_attribution(shop):
    found = queries(shop, "matched_by, used_by, attempt_id, invocation_id, node_id")
    ours = ("dbt", "rules", "inv-rules")
    expected = {
        "cut": ("query_id", *ours, A),
        "logged": ("query_id", *ours, A),
        "across": ("query_id", "dbt", "ingested", "inv-ingested", A),
        "failed test": ("comment", *ours, TEST),
        "default comment": ("comment", *ours, B),
        "pasted": ("comment", *ours, B),
        "no node": ("comment", *ours, None),
        "other target": ("comment", "unrecorded_dbt", None, None, B),
        "other time": ("comment", "unrecorded_dbt", None, None, B),
        "other run": ("comment", "unrecorded_dbt", None, "inv-elsewhere", B),
        "default, no node": ("comment", "unrecorded_dbt", None, None, None),
        "data": ("none", "not_dbt", None, None, None),
        "theirs": ("none", "not_dbt", None, None, None),
    }
    assert {query_id: found[query_id] for query_id in expected} == expected


def test_a_failed_test_costs_its_domain(shop):
    assert queries(shop, "status, domain, cost")["failed test"] == ("error", "finance", 0.3)
    sql = "select resource_type, domain, cost from fct_node_costs where node_id = ?"
    assert rows(shop, sql, TEST) == [("test", "finance", 0.3)]


def test_a_free_statement_beside_an_unknown_one_is_not_a_cost_of_zero(shop):
    figures = "query_count, unknown_cost_count, credits, cost, cost_method"
    for mart in ("fct_node_costs", "fct_invocation_costs", "cost_by_job", "cost_by_project"):
        sql = f"select {figures} from {mart} where target_name = 'dev' and query_count > 0"
        assert rows(shop, sql) == [(2, 1, None, None, None)], mart
    [line] = shop.cli("cost", "--days", 36500, "--target", "dev", "--json").json()
    assert (line["cost"], line["credits"], line["cost_method"]) == (None, None, None)


def test_every_roll_up_has_the_same_total(shop):
    def total(relation):
        return rows(shop, f"select sum(credits), sum(cost), sum(query_count) from {relation}")

    assert total("cost_by_day") == total("fct_queries")
    ours = total("fct_queries where used_by = 'dbt'")
    assert ours == [(3.68, 11.04, 19)]
    for mart in ("fct_invocation_costs", "cost_by_job", "cost_by_domain", "cost_by_project"):
        assert total(mart) == ours, mart
    assert total("fct_node_costs") == [(3.58, 10.74, 18)]
    sql = "select job_name, cost_method from cost_by_job where target_name = 'prod' order by 1"
    assert rows(shop, sql) == [("hourly", "mixed"), ("nightly", "estimated")]


def test_the_ranking_ends_with_what_dbt_did_not_use(shop):
    outcome = shop.cli("cost", "--days", 36500, "--by", "domain")
    lines = [line.split("  ")[0] for line in outcome.out.splitlines()[3:-1]]
    assert lines[:3] == ["finance", "growth", "(no domain)"]
    assert lines[3:] == ["", "Not domains:", "(not dbt)", "(dbt runs not recorded)", "(idle)"]
    assert "Total for dbt: 11.04 USD, not counting 1 statement of unknown cost." in outcome.out
    assert "'Gigantic'" in outcome.err


def test_no_query_text_is_kept(shop):
    assert [path for path, data in shop.stored_bytes() if b"hunter2" in data] == []
    assert "hunter2" not in repr(shop.query("select * from raw_queries"))


@pytest.mark.e2e
def test_the_marts_pass_their_own_dbt_tests(shop):
    assert ensure_marts(shop.settings, shop.archive, open_store(shop.settings), test=True)
