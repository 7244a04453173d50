"""What every warehouse says of its tables, on each of the four."""

import uuid
from contextlib import contextmanager

import duckdb
import pytest

from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.warehouses.choose import table_reader, warehouse_of
from dbt_obs_dagster.warehouses.duckdb.warehouse import DuckDbSession
from dbt_obs_dagster.warehouses.session import Relation, Statement
from dbt_obs_dagster.warehouses.table_states import ScanBudget
from tests.support.warehouses import KINDS

SCANNED = pytest.mark.parametrize("site", ["duckdb", "postgres"], indirect=True)


class Site:
    def __init__(self, workspace, kind):
        self.workspace, self.kind, self.settings = workspace, kind, workspace.settings
        self.database = (
            "tiny" if kind == "duckdb" else Profile.of(self.settings).output()["database"]
        )
        with self.session() as session:
            session.create_schema("shop")

    @contextmanager
    def session(self):
        if warehouse := warehouse_of(Profile.of(self.settings), self.settings):
            with warehouse.connect() as session:
                yield session
        else:
            with duckdb.connect(self.workspace.project / "tiny.duckdb") as db:
                yield DuckDbSession(db)

    def run(self, name, sql):
        with self.session() as session:
            sql = sql.format(session.path(Relation("shop", name)))
            if sql.startswith(("update", "insert", "delete")):
                session.commit([Statement(sql)])
            else:
                session.define(sql)

    def table(self, select="select 1 as id, 'a' as word union all select 2, 'b'"):
        name = f"t{uuid.uuid4().hex[:8]}"
        self.run(name, f"create table {{}} as {select}")
        return name

    def read(self, *names, schema="shop", rows=100, seconds=60):
        with table_reader(self.settings) as reader:
            return reader.read(self.database, schema, names, ScanBudget(rows, seconds))

    def state(self, name, **limits):
        return self.read(name, **limits)[name].state


@pytest.fixture(scope="module", params=KINDS)
def site(request, workspace_on):
    return Site(workspace_on(request.param), request.param)


def test_one_read_tells_tables_views_and_what_is_missing(site):
    name = site.table()
    site.run("seen", "create view {} as select 1 as id")
    found = site.read(name, "seen", "gone")
    table, view = found[name].state, found["seen"].state
    assert [column.name.lower() for column in table.columns] == ["id", "word"]
    assert table.columns[1].data_type.upper() in ("VARCHAR", "TEXT", "STRING")
    assert (table.row_count, table.is_view, table.is_estimate) == (2, False, False)
    assert (view.is_view, view.row_count, view.token) == (True, None, None)
    assert not found["gone"].state.exists
    assert not site.read("gone", schema="nowhere")["gone"].state.exists
    with table_reader(site.settings) as reader:
        assert reader.session.fetch(f"select count(*) from {found[name].path}")[1] == [(2,)]
    site.run("seen", "create or replace view {} as select 2 as id")
    assert site.state("seen").definition not in (None, view.definition)


def test_the_token_moves_with_each_kind_of_write_and_only_then(site):
    name = site.table()
    tokens = [site.state(name).token]
    assert site.state(name).token == tokens[0]
    for write in (
        "update {} set id = 3 - id where true",
        "update {} set word = null where id = 1",
        "update {} set word = '' where id = 1",
        "insert into {0} select * from {0}",
        "delete from {} where id = 1",
        "truncate table {}",
    ):
        site.run(name, write)
        tokens.append(site.state(name).token)
    assert None not in tokens and len(set(tokens)) == len(tokens)
    assert site.state(name).row_count == 0


def test_the_time_zone_is_one_that_python_knows(site):
    from zoneinfo import ZoneInfo

    with table_reader(site.settings) as reader:
        assert ZoneInfo(reader.time_zone())


@SCANNED
@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("cast(0 as decimal(38, 0))", "cast(-1 as decimal(38, 0))"),
        ("interval '1 month'", "interval '30 days'"),
        ("array[1, null]", "array[null, 1]"),
        ("cast(0.3 as float8)", "cast(0.1 as float8) + cast(0.2 as float8)"),
        ("'a,b' as x, 'c'", "'a' as x, 'b,c'"),
    ],
)
def test_a_checksum_tells_values_apart_that_look_alike(site, one, other):
    first, second = (site.state(site.table(f"select {v} as scanned")) for v in (one, other))
    assert first.token != second.token


@SCANNED
def test_a_checksum_ignores_the_order_of_rows(site):
    turned = site.table("select 2 as id, 'b' as word union all select 1, 'a'")
    assert site.state(turned).token == site.state(site.table()).token


@SCANNED
def test_a_scan_is_bounded_by_rows_and_by_time(site):
    name = site.table()
    for state in (site.state(name, rows=1), site.state(name, seconds=0)):
        assert state.token is None and len(state.columns) == 2
        assert state.row_count == (2 if site.kind == "duckdb" else None)
    if site.kind == "postgres":
        site.run(name, "analyze {}")
        state = site.state(name, rows=1)
        assert (state.row_count, state.is_estimate, state.token) == (2, True, None)


@pytest.mark.parametrize("site", ["postgres"], indirect=True)
def test_a_locked_table_keeps_no_other_from_being_scanned(site):
    locked, free = site.table(), site.table()
    with site.session() as session, session._transaction() as cursor:
        cursor.execute(f"lock table shop.{locked}")
        found = site.read(locked, free)
    assert found[locked].state.exists and found[locked].state.token is None
    assert found[free].state.row_count == 2


@SCANNED
def test_any_name_is_only_a_name(site):
    name = 'it\'s "odd"; -- ? %s'
    site.run(name, 'create table {} as select 1 as "a\'b"')
    assert site.state(name).row_count == 1
