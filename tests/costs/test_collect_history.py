"""Collecting query history: late rows, lost permissions and changed settings."""

import random
import shutil
from collections import Counter
from datetime import timedelta
from functools import partial

import pytest

from dbt_obs_dagster.archive.contents.row_files import RowFiles
from dbt_obs_dagster.costs import collect as collecting
from dbt_obs_dagster.costs.collect import history_gaps
from dbt_obs_dagster.costs.pricing.ledger import Ledger
from dbt_obs_dagster.costs.rules import spans
from dbt_obs_dagster.domain.errors import UnavailableError
from dbt_obs_dagster.orchestration.observer import steps
from dbt_obs_dagster.store.load import load_pending
from dbt_obs_dagster.store.store import open_store
from dbt_obs_dagster.warehouses.history import Notes
from dbt_obs_dagster.warehouses.snowflake import history as snowflake
from tests.support.costs import A, collect, queries, record_attempt, rows
from tests.support.history import History, at, comment

EVERYTHING = "* exclude (query_id)"


def configure(workspace, backfill_days=1, **options):
    options = {"credit_price": 3} | options
    workspace.configure(costs={"backfill_days": backfill_days, "snowflake": options})


@pytest.fixture
def history(workspace):
    configure(workspace)
    return History("snowflake")


def test_a_late_row_is_picked_up_and_the_result_equals_a_rebuild(workspace, history, template):
    record_attempt(workspace, "one", "snowflake", at("10:00"))
    history.query("prompt", at("10:00"), 720, "W", query_text=comment(A, "inv-one"))
    assert collect(workspace, history, at("10:15")).added["raw_queries"] == 1
    assert queries(workspace) == {"prompt": (0.2, 0.6, "estimated")}
    history.query("late", at("10:00"), 720, "W")
    assert collect(workspace, history, at("11:00")).added["raw_queries"] == 1
    assert queries(workspace, "credits") == {"prompt": (0.1,), "late": (0.1,)}
    assert collect(workspace, history, at("11:00")).added.total() == 0

    collected = queries(workspace, EVERYTHING)
    shutil.copy(template.settings.state_dir / "store.duckdb", workspace.settings.state_dir)
    workspace.archive.to_load.put("one", at("11:00"))
    load_pending(workspace.archive, open_store(workspace.settings))
    collect(workspace, history, at("11:00"))
    assert queries(workspace, EVERYTHING) == collected


def test_a_long_collection_prices_each_query_once_even_if_it_is_cut_short(
    workspace, history, monkeypatch
):
    """Each query runs into the next step, and there it shares the warehouse with the next one."""
    monkeypatch.setattr(spans, "_MOST_STEP_HOURS", 3)
    for number in range(3):
        history.query(f"q{number}", at("23:30") + timedelta(hours=2 * number), 3 * 3600, "W")
    commit = Ledger._commit

    def failing(ledger, rows):
        if ledger.added["raw_query_usage"]:
            raise UnavailableError("The store is down.")
        commit(ledger, rows)

    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "_commit", failing)
        patch.setattr(collecting, "price_history", lambda *_: {})
        assert collect(workspace, history, at("23:00", 2)).has_failed
    collect(workspace)
    assert queries(workspace, "credits") == {"q0": (2.5,), "q1": (2.0,), "q2": (2.5,)}
    assert rows(workspace, "select max(version) from raw_query_usage") == [(1,)]


def test_our_idle_time_is_estimated_at_the_size_that_the_warehouse_had_then(workspace, history):
    history.query("small", at("10:00"), 1, "W", "X-Small", query_tag="dbt-obs")
    history.query("resized", at("12:00"), 1, "W", "Large", query_tag="dbt-obs")
    collect(workspace, history)
    sql = "select 6 * credits from fct_queries where query_count = 0 order by started_at"
    assert rows(workspace, sql) == [(1,), (8,)]


