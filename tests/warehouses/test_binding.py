"""Binding on each of the four warehouses. DuckDB and Postgres are real, and judge what they can."""

from contextlib import closing, contextmanager, nullcontext
from itertools import combinations

import duckdb
import psycopg2
import pytest

from dbt_obs_dagster.domain.project.graph import Column
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.warehouses.binding import NotBoundError, RefusedError
from dbt_obs_dagster.warehouses.choose import binder, warehouse_of
from dbt_obs_dagster.warehouses.duckdb.casts import failing_casts
from dbt_obs_dagster.warehouses.postgres import binding as postgres_binding
from tests.support.warehouses import REPEATED_ON_STAND_INS, use_target

REAL = pytest.mark.parametrize("site", ["duckdb", "postgres"], indirect=True)
TYPES = {
    "duckdb": [
        *("integer", "bigint", "decimal(6,2)", "decimal(8, 2)", "varchar(3)", "text", "json"),
        *("timestamptz", "integer[]", "double[3]", "map(text, int)", "shop.mood", '"NULL"'),
        *('struct(a int, "b c" text[])', 'struct("b c" text[], a int)', "struct(a text)"),
    ],
    "postgres": [
        *("integer", "smallint", "bigint", "numeric", "numeric(6,2)", "numeric(8, 2)", "text"),
        *("varchar(3)", "varchar", "char(2)", "jsonb", "json", "timestamptz", "timestamp", "real"),
        *("float8", "numeric(6,2)[]", "varchar(3)[]", "shop.mood", "shop.orders", "uuid", "bit(8)"),
    ],
    "snowflake": ["number(6,2)", "float", "varchar", "boolean", "date", "timestamp_ntz", "variant"],
    "bigquery": ["int64", "numeric", "string", "bool", "json", "array<struct<a int64, b string>>"],
}


class Site:
    def __init__(self, workspace, kind):
        self.workspace, self.kind, self.settings = workspace, kind, workspace.settings
        self.run("create schema shop")
        self.run("create table shop.orders as select 1 as id, 'a' as word")
        if kind in ("duckdb", "postgres"):
            self.run("create sequence shop.numbers; create type shop.mood as enum ('o''k', 'sad')")

    def run(self, sql):
        if self.kind == "duckdb":
            with duckdb.connect(self.workspace.project / "tiny.duckdb") as db:
                return db.execute(sql).fetchall()
        if self.kind == "postgres":
            target = self.workspace.target
            return self.workspace.server.execute(
                f"set role {target['user']}; {sql}", target["database"]
            )
        warehouse = warehouse_of(Profile.of(self.settings), self.settings)
        with warehouse.connect() as session:
            if sql == "create schema shop":
                return session.create_schema("shop")
            return session.fetch(sql)[1]


@pytest.fixture(scope="module", params=["duckdb", *REPEATED_ON_STAND_INS])
def site(request, workspace_on):
    return Site(workspace_on(request.param), request.param)


@pytest.fixture
def bound(site):
    with binder(site.settings) as found:
        yield found


@contextmanager
def binder_on(workspace, target):
    use_target(workspace, target)
    with binder(workspace.settings) as found:
        yield found


def names(columns):
    return [column.name.lower() for column in columns]


def all_types(site):
    return ", ".join(f"cast(null as {kind}) as c{n}" for n, kind in enumerate(TYPES[site.kind]))


def test_a_refusal_is_one_line_without_the_sql_and_spoils_nothing(site, bound):
    wrong = ["select nope from shop.orders"]
    if site.kind != "snowflake":
        # fakesnow does not answer these with Snowflake's codes.
        wrong += ["select id, count(*) from shop.orders", "select sum(word) from shop.orders"]
        wrong += ["selec 1", "select 1 +", "select 1 as a;"]
    if site.kind in ("duckdb", "postgres"):
        # The others do not say whether a table is missing or only not granted.
        wrong += ["select * from shop.gone"]
    for sql in wrong:
        with pytest.raises(RefusedError) as refusal:
            bound.columns(f"/* marker */ {sql}")
        assert "\n" not in str(refusal.value)
        assert "marker" not in str(refusal.value)
        found = bound.columns("select *, '%s ? ;' as odd from shop.orders -- 100%; why?")
        assert names(found) == ["id", "word", "odd"]


