"""Our own statements, and the kinds of warehouse and statement that history does not explain."""

import random
from datetime import timedelta

import pytest

from dbt_obs_dagster.store.store import open_store
from tests.support.costs import A, collect, queries, record_attempt, rows
from tests.support.history import History, at, comment

TEN, DBT, OURS = at("10:00"), {"query_text": comment(A, "inv-one")}, {"query_tag": "dbt-obs"}


def snowflake_examples():
    """Each has a warehouse of its own, which suspends after ten minutes unless it says so."""
    history = History("snowflake")
    for name in ("BESIDE", "WOKEN", "NEVER"):
        history.query(f"{name} model", TEN, 300, name, **DBT)
    history.query("BESIDE ours", at("10:05"), 30, "BESIDE", **OURS)
    history.meter("BESIDE", TEN, 0.93)
    history.query("WOKEN ours", at("10:50"), 10, "WOKEN", **OURS)
    history.meter("WOKEN", TEN, 1.5)
    history.meter("WOKEN", at("11:00"), 0.01)
    history.query("NEVER ours", at("11:10"), 36, "NEVER", **OURS)
    history.insert("warehouses", name="NEVER", auto_suspend=None)
    history.meter("NEVER", at("11:00"), 1)
    history.query("QUICK ours", TEN, 36, "QUICK", **OURS)
    history.insert("warehouses", name="QUICK", auto_suspend=72)

    history.insert("warehouses", name="GEN2", resource_constraint="STANDARD_GEN_2")
    history.insert("warehouses", name="AZURE", resource_constraint="STANDARD_GEN_2")
    history.query("gen2", TEN, 3600, "GEN2")
    history.query("set by hand", TEN, 3600, "AZURE")
    history.query("snowpark", TEN, 3600, "ML", "Medium", warehouse_type="SNOWPARK-OPTIMIZED")
    history.query("serverless", TEN, 3600, "COMPUTE_SERVICE_WH_USER_TASKS_POOL", "Odd")

    for name in ("adaptive", "adaptive, not read"):
        history.query(name, at("10:50"), 1200 if name == "adaptive" else 60, "AUTO", "ADAPTIVE")
    for hour, credits in ((TEN, 0.25), (at("11:00"), 0.5)):
        reading = {"query_metering_hour": hour, "credits_used_compute": credits}
        history.insert("query_metering_history", query_id="adaptive", **reading)
    history.meter("AUTO", TEN, 0.375)
    history.meter("AUTO", at("11:00"), 0.5)
    history.insert("warehouses", name="FAST", enable_query_acceleration="true")
    history.query("accelerated", TEN, 360, "FAST")
    reading = {"start_time": TEN, "credits_used_query_acceleration": 2}
    history.insert("query_attribution_history", query_id="accelerated", **reading)

    history.query("call", TEN, 600, "PYTHON", query_type="CALL", session_id=7, **DBT)
    history.query("child", at("10:01"), 60, "PYTHON", session_id=7)
    history.query("after the call", at("10:20"), 60, "PYTHON", session_id=7)
    history.query("other session", at("10:01"), 60, "PYTHON", session_id=8)
    for name in ("a", "theirs"):
        kind = "REFRESH_DYNAMIC_TABLE_AT_REFRESH_VERSION"
        history.query(f"refresh {name}", at("15:00"), 360, name, query_type=kind)
        where = {"database_name": "DB", "schema_name": "S", "name": name.upper()}
        reading = {"query_id": f"refresh {name}", "refresh_start_time": at("15:00")}
        history.insert("dynamic_table_refresh_history", **where, **reading)
    return history


@pytest.fixture(scope="module")
def shop(module_workspace):
    shop = module_workspace
    snowflake = {"credit_price": 3, "multipliers": {"azure": 1.25}}
    shop.configure(costs={"backfill_days": 1, "snowflake": snowflake})
    record_attempt(shop, "one", "snowflake", TEN)
    with open_store(shop.settings).warehouse.connect() as session:
        session.define(
            f"""update dbt_obs.raw_nodes set materialized = 'dynamic_table', database_name = 'db',
            schema_name = 's', identifier = 'a' where node_id = '{A}'"""
        )
    assert collect(shop, snowflake_examples()).warnings == []
    shop.priced = queries(shop, "used_by, credits, cost_method")
    return shop


def by_user(shop, warehouse):
    sql = """select used_by, query_count, sum(credits) from fct_queries where warehouse_name = ?
        group by 1, 2 order by 1, 2"""
    return rows(shop, sql, warehouse)


def test_following_a_run_costs_us_only_our_own_seconds(shop):
    assert by_user(shop, "BESIDE") == [("dbt", 1, 0.9), ("dbt_obs", 1, 0.03)]


def test_the_idle_time_after_we_wake_a_warehouse_is_ours_into_the_next_hour(shop):
    assert by_user(shop, "WOKEN") == [("dbt", 1, 0.9), ("dbt_obs", 0, 0.6), ("dbt_obs", 1, 0.01)]


def test_we_cause_no_idle_time_on_a_warehouse_that_never_suspends(shop):
    assert by_user(shop, "NEVER")[1:] == [("dbt_obs", 1, 0.01), ("idle", 0, 0.99)]


def test_before_metering_our_idle_time_is_estimated_from_auto_suspend(shop):
    assert by_user(shop, "QUICK") == [("dbt_obs", 0, 0.02), ("dbt_obs", 1, 0.01)]


