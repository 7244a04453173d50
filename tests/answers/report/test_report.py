"""The report, opened from a file in Chromium."""

import re
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import dagster as dg
import pytest
from playwright.sync_api import expect

from dbt_obs_dagster.answers.report import budget
from dbt_obs_dagster.domain.text import counted, moment, span
from dbt_obs_dagster.orchestration.observer.definitions import build_definitions
from tests.support.artifacts import entry, result, target_folder
from tests.support.browser import rows_of, tile, write_report
from tests.support.history import History
from tests.support.timeline import (
    EVERYTHING,
    HOURLY,
    ORDERS,
    REVENUE,
    SHOP,
    SOURCE,
    STG,
    TEST,
    VISITS,
    Timeline,
    changed,
)

pytestmark = pytest.mark.browser

MARKUP = '</script><img src=x onerror="document.title=1"><!-- <b>bold</b> {{ x }} 日本語'
NO_FIGURE = "\N{EN DASH}"
VIEWS = ("overview", "runs", "models", "tests", "cost")


@pytest.fixture(scope="module")
def report(module_workspace):
    module_workspace.configure(costs={"hourly_rate": 3600}, sla_minutes={"hourly": 1})
    shop, entries = Timeline(module_workspace), changed(SHOP, ORDERS, description=MARKUP)
    shop.run(60 * 24 * 10, EVERYTHING, "all", entries=entries)
    shop.run(400, status="killed", planned=tuple(HOURLY), entries=entries)
    shop.run(350, error="Compilation Error", planned=tuple(HOURLY), entries=entries)
    for minutes, status in ((300, "fail"), (240, "pass"), (180, "fail"), (120, "pass")):
        results = HOURLY | {TEST: status, ORDERS: "success" if status == "pass" else "skipped"}
        shop.run(minutes, results, took=90, entries=entries)
    shop.run(100, {REVENUE: "success"}, "nightly", entries=entries)
    shop.run(20, job="source_freshness", sources={SOURCE: "warn"}, entries=entries)
    shop.run(60 * 24 * 900, {VISITS: "success"}, "all", entries=entries, target_name="ci")
    shop.run(15, {VISITS: "success"}, "all", entries=entries, target_name="ci")
    broken = HOURLY | {ORDERS: "error"}
    shop.run(10, broken, seconds={VISITS: 1, ORDERS: 0.1}, error=MARKUP, entries=entries)
    shop.load()
    return write_report(module_workspace)


def column(page, table, place=1):
    return page.locator(f"#{table} tbody tr td:nth-child({place})")


def test_from_the_overview_to_the_run_and_the_model(report, visit):
    page = visit(report)
    expect(page.locator("h1")).to_have_text("1 problem")
    expect(page.locator(".affected")).to_have_text(["Puts 1 model at risk: revenue"])
    expect(page.locator(".causes h3")).to_contain_text("orders failed at")
    page.get_by_role("link", name="See the run").click()
    expect(page.get_by_role("link", name="Open in Dagster")).to_have_attribute(
        "href", "http://127.0.0.1:3000/runs/00000012-run"
    )
    expect(page.locator(".task.critical title")).to_contain_text(
        ["stg: success", "unique_stg_id: pass", "orders: error"]
    )
    expect(page.locator(".task:not(.critical) title")).to_have_text(["visits: success, 1 s"])
    page.locator(".task.bad").first.click()
    expect(page.locator(".lead")).to_contain_text("orders is not up to date: it failed at")
    page.get_by_role("tab", name="Lineage").click()
    expect(page.locator(".box title")).to_have_text(
        ["app.carts: Late", "stg: At risk", "shim: At risk", "orders: Failing", "revenue: At risk"]
    )
    page.locator(".box").last.click()
    expect(page.locator(".lead")).to_contain_text("its ancestor orders failed")
    page.go_back()
    expect(page.locator("h1")).to_contain_text("orders")


def test_a_timeline_says_how_many_nodes_were_reused(workspace, visit):
    shop = Timeline(workspace)
    shop.run(10, {STG: "reused", TEST: "reused", ORDERS: "success", REVENUE: "skipped"})
    shop.load()
    page = visit(write_report(workspace), "runs/attempt-001")
    expect(page.locator(".task:not(.critical)")).to_have_count(0)
    expect(page.get_by_text("Not drawn: 2 nodes reused; 1 node skipped")).to_be_visible()


