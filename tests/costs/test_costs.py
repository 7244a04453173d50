"""Costs from dbt's log, at $2 an hour; the cost command; budgets; and the figures in Dagster."""

from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
from msgspec import structs

from dbt_obs_dagster.alerts.budgets import check_budgets
from dbt_obs_dagster.alerts.sweep import sweep
from dbt_obs_dagster.costs.latest import NodeCost, latest_costs
from dbt_obs_dagster.domain.records import NodeResult
from dbt_obs_dagster.orchestration.observer.definitions import build_definitions
from dbt_obs_dagster.store.store import open_store
from tests.support.costs import TEST, A, B, collect, record_attempt, rows, statement
from tests.support.history import at
from tests.support.workspace import REPOSITORY, Workspace

RATE = {"hourly_rate": 2}
ODD = "model.shop.[bold]x\x1b[2J"


def spend(workspace, name, start, seconds, **envelope):
    statements = [statement(node_id, start, length) for node_id, length in seconds]
    record_attempt(workspace, name, "postgres", start, statements=statements, **envelope)


@pytest.fixture(scope="module")
def shop(module_workspace):
    shop, now = module_workspace, datetime.now(UTC)
    shop.configure(costs=RATE)
    spend(shop, "ancient", now - timedelta(days=15), [(A, 9000)])
    spend(shop, "before", now - timedelta(days=8), [(A, 45), (B, 7200), (ODD, 18)])
    lately = [(A, 30), (A, 60), (B, 1800), (TEST, 9), (TEST, None), (None, 1.8)]
    spend(shop, "lately", now - timedelta(days=2), lately)
    spend(shop, "dev", now - timedelta(days=1), [(B, 1800)], target_name="dev", job_name="manual")
    collect(shop)
    return shop


def test_a_model_costs_the_time_of_its_statements(shop):
    sql = """select name, query_count, unknown_cost_count, execution_s, credits, cost, cost_method
        from fct_node_costs where attempt_id = 'lately' order by name"""
    assert rows(shop, sql) == [
        ("a", 2, 0, 90, None, 0.05, "estimated"),
        ("b", 1, 0, 1800, None, 1.0, "estimated"),
        ("t", 2, 1, 9, None, 0.005, "estimated"),
    ]


def test_a_node_with_no_statement_has_no_cost(shop):
    sql = """select query_count, cost, cost_method from fct_node_costs
        where attempt_id = 'dev' and node_id = ?"""
    assert rows(shop, sql, A) == [(0, None, None)]


def test_assets_show_the_last_known_cost_of_a_days_successful_dagster_runs(workspace):
    workspace.configure(costs=RATE)
    now = at("12:00", day=3)
    failed = [
        NodeResult(node_id=node_id, status=status, started_at=now - timedelta(hours=2))
        for node_id, status in ((A, "error"), (TEST, "pass"))
    ]

    def spend_ago(hours, name, seconds, **more):
        spend(workspace, name, now - timedelta(hours=hours), seconds, dagster_run_id=name, **more)

    spend_ago(23, "first", [(A, 900), (B, 1800), (B, None)])
    spend_ago(4, "second", [(A, 45), (A, 45)])
    spend_ago(3, "unknown", [(A, None)])
    spend_ago(2, "failed", [(A, 7), (TEST, 7)], results=failed)
    spend(workspace, "ingested", now + timedelta(days=2), [(A, 7), (B, 7)])
    collect(workspace)

    store = open_store(workspace.settings)
    a = NodeCost(A, "second", 0.05, None, "estimated", 2, 2, 0, "second")
    b = NodeCost(B, "first", 1.0, None, "estimated", 2, 2, 1, "first")
    assert latest_costs(store, now) == [a, b]
    assert latest_costs(store, now + timedelta(hours=2)) == [a]
    sql = """select node_id, attempt_id, cost, credits, cost_method, duration_s, query_count,
        unknown_cost_count from fct_node_costs"""
    assert {structs.astuple(cost)[:-1] for cost in (a, b)} <= set(rows(workspace, sql))


def test_with_no_rate_cost_is_unknown_and_the_command_says_why(workspace):
    spend(workspace, "one", datetime.now(UTC), [(A, 90)])
    sql = "select execution_s, cost, cost_method from fct_node_costs where node_id = ?"
    assert rows(workspace, sql, A) == [(90, None, None)]
    outcome = workspace.cli("cost")
    assert "Total for dbt: unknown." in outcome.out
    assert "Set `costs.hourly_rate`" in outcome.err
    workspace.configure(costs=RATE)
    assert "The rates in the settings have changed" in workspace.cli("cost").err


def ranking(shop, *options):
    lines = shop.cli("cost", "--json", *options).json()
    figures = ("cost", "previous_cost", "change_percent")
    return [(n["name"], *(n[f] and round(n[f], 6) for f in figures)) for n in lines]


def test_cost_ranks_with_the_change_from_the_period_before(shop):
    assert ranking(shop, "--limit", 3) == [
        ("b", 2.0, 4.0, -50),
        ("a", 0.05, 0.025, 100),
        ("t (test)", 0.005, None, None),
        ("(no model)", 0.001, None, None),
    ]
    assert ranking(shop, "--by", "domain")[:2] == [
        ("growth", 2.0, 4.0, -50),
        ("finance", 0.055, 0.025, 120),
    ]
    assert ranking(shop, "--by", "job", "--days", 3) == [
        ("hourly", 1.056, None, None),
        ("manual", 1.0, None, None),
    ]
    assert ranking(shop, "--target", "dev") == [("b", 1.0, None, None)]
    assert ranking(shop, "--project", "shop") == ranking(shop)
    assert ranking(shop, "--project", "other") == []