def test_an_empty_table_has_the_same_columns(site, bound):
    odd = ["Mixed", "select"] + ['a "b" %s ?', "é.1"] * (site.kind in ("duckdb", "postgres"))
    named = ", ".join(f"1 as {bound.quote(name)}" for name in odd)
    columns = bound.columns(f"select {named}, {all_types(site)}")
    assert [column.name for column in columns[: len(odd)]] == odd
    assert bound.columns(bound.empty_table(columns)) == columns
    empty = bound.empty_table(columns[:2])
    bound.close()
    assert site.run(empty) == []


def test_only_one_query_is_sent(site, bound):
    for sql in (
        "select 1; delete from shop.orders",
        "select 1) as a; commit; delete from shop.orders; select * from (select 1",
        "delete from shop.orders",
        "drop table shop.orders",
        "with gone as (delete from shop.orders returning *) select * from gone",
        "with one as (select 1) delete from shop.orders",
    ):
        with pytest.raises(NotBoundError):
            bound.columns(sql)
    bound.close()
    assert len(site.run("select * from shop.orders")) == 1


@REAL
def test_nothing_runs_even_if_the_tokens_are_misread(site, bound, monkeypatch):
    monkeypatch.setattr("dbt_obs_dagster.warehouses.binding._require_one_query", lambda *_: None)
    for sql in (
        "select 1) as a; commit; delete from shop.orders; select * from (select 1",
        "with gone as (delete from shop.orders returning *) select * from gone",
    ):
        with pytest.raises((NotBoundError, RefusedError)):
            bound.columns(sql)
    # The cast would fail on the table's row.
    assert names(bound.columns("select cast(word as int) as n from shop.orders")) == ["n"]
    if site.kind == "postgres":
        assert names(bound.columns("select nextval('shop.numbers') as n")) == ["n"]
    else:
        for sql in ("select nextval('shop.numbers')", "pivot shop.orders on word using sum(id)"):
            with pytest.raises(NotBoundError):
                bound.columns(sql)
    bound.close()
    assert site.run("select count(*), nextval('shop.numbers') from shop.orders") == [(1, 1)]


@REAL
def test_the_columns_are_those_of_create_table_as(site, bound):
    listing = {
        "duckdb": "select column_name, column_type from (describe shop.made)",
        "postgres": """select attname, format_type(atttypid, atttypmod) from pg_attribute
            where attrelid = 'shop.made'::regclass and attnum > 0 order by attnum""",
    }
    for select in (all_types(site), "1 as a, 2 as a, 3 as a_1", "null as a, 'x', 1 + 1", "(1, 2)"):
        try:
            site.run(f"drop table if exists shop.made; create table shop.made as (select {select})")
        except psycopg2.ProgrammingError:
            with pytest.raises(RefusedError):
                bound.columns(f"select {select}")
        else:
            made = tuple(Column(*row) for row in site.run(listing[site.kind]))
            assert bound.columns(f"select {select}") == made
        bound.close()


@REAL
def test_contracts_compare_types_as_dbts_adapter_does(site, bound):
    types = [column.data_type for column in bound.columns(f"select {all_types(site)}")]
    if site.kind == "duckdb":
        from dbt.adapters.duckdb.column import DuckDBColumn

        seen = [{(f.name, f.dtype) for f in DuckDBColumn("c", own).flatten()} for own in types]
    else:
        from dbt.adapters.postgres import PostgresConnectionManager as Manager

        cursor = bound._session.connection.cursor()
        cursor.execute(f"select {all_types(site)}")
        seen = [Manager.data_type_code_to_name(own.type_code) for own in cursor.description]
    pairs = list(combinations(zip(types, seen, strict=True), 2))
    assert any(a != b and x == y for (a, x), (b, y) in pairs)
    for (a, x), (b, y) in pairs:
        assert bound.same_contract_type(a, b) == (x == y), (a, b)


def test_databases_roles_and_contracts(site, bound):
    own = "tiny" if site.kind == "duckdb" else site.workspace.target["database"]
    assert bound.has_database(own) is True
    if site.kind != "bigquery":
        # The stand-in has every project.
        assert bound.has_database("memory") is (None if site.kind == "snowflake" else False)
    roles = [bound.has_role(name) for name in (own.upper(), "PUBLIC", "nobody")]
    assert roles == [True, True, False] if site.kind == "postgres" else roles[2] is None
    number, text = (c.data_type for c in bound.columns("select 1 as a, 'a' as b"))
    assert not bound.same_contract_type(number, text)


