"""However a run ends, it leaves exactly one attempt, with the right status."""

import shutil
import signal

import dagster as dg
import msgspec
import pytest

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.processes import Process
from dbt_obs_dagster.orchestration.names import FAILED_LOAD_TAG, NO_ATTEMPT_TAG, WORKER_TAG
from dbt_obs_dagster.orchestration.pipelines.definitions import build_definitions
from dbt_obs_dagster.orchestration.runs import job_tags, own_tags
from tests.support.dagster_ui import dagster_ui
from tests.support.workspace import is_gone, wait_for

pytestmark = pytest.mark.e2e

CUT_SHORT = {"first": "success", "not_null_first_id": "pass", "second": "interrupted"}


def only_attempt(workspace):
    workspace.record()
    [attempt] = workspace.cli("sql", "from fct_invocations", "--json").json()
    assert list((workspace.settings.state_dir / "work").glob("*")) == []
    assert workspace.archive.leases.all() == []
    return attempt


def cause(workspace, model):
    return workspace.cli("why", model, "--json").json()["cause"]


def run_status(workspace):
    [run] = workspace.runs("hourly")
    return run.status.value


def stuck_in_second_model(workspace):
    """Gives the worker and dbt."""
    workspace.flag("slow")
    worker = workspace.fork("run", "hourly")
    work = workspace.settings.state_dir / "work"
    wait_for(
        lambda: any(b"sleep_ms" in log.read_bytes() for log in work.glob("*/events.jsonl")),
        "the second model's query",
    )
    [dbt] = [child for child in worker.children() if "dbt" in child.cmdline()]
    return worker, dbt


def test_success_then_a_parse_error(workspace):
    before = set(workspace.project.rglob("*"))
    assert workspace.cli("run", "hourly").code == 0
    attempt = only_attempt(workspace)
    assert (attempt["status"], attempt["job_name"], attempt["target_name"]) == (
        "success",
        "hourly",
        "dev",
    )
    assert attempt["dagster_run_id"] == workspace.runs("hourly")[0].run_id
    assert set(workspace.project.rglob("*")) - before == {workspace.project / "tiny.duckdb"}
    assert len(workspace.archive.folder("manifests", ".json.gz").names()) == 1
    [(timed,)] = workspace.query(
        "select count(duration_s) from raw_statements where node_id like '%.third'"
    )
    assert timed > 1
    with workspace.instance() as instance:
        event = instance.get_latest_materialization_event(
            dg.AssetKey(["dbt_obs", "raw_node_results"])
        )
    assert event.asset_materialization.metadata["dagster/row_count"].value == 4

    workspace.write("models/third.sql", "select * from {{ ref('nothing') }}")
    outcome = workspace.cli("run", "hourly")
    assert outcome.code == 1
    assert "node named 'nothing'" in outcome.err
    [(status, error)] = workspace.query(
        "select status, error_message from fct_invocations where attempt_id != ?",
        attempt["attempt_id"],
    )
    assert status == "failed"
    assert "node named 'nothing'" in error
    assert workspace.query("select count(*) from fct_node_executions") == [(4,)]
    assert cause(workspace, "third") == "run_failed"


def test_a_project_that_has_never_parsed(workspace):
    shutil.rmtree(workspace.settings.state_dir / "archive" / "last_parses")
    workspace.write("dbt_project.yml", "name: [")
    assert workspace.cli("run", "hourly").code == 1
    attempt = only_attempt(workspace)
    assert attempt["status"] == "failed"
    assert "name: [" in attempt["error_message"]


