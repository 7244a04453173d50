"""The monitors of tables that are read run after run, with no dbt and no archive."""

import copy
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest
from msgspec import structs

from benchmarks.monitors import simulated
from benchmarks.monitors.simulated import DAY, HOUR, START
from benchmarks.monitors.site import COLUMNS, Site, quiet_tables, replaced, runs, source, state
from dbt_obs_dagster.domain.project.graph import Column, Node
from dbt_obs_dagster.monitors.rules.measurements import Measurements, Past
from dbt_obs_dagster.monitors.rules.options import Options
from dbt_obs_dagster.monitors.rules.tables.accepting import accept
from dbt_obs_dagster.settings.sections.monitors import Monitors


def model(name, parent=None, kind="model", **more):
    parents = (parent.node_id,) if parent else ()
    return Node(
        node_id=f"{kind}.shop.{name}", name=name, resource_type=kind, parents=parents, **more
    )


CARTS = source("carts")
ORDERS = model("orders", CARTS, materialized="incremental")
REVENUE = model("revenue", ORDERS)


class Shop(Site):
    """Carts arrive, and flow into orders at each run."""

    def __init__(self, step=DAY, **settings):
        super().__init__(CARTS, ORDERS, REVENUE, **settings)
        self.at, self.rows, self.step = START, 50_000, step

    def load(self, *loads, tables=(CARTS, ORDERS), **more):
        for rows in loads:
            self.at, self.rows = self.at + self.step, self.rows + rows
            results = self.run(self.at, dict.fromkeys(tables, self.rows), **more)
        return {(result.name, result.monitor): result for result in results}

    def read(self, tables, **more):
        self.at += self.step
        states = {node: state(self.at, self.rows, **own) for node, own in tables.items()}
        return [r for r in self.run(self.at, states, **more) if r.monitor == "schema"]

    @property
    def told(self):
        return [f"{alert.name} {alert.words}" for alert in self.alerts]


@pytest.fixture(scope="module")
def trained():
    shop = Shop()
    shop.load(*[1000] * 30, tables=(CARTS, ORDERS, REVENUE))
    return shop


@pytest.fixture
def shop(trained):
    return copy.deepcopy(trained)


@pytest.mark.parametrize(("step", "by_hand"), [(HOUR, 1), (DAY, 0.3)])
def test_a_quiet_month_gives_no_alert(step, by_hand):
    days = 30 if step == HOUR else 60
    tables = {source(name): rows for name, rows in quiet_tables(1, days).items()}
    site = Site(*tables)
    for at in runs(1, days, step, by_hand):
        site.run(at, {node: rows(at) for node, rows in tables.items()})
    assert site.alerts == []
    results = [result for own in site.standing.results.values() for result in own]
    assert sum(result.status == "pass" for result in results) >= len(results) - 3


def test_half_a_load_gives_one_alert_at_its_source_and_one_recovery(shop):
    results = shop.load(500)
    assert results["orders", "volume"].explained_by == CARTS.node_id
    shop.load(1000, 1000)
    assert shop.told == ["app.carts gained 500 rows (expected 900 to 1,100 new rows)"]
    assert len(shop.recoveries) == 1 and "back to normal" in shop.recoveries[0]


def test_the_rows_that_come_late_are_the_recovery_and_no_new_anomaly(shop):
    shop.load(500, 1500)
    assert (len(shop.alerts), len(shop.recoveries), shop.standing.anomalies) == (1, 1, [])


def test_a_model_built_after_its_source_recovered_has_no_alert_of_its_own(shop):
    shop.load(100, tables=[CARTS])
    shop.run(shop.at + HOUR, {CARTS: shop.rows + 900})
    assert shop.standing.anomalies == []
    shop.run(shop.at + 2 * HOUR, {ORDERS: shop.rows})
    assert [anomaly.explained_by for anomaly in shop.standing.anomalies] == [CARTS.node_id]
    assert [alert.name for alert in shop.alerts] == ["app.carts"]


def test_a_model_that_goes_wrong_by_itself_has_its_own_alert(shop):
    shop.load(500, 1000, 1000, 1000, tables=(CARTS, ORDERS, REVENUE))
    rows = shop.rows + 1000
    shop.run(shop.at + DAY, {CARTS: rows, ORDERS: rows - 700, REVENUE: rows - 700})
    assert [alert.name for alert in shop.alerts] == ["app.carts", "orders"]


def test_a_table_that_lost_rows_is_not_said_to_have_them_back(shop):
    shop.load(-20_000, 1000)
    assert shop.told == ["app.carts lost 20,000 rows (expected 900 to 1,100 new rows)"]
    assert shop.recoveries == ["is growing again, but without the 20,000 rows it lost"]