@pytest.mark.repeat
@pytest.mark.parametrize("kind", ["snowflake", "bigquery"])
def test_a_denial_is_no_refusal(workspace_on, kind):
    workspace = workspace_on(kind)
    workspace.server.deny(workspace.target, "hidden")
    with binder(workspace.settings) as bound, pytest.raises(NotBoundError):
        bound.columns("select 1 as hidden")


def test_postgres_has_dbts_role_and_path_and_outlives_a_lock_and_a_lost_session(
    workspace_on, monkeypatch
):
    site = Site(workspace_on("postgres"), "postgres")
    server, target = site.workspace.server, site.workspace.target
    user, database = target["user"], target["database"]
    server.execute(f"create role {user}_low; grant {user}_low to {user}")
    monkeypatch.setattr(postgres_binding, "_LOCK_TIMEOUT_S", 0.05)
    with binder_on(site.workspace, target | {"search_path": "public, shop"}) as bound:
        assert names(bound.columns("select * from orders")) == ["id", "word"]
        where = {"host": "127.0.0.1", "port": server.port, "user": "admin", "dbname": database}
        with closing(psycopg2.connect(**where)) as other:
            other.cursor().execute("lock table shop.orders")
            with pytest.raises(NotBoundError, match="lock timeout"):
                bound.columns("select * from orders")
        server.execute(
            f"select pg_terminate_backend(pid, 5000) from pg_stat_activity where usename = '{user}'"
        )
        with pytest.raises(NotBoundError):
            bound.columns("select 1")
        assert names(bound.columns("select 1 as a")) == ["a"]
    for change, reason in (
        ({"role": f"{user}_low"}, "permission denied"),
        ({"role": "nobody"}, "does not exist"),
        ({"password": "wrong-s3cret"}, "authentication failed"),
    ):
        with (
            binder_on(site.workspace, target | change) as bound,
            pytest.raises(NotBoundError, match=reason),
        ):
            bound.columns("select * from shop.orders")


def test_duckdb_has_what_the_profile_gives_dbt_and_makes_no_file(workspace_on):
    workspace = workspace_on("duckdb")
    workspace.write("data/rates.csv", "code,rate\nEUR,1.5\n")
    with duckdb.connect(workspace.project / "raw.v2.duckdb") as db:
        db.execute("create schema shop; create table shop.orders as select 1 as id")
    attach = [{"path": "raw.v2.duckdb"}, {"path": "later.duckdb", "alias": "other"}]
    settings = {"search_path": "raw.shop", "integer_division": True}
    for path, name in (("new.duckdb", "new"), (":memory:", "memory"), ("memory.db", "memory")):
        target = {"type": "duckdb", "path": path, "attach": attach, "settings": settings}
        with binder_on(workspace, target | {"extensions": ["json"]}) as bound:
            found = bound.columns("select id / 2 as half, rate from orders, 'data/rates.csv'")
            assert found == (Column("half", "INTEGER"), Column("rate", "DOUBLE"))
            assert [bound.has_database(n) for n in (name, "other", "x")] == [True, True, False]
            for sql in ("from 'data/gone.csv'", "select st_point(1, 2)"):
                with pytest.raises(NotBoundError):
                    bound.columns(sql)
    assert [path.name for path in workspace.project.glob("*.*db*")] == ["raw.v2.duckdb"]
    with binder_on(workspace, {"type": "duckdb", "plugins": [{"module": "udfs"}]}) as bound:
        with pytest.raises(NotBoundError, match="plugins"):
            bound.columns("select from_a_plugin(1)")
        with pytest.raises(RefusedError):
            bound.columns("select nope")
    with (
        binder_on(workspace, {"type": "duckdb", "path": ":memory:", "attach": [{}]}) as bound,
    ):
        assert bound.has_database("other") is None
    with binder_on(workspace, {"type": "trino"}) as bound:
        assert bound is None


@pytest.mark.parametrize(
    "sql",
    [
        "select cast(ts as bigint) from t",
        "select * from t where n = 'x'",
        "select * from t where n in ('2', 'y')",
        "select try_cast(ts as int), ts::date, ts::time, n::bool, d::int, n::decimal(4,1) from t",
        "select null::date, '1 day'::interval from t where ts > '2020-01-01' and d < '1.5'",
    ],
)
def test_duckdbs_late_errors_are_those_of_a_run_over_a_row(sql):
    with duckdb.connect() as db:
        db.execute("create table t as select timestamp '2025-01-01' as ts, 1 as n, 1.25 as d")
        foreseen = failing_casts(db, sql)
        with pytest.raises(duckdb.ConversionException) if foreseen else nullcontext():
            db.execute(sql).fetchall()
