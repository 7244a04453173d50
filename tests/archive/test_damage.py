"""One damaged file in the archive is named and set aside, and stops nothing."""

import os
import time
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import dagster as dg
import pytest

from dbt_obs_dagster.alerts.stored_state import StoredAlerts
from dbt_obs_dagster.alerts.sweep import sweep
from dbt_obs_dagster.orchestration.observer.reconcile import Reconciler
from dbt_obs_dagster.orchestration.runs import Status, job_tags
from dbt_obs_dagster.runs.attempts.attempt import new_envelope
from dbt_obs_dagster.runs.attempts.ids import attempt_ids
from dbt_obs_dagster.runs.attempts.recover import seal_dead_attempts
from dbt_obs_dagster.runs.attempts.work_folders import work_folder
from dbt_obs_dagster.setup.doctor import read_everything
from dbt_obs_dagster.store.load import load_again, load_pending
from dbt_obs_dagster.store.store import open_store
from tests.support.artifacts import result, target_folder
from tests.support.timeline import EVERYTHING, HOURLY, STG, Timeline

FILES = [
    "leases/*.json",
    "open/*.json",
    "cursors/*.json",
    "parses/*.json",
    "last_parses/*.json",
    "manifests/*.json.gz",
    "deliveries/*.json",
    "alerts/state.json",
    "format.json",
    "state/nodes.json.gz",
    "index/*.json.gz",
]


def damage(workspace, pattern, keep=0.5):
    root = workspace.settings.state_dir / "archive"
    file = min(root.glob(pattern))
    file.write_bytes(file.read_bytes()[: int(file.stat().st_size * keep)])
    return str(file.relative_to(root))


def swept(workspace):
    sweep(workspace.settings, workspace.archive, lambda *_: None)


def set_aside_alerts(slack):
    return [post.words for post in slack.posts if "set aside" in post.words]


@pytest.fixture
def shop(workspace, slack):
    """It has an open incident, a run that died, and a file of every kind."""
    workspace.configure(alerts={"silence": False}, lease_seconds=1, **slack.settings())
    workspace.timeline = Timeline(workspace)
    workspace.timeline.run(30, {STG: "error"})
    swept(workspace)
    archive = workspace.archive
    with archive.leases.open("a run", "dead"):
        lease = archive.folder("leases").read("dead")
    archive.folder("leases").put("dead", lease.replace(str(os.getpid()).encode(), b"4194999"))
    with workspace.instance() as instance:
        tags = job_tags(workspace.settings, "hourly")
        run = dg.DagsterRun("hourly", str(uuid4()), status=Status.FAILURE, tags=tags)
        workspace.dead_run = instance.add_run(run).run_id
    attempt_id = next(attempt_ids(run.run_id))
    archive.open_attempt(new_envelope(workspace.settings, attempt_id, "hourly", run.run_id))
    return workspace


@pytest.mark.parametrize("keep", [0, 0.5], ids=["empty", "cut in half"])
@pytest.mark.parametrize("pattern", FILES)
def test_a_damaged_file_is_set_aside_and_told_once(shop, slack, pattern, keep):
    file = damage(shop, pattern, keep)
    shop.timeline.run(20, EVERYTHING)
    for _ in range(2):
        with shop.instance() as instance:
            Reconciler(shop.settings, shop.archive, instance).reconcile()
        load_again(shop.archive, open_store(shop.settings))
        read_everything(shop.archive)
        swept(shop)
    assert [item.file for item in shop.archive.set_aside.all()] == [file]
    [alert] = set_aside_alerts(slack)
    assert file in alert
    failure, recovery = slack.to("#finance")
    assert recovery["thread_ts"] == failure["ts"]
    assert shop.query(
        "select status, dagster_run_id = ? from fct_invocations where job_name = 'hourly' "
        "order by started_at",
        shop.dead_run,
    ) == [("failed", False), ("success", False), ("killed", True)]


@pytest.mark.e2e
def test_the_commands_work_on_and_say_so_until_it_is_discarded(workspace, slack):
    workspace.configure(**slack.settings())
    workspace.flag("null")
    assert workspace.cli("run", "all").code == 1
    workspace.flag("null").unlink()
    root = workspace.settings.state_dir / "archive"
    for folder in ("leases", "open"):
        (root / folder / "left.json").write_text('{"holder": "le')
    files = {damage(workspace, pattern) for pattern in FILES}
    for folder in filter(os.path.isdir, root.iterdir()):
        for suffix in (".json", ".json.gz", ".zip"):
            (folder / f"._left{suffix}").write_bytes(b"\x00\x05\x16\x07")

    assert workspace.cli("run", "all").code == 0
    assert workspace.cli("rebuild").code == 0
    doctor = workspace.cli("doctor", "--json").json()[0]
    assert (doctor["status"], "was set aside" in doctor["detail"]) == ("warning", True)
    status = workspace.cli("status", "--json").json()
    assert {item["file"] for item in status["archive"]["set_aside"]} == files
    assert (status["problems"], "was set aside" in workspace.cli("status").out) == ([], True)
    assert workspace.query("select count(domain) from fct_node_executions") == [(8,)]
    workspace.record()
    assert all("".join(set_aside_alerts(slack)).count(f"`{file}`") == 1 for file in files)

    discarded = workspace.cli("record", "--discard")
    assert (discarded.code, discarded.err.count("Discarded")) == (0, len(files))
    assert "set aside" not in workspace.cli("status").out


