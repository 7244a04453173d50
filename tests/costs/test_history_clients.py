"""The collectors' SQL goes through the vendors' own clients, to the stand-ins."""

import re
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
import yaml

from dbt_obs_dagster.costs.collect import collect_costs
from dbt_obs_dagster.orchestration.observer.definitions import build_definitions
from dbt_obs_dagster.store.store import open_store
from dbt_obs_dagster.warehouses.bigquery.history import job_places
from tests.support.costs import A, collect, rows
from tests.support.history import at, comment

ROW = "select {} from raw_queries where query_id = ?"
SNOWFLAKE = f"""
create schema usage;
create table usage.query_history as select
    column1 as query_id, column2 as warehouse_name, column3 as warehouse_size,
    $${comment(A, "inv")}$$ as query_text, 'MERGE' as query_type, 'ETL' as user_name,
    'FAIL' as execution_status, 1 as cluster_number,
    '' as query_tag, 18446744073709 as session_id, 'STANDARD' as warehouse_type,
    cast('2026-03-01 11:58:00+01:00' as timestamp_ltz) as start_time,
    cast('2026-03-01 12:05:00+01:00' as timestamp_ltz) as end_time,
    420000 as total_elapsed_time, 360000 as execution_time, 100 as queued_provisioning_time,
    100 as queued_repair_time, 59800 as queued_overload_time, 5000000000 as bytes_scanned,
    1 as bytes_spilled_to_local_storage, 2 as bytes_spilled_to_remote_storage,
    3 as bytes_sent_over_the_network, 4 as partitions_scanned, 5 as partitions_total
from (values ('q', 'ETL', 'Small'), ('free', null, null), ('other', 'BI', 'Small'));
create table usage.warehouse_metering_history as select
    'ETL' as warehouse_name, cast('2026-03-01 10:00:00+00:00' as timestamp_ltz) as start_time,
    cast(0.123456789 as number(38, 9)) as credits_used_compute"""
BIGQUERY = f"""
create schema usage;
create table usage.jobs as select
    'j' as job_id, 'script' as parent_job_id, 'QUERY' as job_type, 'DONE' as state,
    'MERGE' as statement_type, 'etl@example.com' as user_email, '''{comment(A)}''' as query,
    cast(null as string) as reservation_id, timestamp '2026-03-01 10:00:00+00' as creation_time,
    timestamp '2026-03-01 10:00:02+00' as start_time,
    timestamp '2026-03-01 10:00:05+00' as end_time, 1000 as total_bytes_processed,
    cast(null as int64) as total_bytes_billed, 7 as total_slot_ms, false as cache_hit,
    cast(null as string) as edition,
    struct('stopped' as reason) as error_result,
    [struct('team' as key, 'x' as value), struct('dbt_invocation_id' as key, 'inv' as value)]
        as labels"""


def collect_from(workspace, tables, **costs):
    workspace.configure(costs={"backfill_days": 1, **costs})
    with open_store(workspace.settings).warehouse.connect() as session:
        for statement in tables.split(";"):
            session.define(statement)
    return collect(workspace)


@pytest.fixture(scope="module")
def snowflake(workspace_on):
    workspace = workspace_on("snowflake")
    options = {"account_usage": "usage", "warehouses": ["etl", "it's"]}
    assert collect_from(workspace, SNOWFLAKE, snowflake=options).warnings == []
    return workspace


@pytest.fixture(scope="module")
def bigquery(workspace_on):
    workspace = workspace_on("bigquery")
    jobs = f"{workspace.target['database']}.usage.jobs"
    assert collect_from(workspace, BIGQUERY, bigquery={"jobs": jobs}).warnings == []
    return workspace


def test_snowflake_history_and_metering_are_stored_once(snowflake):
    assert collect(snowflake).added.total() == 0
    assert rows(snowflake, "select query_id from raw_queries order by 1") == [("free",), ("q",)]
    columns = """started_at, status, execution_s, queued_s, last_hour - first_hour,
        credits_per_hour, bytes_scanned, partitions_total, comment_node_id, comment_invocation_id"""
    assert rows(snowflake, ROW.format(columns), "q") == [
        (at("10:58").replace(tzinfo=None), "error", 360, 60, 1, 2, 5 * 10**9, 5, A, "inv")
    ]
    assert rows(snowflake, "select started_at, credits from raw_metering") == [
        (at("10:00").replace(tzinfo=None), 0.123456789)
    ]


