"""`runs`, `logs` and `show`."""

import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from unittest import mock

import msgspec
import pytest

from dbt_obs_dagster.archive.archive import Archive, Bundle
from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.domain.records import Ending, Envelope, NodeResult, Policy, Record
from dbt_obs_dagster.runs.attempts.work_folders import work_folder
from dbt_obs_dagster.runs.states import States
from tests.support.artifacts import entry
from tests.support.workspace import Workspace

START = datetime(2026, 3, 1, tzinfo=UTC)
ORDERS, SEED, V1, V2 = "model.shop.orders", "seed.shop.raw", "model.shop.m.v1", "model.shop.m.v2"
NODES = [entry(ORDERS), entry(SEED), entry(V1, version=1), entry(V2, version=2)]


class Shop(Workspace):
    """An archive, with no store and no dbt project."""

    hour = 0

    def envelope(self, attempt_id, **fields):
        self.hour += 1
        usual = {"project_name": "shop", "job_name": "hourly", "command": "build"}
        return Envelope(
            attempt_id=attempt_id,
            started_at=START + timedelta(hours=self.hour),
            policy=Policy(),
            **usual | {"dagster_run_id": f"run-{attempt_id}"} | fields,
        )

    def seal(self, attempt_id, results, sql=None, status="success", nodes=NODES, **fields):
        envelope, archive = self.envelope(attempt_id, **fields), self.archive
        manifest = {"metadata": {}, "nodes": {node["unique_id"]: node for node in nodes}}
        ended = envelope.started_at + timedelta(seconds=5)
        record = Record(
            hides_row_values=True,
            envelope=envelope,
            ending=Ending(status=status, finished_at=ended),
            manifest_id=archive.put_manifest(msgspec.json.encode(manifest)),
            results=[
                NodeResult(node_id=i, status=s, message="Compilation Error" * (s == "error"))
                for i, s in results.items()
            ],
            compiled_sql=sql or {},
        )
        archive.seal(Bundle(record))

    def ids(self, *filters):
        return [attempt["attempt_id"] for attempt in self.cli("runs", "--json", *filters).json()]


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "dbt_obs.yml").write_text("{project_dir: gone, archive: archive}")
    shop = Shop(tmp_path)
    shop.seal("a1", {ORDERS: "success", SEED: "success"}, {ORDERS: "\n\nselect 1\n"})
    return shop


def test_runs_are_listed_newest_first_and_filtered(shop):
    shop.seal("a2", {ORDERS: "error"}, status="failed", job_name="nightly")
    assert "project" not in shop.cli("runs").out
    shop.seal("b1", {}, project_name="ads")
    assert shop.ids() == ["b1", "a2", "a1"]
    assert shop.ids("--limit", 1) == shop.ids("--project", "ads") == ["b1"]
    assert shop.ids("--job", "nightly") == shop.ids("--status", "failed") == ["a2"]
    assert shop.ids("--status", "killed") == []
    row = "a2 run-a2 shop nightly build failed 2026-03-01 02:00 5 s 1 failed"
    assert row in " ".join(shop.cli("runs").out.split())
    wrong = shop.cli("runs", "--job", "hourli")
    assert (wrong.code, "Did you mean 'hourly'?" in wrong.err) == (2, True)


def test_reused_nodes_are_not_counted_as_ok(shop):
    shop.seal("a2", {V1: "reused", ORDERS: "success", V2: "reused"})
    assert "1 ok, 2 reused" in shop.cli("runs").out
    assert shop.cli("runs", "--json").json()[0]["outcomes"] == {"success": 1, "reused": 2}


def test_an_open_attempt_is_running_while_its_lease_lives(shop):
    archive = shop.archive
    with archive.leases.open("a run", "live"):
        archive.open_attempt(shop.envelope("live"))
        assert shop.ids("--status", "running") == ["live"]
        assert "another machine" in shop.cli("logs", "live").err
        folder = work_folder(shop.settings, "live")
        folder.mkdir(parents=True)
        line = msgspec.json.encode(events.ConsoleLine(START, "info", "[b]1 of 2 START"))
        (folder / events.FILE_NAME).write_bytes(line + b"\n" + line[:20])
        assert shop.cli("logs").out == "00:00:00  [b]1 of 2 START\n"
        assert "not sealed yet" in shop.cli("show", "orders", "--run", "live").err
        assert shop.cli("show", "orders").out == "select 1\n"
    assert shop.ids("--status", "killed") == ["live"]
    killed = shop.cli("logs", "live")
    assert ("START" in killed.out, "was killed" in killed.err) == (True, True)


def test_a_run_is_named_by_the_start_of_either_id(shop):
    shop.seal("a10", {}, dagster_run_id="two-steps")
    shop.seal("a11", {}, dagster_run_id="two-steps")

    def named(typed):
        return [log["attempt"]["attempt_id"] for log in shop.cli("logs", typed, "--json").json()]

    assert (named("a1"), named(" A10"), named("two")) == (["a1"], ["a10"], ["a10", "a11"])
    for typed, message in (("a", "could mean any of"), ("z", "No attempt"), ("", "No attempt")):
        outcome = shop.cli("logs", typed)
        assert (outcome.code, message in outcome.err) == (2, True)


def test_sql_is_printed_exactly_and_from_the_last_attempt_that_ran_it(shop):
    sql = "select '[red]\x1b[0m',\n\n    " + "x, " * 200 + "1"
    shop.seal("a2", {ORDERS: "success"}, {ORDERS: sql})
    shop.seal("docs", {}, {ORDERS: "select 3"}, command="docs generate")
    shop.seal("other", {V1: "success"}, {V1: "select 4"})
    assert shop.cli("show", "models/orders.sql").out == sql + "\n"
    assert shop.cli("show", "orders", "--run", "docs").out == "select 3\n"
    assert shop.cli("show", "m.v1", "--json").json()["sql"] == "select 4"


