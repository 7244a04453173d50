"""What every warehouse says of its tables and of dbt's sessions, on each of the four."""

import uuid
from contextlib import contextmanager
from unittest import mock
from zoneinfo import ZoneInfo

import duckdb
import pytest

from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.sql.volatility import judge_sql
from dbt_obs_dagster.warehouses.choose import table_reader, warehouse_of
from dbt_obs_dagster.warehouses.duckdb.warehouse import DuckDbSession
from dbt_obs_dagster.warehouses.scans import OverBudgetError, ScanBudget
from dbt_obs_dagster.warehouses.session import Relation, Statement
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

    def session_state(self, **environ):
        with table_reader(self.settings) as reader:
            return reader.session_state(environ)

    def policies(self, *names):
        with table_reader(self.settings) as reader:
            tables = reader.read(self.database, "shop", names, ScanBudget(100, 60))
            found = reader.policies(list(tables.values()))
        return {name: found[table.path] for name, table in tables.items() if table.path in found}

    def define(self, *statements):
        with self.session() as session:
            for sql in statements:
                session.define(sql)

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


def on(kind):
    return pytest.mark.parametrize("site", [kind], indirect=True)


def test_the_session_is_the_same_each_time_and_has_a_zone_that_python_knows(site):
    state = site.session_state()
    assert ZoneInfo(state.time_zone) and site.session_state() == state


@SCANNED
def test_the_zone_in_the_environment_is_a_setting(site):
    other = site.session_state(TZ="Asia/Tokyo", PGTZ="Asia/Tokyo")
    assert other.time_zone == "Asia/Tokyo" and other.settings != site.session_state().settings


@on("postgres")
def test_the_settings_of_the_role_count_unless_they_are_harmless(site):
    seen = [site.session_state().settings]
    for setting in ("work_mem = '9MB'", "timezone = 'Asia/Tokyo'", "intervalstyle = iso_8601"):
        site.define(f"alter role current_user set {setting}")
        seen.append(site.session_state().settings)
    assert site.session_state().time_zone == "Asia/Tokyo"
    site.define("alter role current_user reset all")
    assert seen[0] == seen[1] and len(set(seen)) == 3


DEFINED = {
    "duckdb": [
        "create table shop.rates as select 1 as rate",
        "create macro shop.half(a, b := 2) as a / b",
        "create macro shop.safe_divide(a, b) as shop.half(a) / nullif(b, 0)",
        "create macro shop.rate() as (select max(rate) from shop.rates)",
        "create macro shop.stamp() as now()",
        "create macro shop.opaque() as table from glob('*')",
    ],
    "postgres": [
        "create table shop.rates as select 1 as rate",
        "create function shop.half(a int, b int = 2) returns int language sql as 'select $1 / b'",
        """create function shop.safe_divide(a int, b int) returns int language sql
            return shop.half(a) / nullif(b, 0)""",
        """create function shop.rate() returns int immutable language sql
            as 'select max(rate) from shop.rates'""",
        "create function shop.stamp(t date = now()) returns date language sql return t",
        """create function shop.opaque() returns int language plpgsql
            as 'begin delete from shop.rates; return 1; end'""",
        "create function shop.outer_one() returns int language sql as 'select shop.opaque()'",
    ],
}
REDEFINED = {
    "duckdb": "create or replace macro shop.half(a, b := 3) as a / b",
    "postgres": """create or replace function shop.half(a int, b int = 3) returns int language sql
        as 'select $1 / b'""",
}
TRUST = {
    "duckdb": {
        "select list_dot_product(a, b), s.lower(), split_part(s, 'a', 1), list_sum(a)": None,
        "select coalesce(a, 1), ifnull(a, 1), try_cast(a as decimal(6, 2)), if(a, 1, 2)": None,
        "select date_trunc('day', t), strftime(t, '%Y'), ago from range(3) as r(ago)": None,
        "select ago(interval 1 day)": "volatile",
        "select current_query()": "volatile",
        "select current_setting('a')": "unseen_input",
        "select * from read_csv('a')": "unseen_input",
        "select * from duckdb_tables()": "unseen_input",
    },
    "postgres": {
        "select to_char(t, 'YYYY'), concat(a, b), width_bucket(1, 2, 3, 4), scale(a)": None,
        "select coalesce(a, 1), greatest(a, 1), extract(day from t), a::numeric(6, 2)": None,
        "select date_trunc('day', t), trim(both from s), count(*) filter (where a) over ()": None,
        "select pg_sleep(1)": "volatile",
        "select t.stamp from (select 1) as t": "volatile",
        "select current_setting('a.b')": "unseen_input",
        "select table_to_xml('a', true, true, '')": "unseen_input",
    },
}