def test_a_snowflake_refusal_names_the_grant_and_tries_the_table_function(snowflake):
    snowflake.configure()
    snowflake.server.deny(snowflake.target, "query_history")
    warnings = collect(snowflake).warnings
    snowflake.server.deny(snowflake.target, None)
    assert "snowflake.governance_viewer" in warnings[0]
    sent = snowflake.server.statements(snowflake.target)
    assert any("table(information_schema.query_history(" in sql for sql in sent)


def test_the_schedule_launches_record(snowflake):
    schedule = build_definitions(snowflake.settings).resolve_schedule_def("costs_schedule")
    with dg.instance_for_test() as instance, dg.build_schedule_context(instance) as context:
        assert len(schedule.evaluate_tick(context).run_requests) == 1
    assert (schedule.job_name, schedule.cron_schedule) == ("record", "50 5 * * *")


def test_bigquery_jobs_are_stored_once(bigquery):
    assert collect(bigquery).added.total() == 0
    columns = """parent_query_id, started_at, status, execution_s, queued_s, bytes_scanned,
        bytes_billed, slot_ms, comment_node_id, label_invocation_id"""
    assert rows(bigquery, ROW.format(columns), "j") == [
        ("script", at("10:00:02").replace(tzinfo=None), "error", 3, 2, 1000, None, 7, A, "inv")
    ]


def test_a_bigquery_refusal_names_the_grant_and_reads_the_accounts_own_jobs(bigquery):
    bigquery.configure(costs={"backfill_days": 1})
    bigquery.server.deny(bigquery.target, "JOBS_BY_PROJECT")
    [warning] = collect(bigquery).warnings
    bigquery.server.deny(bigquery.target, None)
    assert "roles/bigquery.resourceViewer" in warning
    sent = bigquery.server.statements(bigquery.target)
    assert any("`region-us`.INFORMATION_SCHEMA.JOBS_BY_USER" in sql for sql in sent)


@pytest.mark.usefixtures("workspace_on")
@pytest.mark.parametrize(("kind", "most"), [("snowflake", 6), ("bigquery", 3)])
def test_a_routine_collection_sends_few_statements_and_bounds_each_read(request, kind, most):
    shop = request.getfixturevalue(kind)
    shop.configure(costs={"backfill_days": 1})
    settings, server, now = shop.settings, shop.server, datetime.now(UTC) + timedelta(minutes=5)
    with open_store(settings).held() as store:
        for hours in (0, 1):
            before = len(server.statements(shop.target))
            later = now + timedelta(hours=hours)
            collected = collect_costs(settings, shop.archive, store, now=later)
    sent = server.statements(shop.target)[before:]
    assert (collected.warnings, collected.added["raw_query_usage"] > 0) == ([], True)
    assert len(sent) == most
    [read] = [sql for sql in sent if "from raw_queries" in sql]
    assert all(re.search(r"_at >=? '20", part) for part in read.split("\nunion all\n")[:-1])
    assert ("dbt_obs",) in rows(shop, "select distinct used_by from raw_query_usage")


def test_bigquery_jobs_are_read_where_dbt_runs_them_and_not_where_the_store_is(workspace_on):
    shop = workspace_on("duckdb")
    dbt = {"type": "bigquery", "project": "data", "dataset": "s", "location": "europe-west2"}
    outputs = {"dev": dbt | {"execution_project": "etl"}, "obs": dbt | {"project": "obs"}}
    shop.write("profiles.yml", yaml.safe_dump({"tiny": {"target": "dev", "outputs": outputs}}))
    shop.configure(store={"target": "obs"})
    places = job_places(shop.settings, open_store(shop.settings), {})
    assert [place.view("JOBS") for place in places] == [
        f"`{project}`.`region-europe-west2`.INFORMATION_SCHEMA.JOBS" for project in ("etl", "obs")
    ]
