"""The plain incidents on a real Postgres, on the first day and with default settings."""

from datetime import timedelta

import pytest
import yaml
from msgspec import structs

from dbt_obs_dagster.runs.attempts.tables import Tables
from tests.support.browser import open_browser, rows_of, visiting, write_report
from tests.support.dagster_ui import dagster_ui
from tests.warehouses.test_table_states import Site

pytestmark = pytest.mark.e2e

LOAD = """insert into shop.{table}
    select 100 * hour + n, {amount}, {email}, timestamptz '{start}' + hour * interval '1 hour'
    from generate_series({first}, {last}) as hour, generate_series(1, 60) as n"""
USUAL = {"amount": "10 + (hour * n) % 90", "email": "'ann' || hour || n || '@example.com'"}
TABLES = ("emptied", "stopped", "doubled", "cents", "nulled", "sound")
HOURS_BEFORE = 15 * 24


@pytest.fixture(scope="module")
def shop(workspace_on):
    """Each source has had a load an hour for two weeks. It is then read after two more."""
    shop = workspace_on("postgres")
    site = Site(shop, "postgres")
    with site.session() as session:
        [(start,)] = session.fetch("select now() - interval '10 minutes'")[1]

    def load(table, first, last=None, **own):
        given = USUAL | own | {"first": first, "last": first if last is None else last}
        site.define(LOAD.format(table=table, start=start, **given))

    def run(hours_later):
        def states(tables, node_ids, read=Tables.states):
            found, later = read(tables, node_ids).items(), timedelta(hours=hours_later)
            return {i: structs.replace(s, read_at=s.read_at + later) for i, s in found}

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Tables, "states", states)
            done = shop.cli("run", "all")
        return done.out + done.err

    for table in TABLES:
        kind = "money" if table == "cents" else "numeric"
        site.define(
            f"create table shop.{table} (id int, amount {kind}, email text, at timestamptz)"
        )
        load(table, -HOURS_BEFORE, 0)
    for file in (shop.project / "models").iterdir():
        file.unlink()
    tables = [{"name": table, "config": {"loaded_at_field": "at"}} for table in TABLES]
    contacts = {"name": "contacts", "columns": [{"name": "address", "data_tests": ["not_null"]}]}
    sources = [{"name": "shop", "tables": [*tables, {"name": "unused"}]}]
    shop.write("models/shop.yml", yaml.safe_dump({"sources": sources, "models": [contacts]}))
    each = (
        f"select id, amount::numeric, email from {{{{ source('shop', '{t}') }}}}"
        for t in TABLES[:4]
    )
    view = "{{ config(materialized='view') }}"
    shop.write("models/orders.sql", view + " union all ".join(each))
    shop.write(
        "models/contacts.sql",
        view
        + """select id, lower(email) as address from {{ source('shop', 'nulled') }}
        where id in (select id from {{ source('shop', 'sound') }})""",
    )
    shop.before = run(0)

    site.define("create table shop.kept as table shop.emptied", "truncate shop.emptied")
    load("doubled", 1), load("doubled", 1), load("sound", 1)
    load("cents", 1, amount=f"100 * ({USUAL['amount']})")
    load("nulled", 1, email="null")
    shop.during = run(1)
    shop.why = shop.cli("why", "contacts").out
    with dagster_ui(shop) as ui:
        shop.shown = {name: ui.asset(name).why for name in ("contacts", "shop/nulled")}
    shop.listed = shop.cli("monitor").out
    shop.report = write_report(shop).read_text()

    site.define(
        "insert into shop.emptied table shop.kept", "delete from shop.nulled where id > 100"
    )
    for table in TABLES:
        load(table, 1 if table in ("emptied", "stopped", "nulled") else 2, 2)
    shop.after = run(2)
    return shop


def test_each_gives_one_alert_that_names_it_and_one_recovery(shop):
    assert "[alert]" not in shop.before
    sql = "select name, summary, resolution from fct_incidents where name like 'shop.%' order by 1"
    incidents = shop.query(sql)
    assert [name for name, *_ in incidents] == sorted(f"shop.{table}" for table in TABLES[:5])
    words = (
        "numbers in amount that are",
        "has 50% repeated rows",
        "was emptied",
        "has only NULLs in email",
        "has not changed for",
    )
    for (name, summary, resolution), expected in zip(incidents, words, strict=True):
        assert expected in summary and shop.during.count(summary) == 1
        assert resolution and shop.after.count(f"{name} {resolution}") == 1
    assert shop.cli("status", "--json").json()["anomalies"] == []


def test_the_alert_and_why_name_the_data_behind_a_failed_test(shop):
    [line] = [line for line in shop.why.splitlines() if line.startswith("Data above")]
    sentence = line.removeprefix("Data above").strip()
    assert sentence.startswith("shop.nulled.email has only NULLs since 20")
    assert sentence.endswith("usually none") and sentence in shop.during
    assert shop.shown["contacts"].metadata["data above"] == sentence
    assert shop.shown["shop/nulled"].result == "Warning"
    assert "has only NULLs in email" in shop.shown["shop/nulled"].description


def test_value_monitors_are_rows_of_the_mart_and_no_value_is_stored(shop):
    sql = "select monitor, column_name from fct_monitor_results where status = 'anomaly'"
    assert {("level", "amount"), ("null_share", "email")} <= set(shop.query(sql))
    assert not [path for path, data in shop.stored_bytes() if b"1@example.com" in data]


def test_monitor_and_the_report_say_what_is_not_watched(shop, chromium, tmp_path):
    assert "- shop.unused (everything): no run has built or read it" in shop.listed
    gaps = shop.cli("monitor", "--not-watched", "--json").json()
    assert sorted(gap["name"] for gap in gaps) == ["contacts", "orders", "shop.unused"]
    (file := tmp_path / "report.html").write_text(shop.report)
    with open_browser(chromium) as browser, visiting(browser) as visit:
        page = visit(file)
        assert {row["Tables"] for row in rows_of(page, "not-watched")} == {
            "contacts, orders",
            "shop.unused",
        }
        assert page.inner_text(".change .data") == shop.shown["contacts"].metadata["data above"]
        page.get_by_role("link", name="shop.cents has numbers in amount").click()
        page.get_by_role("img", name="The level of amount of shop.cents").wait_for()
        assert page.get_by_text("has no known problem").count() == 0
        assert page.get_by_role("img", name="The schema of").count() == 0
        assert [row["Column"] for row in rows_of(page, "values")] == ["id", "amount", "email"]