def test_hooks_and_unattributed_statements_count_but_are_not_ranked(workspace):
    workspace.configure(costs=RATE)
    hook = "operation.shop.shop-on-run-start-0"
    start = datetime.now(UTC) - timedelta(hours=2)
    spend(workspace, "one", start, [(hook, 3600), (None, 1800), (A, 900)], job_name=None)
    collect(workspace)
    assert [(line["name"], line["kind"]) for line in workspace.cli("cost", "--json").json()] == [
        ("a", "model"),
        ("shop-on-run-start-0 (hook)", "hook"),
        ("(no model)", "unattributed"),
    ]
    assert "Total for dbt: 3.50 USD." in workspace.cli("cost").out
    assert ranking(workspace, "--by", "job") == [("ingested", 3.5, None, None)]


def test_cost_prints_a_table_in_which_names_stay_text(shop):
    outcome = shop.cli("cost")
    lines = [" ".join(line.split()) for line in outcome.out.splitlines()]
    assert (outcome.code, outcome.err) == (0, "")
    assert lines[3] == "b 2.00 4.00 -50% 3,600.00 2 estimated"
    assert lines[0] == "Cost by model in USD, over the last 7 days on targets dev, prod together."
    assert lines[-7:] == [
        "[bold]x\ufffd[2J - 0.01 - - 0 -",
        "",
        "Not models:",
        "(no model) 0.001 - - 1.80 1 estimated",
        "Total for dbt: 2.06 USD, not counting 1 statement of unknown cost.",
        "The total is down 49% from 4.04 USD in the 7 days before.",
        "Changed most: b -2.00 USD, a +0.025 USD, [bold]x\ufffd[2J -0.01 USD, t (test) +0.005 USD, "
        "(no model) +0.001 USD.",
    ]
    assert "3 more are not shown" in shop.cli("cost", "--limit", 1).out
    assert "No statements are recorded" in shop.cli("cost", "--target", "' or ''='").out


@pytest.mark.parametrize("options", ["--days 0", "--by colour", "--limit 0"])
def test_cost_refuses_bad_options(shop, options):
    outcome = shop.cli("cost", *options.split())
    assert (outcome.code, outcome.out) == (2, "")
    assert options.split()[0] in outcome.err


def test_cost_before_any_run_says_what_to_do(tmp_path):
    outcome = Workspace(tmp_path).cli("cost")
    assert outcome.code == 1
    assert "nothing has been recorded yet" in outcome.err


def test_a_domain_hears_once_of_each_day_over_its_budget(workspace, slack):
    settings = slack.settings(daily_budget=1.5) | {"costs": RATE, "alerts": {"silence": False}}
    workspace.configure(**settings)
    collect(workspace)

    def alerts_after(name, start, seconds):
        spend(workspace, name, start, seconds)
        slack.posts.clear()
        settings, archive = workspace.settings, workspace.archive
        check_budgets(settings, archive, open_store(settings), start)
        assert sweep(settings, archive, lambda *_: None, now=start).pending == 0
        return slack.posts

    assert alerts_after("under", at("09:00"), [(A, 1800), (B, 9000)]) == []
    [post] = alerts_after("over", at("10:00"), [(TEST, 1800), (A, None)])
    assert slack.channels == ["#finance"]
    assert "finance: 1 daily budget exceeded" in post.words
    assert "cost 2.00 USD on 2026-03-01 (UTC), over its daily budget of 1.50 USD" in post.words
    assert "not counting 1 statement of unknown cost" in post.words
    assert alerts_after("more", at("11:00"), [(A, 1800)]) == []
    [post] = alerts_after("next day", at("01:00", 2), [(A, 3600)])
    assert "2026-03-02 (UTC)" in post.words


def test_the_schedule_skips_a_database_with_no_history(template):
    schedule = build_definitions(template.settings).resolve_schedule_def("costs_schedule")
    with template.instance() as instance, dg.build_schedule_context(instance) as context:
        assert "no query history" in schedule.evaluate_tick(context).skip_message


@pytest.mark.e2e
def test_a_run_is_priced_shown_in_dagster_and_held_to_its_budget(workspace):
    macro = REPOSITORY / "dbt_project/macros/dbt_obs_query_comment.sql"
    assert macro.read_text() in (REPOSITORY / "docs/costs.md").read_text()
    workspace.write("macros/comment.sql", macro.read_text())
    setting = 'query-comment: {comment: "{{ dbt_obs_query_comment(node) }}", append: true}'
    workspace.edit("dbt_project.yml", "models:", f"{setting}\nmodels:")
    workspace.write("models/third.sql", "select current_query() as sent")
    workspace.configure(costs=RATE, domains={"finance": {"daily_budget": 1e-9}})
    outcome = workspace.cli("run", "all")
    assert outcome.code == 0
    assert "[alert] finance: 1 daily budget exceeded" in outcome.out
    assert "budget" not in workspace.record().out

    sql = "select invocation_id, cost, duration_s from fct_node_costs where name = 'third'"
    [(invocation_id, cost, duration_s)] = workspace.query(sql)
    [(sent,)] = workspace.warehouse("select sent from third")
    assert f'"invocation_id": "{invocation_id}", "node_id": "model.tiny.third"}} */' in sent
    with workspace.instance() as instance:
        [record] = instance.fetch_observations(dg.AssetKey("third"), limit=5).records
    shown = record.asset_observation.metadata
    assert shown["cost"].value == pytest.approx(cost)
    assert shown["duration_s"] == dg.MetadataValue.float(duration_s)
    assert cost > 0
