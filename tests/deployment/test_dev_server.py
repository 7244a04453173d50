"""One real `dbt-obs dev`, with its daemon. No test here calls `record`."""

import re
import signal
from contextlib import ExitStack

import psutil
import pytest
import requests
import yaml

from dbt_obs_dagster.alerts.stored_state import StoredAlerts
from dbt_obs_dagster.orchestration.runs import worker_of
from tests.support.dagster_ui import DagsterUi
from tests.support.dev_server import NO_SCHEDULES, DevServer
from tests.support.models import LEDGER
from tests.support.slack_server import serving_slack
from tests.support.workspace import is_gone, wait_for

pytestmark = pytest.mark.e2e


@pytest.fixture(scope="module")
def slack():
    with serving_slack() as server:
        yield server


@pytest.fixture(scope="module")
def dev(module_workspace, slack):
    workspace = module_workspace
    workspace.write("models/sources.yml", "sources: [{name: raw, tables: [{name: ads}]}]")
    workspace.write(
        "models/ads_mart.sql", "{{ config(tags=['external']) }} from {{ source('raw', 'ads') }}"
    )
    workspace.write("models/ledger.sql", LEDGER)
    workspace.configure(
        schedules=NO_SCHEDULES,
        sources={"raw.ads": {"path": "in", "load": "append"}},
        **slack.settings(),
    )
    # It starts as a script's `&` starts it, with SIGINT ignored.
    usual = signal.signal(signal.SIGINT, signal.SIG_IGN)
    with ExitStack() as stack:
        try:
            server = stack.enter_context(DevServer(workspace, hurried=True))
        finally:
            signal.signal(signal.SIGINT, usual)
        yield server


def recorded(dev, run_id):
    """The statuses of the run's attempts, once it has any."""
    sql = "select status from fct_invocations where dagster_run_id = ?"
    return [row[0] for row in wait_for(lambda: dev.workspace.query(sql, run_id), "the marts")]


def test_a_failed_test_is_told_once_when_slack_is_back_and_re_executing_it_recovers(dev, slack):
    archive = dev.workspace.archive

    def outbox():
        return StoredAlerts(archive).state.outbox

    slack.stop()
    null = dev.workspace.flag("null")
    failed = dev.launch("hourly")
    assert dev.finish(failed) == "FAILURE"
    wait_for(lambda: [notice for notice in outbox() if notice.error], "a try at delivery")
    slack.start()
    assert dev.finish(dev.launch("hourly")) == "FAILURE"
    wait_for(lambda: not archive.to_alert.names() and not outbox(), "delivery")
    assert slack.channels == ["#finance", "#growth"]
    [finance] = slack.to("#finance")
    for part in ("<!subteam^S0FIN>", "not_null_first_id", f"{dev.url}/runs/{failed}"):
        assert part in finance.words

    null.unlink()
    assert dev.finish(dev.reexecute(failed, "FROM_ASSET_FAILURE")) == "SUCCESS"
    wait_for(lambda: dev.workspace.query("select count(*) from fct_alerts") == [(4,)], "the mart")
    assert sorted(post["thread_ts"] for post in slack.posts[2:]) == [
        post["ts"] for post in slack.posts[:2]
    ]


@pytest.mark.browser
def test_the_lineage_shows_and_a_click_ends_in_the_marts(dev, chromium, tmp_path):
    with dev.page(chromium) as page:
        page.goto("/locations/pipelines/asset-groups/finance/lineage")
        page.get_by_text("second", exact=True).filter(visible=True).first.wait_for()
        page.screenshot(path=tmp_path / "lineage.png")
        page.goto("/locations/pipelines/jobs/hourly")
        earlier = len(dev.workspace.runs("hourly"))
        page.get_by_role("button", name="Materialize all").click()
        [run] = wait_for(lambda: dev.workspace.runs("hourly")[earlier:], "the launch")
    assert recorded(dev, run.run_id) == ["success"]
    assert {"first", "raw/ads", "dbt_obs/raw_attempts", "dbt_obs/model_health"} <= dev.assets()


def test_a_file_and_a_report_each_run_the_external_models_once(dev):
    workspace = dev.workspace
    (workspace.root / "in").mkdir()
    (workspace.root / "in" / "ads.csv").write_text("campaign;clicks\nspring;7\n")
    [run] = wait_for(lambda: workspace.runs("external"), "the sensor")
    assert recorded(dev, run.run_id) == ["success"]
    assert workspace.warehouse("from ads_mart") == [("spring", 7)]

    requests.post(f"{dev.url}/report_asset_materialization/raw/ads", timeout=60).raise_for_status()
    [run] = wait_for(lambda: workspace.runs("external")[1:], "the sensor")
    assert recorded(dev, run.run_id) == ["success"]
    assert len(workspace.runs("external")) == 2