@SCANNED
def test_a_function_or_a_type_counts_by_what_the_warehouse_says_it_is(site):
    site.define(*DEFINED[site.kind], "create type shop.mood as enum ('low', 'high')")
    state = site.session_state()
    expected = TRUST[site.kind] | {
        "select shop.safe_divide(1, 2), cast('low' as shop.mood)": None,
        "select shop.stamp()": "volatile",
        "select shop.rate()": "unseen_input",
        "select * from shop.opaque()": "unseen_input",
        # It is built in elsewhere. Here it can only have come from a hook or a plugin.
        "select soundex_p123(1)": "unseen_input",
    }
    found = {sql: judge_sql(sql, site.kind, state).doubts for sql in expected}
    assert {
        sql: min((d.cause for d in own), default=None) for sql, own in found.items()
    } == expected
    assert state.writers == ({"opaque", "outer_one"} if site.kind == "postgres" else set())

    def digests():
        now = site.session_state()
        queries = ("select shop.safe_divide(1, 2)", "select 'low'::shop.mood", "select abs(1)")
        return [now.digest_of(judge_sql(sql, site.kind, state).names) for sql in queries]

    before = digests()
    site.define(REDEFINED[site.kind])
    assert [a == b for a, b in zip(before, digests(), strict=True)] == [False, True, True]
    site.define("drop type shop.mood", "create type shop.mood as enum ('high', 'low')")
    assert [a == b for a, b in zip(before, digests(), strict=True)] == [False, False, True]


@on("postgres")
def test_an_operator_is_used_without_its_name_and_a_trigger_spreads_a_write(site):
    name, before = site.table(), site.session_state()
    site.define(
        "create function shop.luck(int, int) returns float8 language sql as 'select random()'",
        "create operator shop.### (function = shop.luck, leftarg = int, rightarg = int)",
        f"""create trigger t before update on shop.{name} for each row
            execute function suppress_redundant_updates_trigger()""",
    )
    state = site.session_state()
    site.define("drop function shop.luck cascade")
    assert state.settings != before.settings and judge_sql("select 1", "postgres", state).doubts
    assert state.spreading - before.spreading == {name}


@on("snowflake")
def test_snowflakes_policies_commits_parameters_and_functions(site):
    server, target = site.workspace.server, site.workspace.target
    plain, masked, filtered = site.table(), site.table(), site.table()
    token, before = site.state(plain).token, site.session_state()
    assert site.policies(plain, masked, filtered) == {}
    server.report(target, {"parameters": {"QUERY_TAG": "a"}})
    assert site.session_state() == before
    facts = {"masking": [masked], "row access": [filtered], "commit": 1, "functions": True}
    server.report(target, facts | {"parameters": {"WEEK_START": 3}})
    found = site.policies(plain, masked, filtered)
    assert found == {masked: "a masking policy", filtered: "a row access policy"}
    assert site.state(plain).token not in (None, token)
    state = site.session_state()
    assert state.settings != before.settings
    doubts = [judge_sql("select safe_divide(1, 2)", "snowflake", s).doubts for s in (before, state)]
    assert list(map(bool, doubts)) == [False, True]
    server.report(target, {})
    server.deny(target, f"commit_time.*{masked}")
    tokens = [table.state.token for table in site.read(plain, masked).values()]
    server.deny(target, None)
    assert tokens == [token, None]


@on("bigquery")
def test_bigquerys_expiry_and_policies(site):
    from google.cloud import bigquery

    plain, filtered, tagged = site.table(), site.table(), site.table()
    site.define(
        f"create row access policy p on shop.{filtered} grant to ('allUsers') filter using (id = 1)"
    )
    with site.session() as session:
        table = session.table(Relation("shop", tagged))
        fields = [field.to_api_repr() | {"policyTags": {"names": ["t"]}} for field in table.schema]
        table.schema = fields
        session._client.update_table(table, ["schema"])
    found = site.policies(plain, filtered, tagged)
    assert found == {filtered: "a row access policy", tagged: "a policy on a column"}
    site.run(
        "dated", "create table {} (d date) options (expiration_timestamp = timestamp '2099-01-01')"
    )
    with site.session() as session:
        parted = bigquery.Table(f"{site.database}.shop.parted", [bigquery.SchemaField("d", "DATE")])
        parted.time_partitioning = bigquery.TimePartitioning(field="d", expiration_ms=10**9)
        session._client.create_table(parted)
    states = site.read(plain, "dated", "parted").values()
    assert [table.state.expires for table in states] == [False, True, True]


