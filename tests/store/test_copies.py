"""Every raw table can be made again from the archive, whatever the warehouse has forgotten."""

from datetime import UTC, datetime, timedelta

import duckdb
import pyarrow.parquet as pq
import pytest

from dbt_obs_dagster.alerts.stored_state import unsent_alerts
from dbt_obs_dagster.costs.collect import price_history
from dbt_obs_dagster.domain.errors import InputError, UnavailableError
from dbt_obs_dagster.store.load import load_again, load_pending
from dbt_obs_dagster.store.marts.build import ensure_marts
from dbt_obs_dagster.store.prune import prune
from dbt_obs_dagster.store.store import Writer, open_store
from dbt_obs_dagster.store.tables.costs import COST_TABLES
from dbt_obs_dagster.store.tables.raw import RAW_TABLES
from dbt_obs_dagster.warehouses.session import Statement
from tests.support import scenario
from tests.support.costs import collect
from tests.support.history import History, at
from tests.support.warehouses import REPEATED_ON_STAND_INS

COSTS = [table.name for table in COST_TABLES]
SETTINGS = {"backfill_days": 1, "snowflake": {"credit_price": 3}}


def contents(workspace, tables=COSTS):
    found = {}
    with open_store(workspace.settings).reader() as reader:
        for name in tables:
            columns = ", ".join(c for c in RAW_TABLES[name].columns if c != "loaded_at")
            found[name] = sorted(reader.query(f"select {columns} from {name}")[1], key=repr)
    return found


def query_ids(workspace):
    return sorted(row[0] for row in workspace.query("select query_id from raw_queries"))


def store_file(workspace):
    return workspace.settings.state_dir / "store.duckdb"


def files(workspace, table=""):
    return sorted((workspace.settings.state_dir / "archive" / "history").glob(f"{table}*"))


def rebuild(workspace):
    """As the command does, but for the marts."""
    load_again(workspace.archive, open_store(workspace.settings))
    collect(workspace)


def two_queries(workspace, **settings):
    workspace.configure(costs=SETTINGS, **settings)
    history = History("snowflake")
    history.query("one", at("10:00"), 360, "W", user_name="it's Café", bytes_scanned=2**60)
    history.query("two", at("10:03"), 100, "W")
    history.meter("W", at("10:00"), 0.1234567)
    for now in ("11:00", "23:00"):
        assert collect(workspace, history, at(now)).warnings == []
    return history


def test_every_raw_table_comes_back_after_the_store_is_lost(workspace):
    workspace.configure(costs=scenario.COSTS, advice=scenario.ADVICE)
    settings, archive = workspace.settings, workspace.archive
    scenario.fill_archive(archive, settings.policy)
    load_pending(archive, open_store(settings))
    scenario.collect_history(workspace)
    ensure_marts(settings, archive, open_store(settings))
    accelerated = History("snowflake")
    accelerated.insert("warehouses", name="FAST", enable_query_acceleration="true")
    accelerated.query("fast", at("10:00", 2), 60, "FAST")
    accelerated.insert(
        "query_attribution_history",
        query_id="fast",
        start_time=at("10:00", 2),
        credits_used_query_acceleration=1,
    )
    collect(workspace, accelerated, at("23:00", 3))
    before = contents(workspace, RAW_TABLES)
    assert all(before[name] for name in COSTS)
    assert len({row[0] for row in before["raw_thresholds"]}) == 2

    store_file(workspace).unlink()
    assert workspace.cli("rebuild").code == 0
    assert contents(workspace, RAW_TABLES) == before


@pytest.mark.parametrize("kind", REPEATED_ON_STAND_INS)
def test_history_moves_into_a_warehouse_and_out_of_it(workspace_on, kind, monkeypatch):
    shop = workspace_on(kind)
    two_queries(shop, store={"local": True})
    # The stand-ins' own history would grow with every statement, so it is not collected.
    monkeypatch.setattr(
        "dbt_obs_dagster.costs.collect._collect_history", lambda *given: price_history(*given[:3])
    )
    before = contents(shop)
    shop.configure(costs=SETTINGS)
    collect(shop)
    assert contents(shop) == before

    # The archive now lacks it, as after an upgrade, and the store has a row twice.
    for file in files(shop, "raw_queries"):
        file.unlink()
    with open_store(shop.settings).warehouse.connect() as session:
        session.commit([Statement("insert into raw_metering select * from raw_metering")])
    rebuild(shop)
    assert contents(shop) == before
    store_file(shop).unlink()
    shop.configure(costs=SETTINGS, store={"local": True})
    collect(shop)
    assert contents(shop) == before


