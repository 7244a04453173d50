"""From a green run of real dbt to an alert, the answers, the checks and the report."""

import json
import subprocess
import sys
from datetime import timedelta

import dagster as dg
import pytest
from msgspec import structs

from dbt_obs_dagster.archive.archive import Bundle
from dbt_obs_dagster.archive.contents.table_states import TABLE_STATES, table_states
from dbt_obs_dagster.monitors import stored
from dbt_obs_dagster.monitors.alerting import watch_tables
from dbt_obs_dagster.monitors.rules.tables import attempt
from dbt_obs_dagster.orchestration.pipelines.project_definitions import definitions_of
from dbt_obs_dagster.runs.project import current_project
from tests.support.browser import open_browser, rows_of, visiting, write_report
from tests.support.dagster_ui import dagster_ui

pytestmark = pytest.mark.e2e

SOURCES = """
sources:
  - name: app
    schema: raw
    tables:
      - name: carts
        config: {loaded_at_field: made_at, tags: [finance]}
        columns:
          - name: email
            config: {meta: {dbt_obs: {sensitive: true}}}
          - name: note
            data_tests: [{not_null: {config: {severity: warn, where: id < 9}}}]
          - name: id
            config: {meta: {dbt_obs: {monitors: [null_rate]}}}
"""
TEST = """{{ config(severity='warn', store_failures=true) }}
select id, email as who, '<b>x</b>' as note from {{ ref('orders') }} where id = 7
"""


@pytest.fixture(scope="module")
def shop(module_workspace):
    """Two weeks of 60 carts an hour. The second run finds half an hour's gone, and a column."""
    shop = module_workspace
    shop.configure(failing_rows={"keep": True})
    shop.write("models/sources.yml", SOURCES)
    config = "{{ config(tags=['hourly', 'finance']) }}"
    shop.write("models/orders.sql", config + "select id, email from {{ source('app', 'carts') }}")
    shop.write("tests/no_sevens.sql", TEST)
    shop.warehouse(
        """create schema raw; create table raw.carts as
        select range as id, 'ann' || range || '@example.com' as email, 'x' as coupon,
            nullif(range, 3) as note, now() - to_minutes(range) as made_at
        from range(14 * 24 * 60)"""
    )
    shop.first = shop.cli("run", "hourly")
    shop.warehouse(
        "delete from raw.carts where id between 20 and 49; alter table raw.carts drop coupon"
    )
    shop.second = shop.cli("run", "hourly")
    assert (shop.first.code, shop.second.code) == (0, 0), shop.second.err
    # As the code location does when it loads.
    shop.definitions = definitions_of([current_project(shop.settings, shop.archive)])
    return shop


def test_one_alert_names_the_table_the_range_and_the_models_below(shop):
    assert "[alert]" not in shop.first.out + shop.first.err
    told = shop.second.out + shop.second.err
    assert told.count("[alert]") == 1 and "[alert] finance:" in told
    assert "app.carts gained 30 rows (expected 5" in told and "Models below: orders" in told
    assert "app.carts lost the column coupon" in told


def test_every_judgement_is_in_the_mart_once(shop):
    sql = "select monitor, column_name, status from fct_monitor_results where name = 'app.carts'"
    before = sorted(shop.query(sql), key=str)
    archive = shop.archive
    watch_tables(shop.settings, archive, [archive.record(i) for i in archive.sealed_ids()])
    shop.record()
    assert sorted(shop.query(sql), key=str) == before
    assert [row for row in before if row[0] in ("null_rate", "schema", "volume")] == [
        *[("null_rate", "id", "learning")] * 2,
        ("schema", "coupon", "anomaly"),
        ("schema", None, "learning"),
        ("volume", None, "anomaly"),
        ("volume", None, "pass"),
    ]


def test_monitor_status_and_why_agree(shop):
    listed = shop.cli("monitor", "--json").json()
    assert [(row["name"], row["monitor"]) for row in listed] == [
        ("app.carts", "schema"),
        ("app.carts", "volume"),
    ]
    assert shop.cli("status", "--json").json()["anomalies"] == listed
    assert "app.carts gained 30 rows" in shop.cli("status").out
    assert "Anomaly above app.carts lost the column coupon" in shop.cli("why", "orders").out
    unknown = shop.cli("monitor", "cart")
    assert unknown.code == 2 and "Did you mean 'app.carts'" in unknown.err