def test_a_lasting_change_of_level_is_told_once_and_so_is_its_adoption(shop):
    shop.load(*[500] * 30)
    assert len(shop.alerts) == 1
    assert shop.recoveries == [
        "gained 500 rows. That has lasted for days, so it now counts as usual"
    ]


def test_quiet_nights_do_not_end_an_incident_that_goes_on():
    site, rows = Site(CARTS), 0
    points = simulated.series(1, HOUR, 17, 300, simulated.daily)
    for point in simulated.scaled(points, 14.5, 3, 0.4):
        rows += int(point.value)
        site.run(point.at, {CARTS: rows})
    assert (len(site.alerts), site.recoveries) == (1, [])


def test_an_accepted_level_is_expected_from_then_on(shop):
    anomaly = shop.load(500)["app.carts", "volume"]
    accept(*shop.histories[CARTS.node_id].values(), anomaly)
    assert shop.load(500)["app.carts", "volume"].status == "pass"
    assert shop.load(250)["app.carts", "volume"].expected_low == 450


def test_a_full_refresh_is_not_judged_nor_taken_for_a_load(shop):
    shop.at, rows = shop.at + DAY, shop.rows + 1000
    shop.run(shop.at, {CARTS: rows, ORDERS: 7, REVENUE: 7}, full_refresh=True)
    results = shop.run(shop.at + DAY, {CARTS: rows + 1000, ORDERS: 1007, REVENUE: 1007})
    assert {result.status for result in results} == {"pass"}
    assert shop.standing.endings == []


def test_a_backfill_by_an_outside_loader_gives_one_alert(shop):
    shop.load(900_000, *[1000] * 15)
    assert (len(shop.alerts), len(shop.recoveries)) == (1, 1)


def test_what_piles_up_while_the_runs_pause_is_no_anomaly(shop):
    shop.at += 4 * DAY
    shop.load(5000, 1000)
    assert shop.alerts == []


def test_a_change_of_schedule_is_no_anomaly_and_needs_no_new_learning():
    shop = Shop(HOUR)
    shop.load(*[100] * 24 * 22, tables=[CARTS])
    shop.step = DAY
    shop.load(2400, 2400, 1200, tables=[CARTS])
    assert [(alert.monitor, alert.value) for alert in shop.alerts] == [("volume", 1200)]


def test_the_clocks_going_back_are_no_anomaly():
    shop = Shop(HOUR, zone="Europe/Berlin")
    shop.at = START.replace(month=10, day=10)
    zone = ZoneInfo("Europe/Berlin")
    for _ in range(24 * 18):
        shop.load(1000 if 9 <= (shop.at + HOUR).astimezone(zone).hour < 18 else 100, tables=[CARTS])
    assert shop.alerts == []


def test_a_table_that_is_replaced_is_judged_by_its_rows():
    site = Site(CARTS)
    points = simulated.series(1, DAY, 40, 10_000, simulated.weekly)
    rows = replaced(simulated.scaled(points, 36, 2, 0))
    for at in runs(1, 40, 6 * HOUR):
        site.run(at, {CARTS: state(at, rows(at), token=str(at.date()))})
    assert [(alert.unit, alert.value) for alert in site.alerts] == [("rows", 0)]
    assert len(site.recoveries) == 1


def test_an_edited_seed_is_no_anomaly_but_an_emptied_one_is():
    seed = model("plans", kind="seed", checksum="a")
    site = Site(seed)
    for day in range(25):
        site.run(START + day * DAY, {seed: 100})
    site.graph = Site(edited := structs.replace(seed, checksum="b")).graph
    for day, rows in enumerate([40, 40, 0], 25):
        site.run(START + day * DAY, {edited: rows})
    assert [alert.words for alert in site.alerts] == ["was emptied: it had 40 rows"]


def test_a_source_that_stops_gives_one_alert_and_catching_up_ends_it(shop):
    shop.load(0, 0, 3000)
    assert shop.told == ["app.carts has not changed for 24 h (expected a change within 23 h)"]
    assert shop.recoveries == ["is changing again"]


def test_a_source_that_stops_for_good_is_let_go_with_a_word(shop):
    shop.load(*[0] * 40)
    assert len(shop.alerts) == len(shop.recoveries) == 1
    assert "now counts as usual" in shop.recoveries[0]


def test_a_stop_in_office_hours_is_found_within_hours():
    site, rows = Site(CARTS), quiet_tables(1, 17)["office_hours"]
    stop = START + timedelta(days=15, hours=11, minutes=30)
    for at in runs(1, 17):
        site.run(at, {CARTS: rows(min(at, stop))})
    [alert] = site.alerts
    assert alert.monitor == "freshness" and alert.measured_at - stop < 3 * HOUR