@SCANNED
@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("cast(0 as decimal(38, 0))", "cast(-1 as decimal(38, 0))"),
        ("interval '1 month'", "interval '30 days'"),
        ("'0'::float8", "'-0.0'::float8"),
        ("array[1, null]", "array[null, 1]"),
        ("cast(0.3 as float8)", "cast(0.1 as float8) + cast(0.2 as float8)"),
        ("'a,b' as x, 'c'", "'a' as x, 'b,c'"),
    ],
)
def test_a_checksum_tells_values_apart_that_look_alike(site, one, other):
    first, second = (site.state(site.table(f"select {v} as scanned")) for v in (one, other))
    assert first.token != second.token


@SCANNED
def test_the_same_rows_under_another_collation_have_another_token(site):
    collation = "nocase" if site.kind == "duckdb" else '"C"'
    plain, collated = site.table("select 'a'::text as word"), f"t{uuid.uuid4().hex[:8]}"
    site.run(collated, f"create table {{}} (word text collate {collation})")
    site.run(collated, "insert into {} values ('a')")
    assert site.state(plain).token != site.state(collated).token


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


@SCANNED
def test_a_slow_scan_is_stopped_and_the_session_goes_on(site):
    endless = {
        "postgres": "select pg_sleep(600)",
        "duckdb": "select sum(hash(range)) from range(10000000000000)",
    }
    with table_reader(site.settings) as reader:
        budget = ScanBudget(1, 0.2)
        for sql in (endless[site.kind], "select 1"):
            with pytest.raises(OverBudgetError, match="max_scan_seconds"):
                reader.session.scan(sql, budget)
        assert reader.session.scan("select 1", ScanBudget(1, 60))[1] == [(1,)]


@on("snowflake")
def test_snowflakes_connector_is_told_when_to_cancel_a_scan(site):
    from snowflake.connector.cursor import SnowflakeCursor

    execute = SnowflakeCursor.execute
    with (
        site.session() as session,
        mock.patch.object(SnowflakeCursor, "execute", autospec=True, side_effect=execute) as sent,
    ):
        assert session.scan("select 1", ScanBudget(1, 8))[1] == [(1,)]
    assert 0 < sent.call_args.kwargs["timeout"] <= 8


@on("bigquery")
def test_bigquery_is_given_both_limits_of_a_scan_and_a_streaming_table_is_estimated(site):
    name, budget = site.table(), ScanBudget(1, 50, 15_000_000)
    server, target = site.workspace.server, site.workspace.target
    with site.session() as session:
        table = session.table(Relation("shop", name))
        assert session.scan(f"select max(id) from shop.{name}", budget)[1] == [(2,)]
        job = server.last_job(target)
        assert int(job["query"]["maximumBytesBilled"]) == 15_000_000
        assert 0 < int(job["jobTimeoutMs"]) <= 50_000
        with pytest.raises(OverBudgetError, match="max_scan_bytes, 15,000,000"):
            session.scan(f"select max(word) from shop.{name}", budget)
    table._properties["streamingBuffer"] = {"estimatedRows": "5"}
    with mock.patch.object(type(session), "table", return_value=table):
        state = site.state(name)
    assert (state.row_count, state.is_estimate, state.token) == (7, True, None)


@on("postgres")
def test_a_partitioned_table_has_the_estimate_of_its_partitions(site):
    site.define(
        "create table shop.parted (id int) partition by range (id)",
        "create table shop.low partition of shop.parted for values from (0) to (9)"
        " partition by hash (id)",
        "create table shop.lowest partition of shop.low for values with (modulus 1, remainder 0)",
        "create table shop.high partition of shop.parted default",
        "insert into shop.parted select generate_series(1, 20)",
    )
    state = site.state("parted", rows=5)
    assert (state.row_count, state.is_estimate) == (None, True)
    site.define("analyze shop.lowest, shop.high")
    state = site.state("parted", rows=5)
    assert (state.row_count, state.is_estimate) == (20, True)


@on("postgres")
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
