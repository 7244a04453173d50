"""Holding models back from bad input, with real dbt on Postgres. The tests share one project."""

import json

import dagster as dg
import pytest

from dbt_obs_dagster.domain.records import SourceVerdict
from dbt_obs_dagster.runs.attempts.seal import note_verdicts, read_contents
from dbt_obs_dagster.settings.profile import scrubber_for
from tests.support.browser import open_browser, rows_of, visiting, write_report
from tests.support.dagster_ui import dagster_ui
from tests.support.troubled_shop import Shop

pytestmark = pytest.mark.e2e

GROWTH = {"tags": ["hourly", "growth"]}
MODELS = {
    "stg_orders": ("select * from {{ source('raw', 'orders') }}", {}),
    # It has one row whatever happens, so the monitors see nothing in it.
    "total": ("select count(*) as orders from {{ source('raw', 'orders') }}", {}),
    "mart": ("select * from {{ ref('stg_orders') }}, {{ ref('total') }}", GROWTH),
    "summary": ("select count(*) as orders from {{ ref('mart') }}", GROWTH),
    "apart": ("select 1 as id", {}),
    # Postgres drops it when `apart` is replaced.
    "shown": (
        "select apart.* from {{ ref('mart') }}, {{ ref('apart') }}",
        {"materialized": "view"},
    ),
    "rates": ("select * from {{ source('raw', 'rates') }}", {}),
}
PROPERTIES = """
sources:
  - name: raw
    schema: public
    tags: [finance]
    tables:
      - name: orders
      - name: rates
        loaded_at_field: loaded_at
        freshness: {error_after: {count: 1, period: day}}
models:
  - name: mart
    columns: [{name: id, data_tests: [unique]}]
"""


@pytest.fixture(scope="module")
def shop(workspace_on):
    shop = Shop(workspace_on("postgres"), MODELS, hold={"select": "mart rates"})
    shop.workspace.write("models/properties.yml", PROPERTIES)
    shop.sql(
        """create table orders as select generate_series(1, 30) as id;
        create table rates as select now() as loaded_at; grant select on orders, rates to public"""
    )
    return shop


def run(shop, *options):
    outcome = shop.cli("run", "hourly", *options)
    assert outcome.code == 0, outcome.err
    [attempt] = shop.last_run()
    held = {name for name, status in shop.results(attempt).items() if status == "held"}
    return outcome.out, held


def test_a_source_that_cannot_be_judged_is_built_from_and_that_is_said(shop):
    printed, held = run(shop)

    assert not held
    assert "raw.orders has no freshness limit, and is new to the monitors" in printed
    assert "raw.rates" not in printed.rpartition("Done.")[2]
    assert "without a verdict on its input: raw.orders" in shop.cli("why", "mart").out
    assert shop.new_alerts() == {}


def test_an_emptied_source_leaves_its_mart_as_it_was(shop):
    shop.sql("truncate orders")

    printed, held = run(shop)

    assert held == {"mart", "summary", "unique_mart_id"}
    assert "Holding 2 models, because raw.orders was emptied" in printed
    assert [shop.rows(name) for name in ("stg_orders", "mart", "shown")] == [0, 30, 30]
    alerts = shop.new_alerts()
    assert [text.count("[alert]") for text in alerts.values()] == [1, 1]
    assert "raw.orders was emptied: it had 30 rows" in alerts["finance"]
    assert "raw.orders holds 2 growth models, because it was emptied" in alerts["growth"]


