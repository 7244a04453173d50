"""The archive on S3, through s3fs and moto."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from unittest import mock

import boto3
import dagster as dg
import pytest
import yaml
from msgspec import structs

from dbt_obs_dagster.archive import files
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.documents import Format
from dbt_obs_dagster.archive.leases import LeaseState
from dbt_obs_dagster.archive.processes import Process
from dbt_obs_dagster.catalog import publish
from dbt_obs_dagster.dbt_io.command import Command
from dbt_obs_dagster.domain.secrets import Scrubber
from dbt_obs_dagster.orchestration.observer import idle
from dbt_obs_dagster.orchestration.observer.definitions import build_definitions
from dbt_obs_dagster.orchestration.observer.reconcile import Reconciler
from dbt_obs_dagster.orchestration.runs import deployment_tags
from dbt_obs_dagster.runs.attempts import recover
from dbt_obs_dagster.runs.attempts.attempt import (
    Attempt,
    CallingRun,
    Plan,
    attempt_ids,
    new_envelope,
)
from dbt_obs_dagster.runs.ingest import ingest
from dbt_obs_dagster.store.load import load_pending
from dbt_obs_dagster.store.store import open_store
from tests.support.artifacts import entry, result, target_folder
from tests.support.s3_server import refusal
from tests.support.workspace import Workspace


@pytest.fixture
def s3(s3_server, monkeypatch):
    for name, value in s3_server.variables.items():
        monkeypatch.setenv(name, value)
    yield s3_server
    s3_server.intercept = lambda _: None
    s3_server.start()


@pytest.fixture
def shop(s3, tmp_path):
    shop = Workspace(tmp_path)
    shop.write("dbt_project.yml", "name: shop\nprofile: shop\n")
    shop.write("profiles.yml", "shop: {target: prod, outputs: {prod: {type: duckdb}}}\n")
    shop.bucket = s3.new_bucket()
    shop.configure(archive=f"{shop.bucket}/dbt obs/", lease_seconds=8)
    return shop


def from_elsewhere(shop, key, data):
    """Another process, which shares no cache with this one."""
    bucket = shop.bucket.removeprefix("s3://")
    boto3.client("s3").put_object(Bucket=bucket, Key=f"dbt obs/{key}", Body=data)


def ingested(shop):
    model = "model.shop.orders"
    folder = target_folder(shop.root / "run-1", [entry(model)], [result(model)])
    ingest(folder, shop.archive, shop.settings.policy, Scrubber())


def test_of_racing_claims_one_wins(shop):
    folder, start = shop.archive.folder("claims"), threading.Barrier(6)

    def claim(number):
        start.wait()
        return folder.create("../a b/[c]*", number)

    with ThreadPoolExecutor(6) as pool:
        won = list(pool.map(claim, range(6)))
    assert (won.count(True), int(folder.read("../a b/[c]*"))) == (1, won.index(True))
    assert folder.names() == ["../a b/[c]*"]
    folder.delete("../a b/[c]*")
    folder.delete("never there")
    assert folder.names() == []


@pytest.mark.parametrize(
    "answer", [(412, "PreconditionFailed"), (409, "ConditionalRequestConflict")]
)
def test_a_lost_claim_is_no_error_however_the_store_words_it(shop, s3, answer):
    folder = shop.archive.folder("claims")
    assert folder.create("taken", 1)
    s3.intercept = lambda request: refusal(*answer) if request.method == "PUT" else None
    assert not folder.create("taken", 2)
    with pytest.raises(OSError, match=answer[1]):
        folder.create("free", 2)


def test_what_others_write_is_seen_at_once(shop):
    folder = shop.archive.documents("notes", Format(int))
    folder.put("a", 1)
    assert (folder.names(), "b" in folder, folder.get("a")) == (["a"], False, 1)
    from_elsewhere(shop, "notes/b.json", b"2")
    from_elsewhere(shop, "notes/a.json", b"12345")
    assert (folder.names(), "b" in folder, folder.get("a")) == (["a", "b"], True, 12345)


def test_a_file_that_is_replaced_while_it_is_read_comes_whole(shop, s3):
    """As every lease is, by its heartbeat."""
    folder = shop.archive.documents("notes", Format(int))
    folder.put("a", 1)

    def replace_first(request):
        if request.method == "GET":
            from_elsewhere(shop, "notes/a.json", b"12345")

    s3.intercept = replace_first
    assert folder.get("a") == 12345


def test_a_listing_that_fails_is_not_taken_for_an_empty_one(shop, s3):
    """Or a held lease would look free."""
    leases = shop.archive.leases
    s3.intercept = lambda _: refusal(403, "AccessDenied")
    with pytest.raises(OSError, match="AccessDenied"):
        leases.is_held("database")


def test_an_outage_sets_no_bundle_aside(shop, s3):
    ingested(shop)
    archive, store, read = shop.archive, open_store(shop.settings), Archive.bundle

    def while_down(*arguments, **options):
        s3.stop()
        try:
            return read(archive, *arguments, **options)
        finally:
            s3.start()

    archive.bundle = while_down
    with pytest.raises(OSError, match="Could not connect"):
        load_pending(archive, store)
    assert (archive.set_aside.attempt_ids(), load_pending(shop.archive, store).bundles) == ([], 1)


@pytest.mark.parametrize("trouble", ["down", "no bucket"])
def test_a_bucket_out_of_reach_gets_one_message(shop, s3, trouble):
    shop.configure(archive="s3://no-such-bucket/archive")
    if trouble == "down":
        s3.stop()
    outcome = shop.cli("publish")
    assert outcome.code == 2
    assert outcome.err.startswith("Error: s3://no-such-bucket/archive: cannot use it as the")
    assert "Check that the bucket exists" in outcome.err


def test_a_worker_waits_out_an_outage_to_seal(shop, s3):
    """Its disk will not be there for a later try."""
    puts = itertools.count()

    def refuse_twice(request):
        if request.method == "PUT" and request.path.endswith(".zip") and next(puts) < 2:
            return refusal(503, "ServiceUnavailable")
        return None

    s3.intercept = refuse_twice
    plan = Plan(Command("build"), shop.settings.policy, None, frozenset(), "It does not parse.")
    attempt = Attempt(shop.settings, shop.archive, CallingRun("hourly", "run", print, None), plan)
    list(attempt.run())
    assert shop.archive.bundle(attempt.attempt_id).record.error_message == "It does not parse."


def test_a_worker_that_beats_again_after_an_outage_is_not_killed(shop, monkeypatch):
    archive, leases = shop.archive, shop.archive.folder("leases")
    stale = datetime.now(UTC) - timedelta(hours=1)
    for name in ("back", "gone"):
        archive.open_attempt(new_envelope(shop.settings, name, "hourly", name))
        leases.put(name, LeaseState(name, "", (Process("elsewhere", 1, 0),), stale, 120))

    def beat(_):
        leases.put("back", structs.replace(archive.leases.get("back"), beat_at=datetime.now(UTC)))

    monkeypatch.setattr(recover, "sleep", beat)
    sealed = recover.seal_dead_attempts(shop.settings, archive)
    assert [(record.attempt_id, record.status) for record in sealed] == [("gone", "killed")]


@pytest.mark.parametrize(("error", "status"), [(None, "success"), ("orders failed", "failed")])
def test_an_attempt_that_could_not_be_sealed_ends_as_its_run_did(shop, error, status):
    @dg.op
    def step():
        if error:
            raise dg.Failure(error)

    instance = dg.DagsterInstance.ephemeral()
    job = dg.GraphDefinition("hourly", node_defs=[step]).to_job()
    run_id = job.execute_in_process(instance=instance, raise_on_error=False).run_id
    shop.archive.open_attempt(
        new_envelope(shop.settings, next(attempt_ids(run_id)), "hourly", run_id)
    )
    [record] = Reconciler(shop.settings, shop.archive, instance).reconcile()
    assert (record.status, record.error_message) == (status, error)


def test_the_catalog_bundle_goes_to_the_bucket_with_no_key_in_it(shop, monkeypatch):
    ingested(shop)
    shop.configure()
    monkeypatch.setenv("DBT_OBS_ARCHIVE", f"{shop.bucket}/dbt obs")
    assert shop.cli("publish").code == 0
    latest = shop.archive.folder("catalog/latest", "")
    assert latest.names() == ["manifest.json", "run_results.json", "workflow.yaml"]
    config = yaml.safe_load(latest.read("workflow.yaml"))["source"]["sourceConfig"]["config"]
    assert config["dbtConfigSource"] == {
        "dbtConfigType": "s3",
        "dbtSecurityConfig": {"awsRegion": "us-east-1"},
        "dbtPrefixConfig": {
            "dbtBucketName": shop.bucket.removeprefix("s3://"),
            "dbtObjectPrefix": "dbt obs/catalog/latest",
        },
    }


def test_idle_sensors_leave_the_bucket_alone_until_a_run_changes(shop, s3, monkeypatch):
    definitions, requests, cursors = build_definitions(shop.settings), [], {}

    def tick():
        requests.clear()
        for name in ("record_ended_runs", "alert_sweep"):
            with dg.build_sensor_context(instance, cursor=cursors.get(name)) as context:
                cursors[name] = definitions.resolve_sensor_def(name).evaluate_tick(context).cursor
        return len(requests)

    s3.intercept = requests.append
    with dg.instance_for_test() as instance:
        tick()
        assert tick() == 0
        # One look every five minutes leaves room for two watched sources within 20 a minute.
        monkeypatch.setattr(idle, "_LONGEST_REST", timedelta(0))
        assert 0 < tick() <= 5 * 9
        monkeypatch.setattr(idle, "_LONGEST_REST", timedelta(minutes=5))
        instance.add_run(dg.DagsterRun("hourly", tags=deployment_tags(shop.settings)))
        assert tick() > 0


def test_google_storage_gets_a_second_between_changes_to_one_object(monkeypatch):
    pauses, bucket = [], mock.MagicMock()
    bucket.__truediv__.side_effect = lambda name: mock.Mock(protocol="gs", path=f"paced/{name}")
    monkeypatch.setattr(files, "time", mock.Mock(monotonic=lambda: 0, sleep=pauses.append))
    folder = files.Folder(bucket)
    for key in ("lease", "other", "lease"):
        folder.put(key, 1)
    folder.delete("lease")
    assert pauses == [0, 0, 1.1, 2.2]


def test_the_catalogs_workflow_keeps_the_account_of_an_azure_url(shop, monkeypatch):
    ingested(shop)
    # Azure's own path reads like this one: the account is no longer in it.
    monkeypatch.setattr(publish, "open_location", lambda _: files.open_location("memory://box/obs"))
    assert shop.cli("publish", "-o", "abfss://box@acme.dfs.core.windows.net/obs").code == 0
    workflow = files.open_location("memory://box/obs/latest/workflow.yaml").read_text()
    source = yaml.safe_load(workflow)["source"]["sourceConfig"]["config"]["dbtConfigSource"]
    assert source["dbtSecurityConfig"] == {"accountName": "acme"}
    assert source["dbtPrefixConfig"] == {"dbtBucketName": "box", "dbtObjectPrefix": "obs/latest"}