def test_markup_stays_text(report, visit):
    page = visit(report, f"models/{ORDERS}")
    expect(page.locator(".description")).to_have_text(MARKUP)
    expect(page.locator("pre.error")).to_have_text(MARKUP)
    page.get_by_role("tab", name="SQL").click()
    expect(page.locator("pre").last).to_have_text(f"select 12 -- <b>{ORDERS}</b>")
    for route in (*VIEWS, "runs/attempt-012", f"models?models-q={quote(MARKUP)}", quote(MARKUP)):
        assert visit(report, route).locator("img, b").count() == 0


def test_a_failed_or_skipped_model_is_never_drawn_as_a_fast_one(report, visit):
    page = visit(report, f"models/{ORDERS}?period=30")
    expect(page.locator("a.timed title")).to_contain_text(["success"] * 3)
    expect(page.locator("a.timed")).to_have_count(3)
    expect(page.locator("a.untimed title")).to_contain_text(["skipped", "skipped", "error"])
    page.get_by_role("link", name="← Models").click()
    for _ in range(2):
        page.get_by_role("button", name="Took").click()
        expect(page.locator("#models .name").nth(3)).to_have_text("orders")


def test_filters_search_and_sort_are_kept_in_the_link(report, visit):
    page = visit(report, "runs?period=30")
    expect(column(page, "runs")).to_have_count(10)
    expect(column(page, "runs", 2).filter(has_text="Killed")).to_have_count(1)
    expect(page.get_by_text("7 runs, 4 over the SLA")).to_be_visible()
    page.select_option("#period", "7")
    expect(column(page, "runs")).to_have_count(9)
    page.select_option("#job", "nightly")
    expect(column(page, "runs", 3)).to_have_text(["nightly"])
    page.select_option("#job", "")
    page.select_option("#domain", "finance")
    page.get_by_role("navigation").get_by_text("Models").click()
    expect(page.locator("#models .name")).to_have_text(["orders", "shim", "stg"])
    page.get_by_role("button", name="Model", exact=True).click()
    page.get_by_role("button", name="Model").click()
    page.get_by_role("searchbox").fill("hourly")
    page.reload()
    expect(page.locator("#models .name")).to_have_text(["stg", "shim", "orders"])
    page.get_by_role("searchbox").fill("failing")
    expect(page.locator("#models .name")).to_have_text(["orders"])


def test_a_search_and_a_sort_outlast_a_filter_and_a_visit_to_a_model(report, visit):
    page = visit(report, "models?models-q=older")
    names = page.locator("#models .name")
    page.get_by_role("searchbox").fill("table")
    for _ in range(2):
        page.get_by_role("button", name="Model").click()
    page.select_option("#domain", "finance")
    expect(names).to_have_text(["stg", "orders"])
    page.get_by_role("link", name="stg").click()
    page.get_by_role("tab", name="Lineage").click()
    page.locator(".box").last.click()
    page.get_by_role("link", name="← Models").click()
    expect(page.get_by_role("searchbox")).to_have_value("table")
    expect(names).to_have_text(["stg", "orders"])

    page = visit(report, "tests")
    page.get_by_role("searchbox").fill("unique")
    page.get_by_role("link", name="app.carts").click()
    page.get_by_role("link", name="← Tests and sources").click()
    expect(page.get_by_role("searchbox")).to_have_value("unique")


def test_search_finds_statuses_and_ephemeral_models(report, visit):
    page = visit(report, "models")
    found = dict.fromkeys(("error", "failed", "Failing"), "orders")
    for words, name in (found | {"shim": "shim", "ephem": "shim"}).items():
        page.get_by_role("searchbox").fill(words)
        expect(page.locator("#models .name")).to_have_text([name])
    # The source is late.
    page.get_by_role("searchbox").fill("at risk")
    expect(page.locator("#models .name")).to_have_text(["revenue", "shim", "stg"])


