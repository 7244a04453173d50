"""The report of a wide project after a bad night, as a team reads it on a laptop and on a phone."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from msgspec import structs
from playwright.sync_api import expect

from dbt_obs_dagster.domain.project.revisions import Commit, Revision
from dbt_obs_dagster.domain.records import ReuseDecision
from dbt_obs_dagster.domain.text import amount
from tests.alerts.shop import Week
from tests.support.artifacts import entry
from tests.support.browser import rows_of, tile, visiting, write_report
from tests.support.timeline import EVERYTHING, ORDERS, REVENUE, SHOP, STG, TEST, VISITS, changed

pytestmark = pytest.mark.browser

WIDE = [f"model.shop.orders_by_customer_segment_and_region_{n:02}" for n in range(60)]
STEADY = "test.shop.not_null_visits_id.1"
PROJECT = [
    *changed(SHOP, ORDERS, raw_code="select id\nfrom stg"),
    *(entry(node_id, ORDERS, tags=["nightly", "growth"]) for node_id in WIDE),
    entry(STEADY, VISITS, attached_node=VISITS),
]
EDITED = changed(PROJECT, ORDERS, raw_code="select id, <b>tax\nfrom stg")
FIRST = Commit("a" * 40, "ana", "Start")
LAST = Commit("b" * 40, "bo", "Add the <b>tax", ("models/orders.sql",))
BUILT = EVERYTHING | {STEADY: "pass"} | dict.fromkeys(WIDE, "success")
NEEDLESS = ReuseDecision(True, "unchanged", "nothing changed", saved_s=1)
VIEWS = ("overview", "runs", "models", "tests", "cost", "reliability")


@pytest.fixture(scope="module")
def shop(module_workspace):
    """A second costs a millionth of a dollar. `visits` has taken 9 s in place of 2 for a week."""
    tick = datetime.now(UTC) - timedelta(minutes=35)
    daily = {"cron": f"{tick.minute} {tick.hour} * * *"}
    schedules = {"hourly": daily, "nightly": daily}
    shop = Week(module_workspace, costs={"hourly_rate": 0.0036}, schedules=schedules, alerts={})

    def run(days_ago, trouble=None, job="all", entries=PROJECT, history=(FIRST,), results=BUILT):
        start = shop.now - timedelta(days=days_ago, minutes=30)
        seconds = dict.fromkeys(WIDE, 1) | {VISITS: 9 if days_ago < 7 else 2}
        ran = [
            structs.replace(result, reuse=NEEDLESS) if result.node_id in WIDE else result
            for result in shop._one_by_one(start, results | (trouble or {}), seconds, None)
        ]
        where = {"project_name": "tiny", "target_name": "dev"}
        revision = Revision(history[0].commit_id, False, history)
        minutes = days_ago * 24 * 60 + 30
        shop.run(minutes, ran, job, entries=entries, took=90, revision=revision, **where)
        shop.clock = start + timedelta(minutes=5)
        shop.sweep()

    for days_ago in range(13, 4, -1):
        run(days_ago, {TEST: "fail"} if days_ago in (10, 8, 6) else None)
    # Nothing runs for two days, so every model becomes overdue.
    shop.sweep(hours=60)
    run(2)
    run(1.5, job="manual", results={STG: "error"})
    run(1)
    trouble = dict.fromkeys([REVENUE, *WIDE], "skipped") | {ORDERS: "error", VISITS: "error"}
    run(0, trouble | {STEADY: "skipped"}, entries=EDITED, history=(LAST, FIRST))
    shop.load()
    muted = module_workspace.cli("mute", "visits", "--for", "1h", "--reason", "known")
    assert muted.code == 0, muted.err
    return shop


@pytest.fixture(scope="module")
def report(shop):
    return write_report(shop.workspace)


def test_a_failure_shows_the_edit_and_the_commit_that_why_does(shop, report, visit):
    change = shop.workspace.cli("why", "revenue", "--json").json()["on_call"]["change"]
    assert change["commit"] == "bbbbbbb by bo, Add the <b>tax"
    for route in ("overview", f"models/{ORDERS}", f"models/{REVENUE}"):
        shown = visit(report, route).locator(".change").first
        assert shown.locator("p").all_inner_texts() == [
            change["summary"],
            f"Commit: {change['commit']}",
        ]
        assert shown.locator(".diff").text_content() == f"{change['diff']}\n"
        expect(shown.locator(".added")).to_have_text("+select id, <b>tax")
    expect(visit(report, f"models/{VISITS}").locator(".change")).to_contain_text("No change to its")


def test_a_muted_problem_is_marked_wherever_it_is_listed(report, visit):
    page = visit(report)
    marked = page.locator(".causes > li").filter(has_text="Muted until")
    expect(marked.locator("h3")).to_have_text([re.compile("^visits failed")])
    expect(page.locator(".causes > li")).to_have_count(2)
    page = visit(report, "models?models-q=muted")
    expect(page.locator("#models .name")).to_have_text(["visits"])
    page.locator("#models .name").click()
    expect(page.locator("h1")).to_contain_text("Muted until")
    rows = rows_of(visit(report, "reliability"), "incidents")
    assert [row["Root cause"].split()[0] for row in rows if "Muted" in row["Status"]] == ["visits"]


def test_cost_shows_the_change_its_drivers_and_a_trend_as_the_command_does(shop, report, visit):
    printed = shop.workspace.cli("cost").out
    # In seconds: 7 runs of 72, and then 4 of 79 and two failed ones of 2 and 15.
    assert "The total is down 34% from 0.000504 USD in the 7 days before." in printed
    assert "Changed most: visits +0.000031 USD, revenue -0.000006 USD" in printed
    page = visit(report, "cost")
    assert tile(page, "Total")[0] == "0.000333 USD"
    assert tile(page, "Change") == ["-34%", "down 34% from 0.000504 USD in the 7 days before"]
    first, second, *_, rest = (list(row.values()) for row in rows_of(page, "drivers"))
    assert (first, second[0]) == (["visits", "+31.00", "5 (was 7)"], "revenue")
    assert rest == ["61 others, together", "-182.00", "246 (was 427)"]
    # A run may pass midnight.
    assert page.locator("rect.bar.before").count() in (7, 8)
    assert "No cost of the 30 days before" in visit(report, "cost?period=30").inner_text("main")


def test_tiny_costs_are_given_in_a_unit_that_fits_them(report, visit):
    page = visit(report, "cost")
    dearest = rows_of(page, "models")[0]
    assert (dearest["Millionths of 1 USD"], dearest["Before"]) == ("45.00", "14.00")
    assert dearest["Change"] == "+221%"
    ticks = page.get_by_role("img", name="Cost by day").locator(".grid + text")
    expect(ticks).to_have_text(["0", "50", "100"])
    values = [0, 1, 0.5, 0.125, 1.005, 0.9996, 1234567.891] + [1e-9 * 1.7**n for n in range(50)]
    assert page.evaluate("all => all.map(amount)", values) == list(map(amount, values))


def test_the_period_before_is_left_out_whole_if_it_does_not_fit(shop, visit, tmp_path):
    assert shop.workspace.cli("report", "-o", tmp_path, "--cost-days", 10).code == 0
    page = visit(tmp_path / "report.html", "cost")
    expect(page.get_by_text("dbt-obs report --cost-days 15")).to_be_visible()
    assert "Before" not in rows_of(page, "models")[0]


def test_reliability_shows_what_drove_the_change_and_a_trend_that_adds_up(shop, report, visit):
    total = shop.workspace.cli("reliability", "--json").json()["total"]
    page = visit(report, "reliability")
    shown = [(r["Cause"], int(r["Incidents"]), int(r["Before"])) for r in rows_of(page, "causes")]
    assert shown == [(c["name"], c["incidents"], c["incidents_before"]) for c in total["causes"]]
    assert {("orders", 1, 0), ("unique_stg_id", 1, 2)} <= set(shown)

    def added_up(chart, bars):
        titles = page.get_by_role("img", name=chart).locator(f"{bars} title").all_text_contents()
        return sum(int(re.search(r": \D+(\d+)", title)[1]) for title in titles)

    for side, bars in (("current", ".bar:not(.before)"), ("before", ".bar.before")):
        assert added_up("Incidents opened", bars) == total[side]["incidents"] > 0
        assert added_up("Scheduled builds", bars) == total[side]["builds_due"] > 0


def test_each_count_agrees_with_its_list(shop, report, visit):
    assert shop.workspace.query("select count(*) from fct_incidents")[0][0] > 64
    for query in ("period=1", "period=30", "domain=finance", "domain=growth", ""):
        page = visit(report, f"reliability?{query}")
        assert int(tile(page, "Incidents")[0]) == len(rows_of(page, "incidents")) > 0, query
    assert "62 models became overdue together" in page.inner_text("#incidents")
    assert [row["Status"].split()[-1] for row in rows_of(page, "uncounted")] == ["ResolvedManual"]

    page = visit(report, "cost")
    expect(page.locator("#needless-count")).to_have_text("60 in all")
    page.locator(".card").filter(has=page.locator("#needless")).get_by_text("(50 left)").click()
    assert len(rows_of(page, "needless")) == 60

    blocks = visit(report).locator(".affected").filter(has_text="Blocks 61 models")
    blocks.get_by_role("button", name="and 55 more").click()
    expect(blocks.get_by_role("link")).to_have_count(61)


def test_tests_are_found_as_flaky_and_as_passing(report, visit):
    page = visit(report, "tests")
    both = ["not_null_visits_id", "unique_stg_id"]
    for words, names in (("flaky", both[1:]), ("passing", both), ("failing", [])):
        page.get_by_label("Search tests").fill(words)
        expect(page.locator("#tests td:first-child")).to_have_text(names)


def test_a_models_page_has_tabs_that_a_link_and_the_arrow_keys_reach(report, visit):
    page = visit(report, f"models/{STG}")
    expect(page.get_by_role("tab")).to_have_text(["Summary", "Tests1", "Lineage", "SQL"])
    expect(page.locator("pre.sql, .window")).to_have_count(0)
    page.get_by_role("tab", name="Summary").press("ArrowLeft")
    expect(page.get_by_role("tab", name="SQL", selected=True)).to_be_focused()
    page.reload()
    expect(page.locator("pre.sql")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("heading", name="History")).to_be_visible()


def test_a_wide_graph_fits_whole_with_whole_names_and_zooms(report, visit):
    page = visit(report, f"models/{ORDERS}?tab=lineage")
    names = page.locator(".box .strong").all_text_contents()
    assert {node_id.split(".")[-1] for node_id in WIDE} < set(names)
    assert len(names) == 65
    expect(page.locator("#relatives-count")).to_have_text("64 in all")
    overflowing = """boxes => boxes.filter(box => box.querySelector('.strong').getBBox().width + 32
        > box.querySelector('rect').getBBox().width).length"""
    assert page.locator(".box").evaluate_all(overflowing) == 0
    window = page.locator(".window")
    fits = "it => it.scrollWidth <= it.clientWidth && it.scrollHeight <= it.clientHeight"
    assert window.evaluate(fits)
    fitted = window.locator("svg").bounding_box()["width"]
    page.get_by_role("button", name="Zoom in").click()
    window.press("+")
    assert window.locator("svg").bounding_box()["width"] == pytest.approx(fitted * 1.4**2, abs=3)

    window.locator(".centre").hover()
    left, address = window.evaluate("it => it.scrollLeft"), page.url
    box = window.locator(".centre").bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2 - 40, box["y"] + 9, steps=4)
    page.mouse.up()
    assert (window.evaluate("it => it.scrollLeft") > left, page.url) == (True, address)

    page.get_by_role("button", name="Fit").click()
    assert window.evaluate(fits)
    page.select_option("#steps", "1")
    expect(page.get_by_role("heading", name="Lineage")).to_contain_text("63 of 65 nodes")


def test_two_fingers_zoom_a_graph(report, browser):
    with visiting(browser, has_touch=True, viewport={"width": 375, "height": 900}) as visit:
        page = visit(report, f"models/{ORDERS}?tab=lineage")
        picture, touch = page.locator(".window svg"), page.context.new_cdp_session(page)
        box = picture.bounding_box()
        for kind, apart in (("touchStart", 30), ("touchMove", 60), ("touchMove", 90)):
            fingers = [{"x": 187 + side * apart, "y": box["y"] + 40} for side in (-1, 1)]
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        assert picture.bounding_box()["width"] == pytest.approx(3 * box["width"], abs=4)


def test_back_returns_to_where_the_reader_was(report, visit):
    page = visit(report, "models")
    page.get_by_role("button", name="Show more").click()
    last = page.locator("#models .name").last
    last.scroll_into_view_if_needed()
    was = page.evaluate("scrollY")
    last.click()
    expect(page.locator(".back")).to_be_visible()
    assert page.evaluate("scrollY") == 0 < was
    page.go_back()
    expect(last).to_be_in_viewport()
    assert page.evaluate("scrollY") == was
    page.reload()
    assert page.evaluate("scrollY") == was


CHARTS = {
    "cost": r"^\w+ \d+, \d{4}: 0\.0000\d+ USD",
    "reliability": r"^\w+ \d+, \d{4}: on time \d+, missed \d+",
    "runs": r"^[\d :-]+: (success|failed), 90 s See the run$",
    "runs/attempt-001": r"^\w+: (success|pass), \d s.* Open it$",
    f"models/{VISITS}": r"^[\d :-]+: (success, 9 s|error) See the run$",
}


def test_a_charts_values_are_read_by_touch_and_by_keyboard(report, browser):
    with visiting(browser, has_touch=True, viewport={"width": 375, "height": 700}) as visit:
        for route, words in CHARTS.items():
            page = visit(report, route)
            plot, readout = page.locator(".plot").first, page.locator(".readout").first
            address = page.url
            plot.locator(".bar, .dot, .task").last.tap(force=True)
            expect(readout).to_have_text(re.compile(words))
            assert page.url == address
            plot.press("Home")
            first = readout.inner_text()
            plot.press("ArrowRight")
            expect(readout).to_have_text(re.compile(words))
            assert readout.inner_text() != first
        plot.press("Enter")
        expect(page.locator(".meta")).to_contain_text("Attempt attempt-")


def test_the_header_is_one_line_and_no_page_is_wider_than_the_screen(report, visit):
    page = visit(report)
    tabs = (f"models/{ORDERS}?tab={tab}" for tab in ("summary", "lineage", "sql"))
    for width in (320, 375, 660, 900, 1280):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.locator("header").bounding_box()["height"] < 56, width
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.locator("nav").evaluate("it => it.scrollWidth <= it.clientWidth")
    for route in (*VIEWS, *tabs):
        assert visit(report, route).evaluate("document.documentElement.scrollWidth") == 375, route


def test_an_open_incident_that_is_no_root_cause_is_on_the_overview(workspace, visit):
    shop = Week(workspace, domains={"finance": {"max_model_seconds": 1}})
    shop.clock = shop.now - timedelta(hours=1)
    shop.hour(EVERYTHING, seconds={ORDERS: 90, STG: 0.5, TEST: 0.5})
    shop.load()
    [incident] = workspace.cli("alerts", "--json").json()["incidents"]
    page = visit(write_report(workspace))
    expect(page.locator("#other-incidents h3")).to_have_text([incident["summary"]])
