"""Landed files go into each warehouse. How a file is read is tested on DuckDB."""

import os
from datetime import UTC, date, datetime

import duckdb
import pytest

from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.project.graph import Column
from dbt_obs_dagster.runs.landed_files.arrivals import load_waiting, waiting_files
from dbt_obs_dagster.store.store import open_store
from dbt_obs_dagster.warehouses.session import Relation, plain
from tests.support.artifacts import node
from tests.support.warehouses import REMOTE_KINDS, use_target

HEADER = "Day,Campaign,Clicks,Spend\n"
CLEAN = HEADER + '2026-02-01,"Café, ""new""",007,12.50\n2026-02-13,0042,,1234\n'
ROWS = [(date(2026, 2, 1), 'Café, "new"', 7, 12.5), (date(2026, 2, 13), "0042", None, 1234)]
TYPES = {"day": "date", "campaign": "text", "clicks": "integer", "spend": "decimal(10, 2)"}


@pytest.fixture(scope="module", params=REMOTE_KINDS)
def shop(request, workspace_on):
    return workspace_on(request.param)


def drop(shop, table, content, name="ads.csv", load="append", types=None):
    folder = shop.root / table
    folder.mkdir(exist_ok=True)
    shop.configure(sources={f"raw.{table}": {"path": table, "load": load}})
    if content is not None:
        (folder / name).write_text(content)
    columns = tuple(Column(*column) for column in (types or {}).items())
    where = {"database": shop.target["database"], "schema": "raw", "columns": columns}
    source = node(f"source.{table}", source_name="raw", **where)
    [handled] = load_waiting(shop.settings, shop.archive, source)
    return handled


def rows(shop, table, columns="day, campaign, clicks, spend"):
    with open_store(shop.settings).warehouse.connect() as session:
        _, found = session.fetch(f"select {columns} from {session.path(Relation('raw', table))}")
    return sorted(tuple(map(plain, row)) for row in found)


def test_a_file_appends_once_a_misfit_changes_nothing_and_replace_replaces(shop):
    assert drop(shop, "ads", CLEAN, types=TYPES).rows == 2
    os.utime(shop.root / "ads" / "ads.csv", (0, 0))
    assert drop(shop, "ads", None).rows is None
    misfit = drop(shop, "ads", HEADER + "2026-03-01,a,1.5,1\n", "bad.csv", "replace")
    assert "row 2, column 'Clicks': its value does not fit" in misfit.refusal
    assert rows(shop, "ads") == ROWS
    assert drop(shop, "ads", HEADER + "2026-03-01,a,1,0.25\n", load="replace").rows == 1
    assert rows(shop, "ads") == [(date(2026, 3, 1), "a", 1, 0.25)]


def test_a_new_table_takes_what_is_declared_and_nothing_from_an_ambiguous_file(shop):
    assert "could be row 1" in drop(shop, "people", "name\nSmith, John\nDoe, Jane\n").refusal
    emails = "email\na@x.com\nb@x.com|c@x.com\n"
    assert drop(shop, "emails", emails, types={"email": None}).rows == 2
    assert rows(shop, "emails", "email") == [("a@x.com",), ("b@x.com|c@x.com",)]

    some = {"sku": "text", "spend": None}
    saved = "sku,spend\n1,117.5\n2,130\n"
    for name, last, cause in (
        ("stray.csv", "3,N/A", "row 4, column 'spend': its value does not fit"),
        ("comma.csv", '3,"117,00"', "csv.decimal_separator"),
        ("total.csv", "Total,247.5", "row 4 looks like a row of totals"),
    ):
        assert cause in drop(shop, "skus", saved + last, name, types=some).refusal
    assert drop(shop, "skus", saved, types=some).rows == 2
    assert rows(shop, "skus", "sku, spend") == [("1", 117.5), ("2", 130)]


def test_a_table_with_no_declared_types_takes_those_of_a_parquet_file(shop):
    (shop.root / "events").mkdir()
    duckdb.sql(
        """select 7::int as "Total Count", true as ok, timestamptz '2026-02-01 10:00+02' as seen,
        timestamp '2026-02-01 10:00:00.5' as made, [1, 2] as items"""
    ).write_parquet(str(shop.root / "events" / "a.parquet"))
    assert drop(shop, "events", None).rows == 1
    [row] = rows(shop, "events", "total_count, ok, seen, made, items")
    eight, ten = (datetime(2026, 2, 1, hour, tzinfo=UTC).replace(tzinfo=None) for hour in (8, 10))
    assert row == (7, True, eight, ten.replace(microsecond=500_000), "[1, 2]")


def test_rows_that_break_a_constraint_are_refused_and_the_old_ones_stay(workspace_on):
    shop = workspace_on("postgres")
    with open_store(shop.settings).warehouse.connect() as session:
        session.define('create schema raw; create table raw.codes ("Code %" varchar(3) not null)')
    assert drop(shop, "codes", "Code %\nabc\n").rows == 1
    refusal = drop(shop, "codes", "Code %\nxyz\ntoo long\n", load="replace").refusal
    assert "its rows break a rule of the table: value too long" in refusal
    assert rows(shop, "codes", "*") == [("abc",)]


def test_a_fault_in_the_profile_leaves_the_file_waiting(workspace_on):
    shop = workspace_on("postgres")
    use_target(shop, shop.target | {"password": "{{ env_var('NOT_SET_ANYWHERE') }}"})
    with pytest.raises(ObsError, match="NOT_SET_ANYWHERE"):
        drop(shop, "ads", CLEAN)
    source = shop.settings.sources["raw.ads"]
    assert len(waiting_files(shop.archive, "raw.ads", source, settled=False)) == 1


def test_json_lands_as_json_and_not_as_a_quoted_string(shop):
    kind, read = {
        "postgres": ("jsonb", "payload ->> 'a'"),
        "snowflake": ("variant", "payload:a::varchar"),
        "bigquery": ("json", "json_value(payload, '$.a')"),
    }[shop.server.kind]
    with open_store(shop.settings).warehouse.connect() as session:
        session.create_schema("raw")
        table = session.path(Relation("raw", "payloads"))
        session.define(f"create table {table} (id bigint, payload {kind})")
    assert drop(shop, "payloads", 'id,payload\n1,"{""a"": ""x""}"\n2,\n').rows == 2
    assert rows(shop, "payloads", f"id, {read} as a") == [(1, "x"), (2, None)]
    if shop.server.kind != "postgres":
        # The stand-ins would parse the text unasked.
        assert any("parse_json(" in sql for sql in shop.server.statements(shop.target)[-4:])