@pytest.mark.parametrize("ending", ["canceled", "killed"])
def test_a_cancel_and_a_killed_worker(dev, ending):
    slow = dev.workspace.flag("slow")
    run_id = dev.launch("hourly")
    work = dev.workspace.settings.state_dir / "work"
    wait_for(
        lambda: any(b"sleep_ms" in log.read_bytes() for log in work.glob("*/events.jsonl")),
        "the slow query",
    )
    slow.unlink()
    worker = psutil.Process(worker_of(dev.workspace.runs("hourly")[-1]).pid)
    [dbt] = [child for child in worker.children() if "dbt" in child.cmdline()]
    if ending == "canceled":
        dev.cancel(run_id)
    else:
        worker.kill()
    assert recorded(dev, run_id) == [ending]
    assert dev.finish(run_id) == {"canceled": "CANCELED", "killed": "FAILURE"}[ending]
    assert is_gone(dbt)
    if ending == "killed":
        ui = DagsterUi(dev.graphql)
        wait_for(lambda: ui.asset("third").status != "Failed", "the model that never ran")
        wait_for(lambda: ui.asset("second").failed_in == run_id, "the model that was building")
        again = dev.reexecute(run_id, "FROM_FAILURE")
        assert recorded(dev, again) == ["success"]
        attempts = f"select attempt_id from fct_invocations where dagster_run_id = '{again}'"
        retried = dev.workspace.statuses(f"attempt_id in ({attempts})")
        assert retried == {"second": "success", "third": "success"}
        wait_for(lambda: ui.asset("first").tally == "2 / 2 Passed", "the check that had passed")


@pytest.mark.browser
def test_a_full_refresh_takes_two_steps_in_the_launchpad(dev, chromium, tmp_path):
    workspace = dev.workspace
    workspace.warehouse("create table ledger as select -1 as id")

    def launch(page, phrase):
        page.goto("/locations/pipelines/jobs/manual/playground")
        page.locator(".CodeMirror").first.get_by_text("dbt_command").first.wait_for()
        config = {"select": "ledger", "full_refresh": True, "confirm_full_refresh": phrase}
        page.locator(".CodeMirror").first.evaluate(
            "(editor, text) => editor.CodeMirror.setValue(text)",
            yaml.safe_dump({"ops": {"dbt_command": {"config": config}}}),
        )
        page.wait_for_timeout(3000)
        page.get_by_role("button", name="Launch Run").click()
        page.wait_for_url(re.compile(r"/runs/[0-9a-f-]{36}"))
        return re.search(r"/runs/([0-9a-f-]{36})", page.url)[1]

    with dev.page(chromium) as page:
        assert dev.finish(launch(page, "")) == "FAILURE"
        shown = page.get_by_text(
            re.compile("confirm_full_refresh: full-refresh")
        ).first.inner_text()
        page.screenshot(path=tmp_path / "refused.png")
        assert workspace.warehouse("from ledger") == [(-1,)]
        confirmed = launch(page, re.search(r"full-refresh-\S+", shown)[0])
    assert dev.finish(confirmed) == "SUCCESS"
    assert workspace.warehouse("from ledger") == [(1,)]

    workspace.warehouse("insert into ledger values (-1)")
    assert dev.finish(dev.reexecute(confirmed, "ALL_STEPS")) == "FAILURE"
    assert (-1,) in workspace.warehouse("from ledger")


def test_a_reload_shows_an_edit_and_survives_a_parse_error(dev):
    dev.workspace.write("models/fourth.sql", "{{ config(tags=['hourly']) }} select 1 as id")
    assert dev.finish(dev.launch("hourly")) == "SUCCESS"
    assert "fourth" not in dev.assets()
    dev.reload()
    assert "fourth" in dev.assets()

    dev.workspace.write("models/fourth.sql", "{{ ref('gone') }}")
    assert dev.reload() == "RepositoryLocation"
    run_id = dev.launch("hourly")
    assert recorded(dev, run_id) == ["failed"]
    sql = "select error_message from fct_invocations where dagster_run_id = ?"
    assert "node named 'gone'" in dev.workspace.query(sql, run_id)[0][0]


def test_sigterm_stops_it_although_a_script_put_it_in_the_background(dev):
    dev.process.terminate()
    assert dev.process.wait(90) == 0
