"""What a publication keeps of production's table, on a real Postgres and DuckDB, with no dbt."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psycopg2
import pytest

from dbt_obs_dagster.audit.warehouse import connected
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.warehouses.publishing import Publication
from dbt_obs_dagster.warehouses.session import Relation
from tests.support.workspace import wait_for

pytestmark = pytest.mark.e2e

OLD = "select 1 as id, 10 as amount, 'a' as note"
SHAPES = {
    "same": "select 2 as id, 20 as amount, 'b' as note",
    "added at the end": "select 2 as id, 20 as amount, 'b' as note, 0 as more",
    "dropped at the end": "select 2 as id, 20 as amount",
    "added between": "select 2 as id, 0 as more, 20 as amount, 'b' as note",
    "retyped": "select 2 as id, 20 as amount, 5 as note",
}
LIVE = '"Live Schema"."Sa""les"'


class Bench:
    def __init__(self, workspace, publisher):
        self.workspace, self.publisher = workspace, publisher
        database = publisher.database()
        self.live = Relation("Live Schema", 'Sa"les', database)
        self.tested = self.live._replace(schema="stage")
        self.kept = self.tested._replace(name="kept")
        self.sql(
            'drop schema if exists "Live Schema" cascade', "drop schema if exists stage cascade"
        )
        self.sql(
            'create schema "Live Schema"', "create schema stage", f"create table {LIVE} as {OLD}"
        )

    def sql(self, *statements):
        run, budget = self.publisher.schemas.run, self.publisher.budget
        return [run(sql.replace("TESTED", 'stage."Sa""les"'), budget) for sql in statements][-1]

    def rows(self, sql):
        return self.sql(sql)[1]

    def publish(self, **options):
        publication = Publication(self.tested, self.live, self.kept, **options)
        self.publisher.publish(publication, None)

    def as_admin(self, sql):
        return self.workspace.server.execute(sql, self.workspace.target["database"])

    def new_role(self):
        name = f"r{uuid.uuid4().hex[:8]}"
        self.as_admin(f'create role {name}; grant all on schema "Live Schema" to {name}')
        return name


@pytest.fixture(scope="module")
def workspaces(workspace_on):
    return {kind: workspace_on(kind) for kind in ("postgres", "duckdb")}


@contextmanager
def bench_on(workspace):
    with connected(workspace.settings) as stage:
        yield Bench(workspace, stage.publisher)


@pytest.fixture(params=["postgres", "duckdb"])
def bench(request, workspaces):
    with bench_on(workspaces[request.param]) as bench:
        yield bench


@pytest.fixture
def postgres(workspaces):
    with bench_on(workspaces["postgres"]) as bench:
        yield bench


def connection_to(bench):
    given = {key: bench.workspace.target[key] for key in ("host", "port", "user", "password")}
    return psycopg2.connect(**given, dbname=bench.live.database)


def parts(bench):
    if bench.workspace.server:
        name = f"'{LIVE}'::regclass"
        indexes = f"select count(*) from pg_index where indrelid = {name} and not indisprimary"
        said = f"""select obj_description({name}), col_description(attrelid, attnum)
            from pg_attribute where attrelid = {name} and attname = 'amount'"""
    else:
        where = "where schema_name = 'Live Schema'"
        indexes = f"select count(*) from duckdb_indexes() {where}"
        said = f"""select (select comment from duckdb_tables() {where}), comment
            from duckdb_columns() {where} and column_name = 'amount' and table_name != 'theirs'"""
    return bench.rows(indexes)[0][0], *bench.rows(said)[0]


@pytest.mark.parametrize("shape", SHAPES)
def test_the_table_becomes_the_tested_one_and_keeps_what_hung_on_it(bench, shape):
    bench.sql(
        f"alter table {LIVE} add primary key (id)",
        f"alter table {LIVE} alter amount set not null",
        f"create index by_amount on {LIVE} (amount)",
        f"comment on table {LIVE} is 'it''s sales'",
        f"comment on column {LIVE}.amount is 'old words'",
        f'create view "Live Schema".theirs as select id, amount from {LIVE}',
        f"create table TESTED as {SHAPES[shape]}",
        "create index same_thing on TESTED (amount)",
        "create index by_both on TESTED (amount, id)",
        "comment on column TESTED.amount is 'new words'",
    )

    bench.publish()

    assert bench.sql(f"select * from {LIVE}") == bench.sql(SHAPES[shape])
    assert bench.rows('select * from "Live Schema".theirs') == [(2, 20)]
    assert bench.sql("select * from stage.kept") == bench.sql(OLD)
    assert parts(bench) == (2, "it's sales", "new words")
    for broken in ("(2, 1)", "(3, null)"):
        with pytest.raises(ObsError, match=r"(?i)constraint"):
            bench.sql(f"insert into {LIVE} (id, amount) values {broken}")


def test_an_indexs_comment_and_statistics_survive_a_new_table(bench):
    is_postgres = bool(bench.workspace.server)
    bench.sql(
        f"create index by_amount on {LIVE} (amount)",
        """comment on index "Live Schema".by_amount is 'For the dashboard'""",
        *[f'create statistics "Live Schema".related on id, amount from {LIVE}'] * is_postgres,
        f"create table TESTED as {SHAPES['added between']}",
    )

    bench.publish()

    said = "select comment from duckdb_indexes() where schema_name = 'Live Schema'"
    if is_postgres:
        said = f"""select obj_description('"Live Schema".by_amount'::regclass)
            from pg_statistic_ext where stxrelid = '{LIVE}'::regclass"""
    assert bench.rows(said) == [("For the dashboard",)]


def test_a_rule_of_production_that_the_rows_break_leaves_all_as_it_was(bench):
    bench.sql(
        f"alter table {LIVE} add primary key (id)",
        f"create table TESTED as {SHAPES['added between']} union all {SHAPES['added between']}",
    )

    with pytest.raises(ObsError, match=r"(?i)duplicate"):
        bench.publish()

    assert bench.sql(f"select * from {LIVE}") == bench.sql(OLD)
    assert "kept" not in bench.publisher.schemas.session.relations("stage")


def test_an_index_goes_with_its_column(bench):
    bench.sql(
        f"create index by_amount on {LIVE} (amount)",
        """comment on index "Live Schema".by_amount is 'For the dashboard'""",
        "create table TESTED as select 2 as id, 'b' as note",
    )

    bench.publish(keeps_replaced=False)

    assert bench.rows(f"select * from {LIVE}") == [(2, "b")]


def test_a_view_and_a_table_can_take_each_others_place(bench):
    bench.sql(
        'create table "Live Schema".parent as select 7 as id',
        "create table stage.parent as select 8 as id",
        "create view TESTED as select id from stage.parent",
    )
    bench.publish(is_view=True, schemas={"stage": "Live Schema"}, keeps_replaced=False)
    assert bench.rows(f"select * from {LIVE}") == [(7,)]

    bench.sql(
        "drop view TESTED", "drop table if exists stage.kept", f"create table TESTED as {OLD}"
    )
    bench.publish()
    assert bench.sql(f"select * from {LIVE}") == bench.sql(OLD)


def test_a_copy_has_the_rows_and_the_rules_and_a_later_write_is_noticed(bench):
    publisher = bench.publisher
    bench.sql(f"alter table {LIVE} add primary key (id)")
    [signature] = publisher.ask(publisher.signature_sql(bench.live))
    publisher.perform(publisher.copying(bench.live, bench.tested))
    with pytest.raises(ObsError, match=r"(?i)constraint"):
        bench.sql("insert into TESTED select * from TESTED")

    bench.sql(f"insert into {LIVE} values (5, 50, 'by hand')")

    with pytest.raises(ObsError, match="written since it was copied"):
        bench.publish(signature=signature)


@pytest.mark.parametrize("shape", ["same", "added between"])
def test_grants_and_policies_stay_and_the_stages_do_not_come(postgres, shape):
    reader, stranger = postgres.new_role(), postgres.new_role()
    postgres.sql(
        f"grant select (id, amount) on {LIVE} to {reader}",
        f"alter table {LIVE} enable row level security",
        f"create policy small on {LIVE} for select to {reader} using (amount < 25)",
        f"create table TESTED as {SHAPES[shape]}",
        "insert into TESTED (id, amount) values (3, 30)",
        f"grant select on TESTED to {stranger}",
    )

    postgres.publish()

    assert postgres.as_admin(f"set role {reader}; select id from {LIVE}") == [(2,)]
    for role, column in ((reader, "note"), (stranger, "id")):
        with pytest.raises(psycopg2.errors.InsufficientPrivilege):
            postgres.as_admin(f"set role {role}; select {column} from {LIVE}")


def test_a_policy_is_never_dropped_with_its_column(postgres):
    postgres.sql(
        f"create policy small on {LIVE} using (note = 'a')",
        f"create table TESTED as {SHAPES['dropped at the end']}",
    )

    with pytest.raises(ObsError, match='"note" does not exist'):
        postgres.publish()


@pytest.mark.parametrize(
    ("shape", "can_follow"), [("same", True), ("added at the end", True), ("added between", False)]
)
def test_the_view_of_another_role_is_never_lost_or_left_behind(postgres, shape, can_follow):
    other = postgres.new_role()
    postgres.sql(f"grant select on {LIVE} to {other}", f"create table TESTED as {SHAPES[shape]}")
    postgres.as_admin(
        f'set role {other}; create view "Live Schema".theirs as select id from {LIVE}'
    )

    if can_follow:
        postgres.publish()
    else:
        with pytest.raises(ObsError, match=r"the view .*theirs cannot follow"):
            postgres.publish()

    assert postgres.as_admin('select * from "Live Schema".theirs') == [(2 if can_follow else 1,)]


def test_a_view_that_dbt_is_about_to_make_again_reads_the_old_rows_until_then(postgres):
    postgres.sql(
        f'create view "Live Schema".ours as select * from {LIVE}',
        f"create table TESTED as {SHAPES['dropped at the end']}",
    )

    postgres.publish(rebuilt_views=[postgres.live._replace(name="ours")])

    assert postgres.rows('select id from "Live Schema".ours') == [(1,)]
    assert postgres.rows(f"select id from {LIVE}") == [(2,)]


@pytest.mark.parametrize(
    ("dependant", "words"),
    [
        (f'create materialized view "Live Schema".m as table {LIVE}', "m cannot follow"),
        (
            f"create function stage.f() returns int begin atomic select id from {LIVE}; end",
            "function .* would be left",
        ),
    ],
)
def test_what_would_stay_with_the_old_table_stops_a_change_of_columns(postgres, dependant, words):
    postgres.sql(dependant, f"create table TESTED as {SHAPES['added between']}")

    with pytest.raises(ObsError, match=words):
        postgres.publish()


@pytest.mark.parametrize(
    ("statements", "words"),
    [
        (
            f"""alter table {LIVE} add primary key (id);
            create table "Live Schema".notes (id int references {LIVE} on delete cascade)""",
            "a foreign key points at it",
        ),
        (
            f"""create trigger t before update on {LIVE}
            for each row execute function suppress_redundant_updates_trigger()""",
            "it has a trigger",
        ),
        (f"alter table {LIVE} add n serial", "a column that the database fills"),
        (
            f"alter table {LIVE} enable row level security, force row level security",
            "its policies hide rows",
        ),
    ],
)
def test_a_table_that_replacing_would_damage_is_refused_twice(postgres, statements, words):
    postgres.sql(statements, f"create table TESTED as {SHAPES['same']}")

    assert words in postgres.publisher.obstacle(postgres.live, None, is_copied=False)
    with pytest.raises(ObsError, match=words):
        postgres.publish()


def test_a_reader_in_mid_transaction_is_not_waited_for_and_keeps_its_rows(postgres):
    postgres.sql(f"create table TESTED as {SHAPES['same']}")
    with closing(connection_to(postgres)) as reader:
        cursor = reader.cursor()
        cursor.execute(f"set transaction isolation level repeatable read; table {LIVE}")

        postgres.publish()

        cursor.execute(f"select id from {LIVE}")
        assert cursor.fetchall() == [(1,)]


def test_a_change_of_columns_gives_way_to_a_reader_that_needs_both_its_locks(postgres):
    """The reader has the table and then wants the view, which the publication locks first."""
    postgres.sql(
        f'create view "Live Schema".theirs as select id from {LIVE}',
        f"create table TESTED as {SHAPES['added between']}",
    )
    with closing(connection_to(postgres)) as reader, ThreadPoolExecutor() as threads:
        cursor = reader.cursor()
        cursor.execute(f"table {LIVE}")
        published = threads.submit(postgres.publish)
        waiting = "select 1 from pg_locks where not granted"
        wait_for(lambda: published.done() or postgres.as_admin(waiting), "the publication to wait")

        cursor.execute('select pg_sleep(1.2); table "Live Schema".theirs')
        assert cursor.fetchall() == [(1,)]
        reader.rollback()
        published.result()

    assert postgres.rows('select * from "Live Schema".theirs') == [(2,)]