def test_a_timestamp_column_lets_it_judge_on_the_first_day():
    site, past = Site(CARTS), Past("loaded_at", dict.fromkeys(range(24 * 14), 120))
    site.run(START, {CARTS: 40_320}, Measurements(pasts={CARTS.node_id: past}))
    site.run(START + HOUR, {CARTS: 40_380})
    assert [alert.words for alert in site.alerts] == [
        "gained 60 rows (expected 108 to 132 new rows)"
    ]


def test_hourly_timestamps_in_a_daily_load_do_not_make_it_late():
    site, past = Site(CARTS), Past("ordered_at", dict.fromkeys(range(24 * 30), 100))
    site.run(START, {CARTS: 72_000}, Measurements(pasts={CARTS.node_id: past}))
    for hour in range(1, 24 * 14):
        site.run(START + hour * HOUR, {CARTS: 72_000 + 2400 * (hour // 24)})
    assert site.alerts == []


def test_a_dropped_column_gives_one_alert_and_its_return_one_recovery():
    shop = Shop()
    shop.read({CARTS: {}, ORDERS: {}})
    for _ in range(3):
        shop.read({table: {"columns": COLUMNS[:1]} for table in (CARTS, ORDERS)})
    shop.read({CARTS: {}})
    shop.read({CARTS: {}, ORDERS: {}})
    assert shop.told == [
        "app.carts lost the column email (VARCHAR) (expected the 2 columns that it had)"
    ]
    assert shop.recoveries == ["has the column email as before"]


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        ("BIGINT", "VARCHAR", "anomaly"),
        ("varchar(20)", "varchar(10)", "anomaly"),
        ("varchar(10)", "varchar(20)", "pass"),
        (None, "DATE", "pass"),
    ],
)
def test_only_a_change_of_type_that_can_break_a_query_is_an_anomaly(before, after, status):
    shop = Shop()
    shop.read({CARTS: {"columns": (*COLUMNS, Column("x", before)) if before else COLUMNS}})
    [result] = shop.read({CARTS: {"columns": (*COLUMNS, Column("x", after))}})
    assert (result.column_name, result.status) == ("x", status) and after in result.detail


@pytest.mark.parametrize("change", [{"columns": COLUMNS[:1]}, {"exists": False, "columns": ()}])
def test_a_source_is_not_excused_by_an_edit_and_its_loss_is_let_go_after_a_week(change):
    shop = Shop(volume=False, freshness=False)
    shop.read({CARTS: {}})
    for _ in range(12):
        shop.read({CARTS: change}, manifest_id="2")
    assert len(shop.alerts) == len(shop.recoveries) == 1
    assert "now counts as usual" in shop.recoveries[0]


def test_a_null_rate_that_jumps_is_an_anomaly_and_a_stray_null_is_not():
    shop = Shop()
    for rate in [0] * 25 + [0.004, 0.3, 0]:
        columns = {CARTS.node_id: {"email": {"null_rate": rate}}}
        shop.load(1000, measured=Measurements(columns=columns))
    assert shop.told == ["app.carts has a null rate of email of 30% (expected 0% to 1%)"]
    assert len(shop.recoveries) == 1


@pytest.mark.parametrize("settings", [{"enabled": False}, {"tables": {"app.*": {"volume": False}}}])
def test_switching_a_monitor_off_closes_its_incident_silently(shop, settings):
    shop.load(500, tables=[CARTS])
    shop.options = Options(Monitors.model_validate(settings))
    shop.load(500, tables=[CARTS])
    assert shop.recoveries == [None]


def test_a_read_that_was_judged_before_is_passed_over(shop):
    assert shop.run(shop.at, {CARTS: 0}) == []


def test_a_tables_own_settings_count_for_more_than_its_meta_and_that_than_the_defaults():
    meta = '{"dbt_obs":{"monitors":{"sensitivity":"high","volume":false,"columns":{"a":"min"}}}}'
    tables = {"ORDERS": {"volume": True, "columns": {"b": ["max"]}}, "o*": {"volume": False}}
    monitors = Monitors.model_validate({"sensitivity": "low", "schema": False, "tables": tables})
    own = Options(monitors).of(structs.replace(ORDERS, meta=meta))
    assert (own.sensitivity, own.volume, own.schema_changes) == ("high", True, False)
    assert own.columns == {"a": ["min"], "b": ["max"]}


def test_a_mistake_in_meta_is_told_and_the_table_is_still_watched():
    told, meta = [], '{"dbt_obs":{"monitors":{"volum":false}}}'
    assert Options(Monitors(), told.append).of(structs.replace(ORDERS, meta=meta)).volume
    assert told == ["orders: meta.dbt_obs.monitors.volum is ignored: no such key."]