def test_a_routine_collection_lists_and_reads_no_history_in_the_archive(
    workspace, history, monkeypatch
):
    history.query("old", at("10:00"), 360, "W")
    collect(workspace, history, at("12:00"))
    history.query("new", at("12:00"), 360, "W")
    for method in ("all", "read"):
        monkeypatch.delattr(RowFiles, method)
    assert collect(workspace, history, at("13:00")).added["raw_query_usage"] == 1


def test_metering_replaces_the_estimate_and_a_new_reading_the_old(workspace, history):
    history.query("q", at("10:00"), 360, "W")
    history.meter("W", at("10:00"), 0.5)
    collect(workspace, history, at("11:30"))
    assert queries(workspace) == {"q": (0.1, 0.3, "estimated")}
    collect(workspace, history, at("14:00"))
    assert queries(workspace) == {"q": (0.5, 1.5, "metered")}
    history.db.execute("update usage.warehouse_metering_history set credits_used_compute = 0.75")
    collect(workspace, history, at("16:00"))
    assert queries(workspace) == {"q": (0.75, 2.25, "metered")}
    assert collect(workspace, history, at("17:00")).added.total() == 0


def test_with_no_rate_credits_show_and_a_new_rate_prices_the_past(workspace, history):
    configure(workspace, credit_price=None)
    history.query("q", at("10:00"), 360, "W")
    collect(workspace, history)
    assert queries(workspace) == {"q": (0.1, None, "estimated")}
    configure(workspace, credit_price=2)
    collect(workspace, history)
    assert queries(workspace) == {"q": (0.1, 0.2, "estimated")}


def test_an_hour_is_never_idle_because_its_queries_were_not_collected(workspace, history):
    for name, hour in (("OURS", at("20:00", 5)), ("OURS", at("20:00", 3)), ("NEW", at("16:00", 5))):
        history.query(f"{name} {hour.day}", hour, 60, name)
        history.meter(name, hour, 1)
    history.query("before", at("22:00", 4), 60, "OURS")
    history.meter("OURS", at("22:00", 4), 1)

    def collected():
        collect(workspace, history, at("23:00", 5))
        assert set(queries(workspace, "used_by, cost_method").values()) == {("not_dbt", "metered")}
        return sorted(queries(workspace))

    configure(workspace, warehouses=["ours"])
    assert collected() == ["OURS 5"]
    costs = {"backfill_days": 1, "lookback_hours": 24, "snowflake": {"warehouses": ["ours"]}}
    workspace.configure(costs=costs)
    assert collected() == ["OURS 5"]
    configure(workspace, warehouses=["ours", "new"])
    assert collected() == ["NEW 5", "OURS 5"]
    configure(workspace, backfill_days=3, warehouses=["ours", "new"])
    assert collected() == ["NEW 5", "OURS 3", "OURS 5", "before"]


def test_without_account_usage_the_table_function_stands_in(workspace, history, monkeypatch):
    monkeypatch.setattr(snowflake, "RESULT_LIMIT", 4)
    configure(workspace, backfill_days=30, warehouses=["w"])
    for minute in range(10):
        history.query(f"q{minute}", at(f"10:0{minute}"), 36, "W", bytes_spilled_to_local_storage=1)
    history.query("elsewhere", at("10:00"), 36, "OTHER")
    history.meter("W", at("10:00"), 1)
    history.denied = ["account_usage"]
    [warning] = collect(workspace, history).warnings
    assert "Missing: metered credits, idle time" in warning
    assert "grant database role snowflake.governance_viewer" in warning
    assert history_gaps(workspace.archive) == [warning]
    assert "2026-02-23 00:00:00" in history.statements[2]
    figures = "credits, cost_method, bytes_spilled_local"
    assert Counter(queries(workspace, figures).values()) == {(0.01, "estimated", None): 10}

    history.denied = []
    configure(workspace, warehouses=["w"])
    assert collect(workspace, history).warnings == history_gaps(workspace.archive) == []
    assert Counter(queries(workspace, figures).values()) == {(0.1, "metered", 1): 10}


