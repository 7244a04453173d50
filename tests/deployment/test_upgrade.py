"""What each release stored opens whole with today's code."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from dbt_obs_dagster.alerts.stored_state import ALERT_STATE, StoredAlerts
from dbt_obs_dagster.archive.versions import FORMAT_VERSION
from dbt_obs_dagster.store import migrations
from dbt_obs_dagster.store.load import load_pending
from dbt_obs_dagster.store.store import open_store
from dbt_obs_dagster.store.tables.raw import RAW_TABLES, SCHEMA_VERSION
from dbt_obs_dagster.warehouses.session import SCHEMA, Relation
from tests.conftest import missing
from tests.support.artifacts import entry, result, target_folder
from tests.support.releases import RELEASES, Release
from tests.support.timeline import HOURLY, Timeline
from tests.support.warehouses import REPEATED_ON_STAND_INS

pytestmark = pytest.mark.e2e

A = "model.shop.a"
COSTS = ("raw_queries", "raw_metering", "raw_query_usage", "raw_rates", "fct_queries")
# No command collects history into a DuckDB store, so the release's own functions are called.
COLLECT = """
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.costs.collect import collect_costs
from dbt_obs_dagster.settings import load_settings
from dbt_obs_dagster.store.marts.build import ensure_marts
from dbt_obs_dagster.store.store import open_store
from tests.support.history import History, at