@pytest.mark.parametrize(
    ("results", "words", "out"),
    [
        ({ORDERS: "skipped"}, "skipped orders", "select 1\n"),
        ({}, "did not reach orders", "select 1\n"),
        ({ORDERS: "interrupted"}, "was killed before dbt wrote the SQL", "select 1\n"),
        ({ORDERS: "error"}, "could not compile orders", ""),
    ],
)
def test_a_last_attempt_without_the_sql_is_explained(shop, results, words, out):
    shop.seal("a2", results, status="killed", planned=(ORDERS,))
    last, chosen = shop.cli("show", "orders"), shop.cli("show", "orders", "--run", "a2")
    assert (last.code, last.out, words in last.err) == (int(not out), out, True)
    assert (chosen.code, chosen.out, words in chosen.err) == (1, "", True)


@pytest.mark.parametrize(
    ("typed", "code", "words"),
    [
        ("raw", 1, "no SQL for the seed raw"),
        ("m.v2", 1, "not compiled m.v2"),
        ("m", 2, "could mean any of: m.v1, m.v2"),
        ("ordrs", 2, "Did you mean 'orders'?"),
    ],
)
def test_a_name_without_sql(shop, typed, code, words):
    outcome = shop.cli("show", typed)
    assert (outcome.code, outcome.out, words in outcome.err) == (code, "", True)


def test_removed_models_and_other_projects_are_found(shop):
    shop.seal("a2", {SEED: "success"}, nodes=[entry(SEED)])
    assert shop.cli("show", "orders").out == "select 1\n"
    theirs = "model.ads.orders"
    shop.seal("b1", {theirs: "success"}, {theirs: "ads"}, nodes=[entry(theirs)], project_name="ads")
    shop.seal("a3", {ORDERS: "success"}, {ORDERS: "select 3"})
    both = shop.cli("show", "orders")
    assert (both.out, "--target): ads." in both.err) == ("select 3\n", True)
    assert shop.cli("show", "orders", "--project", "ads").out == "ads\n"


def test_a_long_history_is_not_opened_and_a_reader_writes_nothing(shop):
    for number in range(30):
        shop.seal(f"h{number}", {V1: "success"}, {V1: f"select {number}"})
    assert len(shop.ids("--limit", 99)) == 31
    assert shop.archive.folder("index", ".json.gz").names() == []
    for attempt_id in shop.archive.to_alert.names():
        shop.archive.to_alert.delete(attempt_id)
    States(shop.archive, alerted=True).save()
    with mock.patch.object(Archive, "bundle", autospec=True, side_effect=Archive.bundle) as opened:
        assert shop.cli("runs").code == 0
        assert shop.cli("show", "orders").out == "select 1\n"
    assert {call.args[1] for call in opened.call_args_list} == {"h29", "a1"}


def test_a_damaged_bundle_hides_no_other(shop):
    (shop.root / "archive" / "attempts" / "cut.zip").write_bytes(b"PK")
    listed, log = shop.cli("runs"), shop.cli("logs", "cut")
    assert ("a1" in listed.out, "1 damaged bundle" in listed.err) == (True, True)
    assert (log.code, "is damaged" in log.err) == (1, True)


@pytest.mark.e2e
def test_a_real_run_is_read_without_the_store_or_dagster(workspace):
    workspace.write("models/inner.sql", "{{ config(materialized='ephemeral') }} select 7 as id")
    snapshot = (
        "{{ config(strategy='check', unique_key='id', check_cols='all', target_schema='s') }}"
    )
    workspace.write(
        "snapshots/kept.sql",
        "{% snapshot kept %}" + snapshot + "select * from {{ ref('inner') }}{% endsnapshot %}",
    )
    workspace.flag("error", "boom")
    ran = workspace.cli("run", "all")
    assert ran.code == 1
    assert workspace.archive.folder("index", ".json.gz").names()
    (workspace.settings.state_dir / "store.duckdb").write_text("not a database")

    [attempt] = workspace.cli("runs", "--json").json()
    assert f"run {attempt['dagster_run_id'][:8]}" in ran.err
    log = workspace.cli("logs", attempt["dagster_run_id"][:8]).out
    assert ("boom" in log, "ERROR=1" in log) == (True, True)
    for name, rows in {"inner": [(7,)], "kept": [(7,)], "not_null_first_id": []}.items():
        assert workspace.warehouse(workspace.cli("show", name).out) == rows
    assert "as fault" in workspace.cli("show", "second").out
    assert "skipped third" in workspace.cli("show", "third").err

    program = [sys.executable, "-X", "importtime", "-m", "dbt_obs_dagster.cli.main", "show", "kept"]
    done = subprocess.run(program, cwd=workspace.root, capture_output=True, text=True, check=True)
    assert not {"dagster", "dbt"} & set(done.stderr.split())


def test_an_ingested_attempt_has_its_results_for_a_log(workspace, public_artifacts, tmp_path):
    folder = shutil.copytree(public_artifacts / "duck-1.10-run-error", tmp_path / "target")
    assert workspace.cli("ingest", folder).code == 0
    [attempt] = workspace.cli("runs", "--job", "ingested", "--json").json()
    log = workspace.cli("logs", attempt["attempt_id"])
    assert ("  ERROR model." in log.out, "It was ingested" in log.err) == (True, True)