def test_every_link_names_its_project_and_target(report, visit):
    for route in (*VIEWS, "runs/attempt-012", f"models/{ORDERS}"):
        page = visit(report, route)
        links = page.locator("a[href^='#']").evaluate_all(
            "as => as.map(a => a.getAttribute('href'))"
        )
        assert [to for to in (page.url, *links) if "project=shop&target=prod" not in to] == []
    for query in ("project=shop&target=ci", f"scope={quote('shop, target ci')}"):
        page = visit(report, f"runs?{query}")
        expect(page).to_have_title("Runs · shop, target ci · dbt-obs")
        assert page.url.endswith("#/runs?project=shop&target=ci")
    page.select_option("#scope", "shop, target prod")
    expect(page).to_have_url(re.compile(r"#/runs\?project=shop&target=prod$"))
    page = visit(report, f"models/{ORDERS}?project=shop&target=staging")
    expect(page.locator("h1")).to_have_text("This report has nothing on shop, target staging")


def test_a_failing_model_links_to_its_run_and_others_say_whose_error_they_show(report, visit):
    page = visit(report, f"models/{REVENUE}")
    page.get_by_role("heading", name="The error of").get_by_role("link", name="orders").click()
    expect(page.get_by_role("heading", name="The error of")).to_have_count(0)
    page.get_by_role("tab", name="SQL").click()
    expect(page.locator("pre.sql [data-line='1']")).to_contain_text("select 12")
    expect(page.get_by_role("link", name="Open in Dagster")).to_have_attribute(
        "href", "http://127.0.0.1:3000/runs/00000012-run"
    )
    page.get_by_role("link", name="See the run").click()
    expect(page.locator(".meta")).to_contain_text("Attempt attempt-012")


def test_an_axis_that_spans_years_names_them(report, visit):
    ticks = visit(report, "runs?target=ci&period=all").locator(".tick")
    expect(ticks.first).to_be_visible()
    assert len({tick.split(", ")[1] for tick in ticks.all_text_contents()}) >= 3


def test_the_page_writes_numbers_and_times_as_the_commands_do(report, visit):
    page = visit(report)
    lengths = [0, 0.00123, 0.1, 1.005, 1.125, 10.25, 99.95, 119.9, 120, 150, 210, 7199, 9000]
    lengths += [7200 * 1.07**power for power in range(130)]
    assert page.evaluate("all => all.map(span)", lengths) == list(map(span, lengths))
    counts = [0, 1, 2, 1234567]
    assert page.evaluate("all => all.map(n => counted(n, 'run'))", counts) == [
        counted(count, "run") for count in counts
    ]
    at = datetime(2027, 1, 2, 3, 4, 59, tzinfo=UTC)
    assert page.evaluate("at => `${moment(at)} UTC`", at.timestamp()) == moment(at)


def test_tests_sources_and_costs(report, visit):
    page = visit(report, "tests?period=30")
    expect(page.locator("#flaky tbody td")).to_contain_text(
        ["unique_stg_id", "Pass", "6", "2", "4"]
    )
    expect(page.locator("#sources tbody td")).to_contain_text(["app.carts", "Late", "2 h"])
    page.get_by_role("link", name="app.carts").click()
    expect(page.locator("a.timed")).to_have_count(1)
    page.get_by_role("navigation").get_by_text("Cost").click()
    expect(page.locator(".tiles dd").first).to_have_text("45.10 USDestimated")
    expect(column(page, "jobs")).to_have_text(["hourly", "all", "nightly"])
    page.select_option("#domain", "growth")
    expect(page.locator(".tiles dd").first).to_contain_text("15.00 USD")
    expect(page.locator("rect.bar").first).to_be_visible()
    page.select_option("#job", "nightly")
    expect(column(page, "models")).to_have_text(["revenue"])
    assert [row["USD"] for row in rows_of(page, "domains")] == ["2.00"]


def test_costs_that_do_not_fit_say_where_they_start(report, module_workspace, visit, tmp_path):
    assert module_workspace.cli("report", "-o", tmp_path, "--cost-days", 3).code == 0
    page = visit(tmp_path / "report.html", "overview?period=30")
    amount, days = tile(page, "Cost")
    assert (amount, days[:15]) == ("35.10 USD", "the days since ")
    assert tile(visit(tmp_path / "report.html", "overview?period=1"), "Cost") == [
        "35.10 USD",
        "the last 24 hours",
    ]


