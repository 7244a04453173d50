import json
import subprocess
import sys

import pytest
import yaml

from dbt_obs_dagster.alerts.sweep import sweep
from dbt_obs_dagster.domain.secrets import Scrubber
from dbt_obs_dagster.orchestration.observer.alerts import sweep_alerts
from dbt_obs_dagster.orchestration.observer.definitions import build_definitions
from dbt_obs_dagster.runs.ingest import ingest
from tests.support.artifacts import entry, result, target_folder
from tests.support.openmetadata_server import OpenMetadataServer
from tests.support.workspace import Workspace

ORDERS, USERS = "model.tiny.orders", "model.tiny.users"
A, B, C = (f"test.tiny.{name}.1" for name in "abc")
TOKEN = "header.claims.signature"
PROJECT = [
    entry(ORDERS, tags=["finance"], group="money"),
    entry(USERS, tags=["growth"], meta={"owner": "@ana", "openmetadata": {"domain": "People"}}),
    *(entry(test, ORDERS) for test in (A, B, C)),
]
GROUPS = {"group.tiny.money": {"name": "money", "owner": {"email": "money@example.com"}}}


@pytest.fixture
def shop(tmp_path):
    shop = Workspace(tmp_path)
    shop.write("dbt_project.yml", "name: shop\nprofile: shop\n")
    shop.write("profiles.yml", "shop: {target: prod}\n")
    shop.configure()
    return shop


def ran(shop, hour, results, entries=PROJECT, **arguments):
    folder = target_folder(
        shop.root / f"run-{hour}",
        entries,
        results,
        at=f"2026-03-01T{hour:02}:00:00Z",
        groups=GROUPS,
        **arguments,
    )
    ingest(folder, shop.archive, shop.settings.policy, Scrubber())


def published(shop, name, *options):
    outcome = shop.cli("publish", "-o", "out", *options)
    assert outcome.code == 0, outcome.err
    return json.loads((shop.root / "out" / "latest" / f"{name}.json").read_text())


def statuses(shop, *options):
    return {
        r["unique_id"]: r["status"] for r in published(shop, "run_results", *options)["results"]
    }


def stand_in(shop, body, **settings):
    """In the place of OpenMetadata's `metadata`."""
    script = shop.root / "my tools" / "metadata"
    script.parent.mkdir(exist_ok=True)
    script.write_text(f"#!/bin/sh\n{body}\n")
    script.chmod(0o755)
    catalog = {"server": "http://127.0.0.1:8585", "executable": "my tools/metadata"}
    shop.configure(catalog=catalog | settings)


def test_each_test_keeps_its_latest_real_result(shop):
    ran(shop, 2, [result(A, "fail", message="Got 3 results"), result(B, "pass")])
    assert statuses(shop) == {A: "fail", B: "pass"}
    ran(shop, 3, [result(A, "skipped"), result(B, "warn"), result(ORDERS, "error")])
    ran(shop, 4, [result(test, "success") for test in (A, B, C)], which="generate")
    ran(shop, 5, [result(A, "reused"), result(C, "success")], which=None)
    ran(shop, 6, [result(A, "pass")], target="dev")
    # It is archived last, but it is the oldest.
    ran(shop, 1, [result(A, "pass"), result(C, "error")], entries=PROJECT[:1])
    assert statuses(shop) == {A: "fail", B: "warn", C: "error"}
    [timing] = published(shop, "run_results")["results"][0]["timing"]
    assert timing["completed_at"] == "2026-03-01T02:00:00.000000Z"
    assert statuses(shop, "--target", "dev") == {A: "pass"}
    ran(shop, 7, [result(A, "pass")], entries=PROJECT[:3])
    assert statuses(shop) == {A: "pass"}


def test_owners_domains_and_sql_are_where_it_looks_and_the_archive_is_unchanged(shop):
    shop.configure(catalog={"domains": {"finance": "Finance"}})
    ran(shop, 1, [result(ORDERS, compiled_code="select 1"), result(USERS, compiled_code="old")])
    ran(shop, 2, [result(USERS, compiled_code="select 2")])
    archive = shop.settings.state_dir / "archive"
    originals = {p: p.read_bytes() for p in archive.glob("*/*") if p.suffix in (".zip", ".gz")}
    nodes = published(shop, "manifest")["nodes"]
    assert [
        (nodes[i]["meta"]["openmetadata"], nodes[i]["compiled_code"]) for i in (ORDERS, USERS)
    ] == [
        ({"owner": "money@example.com", "domain": "Finance"}, "select 1"),
        ({"owner": "ana", "domain": "People"}, "select 2"),
    ]
    assert len(originals) == 3
    assert originals == {path: path.read_bytes() for path in originals}


def test_damage_to_one_bundle_or_to_the_state_costs_nothing_else(shop):
    ran(shop, 1, [result(A, "fail")])
    assert statuses(shop) == {A: "fail"}
    shop.archive.folder("state", ".json.gz").put("nodes", b"{")
    shop.archive.folder("attempts", ".zip").put("broken", b"not a zip")
    (shop.root / "out" / "latest" / "catalog.json").write_text("from another project")
    assert statuses(shop) == {A: "fail"}
    assert not (shop.root / "out" / "latest" / "catalog.json").exists()