def test_a_failed_test(workspace):
    workspace.flag("null")
    assert workspace.cli("run", "hourly").code == 1
    assert (only_attempt(workspace)["status"], run_status(workspace)) == ("failed", "FAILURE")
    assert workspace.query("select failures from fct_node_executions where status = 'fail'") == [
        (1,)
    ]
    [(blocker, count)] = workspace.query(
        "select blocked_by, count(*) from fct_node_executions where status = 'skipped' group by 1"
    )
    assert (blocker.split(".")[2], count) == ("not_null_first_id", 2)
    assert cause(workspace, "third") == "ancestor_test"
    with workspace.instance() as instance:
        key = dg.AssetCheckKey(dg.AssetKey("first"), "not_null_first_id")
        assert instance.get_latest_asset_check_evaluation_record(key).status.value == "FAILED"


def test_a_model_error_that_shows_a_secret(workspace, monkeypatch):
    monkeypatch.setenv("WAREHOUSE_PASSWORD", "open-sesame")
    workspace.flag("error", 'it\'s "broken" \\ 日本語 open-sesame')
    outcome = workspace.cli("run", "hourly")
    assert outcome.code == 1
    attempt = only_attempt(workspace)
    assert attempt["status"] == "failed"
    assert "Invalid Input Error" in attempt["error_message"]
    assert 'it\'s "broken" \\ 日本語 *****' in workspace.cli("logs").out
    assert workspace.statuses("resource_type = 'model'") == {
        "first": "success",
        "second": "error",
        "third": "skipped",
    }
    assert workspace.query("select node_id from raw_statements where status = 'error'") == [
        ("model.tiny.second",)
    ]
    assert "open-sesame" not in outcome.out + outcome.err
    assert [path for path, data in workspace.stored_bytes() if b"open-sesame" in data] == []


def test_a_locked_database(workspace):
    workspace.configure(retries=0)
    with workspace.holding_open(workspace.project / "tiny.duckdb"):
        outcome = workspace.cli("run", "hourly")
    assert (outcome.code, "Could not set lock" in outcome.err) == (1, True)
    assert "Traceback" not in outcome.out + outcome.err
    attempt = only_attempt(workspace)
    assert attempt["status"] == "failed"
    assert "lock" in attempt["error_message"]


def with_a_model_that_fails_first(workspace):
    workspace.write("models/bad.sql", "{{ config(tags=['hourly', 'growth']) }} select no_column")


def test_a_cancel(workspace):
    with_a_model_that_fails_first(workspace)
    worker, dbt = stuck_in_second_model(workspace)
    worker.send_signal(signal.SIGINT)
    assert worker.wait(120) == 1
    assert is_gone(dbt)
    assert (only_attempt(workspace)["status"], run_status(workspace)) == ("canceled", "CANCELED")
    assert workspace.statuses() == CUT_SHORT | {"bad": "error"}
    assert workspace.query("select title from fct_alerts") == [("growth: 1 build failed",)]
    assert "Traceback" not in workspace.console
    with dagster_ui(workspace) as ui:
        shown = [ui.asset(name).why.result for name in ("first", "bad", "second", "third")]
    assert shown == ["Passed", "Failed", "Warning", "Warning"]


def test_sigkill_of_dbt(workspace):
    worker, dbt = stuck_in_second_model(workspace)
    dbt.kill()
    assert worker.wait(120) == 1
    assert (only_attempt(workspace)["status"], run_status(workspace)) == ("killed", "FAILURE")
    assert workspace.statuses() == CUT_SHORT


def test_sigkill_of_the_worker(workspace):
    worker, dbt = stuck_in_second_model(workspace)
    workspace.record()
    assert workspace.query("from fct_invocations") == []
    worker.kill()
    wait_for(lambda: is_gone(dbt), "dbt to stop by itself", 60)
    assert (only_attempt(workspace)["status"], run_status(workspace)) == ("killed", "FAILURE")
    assert workspace.statuses() == CUT_SHORT
    assert [cause(workspace, name) for name in ("first", "third")] == ["none", "killed"]
    with dagster_ui(workspace) as ui:
        second, third = ui.asset("second"), ui.asset("third")
    assert (second.status, third.is_red, third.why.result) == ("Failed", False, "Warning")