def test_a_phone_shows_every_column_whole(report, visit):
    for route in (*VIEWS, "runs/attempt-012", f"models/{ORDERS}", f"tests/{TEST}", "runs/none"):
        page = visit(report, route)
        page.set_viewport_size({"width": 375, "height": 700})
        expect(page.locator("h1, .empty").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 375, route
        lost = page.locator("td:not(:empty, :has(.unknown))").evaluate_all(
            """cells => cells.filter(cell => !cell.checkVisibility()
                || cell.scrollWidth > cell.clientWidth || cell.getBoundingClientRect().right > 375
            ).map(cell => cell.dataset.title)"""
        )
        assert lost == [], route


CHECKED, BROKEN, OLD_MODEL = "source.shop.app.old", "source.shop.app.broken", "model.shop.retired"


@pytest.fixture(scope="module")
def neglected(template, tmp_path_factory):
    """A project in which little is known to be well. Each target has its own trouble."""
    limit = {"freshness": {"error_after": {"count": 2, "period": "hour"}}, "source_name": "app"}
    sources = [entry(i, name=i.split(".")[-1], **limit) for i in (CHECKED, BROKEN)]
    seed = entry("seed.shop.a_seed", tags=["hourly", "growth"], meta={"owner": "seed-owner"})
    entries = [*SHOP, *sources, seed, entry("model.shop.empty", raw_code="")]
    retired = entry(OLD_MODEL, schema="main", alias="retired", tags=["hourly", "finance"])
    built = dict.fromkeys([seed["unique_id"], STG, ORDERS, REVENUE, VISITS], "success")
    with template.copy_to(tmp_path_factory.mktemp("neglected") / "workspace") as workspace:
        shop, day = Timeline(workspace), 24 * 60
        for days, checks in ((324, {CHECKED: "pass"}), (1, {BROKEN: "runtime error"})):
            shop.run(days * day, job="source_freshness", sources=checks, entries=entries)
        for minutes in (6 * day, 5 * day):
            shop.run(minutes, built | {OLD_MODEL: "success"}, "all", entries=[*entries, retired])
        shop.run(day + 60, built, "all", entries=entries)
        for target, error in (
            ("named", "Compilation Error in model orders (models/orders.sql)\n  unexpected '}'"),
            ("unnamed", "Parsing Error\n  Error reading shop: schema.yml"),
        ):
            shop.run(30, built, "all", entries=entries, target_name=target)
            shop.run(10, error=error, entries=entries, target_name=target)
        shop.load()
        return write_report(workspace)


def test_a_parse_error_is_pinned_only_on_what_dbt_names(neglected, visit):
    cause = visit(neglected, "overview?target=named").locator(".causes > li")
    expect(cause.locator("h3 a")).to_contain_text("on an error in orders")
    expect(cause.locator(".meta .muted")).to_have_text(["finance-data"])
    cause = visit(neglected, "overview?target=unnamed").locator(".causes > li")
    expect(cause.locator("h3")).to_have_text(re.compile(r"The hourly run failed at [\d :-]+UTC\.$"))
    expect(cause.locator("h3 a, .meta .muted")).to_have_count(0)


def test_what_is_unknown_is_not_shown_as_well(neglected, visit):
    page = visit(neglected, "tests?target=prod")
    assert {row["Source"]: (row["Status"], row["Age"]) for row in rows_of(page, "sources")} == {
        "app.broken": ("Could not be checked", NO_FIGURE),
        "app.old": ("Not checked lately", NO_FIGURE),
        "app.carts": ("No freshness limit", NO_FIGURE),
    }
    assert tile(page, "Sources fresh") == ["0 of 2", "1 could not be checked, 1 not checked lately"]
    assert tile(page, "Tests passing") == ["0 of 1", "1 not run yet"]

    page = visit(neglected, "models?target=prod")
    states = {row["Model"].split()[0]: row["Status"] for row in rows_of(page, "models")}
    assert (states["visits"], states["empty"]) == ("Overdue", "Not built here")
    page = visit(neglected, "overview?target=prod")
    assert tile(page, "Models up to date")[0] == "0 of 5"
    expect(page.locator(".causes")).not_to_contain_text("seed-owner")


def test_a_removed_model_says_when_it_left_and_what_it_left_behind(neglected, visit):
    page = visit(neglected, "models?target=prod")
    [row] = rows_of(page, "removed")
    assert (row["Model"], row["Left behind"]) == ("retired", "main.retired")
    page.get_by_role("link", name="retired").click()
    expect(page.locator("h1 .badge")).to_have_text("Removed")
    assert tile(page, "Removed")[0] == row["Removed"] == "25 h ago"
    assert tile(page, "Last success")[0] == row["Last built"] == "5 days ago"


def test_an_empty_store_and_unknown_costs_say_what_to_do(workspace, tmp_path, visit):
    (workspace.root / "dbt_obs.yml").unlink()
    expect(visit(write_report(workspace)).locator("main")).to_contain_text("dbt-obs ingest target/")
    target_folder(tmp_path / "target", SHOP, [result(STG, "error"), result(ORDERS, "skipped")])
    assert workspace.cli("ingest", tmp_path / "target").code == 0
    file = write_report(workspace)
    expect(visit(file, "cost").locator("main")).to_contain_text("dbt-obs record")
    expect(column(visit(file, "runs"), "runs", 3)).to_have_text(["ingested"])

    workspace.configure(state_dir="absent")
    expect(visit(write_report(workspace)).locator("h1")).to_have_text(
        "Nothing has been recorded yet"
    )
    workspace.configure()
    shop = Timeline(workspace)
    shop.run(10, HOURLY)
    shop.load()
    expect(visit(write_report(workspace), "cost").locator("main")).to_contain_text(
        "costs.hourly_rate"
    )


def test_bigquery_slot_use(workspace, visit):
    shop, history = Timeline(workspace), History("bigquery")
    attempt = shop.run(90, {STG: "success"}, adapter="bigquery")
    start = shop.now - timedelta(minutes=90)
    history.job(f"{attempt} {STG}", 2**40, start=start, total_slot_ms=7_200_000)
    history.job("someone else's", 2**39, start=start)
    shop.load(history)
    page = visit(write_report(workspace), "cost")
    expect(page.locator(".tiles dd").first).to_have_text("6.25 USDbytes billed")
    expect(page.get_by_label("Slot use by day").locator("title")).to_contain_text("2 slot hours")
    expect(page.locator("#other tbody td")).to_contain_text(["(not dbt)", "3.12"])


def test_an_old_run_is_charted_on_request(report, module_workspace, visit, monkeypatch, tmp_path):
    monkeypatch.setattr(budget, "MOST_RESULTS", 1)
    file = tmp_path / "report.html"
    assert module_workspace.cli("report", "-o", file).code == 0
    page = visit(file, "runs/attempt-001")
    expect(page.locator("main")).to_contain_text("dbt-obs report --attempt attempt-001")
    assert module_workspace.cli("report", "-o", tmp_path, "--attempt", "attempt-001").code == 0
    expect(visit(file, "runs/attempt-001").get_by_label("Gantt chart")).to_be_visible()


def test_every_page_of_real_artifacts_opens(workspace, public_artifacts, visit):
    (workspace.root / "dbt_obs.yml").unlink()
    workspace.cli("ingest", *(path for path in public_artifacts.iterdir() if path.is_dir()))
    page = visit(write_report(workspace))
    scopes = page.locator("#scope option").all_inner_texts()
    assert len(scopes) > 5
    for scope in scopes:
        for view in VIEWS:
            page.evaluate("to => location.hash = to", f"#/{view}?scope={quote(scope)}")
            expect(page.locator("nav [aria-current]")).to_contain_text(view, ignore_case=True)
            if (links := page.locator("main tbody a")).count():
                links.first.click()
                expect(page.locator(".back")).to_be_visible()
    sql = "select name, project_name from model_health where last_status = 'skipped' limit 3"
    for model in workspace.cli("sql", sql, "--json").json():
        outcome = workspace.cli("why", model["name"], "--project", model["project_name"])
        assert outcome.out.startswith(f"{model['name']} is not up to date: "), outcome.err


def test_the_report_is_a_scheduled_asset(workspace):
    workspace.configure(report={"path": "site/index.html", "cron": "5 * * * *"})
    definitions = build_definitions(workspace.settings)
    schedule = definitions.resolve_schedule_def("report_schedule")
    assert schedule.cron_schedule == "5 * * * *"
    assert schedule.default_status == dg.DefaultScheduleStatus.RUNNING
    [event] = (
        definitions.resolve_job_def("report")
        .execute_in_process()
        .get_asset_materialization_events()
    )
    file = workspace.root / "site" / "index.html"
    assert event.materialization.metadata["path"].value == str(file)
    assert file.read_text().startswith("<!doctype html>")
