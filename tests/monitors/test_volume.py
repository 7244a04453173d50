"""Row counts from the first day: what needs no learning, odd intervals, purges and repairs."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from msgspec import structs

from benchmarks.monitors.batches import HOUR as HOURLY
from benchmarks.monitors.scenarios import Scenario
from benchmarks.monitors.scoring import false_alerts
from benchmarks.monitors.simulated import DAY, HOUR, START
from benchmarks.monitors.site import Site, source, state
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.monitors.rules.measurements import Measurements, Past
from dbt_obs_dagster.monitors.rules.tables.accepting import accept

VIEWS = source("views")
MINUTE = timedelta(minutes=1)
# Two weeks of 120 rows an hour, as in the demo.
FLOWS = Past("created_at", dict.fromkeys(range(24 * 14), 120), minutes=list(range(Past.MINUTES)))
LOADED = structs.replace(FLOWS, column="_loaded_at")
BATCHES = structs.replace(LOADED, minutes=list(range(20, Past.MINUTES, 60)))
ROWS = 40_320


class Table(Site):
    def __init__(self, rows=ROWS, past=None, step=HOUR, at=START, node=VIEWS):
        super().__init__(node)
        self.node, self.at, self.step, self.rows = node, at, step, rows
        self.run(at, {node: rows}, past and Measurements(pasts={node.node_id: past}))

    def has(self, *counts, **more):
        for self.rows in counts:
            self.at += self.step
            self.run(self.at, {self.node: self.rows}, **more)
        return self

    def gains(self, *loads):
        for rows in loads:
            self.has(self.rows + rows)
        return self

    @property
    def told(self):
        return [alert.words for alert in self.alerts]


@pytest.mark.parametrize(
    ("counts", "words"),
    [
        ([12_000, 0], "was emptied: it had 12,000 rows"),
        ([12_000, 4_000], "lost most of its rows: it had 12,000 rows, and has 4,000"),
        ([250, 250, 500], "doubled after standing still: it had 250 rows, and has 500"),
        ([3] * 26 + [0], "was emptied: it had 3 rows"),
        ([0, 500, 0], "was emptied: it had 500 rows"),
    ],
)
def test_a_plain_incident_needs_no_learning(counts, words):
    assert Table(counts[0]).has(*counts[1:]).told == [words]


@pytest.mark.parametrize(
    "counts",
    [
        pytest.param([100, 200, 300], id="a young table that grows"),
        pytest.param([3, 0, 4, 4, 8, 1], id="a tiny one"),
        pytest.param([0, 0, 9_000, 0, 0, 8_000, 0], id="a staging table"),
        pytest.param([600, 800, 1_000, 3_000, 1_000], id="the end of a peak"),
        pytest.param([9_000, 8_000, 9_200, 3_000], id="a weekend's extract"),
    ],
)
def test_what_tables_ordinarily_do_is_no_plain_incident(counts):
    assert Table(counts[0]).has(*counts[1:]).told == []


def test_a_table_that_is_emptied_each_day_is_soon_known_to_be():
    table = Table(5_000, step=6 * HOUR).has(*[0, 5_000, 5_000, 5_000] * 30)
    assert (len(table.alerts), len(table.recoveries)) == (1, 1)


@pytest.mark.parametrize(
    "counts",
    [
        pytest.param([3, 3], id="a tiny one"),
        pytest.param([900, 0, 900, 0, 900, 0, 900], id="one that was emptied before"),
        pytest.param([0, 0, 900], id="one that the first looks found empty"),
        pytest.param([900, 900, 100], id="one that has just lost most of its rows"),
    ],
)
def test_a_source_with_a_hold_is_anomalous_for_as_long_as_it_is_empty(counts):
    table = Table(counts[0], step=DAY).has(*counts[1:], for_hold=True)
    # A job that holds nothing is the first to see it.
    table.has(0).has(*[0] * 20, for_hold=True)
    assert table.standing.anomalies[0].words.startswith("was emptied: it had")
    assert table.has(900).standing.anomalies == []


@pytest.mark.parametrize("past", [None, FLOWS])
def test_a_few_new_rows_do_not_repair_a_source_with_a_hold(past):
    table = Table(past=past).has(0, 1, 121, 241, for_hold=True)
    [words] = [anomaly.words for anomaly in table.standing.anomalies]
    assert words == "lost most of its rows: it had 40,320 rows, and has 241"
    assert table.has(ROWS + 241, for_hold=True).standing.anomalies == []
    assert len(table.alerts) == 1


def test_accepting_that_is_no_leave_for_the_next_time():
    table = Table(900).has(0, for_hold=True)
    accept(*table.histories[VIEWS.node_id].values(), table.alerts[0])
    table.standing.results.clear()
    assert table.has(0, 0, 900, for_hold=True).standing.anomalies == []
    assert table.has(0, for_hold=True).told[1:] == ["was emptied: it had 900 rows"]


def test_a_full_refresh_explains_fewer_rows_but_not_none():
    node = Node(node_id="model.shop.m", name="m", resource_type="model", materialized="incremental")
    table = Table(node=node).has(900, 0, 900, full_refresh=True)
    assert table.told == ["was emptied: it had 900 rows"]
    assert table.recoveries == ["is back to normal: it has 900 rows"]


@pytest.mark.parametrize("past", [None, FLOWS])
def test_an_accepted_loss_leaves_the_table_watched(past):
    table = Table(past=past).has(10_000)
    accept(*table.histories[VIEWS.node_id].values(), table.alerts[0])
    table.standing.results.clear()
    assert table.gains(120, 120).has(0).told[1:] == ["was emptied: it had 10,240 rows"]


@pytest.mark.parametrize("minutes", [1, 10, 25, 30, 45, 60, 90, 110, 150, 400, 24 * 60])
def test_half_a_load_is_found_at_any_interval(minutes):
    def after(rows):
        return Table(past=FLOWS, step=minutes * MINUTE).gains(rows)

    assert after(2 * minutes).told == []
    if minutes > 1:
        assert len(after(minutes).alerts) == 1
    # The demo holds back half of the last hour, whenever the last look was.
    if minutes not in (30, 400, 24 * 60):
        table = after(2 * minutes - 60).gains(2 * minutes + 60, 2 * minutes)
        assert (len(table.alerts), len(table.recoveries)) == (1, 1)


def test_rows_that_come_back_a_minute_later_are_not_said_to_be_missing():
    table = Table(past=FLOWS, step=11 * MINUTE).gains(-38)
    table.step = MINUTE
    [recovery] = table.gains(62).recoveries
    assert recovery.startswith("is back to normal")


@pytest.mark.parametrize(("minutes", "rows"), [(10, 0), (45, 120), (90, 120), (90, 240)])
def test_whole_loads_are_expected_of_a_table_that_is_loaded_each_hour(minutes, rows):
    assert Table(past=BATCHES, step=minutes * MINUTE).gains(rows).told == []
    assert len(Table(past=BATCHES, step=minutes * MINUTE).gains(60).alerts) == 1


@pytest.mark.parametrize(("past", "minutes"), [(BATCHES, 60), (FLOWS, 60), (LOADED, 10)])
def test_a_stop_is_found_as_soon_as_half_a_load_on_the_first_day(past, minutes):
    table = Table(past=past, step=minutes * MINUTE).gains(0)
    assert [alert.monitor for alert in table.alerts] == ["freshness"]


@pytest.mark.parametrize("minutes", [2, 20, 60])
@pytest.mark.parametrize("past", [None, BATCHES, LOADED], ids=["none", "batches", "flows"])
@pytest.mark.parametrize(
    "loads",
    [
        pytest.param([-ROWS, 0, 0, ROWS, 120], id="emptied and restored"),
        pytest.param([-ROWS, 0, 0, 120, 120], id="emptied and loaded as usual"),
        pytest.param([-ROWS, 120, 120, ROWS], id="emptied, loaded and restored"),
        pytest.param([-30_000, 0, 30_000, 120], id="most lost and restored"),
    ],
)
def test_a_loss_is_told_once_however_it_is_repaired(loads, past, minutes):
    table = Table(past=past, step=minutes * MINUTE).gains(*loads, 120, 120)
    assert (len(table.alerts), len(table.recoveries), table.standing.anomalies) == (1, 1, [])


@pytest.mark.parametrize("minutes", [2, 20, 60])
@pytest.mark.parametrize("past", [BATCHES, LOADED], ids=["batches", "flows"])
@pytest.mark.parametrize("repair", [[], [-120], [120, -120], [0]])
def test_a_doubled_load_is_told_once_whether_or_not_its_copies_are_deleted(repair, past, minutes):
    table = Table(past=past, step=minutes * MINUTE).gains(240, *repair, 120, 120, 120)
    assert (len(table.alerts), len(table.recoveries), table.standing.anomalies) == (1, 1, [])


@pytest.mark.parametrize("repair", [[120], [600], [360, 360]])
def test_a_stop_is_told_once_whether_or_not_it_catches_up(repair):
    table = Table(past=BATCHES).gains(0, 0, 0, 0, *repair, 120, 120)
    assert (len(table.alerts), table.recoveries) == (1, ["is changing again"])


def test_what_is_owed_does_not_hide_the_next_incident():
    table = Table(past=BATCHES).gains(-ROWS, 120, 120, 240, 120, 60, 120)
    assert [alert.value for alert in table.alerts] == [0, 240, 60]


@pytest.mark.parametrize(("hours", "alerts"), [(5, 0), (-1, 0), (-200, 1)])
def test_a_month_to_date_table_may_empty_only_when_the_month_turns(hours, alerts):
    # The month turns at 05:00 UTC in New York, and at 23:00 in Berlin.
    at = datetime(2025, 2, 1, tzinfo=UTC) + (hours - 5) * HOUR
    table = Table(74_000, at=at).gains(100, 100, 100, 100).has(0).gains(100, 100)
    assert len(table.alerts) == alerts


def test_a_table_of_older_rows_may_not_empty_when_the_month_turns():
    table = Table(900_000, at=datetime(2025, 1, 31, 20, tzinfo=UTC)).gains(100, 100, 100).has(0)
    assert table.told == ["was emptied: it had 900,300 rows"]


def test_a_weekly_purge_is_no_anomaly_but_a_loss_on_another_day_is():
    table = Table(30_000, step=DAY).gains(*([1_000] * 3 + [-6_000] + [1_000] * 3) * 6)
    assert table.told == []
    assert table.gains(-6_000).told == ["lost 6,000 rows (expected 900 to 1,100 new rows)"]


def test_a_week_to_date_table_is_a_surprise_only_once():
    table = Table(1_000, step=DAY).has(*[1_000 * (1 + day % 7) for day in range(1, 60)])
    assert (len(table.alerts), len(table.recoveries)) == (1, 1)


def test_updates_do_not_hide_that_no_rows_are_added():
    table = Table(past=BATCHES)
    for minutes in (10, 60):
        at = START + minutes * MINUTE
        table.run(at, {VIEWS: state(at, ROWS, token=str(minutes))})
        assert len(table.alerts) == (minutes == 60)
    assert table.told == ["gained 0 rows (expected 108 to 132 new rows)"]


@pytest.mark.parametrize("hours", range(6))
def test_an_hour_that_was_foreseen_is_judged_as_sharply_as_any(hours):
    table = Table(past=BATCHES).gains(*[120] * hours, 107, 120)
    assert table.told == ["gained 107 rows (expected 108 to 132 new rows)"]


def test_a_weekday_load_of_the_days_events_is_not_late_on_monday():
    assert false_alerts(Scenario("weekday batch", HOURLY, "happened", 16), [3]) == []


def test_a_staging_table_that_looks_find_empty_by_chance_stops_alerting():
    counts = [0 if day in (25, 30, 36, 41, 47, 52) else 9_000 + day % 5 * 99 for day in range(60)]
    assert len(Table(9_000, step=DAY).has(*counts).alerts) == 3


def test_a_rolling_window_is_not_held_to_its_past_for_long():
    table = Table(past=LOADED).gains(*[5, -4, 3, -6] * 12)
    assert (len(table.alerts), len(table.recoveries)) == (1, 1)


@pytest.mark.parametrize(
    ("zone", "start"),
    [("Europe/Berlin", (3, 28)), ("America/New_York", (10, 31))],
)
def test_a_business_whose_clocks_change_gives_no_alert_when_the_settings_say_utc(zone, start):
    scenario = Scenario("office hours", HOURLY, "loaded", 6, zone=zone)
    assert false_alerts(replace(scenario, start=datetime(2025, *start, tzinfo=UTC)), [7]) == []


@pytest.mark.parametrize(("first_load", "alerts"), [(120, 1), (1_000, 0)])
def test_timestamps_that_look_old_are_those_of_loads_if_an_hours_rows_come(first_load, alerts):
    west = Past("ts", dict.fromkeys(range(8, 24 * 14), 120))
    table = Table(past=west).gains(first_load, 0, 0, 0)
    assert [alert.monitor for alert in table.alerts].count("freshness") == alerts


def test_a_table_that_was_empty_at_first_learns_from_the_past_that_it_is_then_given():
    table, past = Table(0), structs.replace(BATCHES, as_of=START.timestamp())
    table.at, table.rows = START + HOUR, ROWS + 120
    table.run(table.at, {VIEWS: table.rows}, Measurements(pasts={VIEWS.node_id: past}))
    assert table.gains(120, 60).told == ["gained 60 rows (expected 108 to 132 new rows)"]