def test_status_says_what_is_not_loaded_yet(workspace):
    timeline = Timeline(workspace)
    timeline.run(20, HOURLY)
    assert "The store lacks 1 attempt" in workspace.cli("status").out
    timeline.load()
    timeline.run(10, HOURLY)
    assert "The store lacks 1 attempt" in workspace.cli("status").out
    timeline.load()
    assert "lacks" not in workspace.cli("status").out


def test_an_attempt_whose_manifest_is_lost_is_still_recorded(workspace):
    attempt_id = Timeline(workspace).run(20, HOURLY)
    manifest_id = workspace.archive.bundle(attempt_id).record.manifest_id
    damage(workspace, f"manifests/{manifest_id}*")
    assert load_pending(workspace.archive, open_store(workspace.settings)).bundles == 1
    assert len(workspace.statuses()) == len(HOURLY)


def test_a_live_holder_mends_its_lease_and_keeps_its_turn(workspace):
    workspace.configure(lease_seconds=4)
    with workspace.archive.leases.hold("database", "a run"):
        damage(workspace, "leases/*.json")
        assert workspace.archive.leases.is_held("database")


def test_with_both_copies_of_the_alert_state_gone_alerts_start_afresh(shop, slack):
    for name in ("state", "state_copy"):
        damage(shop, f"alerts/{name}.json")
    shop.timeline.run(20, {STG: "error"})
    swept(shop)
    assert (len(slack.to("#finance")), len(set_aside_alerts(slack))) == (2, 1)
    assert StoredAlerts(shop.archive).state.outbox == []


def test_a_new_dagster_instance_does_not_bring_pruned_runs_back(workspace):
    workspace.configure(retention=30)
    with dg.DagsterInstance.ephemeral() as instance:
        tags = job_tags(workspace.settings, "hourly")
        for days in (40, 20):
            run = dg.DagsterRun("hourly", str(uuid4()), status=Status.FAILURE, tags=tags)
            at = datetime.now(UTC) - timedelta(days=days)
            instance.run_storage.add_historical_run(run, at)
            with instance.run_storage.connect() as db:
                db.exec_driver_sql(
                    "update runs set update_timestamp = ? where run_id = ?",
                    (f"{at:%Y-%m-%d %H:%M:%S}", run.run_id),
                )
        [record] = Reconciler(workspace.settings, workspace.archive, instance).reconcile()
    assert record.envelope.dagster_run_id == run.run_id


@pytest.mark.e2e
@pytest.mark.parametrize("keep", [pytest.param(0, marks=pytest.mark.repeat), 0.5])
def test_a_damaged_store_names_rebuild_which_mends_it(workspace, keep):
    timeline = Timeline(workspace)
    timeline.run(20, HOURLY)
    timeline.load()
    file = workspace.settings.state_dir / "store.duckdb"
    os.truncate(file, int(file.stat().st_size * keep))
    for command in ("report", "record"):
        outcome = workspace.cli(command)
        assert (outcome.code, "`dbt-obs rebuild`" in outcome.err) == (1, True)
    assert workspace.cli("rebuild").code == 0
    assert len(workspace.statuses()) == len(HOURLY)
    assert len(list(file.parent.glob("store.damaged-*.duckdb"))) == 1


def test_a_lease_that_cannot_be_deleted_holds_nobody_up(workspace, monkeypatch):
    leases, folder = workspace.archive.leases, type(workspace.archive.to_load)

    def fails(*_):
        raise OSError("The archive is away.")

    with monkeypatch.context() as patch:
        with leases.hold("alerts", "a sweep"):
            patch.setattr(folder, "delete", fails)
        assert not leases.is_held("alerts")
        with leases.hold("alerts", "a sweep"):
            patch.setattr(folder, "put", fails)
    deadline = time.monotonic() + 10
    while leases.is_held("alerts"):
        assert time.monotonic() < deadline


def test_results_that_cannot_be_read_do_not_keep_an_attempt_open(workspace):
    settings, archive = workspace.settings, workspace.archive
    archive.open_attempt(new_envelope(settings, "attempt", "hourly", "run"))
    timing = [{"started_at": "2026-03-01T10:00:00.*****789Z"}]
    target_folder(work_folder(settings, "attempt"), results=[result(STG, timing=timing)])
    assert [record.status for record in seal_dead_attempts(settings, archive)] == ["killed"]
    assert archive.open_ids() == []