def test_without_metering_the_estimates_stay(workspace, history):
    history.query("q", at("10:00"), 360, "W")
    history.denied = ["metering"]
    [warning] = collect(workspace, history).warnings
    assert "grant database role snowflake.usage_viewer" in warning
    assert queries(workspace) == {"q": (0.1, 0.3, "estimated")}


def test_a_refusal_is_a_warning_and_the_next_collection_catches_up(workspace, history):
    collect(workspace, history, at("01:00"))
    history.query("q", at("02:00"), 360, "W")
    history.denied = ["query_history"]
    assert "costs are behind: not authorized" in collect(workspace, history).warnings[-1]
    history.denied = []
    collect(workspace, history, at("23:00", 3))
    assert list(queries(workspace)) == ["q"]


def test_a_collection_that_fails_is_alerted_until_it_works(workspace, history, monkeypatch):
    monkeypatch.setattr(steps, "collect_costs", partial(steps.collect_costs, warehouse=history))
    history.denied = ["query_history"]
    assert "Collecting costs failed in `record`" in workspace.record().out
    history.denied = []
    assert "Collecting costs works again" in workspace.record().out


def test_without_the_projects_jobs_the_accounts_own_are_read(workspace):
    history = History("bigquery")
    history.job("j", 2**40)
    history.denied = ["JOBS_BY_PROJECT"]
    [warning] = collect(workspace, history).warnings
    assert "roles/bigquery.resourceViewer" in warning
    assert "`region-eu`.INFORMATION_SCHEMA.JOBS_BY_USER" in history.statements[-1]
    assert queries(workspace, "cost") == {"j": (6.25,)}
    history.denied = ["JOBS_BY"]
    [warning] = collect(workspace, history).warnings
    assert warning.endswith("--role=roles/bigquery.user")


@pytest.mark.parametrize(("kind", "count"), [("snowflake", 2), ("bigquery", 1)])
def test_each_source_has_a_probe_that_runs(template, kind, count):
    history = History(kind)
    probes = history.adapter.history()(template.settings, history, Notes()).probes()
    assert [list(history.stream(probe.sql)) for probe in probes] == [[]] * count


def test_credits_are_conserved(workspace, history):
    """Forty random warehouses, against a count of who was running in each minute."""
    chance, expected, idle = random.Random(5), Counter(), {}
    for name in map(str, range(40)):
        meters = {h: chance.randint(0, 40) / 10 for h in range(5) if chance.random() < 0.5}
        running = {}
        for number in range(chance.randint(0, 6)):
            start, cluster = chance.randrange(0, 180, 5), chance.randint(1, 2)
            minutes, query_id = chance.choice([0, 1, 5, 30, 60, 115]), f"{name} {number}"
            began = at("10:00") + timedelta(minutes=start)
            history.query(query_id, began, 60 * minutes, name, "Small", cluster_number=cluster)
            expected[query_id] = 0
            running |= {(m, cluster, query_id): None for m in range(start, start + minutes)}
        in_hour = Counter(minute // 60 for minute, _, _ in running)
        sharing = Counter((minute, cluster) for minute, cluster, _ in running)
        for minute, cluster, query_id in running:
            hour = minute // 60
            estimate = 2 / 60 / sharing[minute, cluster]
            expected[query_id] += meters[hour] / in_hour[hour] if hour in meters else estimate
        for hour, credits in meters.items():
            history.meter(name, at(f"{10 + hour}:00"), credits)
        idle[name] = sum(credits for hour, credits in meters.items() if not in_hour[hour])
    collect(workspace, history)

    sql = "select query_id, credits from fct_queries where used_by != 'idle'"
    assert len(expected) > 100
    assert dict(rows(workspace, sql)) == pytest.approx(dict(expected), abs=1e-8)
    sql = "select warehouse_name, sum(credits) from fct_queries where used_by = 'idle' group by 1"
    assert dict(rows(workspace, sql)) == pytest.approx({n: c for n, c in idle.items() if c})