def test_every_surface_shows_the_hold(shop, chromium):
    why = shop.cli("why", "summary", "--json").json()
    assert (why["state"], why["root"]) == ("held", "source.tiny.raw.orders")
    assert "because raw.orders was emptied" in why["sentence"]
    assert [incident["kind"] for incident in why["on_call"]["incidents"]] == ["held"]
    assert shop.cli("reliability", "--json").json()["total"]["current"]["incidents"] == 1
    assert "held mart" in shop.cli("show", "mart").err
    status = shop.cli("status", "--json").json()
    assert [problem["cause"] for problem in status["problems"]] == ["held"]
    assert {row["domain"]: row["models"]["held"] for row in status["domains"]}["growth"] == 2
    assert shop.last_run()[0]["outcomes"]["held"] == 3
    assert shop.query("select last_status, blocked_by from model_health where name = 'mart'") == [
        ("held", "source.tiny.raw.orders")
    ]
    with shop.workspace.instance() as instance:
        [seen] = instance.fetch_observations(dg.AssetKey("mart"), limit=1).records
    assert seen.asset_observation.metadata["status"].value == "held"
    with dagster_ui(shop.workspace) as ui:
        summary, mart = ui.asset("summary"), ui.asset("mart")
    assert summary.why.description.startswith(why["sentence"])
    assert (mart.status, mart.why.metadata["state"]) == ("Materialized", "held")
    assert mart.results == {"dbt_obs_status": "Warning", "unique_mart_id": "Passed"}
    assert shop.cli("publish").code == 0
    manifest = shop.workspace.settings.state_dir / "archive/catalog/latest/manifest.json"
    meta = json.loads(manifest.read_text())["nodes"]["model.tiny.mart"]["meta"]
    assert meta["dbt_obs_status"]["status"] == "held"
    with open_browser(chromium) as browser, visiting(browser) as visit:
        page = visit(write_report(shop.workspace), f"runs/{shop.last_run()[0]['attempt_id']}")
        [row] = [row for row in rows_of(page, "nodes") if row["Node"] == "mart"]
    assert (row["Status"], row["Note"]) == (
        "Held",
        "Held because raw.orders was emptied: it had 30 rows.",
    )


def test_a_muted_hold_is_one_marked_incident_and_ending_the_mute_tells_no_second(shop, chromium):
    assert shop.cli("mute", "source:raw.orders", "--for", "1h", "--reason", "known").code == 0
    file = write_report(shop.workspace)
    with open_browser(chromium) as browser, visiting(browser) as visit:
        [row] = rows_of(visit(file, "reliability"), "incidents")
        assert (row["Status"], row["Told"][:5]) == ("OpenMutedHold", "file:")
        assert visit(file, "reliability").locator("#uncounted").count() == 0
        assert "Anomaly, muted" in visit(file, "tests").inner_text("#sources")
        muted = rows_of(visit(file, "models?models-q=held+muted"), "models")
        assert [row["Model"].split()[0] for row in muted] == ["mart", "summary"]
    assert shop.cli("unmute", "--all").code == 0
    assert [found["kind"] for found in shop.cli("alerts", "--json").json()["incidents"]] == ["held"]
    shop.new_alerts()


def test_a_good_load_is_not_enough_while_the_table_between_is_still_empty(shop):
    shop.sql("insert into orders select generate_series(1, 40)")

    printed = shop.cli("launch", "--select", "mart").out

    assert "raw.orders has left bad data in stg_orders, total, which must be built" in printed
    assert "--select +mart" in shop.cli("why", "mart").out
    assert shop.rows("mart") == 30


def test_a_good_load_ends_one_hold_while_a_stale_source_begins_another(shop):
    shop.sql("update rates set loaded_at = now() - interval '3 days'")

    _, held = run(shop)

    assert (held, shop.rows("mart")) == ({"rates"}, 40)
    alerts = shop.new_alerts()
    assert "raw.orders no longer holds any model" in alerts["growth"]
    assert alerts["finance"].count("[alert]") == 1
    assert "still open" not in alerts["finance"]
    assert alerts["finance"].count("raw.rates is stale: its newest row is 3 days old") == 1


def test_no_hold_builds_anyway(shop):
    _, held = run(shop, "--no-hold")

    assert not held
    assert shop.cli("why", "rates", "--json").json()["state"] == "at_risk"
    assert "raw.rates no longer holds any model" in shop.new_alerts()["finance"]


def test_accepting_the_anomaly_ends_the_hold(shop):
    shop.sql("truncate orders; update rates set loaded_at = now()")
    launch = ("launch", "--select", "mart")
    assert "Holding 1 model" in shop.cli(*launch).out
    assert [(a["status"], a["outcomes"]) for a in shop.last_run()] == [("success", {"held": 1})]

    assert shop.cli("monitor", "--accept", "raw.orders").code == 0

    assert (run(shop)[1], shop.rows("mart")) == (set(), 0)
    assert "raw.rates is fresh again" in shop.new_alerts()["finance"]


def test_the_reason_for_a_hold_outlives_its_worker(shop, tmp_path):
    verdicts = [SourceVerdict("source.tiny.raw.orders", "was emptied")]
    note_verdicts(tmp_path, verdicts)
    archive = shop.workspace.archive
    envelope = archive.record(archive.sealed_ids()[0]).envelope

    contents = read_contents(envelope, tmp_path, scrubber_for(shop.workspace.settings))

    assert contents.record.source_verdicts == verdicts
