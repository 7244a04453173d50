"""Loads from the archive into each warehouse."""

import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from unittest import mock

import pytest

from dbt_obs_dagster.domain.errors import DeniedError, InputError, UnavailableError
from dbt_obs_dagster.domain.records import NodeResult
from dbt_obs_dagster.store.load import has_pending, load_again, load_pending
from dbt_obs_dagster.store.queued_rows import queue_rows
from dbt_obs_dagster.store.store import Store, Writer, open_store
from dbt_obs_dagster.store.tables.queued import MONITOR_RESULTS
from tests.support.dev_server import free_port
from tests.support.history import at
from tests.support.scenario import seal
from tests.support.warehouses import REMOTE_KINDS, use_target


@pytest.fixture(scope="module", params=REMOTE_KINDS)
def shop(request, workspace_on):
    shop = workspace_on(request.param)
    shop.configure(store={"connect_timeout_seconds": 1})
    record(shop, "first")
    assert load(shop).bundles == 1
    return shop


def record(workspace, name, count=2):
    results = [NodeResult(node_id=f"model.shop.m{n}", status="success") for n in range(count)]
    seal(workspace.archive, workspace.settings.policy, name, at("10:00"), results=results)


def load(workspace):
    return load_pending(workspace.archive, open_store(workspace.settings))


def results(workspace, name):
    sql = "select count(*) from raw_node_results where attempt_id = ?"
    return workspace.query(sql, name)[0][0]


def test_a_load_takes_hardly_more_statements_for_20_000_results_than_for_20(shop):
    sent = []
    for count in (20, 20_000):
        record(shop, f"of {count}", count)
        before = len(shop.server.statements(shop.target))
        assert load(shop).added["raw_node_results"] == count
        sent.append(shop.server.statements(shop.target)[before:])
        assert results(shop, f"of {count}") == count
    # A large load goes through a stage, which takes two statements for each table.
    assert 0 < len(sent[0]) <= len(sent[1]) <= len(sent[0]) + 12
    assert max(map(len, sent[1])) < 20_000
    if shop.server.kind == "bigquery":
        assert sent[1].count("load job") == 1


def test_a_load_that_died_before_it_cleared_its_mark_adds_nothing(shop):
    shop.archive.to_load.put("first", at("10:00"))
    assert load(shop).bundles == 0
    assert (results(shop, "first"), has_pending(shop.archive)) == (2, False)


def test_a_collector_that_loses_a_race_adds_nothing(shop, workspace_on, monkeypatch):
    """The two have separate archives, so no lease keeps them apart."""
    rival = workspace_on("duckdb")
    use_target(rival, shop.target)
    for collector in (shop, rival):
        record(collector, "raced")
    record(shop, "only ours")
    append = Writer.append

    def overtaken(writer, rows, **options):
        monkeypatch.setattr(Writer, "append", append)
        assert load(rival).bundles == 1
        append(writer, rows, **options)

    monkeypatch.setattr(Writer, "append", overtaken)
    assert load(shop).bundles == 1
    assert (results(shop, "raced"), results(shop, "only ours")) == (2, 2)


def test_attempts_wait_while_the_warehouse_cannot_be_reached(shop):
    target, port = shop.target, free_port()
    record(shop, "waiting")
    closed = {"api_endpoint": f"http://127.0.0.1:{port}"} if "token" in target else {"port": port}
    use_target(shop, target | closed)
    try:
        with pytest.raises(UnavailableError, match=target["database"]):
            load(shop)
    finally:
        use_target(shop, target)
    assert load(shop).bundles == 1
    assert results(shop, "waiting") == 2


def test_attempts_wait_while_a_permission_is_missing(shop):
    server, target = shop.server, shop.target
    record(shop, "denied")

    def allow(allowed):
        if server.kind != "postgres":
            return server.deny(target, None if allowed else "(insert|copy) (into|all)")
        change = "grant insert on {} to {}" if allowed else "revoke insert on {} from {}"
        sql = change.format("dbt_obs.raw_node_results", target["user"])
        return server.execute(sql, target["database"])

    allow(False)
    try:
        with pytest.raises(DeniedError, match="dbt-obs doctor"):
            load(shop)
    finally:
        allow(True)
    assert load(shop).bundles == 1
    assert results(shop, "denied") == 2


def test_a_store_that_was_left_for_another_catches_up(shop):
    settings = {"connect_timeout_seconds": 1}
    shop.configure(store=settings | {"local": True})
    record(shop, "meanwhile")
    try:
        assert load(shop).bundles == len(shop.archive.sealed_ids())
    finally:
        shop.configure(store=settings)
    assert load(shop).bundles == 1
    assert results(shop, "meanwhile") == 2


def test_a_missing_extra_is_named_with_its_install_command(shop, monkeypatch):
    kind = shop.server.kind
    client = {"postgres": "psycopg2", "snowflake": "dagster_snowflake", "bigquery": "dagster_gcp"}
    for module in ("session", "client"):
        monkeypatch.delitem(sys.modules, f"dbt_obs_dagster.warehouses.{kind}.{module}", False)
    monkeypatch.setitem(sys.modules, client[kind], None)
    with pytest.raises(InputError, match=rf'pip install ".*\[{kind}\]"'):
        load(shop)


def test_postgres_that_restarts_mid_load_loses_nothing(workspace_on, monkeypatch):
    shop = workspace_on("postgres")
    record(shop, "interrupted")
    append = Writer.append

    def interrupted(writer, rows, **options):
        shop.server.stop()
        shop.server.start()
        append(writer, rows, **options)

    with monkeypatch.context() as patch, pytest.raises(UnavailableError):
        patch.setattr(Writer, "append", interrupted)
        load(shop)
    assert load(shop).bundles == 1
    assert results(shop, "interrupted") == 2


def test_first_loads_into_an_empty_postgres_at_the_same_moment(workspace_on):
    collectors = [workspace_on("postgres"), workspace_on("duckdb"), workspace_on("duckdb")]
    for number, collector in enumerate(collectors):
        use_target(collector, collectors[0].target)
        record(collector, "shared")
        record(collector, f"own {number}")
    with ThreadPoolExecutor() as pool:
        assert sum(loaded.bundles for loaded in pool.map(load, collectors)) == 4
    assert collectors[0].query("select count(*) from raw_node_results") == [(8,)]
    assert collectors[0].query("select count(*) from raw_nodes") == [(4,)]


def test_queued_rows_are_loaded_once_and_again_by_a_rebuild(workspace):
    archive, store, table = (
        workspace.archive,
        open_store(workspace.settings),
        MONITOR_RESULTS,
    )
    when = datetime(2026, 3, 1, 12, tzinfo=UTC)
    for value in (1.5, 2.5):
        queue_rows(archive, "batch", when, (table, [{"measured_at": when, "value": value}]))
        load_pending(archive, store)
    load_again(archive, store)
    stored = workspace.query(f"select batch_id, measured_at, value, node_id from {table.name}")
    assert stored == [("batch", when.replace(tzinfo=None), 1.5, None)]


def test_a_held_store_signs_in_once_and_outlasts_another_writer(shop):
    warehouse = open_store(shop.settings).warehouse
    with (
        mock.patch.object(warehouse, "connect", wraps=warehouse.connect) as connect,
        Store(warehouse).held() as store,
    ):
        for name in ("held", "held again"):
            record(shop, name)
            assert load_pending(shop.archive, store).bundles == 1
            record(shop, f"after {name}")
            assert load(shop).bundles == 1
        counted = store.query("select count(*) from raw_attempts where attempt_id like '%held%'")
    assert (counted[1], connect.call_count) == ([(4,)], 1)