def test_status_and_why_import_nothing_heavy(shop):
    script = """import sys
from dbt_obs_dagster.cli.main import app
for words in (["status"], ["why", "orders"], ["monitor"]):
    app(words, standalone_mode=False)
assert not {"numpy", "sqlglot", "dagster"} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", script], cwd=shop.root, check=True, capture_output=True)


def test_the_asset_has_a_warning_check_that_is_in_none_of_our_jobs(shop):
    [checks] = [c for c in shop.definitions.asset_checks if c.op.name == "dbt_obs_status"]
    key = next(key for key in checks.check_keys if key.asset_key.path[-1] == "carts")
    with dagster_ui(shop) as ui:
        reported = ui.asset("app/carts").why
    assert reported.result == "Warning"
    assert "gained 30 rows" in reported.description
    assert reported.metadata["monitors: schema of coupon"].startswith(
        "anomaly: lost the column coupon"
    )
    assert (
        key
        not in shop.definitions.resolve_job_def("hourly").asset_layer.asset_graph.asset_check_keys
    )
    by_hand = dg.materialize([checks], selection=dg.AssetSelection.checks(key))
    assert [e.description for e in by_hand.get_asset_check_evaluations()] == [reported.description]


def test_failing_rows_are_fetched_masked_and_why_names_their_table(shop):
    found = shop.cli("show", "no_sevens", "--rows", "--json").json()
    assert (found["source"], found["rows"]) == ("table", [[7, "*****", "<b>x</b>"]])
    assert "dbt_test__audit" in found["table"] and found["table"] in shop.cli("why", "orders").out
    run = found["attempt"]["attempt_id"]
    assert (
        "the sample that the attempt kept"
        in shop.cli("show", "no_sevens", "--rows", "--run", run).err
    )
    assert shop.cli("show", "orders", "--rows").code == 2
    whole = shop.cli("show", "source_not_null_app_carts_note", "--rows", "--json").json()
    assert [row[:3] for row in whole["rows"]] == [[3, "*****", None]]
    sql = "select distinct row_json from fct_failing_rows where node_id like '%no_sevens'"
    [(kept,)] = shop.query(sql)
    assert json.loads(kept) == {"id": 7, "who": "*****", "note": "<b>x</b>"}
    assert not [path for path, data in shop.stored_bytes() if b"ann7@" in data]


def test_the_report_lists_the_anomaly_and_charts_its_series(shop, chromium):
    file = write_report(shop)
    with open_browser(chromium) as browser, visiting(browser) as visit:
        page = visit(file)
        page.get_by_role("link", name="app.carts gained 30 rows").click()
        chart = page.get_by_role("img", name="The volume of app.carts")
        assert "30, expected 5" in chart.locator(".anomaly title").text_content()
        assert chart.locator(".expected").get_attribute("d").count("z") == 2
        page = visit(file, "tests/test.tiny.no_sevens")
        assert rows_of(page, "sample") == [{"id": "7", "who": "*****", "note": "<b>x</b>"}]


def test_accepting_one_anomaly_ends_its_incident_and_leaves_the_other(shop, tmp_path):
    with shop.copy_to(tmp_path / "copy") as copy:
        accepted = copy.cli("monitor", "--accept", "carts", "--only", "schema")
        assert accepted.out == "Accepted: app.carts lost the column coupon (VARCHAR).\n"
        recorded = copy.record()
        assert "which was accepted as normal" in recorded.out + recorded.err
        anomalies = copy.cli("status", "--json").json()["anomalies"]
        assert [anomaly["monitor"] for anomaly in anomalies] == ["volume"]
        assert copy.cli("monitor", "--accept", "carts", "--only", "schema").code == 1


def test_an_error_costs_one_tables_result_and_is_told_once(shop, tmp_path, monkeypatch):
    judgements = attempt.judge_read

    def failing_for_carts(watch):
        found = judgements(watch)
        return found if watch.read.node.name != "carts" else 1 / 0

    def again(name, minutes, garbled=False):
        later = timedelta(minutes=minutes)
        moved = {i: structs.replace(s, read_at=s.read_at + later) for i, s in states.items()}
        record = structs.replace(
            last,
            envelope=structs.replace(last.envelope, attempt_id=name),
            ending=structs.replace(last.ending, finished_at=last.at + later, invocation_id=name),
        )
        data = b"{" if garbled else TABLE_STATES.form.encode(moved)
        archive.seal(Bundle(record, {TABLE_STATES.name: data}), alert=False)

    def judged(name):
        sql = "select distinct attempt_id from fct_monitor_results where name = ? order by 1"
        return [run for (run,) in copy.query(sql, name) if run.startswith("run")]

    with shop.copy_to(tmp_path / "copy") as copy:
        archive = copy.archive
        last = max(map(archive.record, archive.sealed_ids()), key=lambda record: record.at)
        states = table_states(archive, last.attempt_id)
        before = stored.histories_of(archive, ("tiny", "dev"))["source.tiny.app.carts"]
        monkeypatch.setattr(attempt, "judge_read", failing_for_carts)
        again("run1", 1), again("run2", 2, garbled=True), again("run3", 3)
        told = copy.record().out
        again("run4", 4)
        told += copy.record().out
        assert told.count("app.carts could not be monitored") == 1
        assert told.count("attempt run2 could not be monitored") == 1
        assert "ZeroDivisionError" in told
        assert (judged("first"), judged("app.carts")) == (["run1", "run3", "run4"], [])
        assert stored.histories_of(archive, ("tiny", "dev"))["source.tiny.app.carts"] == before


def test_damaged_files_are_set_aside_and_the_monitors_start_again(shop, tmp_path):
    with shop.copy_to(tmp_path / "copy") as copy:
        archive = copy.archive
        for file in (copy.settings.state_dir / "archive" / "monitors").iterdir():
            file.write_bytes(file.read_bytes()[:40])
        watch_tables(copy.settings, archive, [archive.record(archive.sealed_ids()[0])])
        assert len(archive.folder("set_aside").names()) == 2
        assert "tables monitored" in copy.cli("monitor").out
