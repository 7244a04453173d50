"""Retention and rebuilding, on the DuckDB store. test_same_marts.py has them on the others."""

import json
from datetime import UTC, datetime, timedelta

import duckdb
import pytest

from dbt_obs_dagster.alerts.stored_state import StoredAlerts
from dbt_obs_dagster.alerts.sweep import sweep
from dbt_obs_dagster.archive.contents.confirmations import Confirmations
from tests.support.timeline import EVERYTHING, ORDERS, REVENUE, SHOP, STG, Timeline, changed

DAY = 24 * 60
EDITED = changed(SHOP, STG, description="Edited")


@pytest.fixture
def timeline(workspace):
    workspace.configure(alerts={"silence": False})
    return Timeline(workspace)


def settle(timeline):
    sweep(timeline.workspace.settings, timeline.workspace.archive, print)
    timeline.load()


def prune(timeline, retention, *options, **settings):
    timeline.workspace.configure(alerts={"silence": False}, retention=retention, **settings)
    outcome = timeline.workspace.cli("prune", *options)
    assert outcome.code == 0, outcome.err
    return outcome.out


def stored(workspace, table="fct_invocations"):
    return {row[0] for row in workspace.query(f"select attempt_id from {table}")}


def three_runs(timeline):
    ids = [timeline.run(100 * DAY, EVERYTHING, entries=EDITED)]
    ids += [timeline.run(days * DAY, EVERYTHING) for days in (20, 1)]
    settle(timeline)
    return ids


def test_the_default_and_a_dry_run_keep_everything(timeline, workspace):
    ids = three_runs(timeline)
    assert "Everything is kept" in prune(timeline, None)
    said = prune(timeline, 10, "--dry-run")
    assert said == "Would prune 2 attempts from the archive and 2 from the store.\n"
    assert workspace.archive.sealed_ids() == sorted(stored(workspace)) == ids


@pytest.mark.parametrize(
    ("archive_days", "store_days"), [(10, 50), (50, 10), (None, 10), (10, None)]
)
def test_each_has_its_own_retention(timeline, workspace, archive_days, store_days):
    ids = three_runs(timeline)
    left = {None: ids, 50: ids[1:], 10: ids[2:]}
    prune(timeline, {"archive_days": archive_days, "store_days": store_days})
    timeline.load()
    assert workspace.archive.sealed_ids() == left[archive_days]
    for table in ("fct_invocations", "raw_node_results", "raw_statements"):
        assert stored(workspace, table) == set(left[store_days])
    snapshots = workspace.query("select distinct snapshot_id from raw_edges")
    assert len(snapshots) == (1 if store_days else 2)
    # Its artifacts count as new only once neither has it.
    assert workspace.archive.holds_invocation(f"inv-{ids[0]}") == (
        None in (archive_days, store_days)
    )


def test_health_is_the_same_afterwards_and_after_a_rebuild(timeline, workspace):
    older = timeline.run(200 * DAY, EVERYTHING)
    last_success = timeline.run(100 * DAY, EVERYTHING)
    broken = EVERYTHING | {ORDERS: "error", REVENUE: "skipped"}
    between, last = timeline.run(50 * DAY, broken), timeline.run(5, broken)
    settle(timeline)
    health = workspace.query("from model_health order by node_id")
    assert "Kept 1 older" in prune(timeline, 10)
    assert stored(workspace) == {last_success, last} == set(workspace.archive.sealed_ids())
    assert {older, between}.isdisjoint(stored(workspace, "raw_node_results"))
    assert workspace.query("from model_health order by node_id") == health

    (workspace.settings.state_dir / "store.duckdb").unlink()
    assert workspace.cli("rebuild").code == 0
    assert workspace.query("from model_health order by node_id") == health


def test_what_is_unloaded_or_undelivered_is_kept(timeline, workspace, slack):
    slack.stop()
    workspace.configure(alerts={"silence": False}, **slack.settings())
    undelivered = timeline.run(90 * DAY, status="killed", error="Gone")
    settle(timeline)
    damaged = timeline.run(80 * DAY, EVERYTHING)
    workspace.archive.to_alert.delete(damaged)
    workspace.archive.folder("attempts", ".zip").put(damaged, b"not a bundle")
    unread = timeline.run(70 * DAY, EVERYTHING)
    recent = timeline.run(5, EVERYTHING)
    prune(timeline, 10, **slack.settings())
    assert workspace.archive.sealed_ids() == [undelivered, damaged, unread, recent]
    assert stored(workspace) == {undelivered, unread, recent}

    slack.start()
    settle(timeline)
    assert not StoredAlerts(workspace.archive).state.outbox
    prune(timeline, 10)
    assert workspace.archive.sealed_ids() == [damaged, recent]


