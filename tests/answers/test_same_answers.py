"""One history gives the same answers in the commands, the alerts, the marts and the report."""

import re
from collections import Counter
from datetime import timedelta

import pytest

from dbt_obs_dagster.alerts.budgets import check_budgets
from dbt_obs_dagster.alerts.sweep import sweep
from dbt_obs_dagster.store.store import open_store
from tests.support.artifacts import entry
from tests.support.browser import open_browser, rows_of, tile, visiting, write_report
from tests.support.timeline import ORDERS, REVENUE, SHOP, STG, TEST, VISITS, Timeline, changed

pytestmark = pytest.mark.browser

INCOME, HOOK = "model.shop.income", "operation.shop.shop-on-run-start-0"
FIRST = [*changed(SHOP, REVENUE, checksum="same text"), entry(HOOK)]
RENAMED = changed(FIRST, REVENUE, unique_id=INCOME, name="income")
RETAGGED = changed(RENAMED, VISITS, tags=["hourly", "finance"])
# A second costs a dollar.
SECONDS = {HOOK: 0.5, STG: 2, TEST: 1, ORDERS: 5, REVENUE: 3, INCOME: 3.5, VISITS: 4}
DAY = 24 * 60

# The last 7 days on prod. The dear build of 7 days and 30 minutes ago is just outside them.
TOTAL = 109
BY_NODE = {ORDERS: 35, VISITS: 28, STG: 16, INCOME: 10.5, REVENUE: 9, TEST: 7, HOOK: 3.5}
BY_DOMAIN = {"finance": 70, "growth": 35.5, None: 3.5}
BY_JOB = {"all": 98, "manual": 11}
STATES = {"stg": "failing", "income": "blocked", "orders": "blocked", "visits": "ok"}


def ten_days(shop, slack):
    """Gives the messages that the last run on prod caused, by channel."""
    workspace = shop.workspace

    def run(minutes_ago, results, job="all", seconds=SECONDS, **more):
        shop.run(minutes_ago, results, job, seconds=seconds, **more)
        slack.posts.clear()
        now = shop.now - timedelta(minutes=minutes_ago - 1)
        assert sweep(workspace.settings, workspace.archive, lambda *_: None, now=now).pending == 0
        return list(zip(slack.channels, (post.words for post in slack.posts), strict=True))

    def build(days_ago, entries, trouble=None, **more):
        last = REVENUE if entries is FIRST else INCOME
        results = dict.fromkeys([HOOK, STG, TEST, ORDERS, last, VISITS], "success")
        results |= {TEST: "pass"} | (trouble or {})
        return run(days_ago * DAY + 30, results, entries=entries, **more)

    build(9, FIRST)
    build(8, FIRST)
    build(7, FIRST, seconds=SECONDS | {VISITS: 70})
    build(6, FIRST)
    build(5, FIRST, {ORDERS: "error", REVENUE: "skipped"})
    repaired = {ORDERS: "success", REVENUE: "success"}
    run(5 * DAY + 20, repaired, "manual", entries=FIRST, retry_of="00000005-run")
    build(4, FIRST)
    build(3, RENAMED)
    build(2, RETAGGED)
    build(1, RETAGGED)
    held = {ORDERS: "skipped", INCOME: "skipped"}
    build(0, RETAGGED, {STG: "error", TEST: "skipped"} | held)
    retried = {STG: "success", TEST: "fail"} | held
    told = run(20, retried, "manual", entries=RETAGGED, retry_of="00000011-run")
    build(-20 / DAY, RETAGGED, target_name="ci")
    return told


def test_commands_alerts_marts_and_report_agree(workspace, slack, chromium):
    workspace.configure(**slack.settings(daily_budget=1), costs={"hourly_rate": 3600})
    shop = Timeline(workspace)
    told = ten_days(shop, slack)
    shop.load()
    check_commands(workspace)
    check_alerts(shop, slack, told)
    shop.load()
    check_marts(shop)
    with open_browser(chromium) as browser, visiting(browser) as visit:
        check_report(workspace, visit)


def ask(workspace, *question):
    return workspace.cli(*question, "--target", "prod", "--json").json()


def check_commands(workspace):
    status = ask(workspace, "status")
    [problem] = status["problems"]
    assert (problem["root"], problem["domains"], problem["blocked"]) == (TEST, ["finance"], 2)
    assert {row["domain"]: +Counter(row["models"]) for row in status["domains"]} == {
        "finance": {"failing": 1, "blocked": 1, "ok": 1},
        "growth": {"blocked": 1},
    }
    assert +Counter(status["tests"]) == {"failing": 1}
    assert [(row["node_id"], row["renamed_to"]) for row in status["removed"]] == [(REVENUE, INCOME)]
    for name, state in STATES.items():
        answer = ask(workspace, "why", name)
        assert (answer["state"], answer["root"]) == (state, None if state == "ok" else TEST)
    assert workspace.cli("status", "--target", "ci", "--json").json()["problems"] == []

    for by, expected in (("model", BY_NODE), ("domain", BY_DOMAIN), ("job", BY_JOB)):
        lines = ask(workspace, "cost", "--by", by)
        assert [(line["key"], line["cost"]) for line in lines] == list(expected.items())


