"""The value monitors, with their real query on DuckDB and a simulated clock."""

from dataclasses import replace
from math import log

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.monitors.simulated import DAY, HOUR
from benchmarks.monitors.valued import ORDERS, Kind, Orders
from benchmarks.monitors.values import INCIDENTS, KINDS
from dbt_obs_dagster.monitors.rules.tables.accepting import accept
from dbt_obs_dagster.monitors.rules.values.figures import Figures
from dbt_obs_dagster.monitors.rules.values.growth import added, is_same
from dbt_obs_dagster.monitors.scans import values as scans
from dbt_obs_dagster.settings.sections.monitors import Monitors

NIGHTLY = Kind(rows_an_hour=8, every=DAY, days_before=10, shapes=())


@pytest.fixture
def orders(tmp_path):
    def make(kind=NIGHTLY, monitors=None, **changes):
        settings = {"volume": False, "freshness": False} | (monitors or {})
        made = Orders(replace(kind, **changes), tmp_path, **settings)
        made.first = made.look()
        return made

    return make


def told(orders):
    return [alert.found.partition(" among")[0] for alert in orders.alerts]


def pass_loads(orders, count, **columns):
    for _ in range(count):
        orders.load(**columns)
        results = orders.look()
    return results


@pytest.mark.parametrize("has_timestamp", [True, False])
@pytest.mark.parametrize(
    ("incident", "monitor", "column"),
    [
        ("amounts in cents", "level", "amount"),
        ("every amount in cents", "level", "amount"),
        ("a column gone NULL", "null_share", "customer_id"),
        ("every customer NULL", "null_share", "customer_id"),
        ("a doubled load", "repeated_rows", None),
        ("the last load again", "repeated_rows", None),
        ("repeated keys", "distinct_share", "id"),
        ("amounts gone to zero", "zero_share", "amount"),
    ],
)
def test_the_second_look_finds_it_and_a_repair_ends_it(
    orders, has_timestamp, incident, monitor, column
):
    shop = orders(
        has_timestamp=has_timestamp,
        days_before=10 * has_timestamp,
        columns={"email": "'e' || id % 50"},
    )
    if incident == "the last load again":
        pass_loads(shop, 1)
        # The time of the load is then a column like any other, so only the key repeats.
        monitor, column = (monitor, column) if has_timestamp else ("distinct_share", "id")
    shop.db.execute("create table sound as from orders")
    INCIDENTS[incident](shop)
    shop.look()
    assert [(alert.monitor, alert.column_name) for alert in shop.alerts] == [(monitor, column)]
    shop.db.execute("create or replace table orders as from sound")
    shop.look()
    assert (len(shop.alerts), len(shop.site.recoveries)) == (1, 1)
    assert shop.site.standing.anomalies == []


def test_an_alert_has_no_value_of_a_row_and_the_next_good_load_ends_it(orders):
    shop = orders(columns={"amount": "cast(50 as double)"})
    pass_loads(shop, 2, amount="amount * 100")
    [alert] = shop.alerts
    assert alert.words.startswith("has numbers in amount that are 100 times their usual size among")
    pass_loads(shop, 1)
    assert len(shop.alerts) == len(shop.site.recoveries) == 1


def test_the_past_makes_the_first_look_a_judgement_and_only_new_rows_are_read_after_it(orders):
    shop = orders()
    assert {result.status for result in shop.first if result.is_of_values} == {"pass"}
    pass_loads(shop, 1)
    [(new,)] = shop.db.execute("select count(*) from arrived").fetchall()
    slices = shop.measured.values[ORDERS].slices
    assert len(slices) == 3 and slices[-1].rows == new
    shop.look()
    assert shop.measured.values == {ORDERS: None}


def test_a_load_repeated_with_its_old_timestamps_is_found_beside_the_next(orders):
    shop = orders()
    pass_loads(shop, 1)
    shop.db.execute("insert into orders from arrived")
    pass_loads(shop, 1)
    assert [alert.monitor for alert in shop.alerts] == ["repeated_rows"]


@pytest.mark.parametrize("name", ["filled in later, nightly", "more NULLs at weekends"])
def test_what_a_table_always_does_is_no_anomaly_from_the_first_day(orders, name):
    shop = orders(KINDS[name], rows_an_hour=10, days_before=16)
    pass_loads(shop, 8)
    assert told(shop) == []


def test_learning_does_not_hide_that_the_same_rows_lost_their_values(orders):
    shop = orders(columns={"email": "if(loaded_at > '2025-01-06' and luck < 0.5, null, email)"})
    [learning] = [
        result for result in shop.first if result.status == "learning" and result.is_of_values
    ]
    assert learning.title == "NULLs in email"
    shop.db.execute("update orders set email = null")
    shop.look()
    assert told(shop) == ["has only NULLs in email"]


def test_a_few_rows_neither_end_an_incident_nor_give_away_a_value(orders):
    shop = orders()
    pass_loads(shop, 1, amount="amount * 100")
    shop.kind = replace(shop.kind, rows_an_hour=0.1)
    pass_loads(shop, 1)
    newest = shop.measured.values[ORDERS].slices[-1]
    assert 0 < newest.rows < 5 and newest.columns["amount"].logs is None
    assert shop.site.recoveries == []


def test_a_lasting_change_is_told_once_and_so_is_its_adoption(orders):
    shop = orders()
    pass_loads(shop, 10, amount="amount * 100")
    [recovery] = shop.site.recoveries
    assert len(shop.alerts) == 1 and recovery.endswith("now counts as usual")