settings, history = load_settings(), History("snowflake")
archive, store = Archive(settings), open_store(settings)
history.query("q", at("10:00"), 360, "W")
history.meter("W", at("10:00"), 0.5)
collect_costs(settings, archive, store, warehouse=history, now=at("23:00"))
ensure_marts(settings, archive, store)
"""


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    try:
        return Release(RELEASES[request.param], tmp_path_factory.mktemp("release"))
    except subprocess.CalledProcessError:
        missing("The released commits are not in this clone's history.")


def stored_rows(workspace, like=None):
    """By table, with only the columns of `like` if that is given."""
    found = {}
    with open_store(workspace.settings).reader() as reader:
        for table in like or ("raw_attempts", "raw_node_results", "raw_nodes", "raw_alerts"):
            columns = ", ".join(like[table][0]) if like else "*"
            names, rows = reader.query(f"select {columns} from {table}")
            found[table] = names, sorted(rows, key=repr)
    return found


def test_the_last_migration_leads_to_todays_tables():
    assert sorted(migrations.MIGRATIONS) == list(range(2, SCHEMA_VERSION + 1))


def test_runs_and_open_incidents_carry_on(release, workspace_on, slack):
    shop = workspace_on("duckdb")
    shop.configure(**slack.settings())
    error = shop.flag("error", "boom")
    assert release.cli(shop, "run", "all").code == 1
    [alert] = slack.to("#finance")
    told, before = len(slack.posts), stored_rows(shop)
    assert len(before["raw_node_results"][1]) == 4

    [attempt] = shop.cli("runs", "--json").json()
    assert "ERROR=1" in shop.cli("logs", attempt["dagster_run_id"]).out
    assert "as fault" in shop.cli("show", "second").out

    status = shop.cli("status", "--json")
    assert "earlier release" in shop.cli("cost").err
    assert [problem["root"] for problem in status.json()["problems"]] == ["model.tiny.second"]
    assert stored_rows(shop, before) == before

    assert shop.cli("run", "all").code == 1
    assert len(slack.posts) == told
    error.unlink()
    first = shop.runs("all")[0].run_id
    assert shop.cli("retry", first).code == 0
    recovery = slack.to("#finance")[-1]
    assert (recovery["thread_ts"], "recovered" in recovery.words) == (alert["ts"], True)
    assert shop.archive.set_aside.all() == []

    archive = shop.settings.state_dir / "archive"
    stamps = [json.loads((archive / f).read_text()) for f in ("format.json", "alerts/state.json")]
    assert [stamp["version"] for stamp in stamps] == [FORMAT_VERSION, ALERT_STATE.version]
    refused = release.cli(shop, "record")
    assert (refused.code, "Upgrade dbt-obs" in refused.err) == (2, True)


@pytest.mark.parametrize("release", ["version 1"], indirect=True)
@pytest.mark.parametrize("kind", REPEATED_ON_STAND_INS)
def test_a_migration_can_be_killed_and_started_twice(release, workspace_on, kind, monkeypatch):
    shop = workspace_on(kind)
    folder = target_folder(shop.root / "one", [entry(A)], [result(A, "error", message="Café's")])
    ingested = release.cli(shop, "ingest", folder)
    assert ingested.code == 0, ingested.err
    before, apply = stored_rows(shop), migrations.AddColumns.apply

    def dies_after_one_step(step, session):
        apply(step, session)
        raise KeyboardInterrupt

    def version(_=None):
        with open_store(shop.settings).writer() as writer:
            return writer.setting("schema_version")

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(migrations.AddColumns, "apply", dies_after_one_step)
        version()
    assert stored_rows(shop, before) == before
    # The stand-ins take one statement at a time, so only Postgres can show a real race.
    with ThreadPoolExecutor(2 if kind == "postgres" else 1) as pool:
        assert list(pool.map(version, range(2))) == [str(SCHEMA_VERSION)] * 2
    assert shop.query("select value from store_settings where name = 'schema_version'") == [
        (str(SCHEMA_VERSION),)
    ]
    assert stored_rows(shop, before) == before

    store = open_store(shop.settings)
    with store.warehouse.connect() as session:
        for name, table in RAW_TABLES.items():
            columns = session.declared_types(Relation(SCHEMA, name))
            assert set(map(str.lower, columns)) == set(table.columns)
    Timeline(shop).run(5, HOURLY, retry_of="an earlier run")
    assert load_pending(shop.archive, store).bundles == 1
    assert set(shop.query("select retry_of from raw_attempts")) == {(None,), ("an earlier run",)}


def whole_store(workspace):
    """Each relation of a Postgres store with the transaction that defined it, and all rows."""
    with open_store(workspace.settings).warehouse.connect() as session:
        relations = session.fetch(
            """select relname, relkind, relnatts, xmin::text from pg_class
            where relnamespace = 'dbt_obs'::regnamespace order by 1"""
        )[1]
        tables = [name for name, kind, *_ in relations if kind == "r"]
        return relations, [session.fetch(f"select * from {name}") for name in tables]


@pytest.mark.parametrize("release", ["version 1"], indirect=True)
def test_no_reading_command_changes_a_store_in_a_warehouse(release, workspace_on):
    shop = workspace_on("postgres")
    shop.make_portable()
    assert release.cli(shop, "run", "all").code == 0
    before = whole_store(shop)
    shop.configure(retention={"store_days": 30})
    shop.edit("models/second.sql", "select", "select 1 as added,")
    commands = (
        *("status", "why second", "cost", "reliability", "report", "alerts digest finance"),
        *("runs", "show second", "lineage second", "impact", "monitor", "alerts", "check"),
        *("doctor", "prune --dry-run"),
    )
    for command in commands:
        outcome = shop.cli(*command.split())
        assert whole_store(shop) == before, command
        assert outcome.code == 0 or "`dbt-obs record` upgrades it" in outcome.err, command
    assert shop.cli("sql", "select count(*) as n from raw_attempts", "--json").json() == [{"n": 1}]
    lacking = shop.cli("sql", "select retry_of from raw_attempts")
    assert (lacking.code, "`dbt-obs record` upgrades it" in lacking.err) == (1, True)

    # The archive is still the older release's too.
    assert release.cli(shop, "record").code == 0
    assert shop.archive.set_aside.all() == []

    shop.record()
    assert shop.cli("sql", "select retry_of from raw_attempts").code == 0


@pytest.mark.parametrize("release", ["version 2"], indirect=True)
def test_history_that_was_only_in_the_store_outlives_it(release, workspace_on):
    shop = workspace_on("duckdb")
    shop.configure(costs={"snowflake": {"credit_price": 3}, "backfill_days": 1})
    release.python(shop, COLLECT)
    before = stored_rows(shop, dict.fromkeys(COSTS, (["*"],)))
    assert all(rows for _, rows in before.values())
    assert "earlier release" in shop.cli("cost").err

    (shop.settings.state_dir / "store.duckdb").unlink()
    assert shop.cli("rebuild").code == 0
    assert stored_rows(shop, before) == before


def test_an_old_incident_for_a_damaged_bundle_is_not_told_again(workspace):
    at = "2026-03-01T10:00:00Z"

    def incident(subject):
        problem = {"kind": "record", "subject": subject, "name": subject, "verdict": "failed"}
        return {"problem": problem, "seen_at": at, "notified_at": at}

    incidents = {f"record {subject}": incident(subject) for subject in ("record", "an-attempt")}
    old = {"version": 1, "scopes": {"/": {"watch": {}, "incidents": incidents}}}
    workspace.archive.folder("alerts").put("state", old)
    state = StoredAlerts(workspace.archive).state
    assert list(state.scopes["/"].incidents) == ["record record"]
    assert list(state.said) == ["set_aside attempts/an-attempt.zip"]
    assert state.incidents[0].opened.at == datetime.fromisoformat(at)