def check_alerts(shop, slack, told):
    (first, finance), (second, growth) = told
    assert (first, second) == ("#finance", "#growth")
    assert "finance: 1 test failed" in finance
    assert "unique_stg_id" in finance
    assert "Blocks 2 models" in finance
    assert "unique_stg_id" in growth
    assert "failed in finance, and blocks 1 growth model" in growth

    workspace, settings = shop.workspace, shop.workspace.settings
    slack.posts.clear()
    check_budgets(settings, workspace.archive, open_store(settings), shop.now)
    sweep(settings, workspace.archive, lambda *_: None, now=shop.now)
    [post] = slack.posts
    over = re.findall(r"cost ([\d.]+) USD on (\S+)", post.words)
    daily = workspace.query(
        """select sum(cost), cost_date from cost_by_day where domain = 'finance' and cost_date >= ?
        group by cost_date""",
        shop.now.date() - timedelta(days=1),
    )
    assert sorted(over) == sorted((f"{cost:.2f}", str(day)) for cost, day in daily)


def check_marts(shop):
    query = shop.workspace.query
    on_prod = "where target_name = 'prod'"
    blocked = query(
        f"select name, blocked_by from model_health {on_prod} and blocked_by is not null"
    )
    assert dict(blocked) == {"orders": TEST, "income": TEST}
    assert query(f"select name from model_health {on_prod} and failing_tests > 0") == [("stg",)]
    assert query(f"select node_id, renamed_to from removed_models {on_prod}") == [(REVENUE, INCOME)]
    sent = query("select domain, subjects from fct_alerts where attempt_id = 'attempt-012'")
    assert {domain for domain, subjects in sent if TEST in subjects} == {"finance", "growth"}

    def week(mart, key, start):
        sql = f"select {key}, sum(cost) from {mart} {on_prod} and {start} >= ? group by {key}"
        return dict(query(sql, shop.now - timedelta(days=7)))

    assert week("fct_node_costs", "node_id", "attempt_started_at") == BY_NODE
    assert week("fct_queries", "domain", "started_at") == BY_DOMAIN
    assert week("fct_invocation_costs", "job_name", "started_at") == BY_JOB
    ever = ask(shop.workspace, "cost", "--by", "domain", "--days", 90)
    assert dict(query(f"select domain, cost from cost_by_domain {on_prod}")) == {
        line["key"]: line["cost"] for line in ever
    }


def check_report(workspace, visit):
    file = write_report(workspace)

    def view(route):
        return visit(file, f"{route}?project=shop&target=prod&period=7")

    [problem] = ask(workspace, "status")["problems"]
    page = view("overview")
    assert page.locator(".causes h3").all_inner_texts() == [problem["headline"]]
    assert page.locator(".causes .tag").all_inner_texts() == problem["domains"]
    assert page.locator(".affected").all_inner_texts() == ["Blocks 2 models: income, orders"]
    assert page.locator(".repair code").inner_text() == problem["command"]
    assert tile(page, "Models up to date") == ["1 of 4", "1 failing, 2 blocked"]
    assert tile(page, "Tests passing") == ["0 of 1", "1 failing"]
    assert tile(page, "Cost") == [f"{TOTAL:.2f} USD", "the last 7 days, down 3% from 112.50 USD"]
    by_domain = [" ".join(text.split()) for text in page.locator(".legend").all_inner_texts()]
    assert by_domain == ["1 failing 1 blocked 1 up to date", "1 blocked"]

    page = view("models")
    shown = {row["Model"].split()[0]: row["Status"].lower() for row in rows_of(page, "models")}
    assert shown == STATES | {"visits": "up to date", "shim": "at risk"}
    assert [(row["Model"], row["Renamed to"]) for row in rows_of(page, "removed")] == [
        ("revenue", "income")
    ]
    for name in STATES:
        sentence = view(f"models/model.shop.{name}").locator(".lead").inner_text()
        assert sentence == ask(workspace, "why", name)["sentence"]

    page = view("cost")
    assert tile(page, "Total")[0] == f"{TOTAL:.2f} USD"
    assert tile(page, "A day") == ["15.57 USD", "over 7 days"]
    for by, tables in (("model", "models overhead"), ("domain", "domains"), ("job", "jobs")):
        rows = [list(row.values()) for table in tables.split() for row in rows_of(page, table)]
        lines = ask(workspace, "cost", "--by", by)
        assert [row[1] for row in rows] == [f"{line['cost']:.2f}" for line in lines]
        for row, line in zip(rows, lines, strict=True):
            assert row[0].startswith(line["name"].removesuffix(" (test)"))

    page = visit(file, "overview?project=shop&target=ci")
    assert page.locator("h1").inner_text() == "Nothing is failing or overdue"
    assert tile(page, "Cost")[0] == "16.00 USD"