def test_a_worker_lost_with_its_disk(workspace):
    with_a_model_that_fails_first(workspace)
    worker, dbt = stuck_in_second_model(workspace)
    with workspace.instance() as instance:
        key = dg.AssetCheckKey(dg.AssetKey("first"), "not_null_first_id")
        wait_for(
            lambda: (
                instance.get_latest_asset_check_evaluation_record(key).status.value == "SUCCEEDED"
            ),
            "the check",
        )
    worker.kill()
    dbt.kill()
    wait_for(lambda: is_gone(dbt) and is_gone(worker), "both to die")
    shutil.rmtree(workspace.settings.state_dir / "work")
    assert only_attempt(workspace)["status"] == "killed"
    assert workspace.statuses() == {"bad": "error", "first": "success", "not_null_first_id": "pass"}


def test_a_worker_killed_before_it_wrote_anything(workspace):
    with workspace.instance() as instance:
        job = build_definitions(workspace.settings).resolve_job_def("hourly")
        run = instance.create_run_for_job(job, tags=job_tags(workspace.settings, "hourly"))
        instance.report_run_failed(run, "The process exited unexpectedly.")
        someone_elses = instance.create_run_for_job(job, tags={"dbt_obs/deployment": "another"})
        instance.report_run_failed(someone_elses)
    workspace.record()
    attempt = only_attempt(workspace)
    assert (attempt["status"], attempt["dagster_run_id"]) == ("killed", run.run_id)


def test_a_re_execution_is_not_judged_by_the_tags_that_it_inherits(workspace):
    dead = msgspec.json.encode(msgspec.structs.replace(Process.of(), pid=4194000)).decode()
    facts = {WORKER_TAG: dead, NO_ATTEMPT_TAG: "2", FAILED_LOAD_TAG: "manifest source.a.b.c"}
    with workspace.instance() as instance:
        job = build_definitions(workspace.settings).resolve_job_def("hourly")
        tags = job_tags(workspace.settings, "hourly") | own_tags("its-parent", facts)
        run = instance.create_run_for_job(job, tags=tags, status=dg.DagsterRunStatus.STARTED)
        workspace.record()
        assert not instance.get_run_by_id(run.run_id).is_finished
        instance.report_run_failed(run)
    assert only_attempt(workspace)["command"] is None


def test_a_materialize_click_on_a_subset(workspace):
    job = build_definitions(workspace.settings).resolve_implicit_global_asset_job_def()
    with workspace.instance() as instance:
        done = job.execute_in_process(instance=instance, asset_selection=[dg.AssetKey("first")])
    checks = {check.check_name: check.passed for check in done.get_asset_check_evaluations()}
    assert checks == {"not_null_first_id": True, "dbt_obs_status": True}
    attempt = only_attempt(workspace)
    assert (attempt["status"], attempt["job_name"]) == ("success", "ad_hoc")
    assert workspace.statuses() == {"first": "success", "not_null_first_id": "pass"}


def test_an_open_store_delays_loading_and_loses_nothing(workspace):
    workspace.configure(lock_wait_seconds=0)
    with workspace.holding_open(workspace.settings.state_dir / "store.duckdb"):
        outcome = workspace.cli("run", "hourly")
    assert outcome.code == 0
    assert "store.duckdb is locked" in outcome.err
    assert (only_attempt(workspace)["status"], run_status(workspace)) == ("success", "SUCCESS")


def test_a_failure_to_seal_changes_no_status(workspace, monkeypatch):
    def disk_full(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Archive, "seal", disk_full)
        assert workspace.cli("run", "hourly").code == 0
    assert (only_attempt(workspace)["status"], run_status(workspace)) == ("success", "SUCCESS")


def test_overlapping_runs_take_turns_on_duckdb(workspace):
    workers = [workspace.fork("run", job) for job in ("hourly", "all")]
    assert [worker.wait(240) for worker in workers] == [0, 0], workspace.console
    first, second = workspace.query(
        "select started_at, finished_at from fct_invocations order by 1"
    )
    assert first[1] <= second[0]
