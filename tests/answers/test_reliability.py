"""A simulated fortnight, whose figures are worked out here."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbt_obs_dagster.alerts.sweep import sweep
from dbt_obs_dagster.answers.reliability.digest import queue_digests
from dbt_obs_dagster.answers.reliability.reading import read_reliability
from dbt_obs_dagster.answers.rules.reliability import verdicts
from dbt_obs_dagster.costs.rules.totals import Period
from dbt_obs_dagster.domain.timetables import Timetable
from dbt_obs_dagster.store.store import open_store
from tests.alerts.shop import Week
from tests.support.artifacts import entry
from tests.support.browser import open_browser, rows_of, tile, visiting, write_report
from tests.support.timeline import HOURLY, ORDERS, REVENUE, SHOP, STG, TEST, VISITS

HOUR = 3600
PROJECT = [*SHOP, entry("exposure.shop.board", REVENUE)]
DAY_BY_DAY = {
    # The week before: one failure, which lasts until the next run.
    (10, 0): HOURLY | {ORDERS: "error"},
    # This week: two failures in a row, a test that blocks orders, and Dagster down for three runs.
    (5, 0): HOURLY | {ORDERS: "error"},
    (5, 6): HOURLY | {ORDERS: "error"},
    (3, 0): HOURLY | {TEST: "fail", ORDERS: "skipped"},
    (2, 0): None,
    (2, 6): None,
    (2, 12): None,
    # A failure that a retry repairs within the grace period.
    (1, 0): HOURLY | {VISITS: "error"},
}


@pytest.fixture(scope="module")
def fortnight(module_workspace):
    """The job runs every six hours, with an hour's grace. Its last tick was two hours ago or so."""
    last = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - timedelta(hours=2)
    hours = ",".join(str((last.hour + step) % 24) for step in range(0, 24, 6))
    week = Week(
        module_workspace,
        schedules={"hourly": {"cron": f"0 {hours} * * *"}, "nightly": {"cron": "0 0 29 2 *"}},
        domains={"finance": {"digest": True}, "growth": {}},
        costs={"hourly_rate": 36},
        alerts={},
    )

    def run(at, results, job="hourly", **options):
        # Silence is watched in the workspace's own project and target.
        options |= {"project_name": "tiny", "target_name": "dev"}
        week.run((week.now - at).total_seconds() / 60, results, job, entries=PROJECT, **options)

    def sweep_at(at):
        sweep(week.workspace.settings, week.workspace.archive, lambda *_: None, now=at)

    for ticks_ago in range(56, -1, -1):
        at = last - timedelta(hours=6 * ticks_ago)
        days = -(-ticks_ago // 4)
        when = days, 24 * days - 6 * ticks_ago
        if results := DAY_BY_DAY.get(when, HOURLY):
            run(at, results, seconds={VISITS: 8 if ticks_ago < 28 else 2})
        if when == (1, 0):
            run(at + timedelta(minutes=30), {VISITS: "success"}, retry_of="that")
        if when == (4, 0):
            run(at + timedelta(minutes=10), {VISITS: "error"}, "manual")
            run(at + timedelta(minutes=20), {VISITS: "success"}, "manual", seconds={VISITS: 99})
        sweep_at(at + timedelta(minutes=25))
        sweep_at(at + timedelta(minutes=90))
    week.load()
    return week


def test_the_figures_equal_those_worked_out_here(fortnight):
    found = fortnight.ask("reliability")
    finance, growth, nobody = found["domains"]
    manual = {"manual_runs": 0, "manual_failures": 0, "manual_incidents": 0}
    # 28 ticks for stg and orders. Both miss 3 while Dagster is down, and orders misses 3 more.
    # Being overdue is noticed 90 minutes after the first of those three ticks.
    assert finance["current"] == manual | {
        "builds_due": 56,
        "builds_on_time": 47,
        "on_time_share": 47 / 56,
        "incidents": 3,
        "still_open": 0,
        "median_recovery_s": 12 * HOUR,
        "longest_recovery_s": 16.5 * HOUR + 30,
    }
    assert finance["before"] == manual | {
        "builds_due": 56,
        "builds_on_time": 55,
        "on_time_share": 55 / 56,
        "incidents": 1,
        "still_open": 0,
        "median_recovery_s": 6 * HOUR,
        "longest_recovery_s": 6 * HOUR,
    }
    assert growth["current"] == {
        "builds_due": 28,
        "builds_on_time": 25,
        "on_time_share": 25 / 28,
        "incidents": 2,
        "still_open": 0,
        "median_recovery_s": (0.5 * HOUR + 16.5 * HOUR + 30) / 2,
        "longest_recovery_s": 16.5 * HOUR + 30,
        "manual_runs": 2,
        "manual_failures": 1,
        "manual_incidents": 1,
    }
    assert (nobody["current"]["incidents"], nobody["current"]["on_time_share"]) == (1, None)
    total = found["total"]
    assert (total["current"]["builds_on_time"], total["current"]["incidents"]) == (72, 6)
    assert [
        (m["name"], m["failures"], m["builds"], m["failures_before"]) for m in total["failing"]
    ] == [
        ("orders", 2, 24, 1),
        ("visits", 1, 26, 0),
    ]
    assert [(m["name"], m["median_before_s"], m["median_s"]) for m in total["slowed"]] == [
        ("visits", 2, 8)
    ]
    assert "83.9% (was 98.2%)" in fortnight.workspace.cli("reliability").out
    assert fortnight.ask("reliability", "--days", 30)["total"]["before"] is None
    assert fortnight.workspace.cli("reliability", "--domain", "finanse").code == 2


def test_an_incident_has_one_row(fortnight):
    [row] = fortnight.workspace.query(
        """select node_id, domain, told_at - opened_at, duration_s, channels, affected_model_count,
            affected_models, affected_exposures from fct_incidents where kind = 'test'"""
    )
    told = timedelta(minutes=24.5)
    assert row == (TEST, "finance", told, 6 * HOUR, "file", 3, "orders, revenue, stg", "board")
    overdue = "select node_id from fct_incidents where kind = 'overdue' order by 1"
    assert fortnight.workspace.query(overdue) == [(ORDERS,), (STG,), (VISITS,)]


def test_a_digest_is_sent_once_and_the_store_is_not_touched_until_then(fortnight):
    workspace, now = fortnight.workspace, fortnight.now
    settings, archive = workspace.settings, workspace.archive
    fortnight.news()
    queue_digests(settings, archive, None, now - timedelta(days=7))
    before = archive.folder("cursors").read("digested")
    queue_digests(settings, archive, open_store(settings), now)
    queue_digests(settings, archive, None, now)
    # A crash before the cursor moved.
    archive.folder("cursors").put("digested", before)
    queue_digests(settings, archive, open_store(settings), now)
    sweep(settings, archive, lambda *_: None)
    [digest] = fortnight.news()
    assert digest.title == "finance: weekly digest"
    # At a cent a second: stg and its test ran 25 times and orders 24, for 2 s each.
    for line in (
        "On time: 83.9% (was 98.2%), of 56 scheduled builds",
        "Incidents: 3 (was 1)",
        "orders failed in 2 of 24 builds (was 1)",
        "Cost: 1.48 USD (was 1.68)",
    ):
        assert line in digest.text
        assert line in workspace.cli("alerts", "digest", "finance").out


def test_the_report_has_the_same_figures_and_the_mutes(fortnight, chromium):
    workspace = fortnight.workspace
    assert workspace.cli("mute", "orders", "--for", "1h", "--reason", "<b>known").code == 0
    file = write_report(workspace)
    with open_browser(chromium) as browser, visiting(browser) as visit:
        page = visit(file, "reliability?period=7")
        assert rows_of(page, "reliability")[0]["Builds on time"] == "83.9% (was 98.2%)"
        assert [row["Model"] for row in rows_of(page, "slowed")] == ["visits"]
        page = visit(file, "reliability?period=7&domain=growth")
        assert tile(page, "Incidents") == ["2", "was 0"]
        assert [len(rows_of(page, name)) for name in ("incidents", "uncounted")] == [2, 1]
        assert "--days" in visit(file, "reliability?period=all").locator(".heading").inner_text()
        assert "<b>known" in visit(file).locator("#mutes").inner_text()


@given(st.sets(st.integers(1, 24 * 60), max_size=40), st.integers(0, 59))
def test_each_tick_is_counted_once_and_is_on_time_if_a_build_ended_in_its_grace(minutes, grace):
    start = datetime(2026, 3, 2, tzinfo=UTC)
    timetable, end = Timetable("0 * * * *", "UTC", grace), start + timedelta(hours=25)
    builds = [start, *(start + timedelta(minutes=m, seconds=-1) for m in sorted(minutes))]
    judged = [
        is_on_time
        for last, built in zip(builds, [*builds[1:], None], strict=True)
        for _, is_on_time in verdicts(timetable, timetable.due_after(last), built, start, end)
    ]
    assert judged == [any(0 < m - 60 * hour <= grace for m in minutes) for hour in range(1, 25)]


@pytest.mark.e2e
@pytest.mark.repeat
@pytest.mark.parametrize("kind", ["postgres", "snowflake", "bigquery"])
def test_the_figures_are_the_same_on_every_store(workspace, workspace_on, kind):
    now, found = datetime.now(UTC).replace(microsecond=0), []
    for place in (workspace, workspace_on(kind)):
        week = Week(place)
        week.now = now
        for hours_ago in (30, 29, 6, 5, 4, 3):
            results = HOURLY | {ORDERS: "error"} if hours_ago in (29, 5) else HOURLY
            job = "manual" if hours_ago == 4 else "hourly"
            week.run(60 * hours_ago, results, job, seconds={VISITS: 9 if hours_ago < 9 else 1})
        week.clock = now
        week.sweep()
        week.load()
        with open_store(place.settings).reader() as reader:
            scopes, period = [("shop", "prod")], Period(1, now)
            found.append(read_reliability(place.settings, reader, scopes, period))
        assert place.cli("report").code == 0
    total = found[0].total
    assert all([total.failing, total.slowed, total.current.incidents, total.current.builds_on_time])
    assert found[1] == found[0]