@pytest.mark.parametrize(
    ("catalog", "options", "code", "words"),
    [
        ({}, ["--target", "qa"], 1, "It has these, for --project and --target: shop (target prod)"),
        ({}, ["-o", "dbt_obs.yml"], 1, "cannot write the catalog files: Not a directory"),
        ({}, ["-o", "memory://lake"], 2, "OpenMetadata cannot read from there"),
        ({"executable": "metadata"}, [], 2, "executable needs server too"),
        ({"server": "http://bot:hunter22@127.0.0.1"}, [], 2, "leave credentials out of it"),
        ({"server": "http://127.0.0.1", "executable": "x"}, [], 2, "Set OPENMETADATA_JWT_TOKEN"),
    ],
)
def test_bad_input_gets_its_cause_and_fix(shop, catalog, options, code, words):
    ran(shop, 1, [])
    shop.configure(catalog=catalog)
    outcome = shop.cli("publish", *options)
    assert (outcome.code, words in outcome.err, "hunter22" in outcome.err) == (code, True, False)


def test_the_asset_runs_the_ingestion_whose_failure_alerts_once_and_is_no_attempt(
    shop, monkeypatch
):
    monkeypatch.setenv("OPENMETADATA_JWT_TOKEN", TOKEN)
    stand_in(shop, 'echo noise; echo "[10:00] ERROR 401 for $OPENMETADATA_JWT_TOKEN"; exit 1')
    (shop.settings.state_dir / "dagster").mkdir(parents=True)
    alerts = shop.settings.state_dir / "alerts.log"

    def materialize():
        job = build_definitions(shop.settings).resolve_job_def("catalog")
        with shop.instance() as instance:
            done = job.execute_in_process(instance=instance, raise_on_error=False)
            sweep_alerts(shop.settings, shop.archive, instance)
        return done.success, len(done.get_asset_materialization_events())

    assert materialize() == (True, 0)
    ran(shop, 1, [result(A, "pass")])
    assert [materialize(), materialize()] == [(False, 0)] * 2
    assert alerts.read_text().count("[alert] 1 catalog update failed") == 1
    assert "401 for *****" in alerts.read_text()
    assert "noise" not in alerts.read_text()
    assert shop.archive.sealed_ids() == ["run-1"]

    stand_in(shop, f'test "$1 $2" = "ingest -c" && cp "$3" "{shop.root}/given.yaml"')
    assert materialize() == (True, 1)
    assert "OpenMetadata is up to date again" in alerts.read_text()
    workflow = (shop.settings.state_dir / "archive/catalog/latest/workflow.yaml").read_text()
    assert (shop.root / "given.yaml").read_text() == workflow
    assert yaml.safe_load(workflow)["workflowConfig"]["openMetadataServerConfig"] == {
        "hostPort": "http://127.0.0.1:8585/api",
        "authProvider": "openmetadata",
        "securityConfig": {"jwtToken": "${OPENMETADATA_JWT_TOKEN}"},
    }
    assert [path for path, data in shop.stored_bytes() if TOKEN.encode() in data] == []


def says(*lines):
    return "\n".join(f'echo "[10:00] {line}"' for line in lines)


def test_an_ingestion_fails_when_it_updates_no_table_and_not_when_it_lacks_some(shop, monkeypatch):
    monkeypatch.setenv("OPENMETADATA_JWT_TOKEN", TOKEN)
    ran(shop, 1, [], [*PROJECT, entry("model.tiny.step", materialized="ephemeral")])
    lacks = "WARNING Unable to find the table 'shop.db.main.{}' in OpenMetadata.".format

    stand_in(shop, says(lacks("orders"), lacks("users")))
    outcome = shop.cli("publish")
    assert (outcome.code, "none of the project's 2 table(s)" in outcome.err) == (1, True)
    assert "[alert] 1 catalog update failed" in outcome.out

    stand_in(shop, says("INFO Workflow dbt Summary:", "INFO Processed records: 0"))
    outcome = shop.cli("publish")
    assert (outcome.code, "processed nothing" in outcome.err) == (1, True)

    stand_in(shop, says(lacks("orders"), lacks("orders")))
    outcome = shop.cli("publish")
    assert outcome.code == 0
    assert "lacks 1 of the 2 tables, such as shop.db.main.orders." in outcome.out + outcome.err


@pytest.mark.e2e
def test_the_real_metadata_command_fails_on_a_service_with_no_tables(
    shop, openmetadata, public_artifacts, monkeypatch
):
    monkeypatch.setenv("OPENMETADATA_JWT_TOKEN", TOKEN)
    target = public_artifacts / "duck-1.11-build-noop"
    ingest(target, shop.archive, shop.settings.policy, Scrubber())
    with OpenMetadataServer() as server:
        executable = str(openmetadata / "metadata")
        shop.configure(catalog={"server": server.url, "executable": executable, "service": "wrong"})
        outcome = shop.cli("publish", "--project", "dbt_bouncer_test_project")
    assert outcome.code == 1
    assert "none of the project's 46 table(s)" in outcome.err
    assert "names such as wrong.dbt." in outcome.err
    assert "[alert] 1 catalog update failed" in outcome.out


def test_an_ingestion_that_hangs_is_stopped(shop, monkeypatch):
    monkeypatch.setenv("OPENMETADATA_JWT_TOKEN", TOKEN)
    ran(shop, 1, [])
    stand_in(shop, "exec sleep 600", timeout_minutes=0.002)
    outcome = shop.cli("publish")
    assert (outcome.code, "raise catalog.timeout_minutes" in outcome.err) == (1, True)
    assert "[alert] 1 catalog update failed" in outcome.out


def test_a_killed_publication_alerts(shop, monkeypatch):
    monkeypatch.setenv("OPENMETADATA_JWT_TOKEN", TOKEN)
    ran(shop, 1, [])
    stand_in(shop, "kill -9 $PPID")
    command = [sys.executable, "-m", "dbt_obs_dagster.cli.main", "publish"]
    assert subprocess.run(command, cwd=shop.root).returncode == -9
    shown = []
    sweep(shop.settings, shop.archive, lambda text, _: shown.append(text))
    assert ["Its process was killed" in text for text in shown] == [True]