def test_a_manifest_goes_on_the_second_pruning_unless_it_is_used_again(timeline, workspace):
    other = changed(SHOP, STG, description="Another")
    first = timeline.run(101 * DAY, EVERYTHING, entries=other)
    ids, archive = three_runs(timeline), workspace.archive
    gone, revived = (archive.bundle(i).record.manifest_id for i in (first, ids[0]))
    before = set(archive.manifest_ids())
    prune(timeline, 50)
    assert before - set(archive.manifest_ids()) == {gone, revived}

    # As a run does that found the manifest there just before it was retired.
    timeline.run(5, EVERYTHING, entries=EDITED)
    archive.folder("manifests", ".json.gz").delete(revived)
    prune(timeline, 50)
    assert before - set(archive.manifest_ids()) == {gone}
    assert archive.folder("retired_manifests", ".json.gz").names() == []
    assert "Edited" in json.dumps(json.loads(archive.manifest(revived)))
    assert workspace.cli("check").code == 0


def test_record_prunes_once_a_day(timeline, workspace):
    ids = three_runs(timeline)
    phrase = Confirmations(workspace.archive).issue("b", "t", datetime.now(UTC) - timedelta(60))
    workspace.configure(alerts={"silence": False}, retention=50)
    workspace.record()
    assert stored(workspace) == set(ids[1:])
    assert Confirmations(workspace.archive).redeem(phrase, "b") == "That phrase was never issued."
    late = timeline.run(99 * DAY, EVERYTHING)
    workspace.record()
    assert late in stored(workspace)


@pytest.mark.parametrize("given", [0, -1, True, "30 days", {"store_days": 1.5}, {"days": 3}])
def test_a_retention_that_is_not_a_number_of_days_is_refused(workspace, given):
    workspace.configure(retention=given)
    outcome = workspace.cli("prune")
    assert (outcome.code, "retention" in outcome.err) == (2, True)


def test_a_rebuild_mends_the_store_and_keeps_what_the_archive_cannot_give(timeline, workspace):
    ids = three_runs(timeline)
    prune(timeline, {"archive_days": 50})
    sql = "from fct_node_executions order by attempt_id, node_id"
    executions = workspace.query(sql)
    workspace.archive.folder("attempts", ".zip").put(ids[1], b"not a bundle")
    with duckdb.connect(workspace.settings.state_dir / "store.duckdb") as db:
        db.execute(
            f"""use dbt_obs; drop view model_health; drop table raw_thresholds;
            insert into raw_node_results from raw_node_results where attempt_id = '{ids[2]}';
            delete from raw_attempts where attempt_id = '{ids[2]}'"""
        )
    outcome = workspace.cli("rebuild")
    assert (outcome.code, ids[1] in outcome.err) == (1, True)
    assert workspace.query(sql) == executions
    assert workspace.query("select history_days from int_thresholds") == [(30,)]
    assert len(workspace.query("from model_health")) == 5


def test_an_empty_archive_rebuilds_nothing(workspace):
    outcome = workspace.cli("rebuild")
    assert (outcome.code, "the archive is empty" in outcome.err) == (1, True)


def test_a_removed_model_keeps_its_dates_while_an_attempt_that_had_it_is_kept(workspace):
    timeline, without = Timeline(workspace), [e for e in SHOP if e["unique_id"] != REVENUE]
    timeline.run(100 * 24 * 60, EVERYTHING, "all", alert=False)
    timeline.run(90 * 24 * 60, {REVENUE: "success"}, alert=False)
    for days in (80, 1):
        timeline.run(days * 24 * 60, {STG: "success"}, entries=without, alert=False)
    before = timeline.ask("status")["removed"]
    assert "Pruned 2 attempts" in prune(timeline, 10)
    assert timeline.ask("status")["removed"] == before
    assert workspace.cli("rebuild").code == 0
    assert timeline.ask("status")["removed"] == before != []
