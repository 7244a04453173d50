"""What `record` shows on the assets of the raw tables and the marts."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
from dagster._core.definitions.data_version import CachingStaleStatusResolver, StaleStatus
from dagster._core.loader import LoadingContextForTest

from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.orchestration.names import SHOWS_TAG
from dbt_obs_dagster.orchestration.observer import steps
from dbt_obs_dagster.orchestration.observer.assets import asset_key
from dbt_obs_dagster.orchestration.observer.definitions import build_definitions
from dbt_obs_dagster.orchestration.observer.retention import prune_runs
from dbt_obs_dagster.orchestration.runs import deployment_tags, job_tags
from dbt_obs_dagster.store.marts.project_info import mart_names
from dbt_obs_dagster.store.tables.raw import RAW_TABLES
from tests.support.timeline import HOURLY, Timeline
from tests.support.workspace import wait_for


def materialized(workspace):
    """The metadata of what the last `record` materialized, by table."""
    run_id = workspace.runs("record")[-1].run_id
    with workspace.instance() as instance:
        entries = instance.all_logs(run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION)
    return {
        event.asset_key.path[-1]: {name: entry.value for name, entry in event.metadata.items()}
        for event in (entry.asset_materialization for entry in entries)
    }


def test_only_what_changed_is_materialized_and_no_mart_looks_out_of_date(workspace):
    assert materialized(workspace).keys() == RAW_TABLES.keys() | mart_names()
    workspace.configure(alerts={"silence": False})
    workspace.record()
    # The thresholds are written after the rows are counted, so their count shows one run later.
    assert materialized(workspace).keys() == {"raw_thresholds"}

    timeline = Timeline(workspace)
    timeline.run(20, HOURLY)
    workspace.record()
    assert materialized(workspace)["raw_attempts"] == {"dagster/row_count": 1, "rows_added": 1}
    assert materialized(workspace).keys() < RAW_TABLES.keys() - {"raw_alerts"}

    # This load is not Dagster's, as that of `dbt-obs ingest` is not.
    timeline.run(10, HOURLY)
    timeline.load()
    workspace.record()
    assert materialized(workspace)["raw_attempts"] == {"dagster/row_count": 2, "rows_added": 0}

    graph = build_definitions(workspace.settings).resolve_asset_graph()
    with workspace.instance() as instance:
        resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
        statuses = {resolver.get_status(asset_key(name)) for name in (*RAW_TABLES, *mart_names())}
    assert statuses == {StaleStatus.FRESH}


def test_tables_that_are_materialized_by_hand_are_loaded(workspace):
    Timeline(workspace).run(20, HOURLY)
    job = build_definitions(workspace.settings).resolve_implicit_global_asset_job_def()
    result = job.execute_in_process(asset_selection=list(map(asset_key, RAW_TABLES)))
    assert len(result.get_asset_materialization_events()) == len(RAW_TABLES)
    assert len(workspace.statuses()) == len(HOURLY)


def test_dagster_keeps_its_connections_and_the_ui_still_follows_a_run(workspace):
    with workspace.instance() as instance, workspace.instance() as ui:
        for connect in (instance.run_storage.connect, instance.event_log_storage.index_connection):
            connections = []
            for _ in range(2):
                with connect() as connection:
                    connections.append(connection.connection.dbapi_connection)
            assert connections[0] is connections[1]
        run, seen = workspace.runs("record")[-1], []
        instance.report_engine_event("Before", run)
        ui.watch_event_logs(run.run_id, None, lambda entry, _: seen.append(entry.message))
        instance.report_engine_event("While it is watched", run)
        wait_for(lambda: "While it is watched" in seen, "the watcher")


def test_a_part_that_fails_stops_no_other_and_is_told_until_it_works(workspace, monkeypatch):
    def broken(*_):
        raise InputError("maximum_bytes_billed was exceeded")

    workspace.configure(alerts={"silence": False}, retention=10, sla_minutes={"hourly": 0.1})
    timeline = Timeline(workspace)
    # The first attempt is kept, since deadlines count from it.
    first, old, new = (timeline.run(days * 24 * 60, HOURLY) for days in (31, 30, 0.01))
    workspace.archive.to_alert.delete(old)
    with monkeypatch.context() as patch:
        patch.setattr(steps, "act_on_costs", broken)
        patch.setitem(steps.ANALYSES, "Tracing columns", broken)
        said = workspace.record()
    assert "Reading costs failed, and `record` went on without it: maximum_bytes" in said.err
    for told in ("Reading costs failed in `record`", "Tracing columns failed in", "over its SLA"):
        assert told in said.out
    assert old not in workspace.archive.sealed_ids()
    assert workspace.query("select attempt_id from fct_invocations order by 1") == [
        (first,),
        (new,),
    ]
    assert "Reading costs works again" in workspace.record().out


def test_an_analysis_gets_each_attempt_again_after_an_outage_and_alone_after_an_error(
    workspace, monkeypatch
):
    given = []

    def analysis(settings, archive, records):
        given.append([record.attempt_id for record in records])
        if len(given) == 1:
            raise OSError("the bucket is down")
        if earlier in given[-1]:
            raise ValueError("one attempt is odd")

    workspace.configure(alerts={"silence": False})
    monkeypatch.setattr(steps, "ANALYSES", {"Trying": analysis})
    timeline = Timeline(workspace)
    later, earlier = timeline.run(10, HOURLY), timeline.run(20, HOURLY)
    for _ in range(3):
        workspace.record()
    assert given == [[earlier, later], [earlier, later], [earlier], [later], []]


def test_retention_deletes_our_old_runs_unless_an_asset_still_shows_them(workspace):
    workspace.configure(retention={"dagster_days": 10})
    settings, [first] = workspace.settings, workspace.runs("record")
    ours, later = job_tags(settings, "hourly"), datetime.now(UTC) + timedelta(days=11)

    def run(tags, asset=None):
        @dg.op
        def build(context):
            if asset:
                context.log_event(dg.AssetMaterialization(asset))

        job = dg.GraphDefinition("job", node_defs=[build]).to_job(tags=tags)
        return job.execute_in_process(instance=instance).run_id

    with workspace.instance() as instance:
        replaced, latest = run(ours, "orders"), run(ours, "orders")
        theirs, partition = run(deployment_tags(settings)), run(ours)
        instance.add_run_tags(partition, {"dagster/partition": "2026-01-01"})
        run({SHOWS_TAG: latest})
        assert prune_runs(settings, instance, datetime.now(UTC)) == 0
        assert prune_runs(settings, instance, later) == 2
        kept = {first.run_id, theirs, partition}
        assert set(instance.get_run_ids()) == kept | {latest}
        assert not list(Path(instance.root_directory).rglob(f"{replaced}*"))
        theirs_again = run({}, "orders")
        assert prune_runs(settings, instance, later + timedelta(days=1)) == 1
        assert set(instance.get_run_ids()) == kept | {theirs_again}