def test_our_costs_are_a_line_of_their_own_in_the_command_and_the_report(shop):
    lines = shop.cli("cost", "--days", 36500, "--json").json()
    [line] = [line for line in lines if line["kind"] == "dbt_obs"]
    assert (line["name"], line["query_count"]) == ("(dbt-obs itself)", 4)
    assert line["cost"] == pytest.approx(3 * (0.03 + 0.61 + 0.01 + 0.03))


@pytest.mark.parametrize(
    ("query_id", "credits", "method"),
    [
        ("gen2", 1.35, "estimated"),
        ("set by hand", 1.25, "estimated"),
        ("snowpark", 6, "estimated"),
        ("adaptive", 0.75, "metered"),
        ("adaptive, not read", 0.125, "metered"),
        ("accelerated", 2.1, "estimated"),
    ],
)
def test_each_kind_of_warehouse(shop, query_id, credits, method):
    assert shop.priced[query_id][1:] == (credits, method)


def test_serverless_queries_are_not_priced_as_a_warehouse(shop):
    assert "serverless" not in shop.priced


def test_a_python_models_queries_and_a_dynamic_tables_refreshes_are_the_models(shop):
    found = queries(shop, "matched_by, used_by, node_id, job_name, target_name, domain")
    assert found["child"] == ("session", "dbt", A, "hourly", "prod", "finance")
    assert found["refresh a"] == ("refresh", "dbt", A, "(refreshes)", "prod", "finance")
    for query_id in ("after the call", "other session", "refresh theirs"):
        assert found[query_id][:3] == ("none", "not_dbt", None)


def test_bigquery_jobs_with_our_label_are_ours_and_slots_are_priced_by_edition(workspace):
    history = History("bigquery")
    history.job("marts", 2**40, "our own dbt run", app="dbt-obs")
    history.job("load", 2**40, statement_type="SCRIPT", app="dbt-obs")
    history.job("insert", 2**40, parent_job_id="load")
    for edition in ("STANDARD", "ENTERPRISE", "ENTERPRISE_PLUS"):
        history.job(edition, reservation_id="r", edition=edition, total_slot_ms=3_600_000)
    workspace.configure(costs={"backfill_days": 1})
    [warning] = collect(workspace, history).warnings
    assert "Jobs in eu are priced at the list prices of the US" in warning
    assert queries(workspace, "used_by, cost") == {
        "marts": ("dbt_obs", 6.25),
        "insert": ("dbt_obs", 6.25),
        "STANDARD": ("not_dbt", 0.04),
        "ENTERPRISE": ("not_dbt", 0.06),
        "ENTERPRISE_PLUS": ("not_dbt", 0.1),
    }
    prices = {"slot_hour_price": 1, "edition_prices": {"enterprise": 2}}
    workspace.configure(costs={"backfill_days": 1, "bigquery": prices})
    assert collect(workspace, history).warnings == []
    sql = "select cost from fct_queries where reservation_id = 'r' order by query_id"
    assert rows(workspace, sql) == [(2,), (1,), (1,)]


def test_pricing_step_by_step_equals_pricing_at_once_and_adds_up_to_the_meter(workspace):
    """Random queries, some of them ours and some many hours long, arrive over two days."""
    workspace.configure(costs={"backfill_days": 1})
    chance, history, start = random.Random(16), History("snowflake"), at("00:00")
    for number in range(150):
        began = start + timedelta(seconds=chance.randrange(30 * 3600))
        seconds = chance.choices([1, 90, 2000, 30_000], [20, 20, 5, 1])[0]
        sender = chance.choice([{}, OURS, {"query_text": comment(A)}])
        history.query(f"q{number}", began, seconds, chance.choice("VW"), **sender)
    meters = {(name, hour): chance.randint(1, 9) / 10 for name in "VW" for hour in range(40)}
    for (name, hour), credits in meters.items():
        history.meter(name, start + timedelta(hours=hour), credits)
    for hours in (7, 13, 20, 33, 46):
        assert collect(workspace, history, start + timedelta(hours=hours)).warnings == []
    # This attempt comes long after its queries were priced.
    record_attempt(workspace, "late", "snowflake", at("02:00"), 4 * 3600)
    collect(workspace, history, start + timedelta(hours=47))
    by_steps = queries(workspace, "used_by, attempt_id, credits, cost_method")
    assert {row[0] for row in by_steps.values()} >= {"dbt", "dbt_obs", "unrecorded_dbt", "idle"}
    assert sum(row[2] for row in by_steps.values()) == pytest.approx(sum(meters.values()))

    # A store of version 1 has its history, but none of it priced.
    with open_store(workspace.settings).writer() as writer:
        writer.delete_before("raw_query_usage", "started_at", at("00:00", 9))
        writer.set("raw_query_usage", "")
    assert collect(workspace).added["raw_query_usage"] == len(by_steps)
    assert queries(workspace, "used_by, attempt_id, credits, cost_method") == by_steps


def test_deployments_that_share_a_store_do_not_reset_each_others_place(workspace):
    history = History("snowflake")
    for clock in ("21:00", "22:00"):
        for name in ("ONE", "TWO"):
            workspace.configure(costs={"backfill_days": 1, "snowflake": {"warehouses": [name]}})
            history.statements.clear()
            collect(workspace, history, at(clock))
    [read] = [sql for sql in history.statements if ".query_history" in sql]
    assert "end_time >= cast('2026-03-01 18:00:00" in read