def test_an_accepted_level_is_the_usual_one(orders):
    shop = orders()
    pass_loads(shop, 1, amount="amount * 100")
    accept(*shop.site.histories[ORDERS].values(), shop.alerts[0])
    results = pass_loads(shop, 2, amount="amount * 100")
    assert len(shop.alerts) == 1 and {result.status for result in results} == {"pass"}


def test_a_table_is_back_to_normal_only_when_all_of_its_monitors_are(orders):
    shop = orders(monitors={"volume": True, "freshness": True, "learn_from_past": True})
    pass_loads(shop, 1, amount="amount * 100", customer_id="null")
    pass_loads(shop, 1, amount="amount * 100")
    pass_loads(shop, 1)
    partly, whole = shop.site.recoveries
    assert partly.startswith("has no NULLs in customer_id") and "but still has numbers" in partly
    assert whole.startswith("is back to normal")


def test_monitors_that_go_on_passing_are_stored_once_a_day(orders):
    shop = orders(every=DAY / 8, rows_an_hour=20)
    stored = [sum(r.is_of_values for r in pass_loads(shop, 1)) for _ in range(8)]
    assert sorted(stored)[:-1] == [0] * 7 and max(stored) > 15


def test_a_large_load_is_sampled_and_its_repeats_are_still_found(orders, monkeypatch):
    monkeypatch.setattr(scans, "_MOST_ROWS", 300)
    shop = orders(rows_an_hour=25)
    shop.load(times=2)
    shop.look()
    [alert] = shop.alerts
    assert (alert.value, shop.measured.values[ORDERS].slices[-1].step) == (0.5, 16)
    assert "a sample of" in alert.words


def test_a_column_that_is_ignored_loses_its_monitors_without_a_word(orders):
    shop = orders()
    pass_loads(shop, 1, amount="amount * 100")
    ignoring = shop.settings.monitors.model_copy(update={"ignore_columns": ["AM*"]})
    shop.settings = shop.settings.model_copy(update={"monitors": ignoring})
    pass_loads(shop, 1, amount="amount * 100")
    assert shop.site.recoveries == [None]
    assert "amount" not in {result.column_name for result in shop.site.standing.results[ORDERS]}


def figures(numbers):
    filled = [number for number in numbers if number is not None]
    logs = [log(abs(number)) for number in filled if number]
    positive, squares = sum(number > 0 for number in filled), sum(x * x for x in logs)
    return Figures(len(filled), None, positive, len(logs), sum(logs), squares)


NUMBERS = st.lists(st.none() | st.integers(-(10**9), 10**9), min_size=1, max_size=30)


@given(NUMBERS, NUMBERS)
def test_the_figures_of_added_rows_are_the_difference(old, new):
    assert is_same(added(figures(old), figures(old + new), len(new)), figures(new))


def test_an_update_of_earlier_rows_gives_itself_away():
    old, new = list(range(10, 110)), list(range(10, 30))
    assert added(figures(old), figures([2 * number for number in old] + new), len(new)) is None


HOURLY = Kind(rows_an_hour=60, days_before=15, shapes=())
EVERY_MONITOR = {"volume": True, "freshness": True}
DATES = "update orders set loaded_at = cast(loaded_at as date)"


@pytest.mark.parametrize("loads", [0, 1])
@pytest.mark.parametrize("kind", [HOURLY, replace(NIGHTLY, days_before=30)], ids=["hours", "days"])
def test_deleting_the_copies_of_a_doubled_load_is_only_a_recovery(orders, kind, loads):
    shop = orders(kind, EVERY_MONITOR)
    shop.load(times=2)
    shop.look()
    shop.db.execute("create or replace table orders as select distinct * from orders")
    for _ in range(loads):
        shop.load()
    shop.look()
    assert shop.site.standing.anomalies == []
    pass_loads(shop, 2)
    assert (len(shop.site.alerts), len(shop.site.recoveries)) == (1, 1)


def test_loads_with_one_date_are_told_apart_and_not_compared_with_a_day(orders):
    shop = orders(HOURLY, EVERY_MONITOR, afterwards=DATES)
    pass_loads(shop, 2)
    assert shop.site.alerts == []
    pass_loads(shop, 1, amount="amount * 100")
    assert 70 < shop.alerts[0].value < 140
    pass_loads(shop, 1)
    assert (len(shop.site.alerts), len(shop.site.recoveries)) == (1, 1)


def test_dates_are_a_past_for_looks_that_are_a_day_apart(orders):
    shop = orders(NIGHTLY, EVERY_MONITOR, rows_an_hour=40, days_before=30, afterwards=DATES)
    pass_loads(shop, 2)
    shop.kind = replace(shop.kind, rows_an_hour=20)
    pass_loads(shop, 1)
    assert [(alert.monitor, alert.measured_at > shop.now) for alert in shop.site.alerts] == [
        ("volume", True)
    ]


def test_what_came_before_the_budget_had_room_for_the_past_is_judged_as_one_load(orders):
    shop = orders(HOURLY, EVERY_MONITOR | {"max_scan_seconds": 1e-9})
    shop.settings = shop.settings.model_copy(update={"monitors": Monitors()})
    shop.kind = replace(shop.kind, every=HOUR / 10, rows_an_hour=600)
    results = pass_loads(shop, 1, amount="amount * 100")
    assert [alert.monitor for alert in shop.site.alerts] == ["level"]
    assert [result.status for result in results if result.monitor == "volume"] == ["pass"]