@pytest.mark.parametrize(
    "edit",
    [
        "drop table raw_queries; drop table raw_rates",
        "delete from raw_query_usage where version = 2",
        pytest.param("update raw_metering set credits = 9", marks=pytest.mark.repeat),
        pytest.param("alter table raw_queries drop column execution_s", marks=pytest.mark.repeat),
        "alter table raw_query_usage drop column started_at",
    ],
)
def test_a_rebuild_undoes_an_edit(workspace, edit):
    two_queries(workspace)
    before, written = contents(workspace), files(workspace)
    with duckdb.connect(store_file(workspace)) as db:
        db.execute(f"use dbt_obs; {edit}")
    rebuild(workspace)
    assert (contents(workspace), files(workspace)) == (before, written)


def test_a_damaged_file_is_set_aside_and_written_again(workspace):
    two_queries(workspace)
    before, [file] = contents(workspace), files(workspace, "raw_queries")
    file.write_bytes(file.read_bytes().replace(b"PAR1", b"PAR2"))
    rebuild(workspace)
    assert [item.file for item in workspace.archive.set_aside.all()] == [f"history/{file.name}"]
    store_file(workspace).unlink()
    collect(workspace)
    assert contents(workspace) == before


def test_a_file_from_a_newer_release_is_refused(workspace, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("dbt_obs_dagster.archive.contents.row_files._VERSION", 2)
        two_queries(workspace)
    with pytest.raises(InputError, match="Upgrade dbt-obs"):
        rebuild(workspace)


def test_rows_whose_commit_failed_come_back_once(workspace, monkeypatch):
    workspace.configure(costs=SETTINGS)
    history, append = History("snowflake"), Writer.append
    history.query("q", at("10:00"), 360, "W")

    def failing(writer, rows, **options):
        if len(rows.get("raw_queries", ())):
            raise UnavailableError("The store is down.")
        append(writer, rows, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Writer, "append", failing)
        assert collect(workspace, history, at("11:00")).has_failed
    collect(workspace, history, at("12:00"))
    before = contents(workspace)
    assert len(files(workspace, "raw_queries")) == 2
    store_file(workspace).unlink()
    collect(workspace)
    assert contents(workspace) == before


def test_a_new_store_is_filled_in_steps_and_goes_on_where_the_last_stopped(workspace, monkeypatch):
    monkeypatch.setattr("dbt_obs_dagster.store.copies.copies._ROWS_A_STEP", 1)
    history = two_queries(workspace)
    for name, start in (("late", at("23:30")), ("next day", at("00:00", 2))):
        history.query(name, start, 0, "W")
    collect(workspace, history, at("01:00", 2))
    store_file(workspace).unlink()
    history.db.execute("delete from usage.query_history")
    history.query("before the backfill", at("10:00", 3), 60, "W")
    collect(workspace, history, at("23:00", 6))
    assert query_ids(workspace) == ["before the backfill", "late", "next day", "one", "two"]


@pytest.mark.parametrize(("archive_days", "kept"), [(10, ["new"]), (None, ["new", "old"])])
def test_the_archives_retention_decides_what_comes_back(workspace, archive_days, kept):
    workspace.configure(costs={"backfill_days": 30})
    history, now = History("snowflake"), datetime.now(UTC)
    for name, days in (("old", 20), ("new", 2)):
        history.query(name, now - timedelta(days), 60, "W")
    collect(workspace, history, now)
    workspace.configure(retention={"archive_days": archive_days, "store_days": 15})
    settings = workspace.settings
    prune(settings, workspace.archive, open_store(settings), now, unsent_alerts)
    assert query_ids(workspace) == ["new"]
    store_file(workspace).unlink()
    collect(workspace)
    assert query_ids(workspace) == kept


def test_no_secret_is_kept(workspace, monkeypatch):
    monkeypatch.setenv("DBT_ENV_SECRET_USER", "hidden_user")
    workspace.configure(costs=SETTINGS)
    history = History("snowflake")
    text = """create user u password = 'hunter2' /* {"app": "dbt", "key": "hunter2"} */"""
    columns = {"user_name": "HIDDEN_USER", "query_text": text, "query_tag": "hunter2"}
    history.query("q", at("10:00"), 360, "W", **columns)
    collect(workspace, history)
    kept = repr([contents(workspace), *(pq.read_table(f).to_pylist() for f in files(workspace))])
    assert ("'*****'" in kept, "hidden" in kept.lower(), "hunter2" in kept) == (True, False, False)
