"""With `select * from` the table as its subquery, a query must give the same rows."""

import random

import duckdb
import pytest

from dbt_obs_dagster.sql.inlining import with_tables

TABLES = [("shop", "orders"), ("shop", "user"), ("raw", "orders")]
# {t} and {u} are two tables, {T} is what qualifies the first one's columns, and {A} its alias.
SHAPES = [
    "select {T}.id, * from {t}{A} where {T}.id > 1",
    "select count(*) from {t}{A}, {u} as b",
    "select b.id from {u} b join {t}{A} on {T}.id = b.id, {u} c",
    "select b.id from {u} b left join {t}{A} using (id) order by b.id, {T}.n",
    "select b.id from ({t}{A} cross join {u} b) where {T}.n is distinct from b.n",
    "select id from {t}{A} union all select id from {u} except select 1",
    "with c as (select {T}.n from {t}{A} group by {T}.n) select * from c",
    "select (select max(b.id) from {u} b where b.id < {T}.id) from {t}{A} limit 5",
    "select id from {t}{A} where id in (select id from {u}) -- from {u}",
    "select 'from shop.orders é', /* join shop.orders */ {T}.id from {t}{A}\norder by 2",
    "select substring('abc' from shop.orders) from (select 2 as orders) as shop, {t}{A}",
    "select 1, shop.orders from (select 2 as orders) shop where 2 is distinct from shop.orders",
    "select x from {t}{A}, lateral (select {T}.id + 1 as x, 2) as l",
    "select shop.orders.id, raw.orders.n from shop.orders join raw.orders on shop.orders.id > 1",
    "select * from (table {t}) as x",
]
OWN_SHAPES = {
    "duckdb": [
        "from {t}{A} select {T}.id, [n for n in [1, 2]]",
        "select * from (pivot {t} on n in (1, 2) using sum(id))",
        "select * from {t}{A} unpivot (v for k in (id, n))",
        "select id from {t}{A} semi join {u} b using (id)",
        "select x.id from x: {t}",
    ],
    "postgres": ["select {T}.* from only {t}{A}", "select id from {t}{A} order by 1 offset 1"],
}


def queries(dialect, database):
    chance = random.Random(7)

    def spelled(parts):
        forms = (lambda p: p, lambda p: p.upper(), lambda p: f'"{p}"')
        return chance.choice([".", ".", " . "]).join(chance.choice(forms)(p) for p in parts)

    for shape in [*SHAPES, *OWN_SHAPES[dialect]] * 12:
        t, u = ((database, *table)[chance.randrange(2) :] for table in chance.sample(TABLES, 2))
        alias = chance.choice(["", "", " a", " as a", ' "a"', " sample", " changes"])
        own = f'"{t[-1]}"'
        qualifier = (
            alias.split()[-1] if alias else chance.choice([own, spelled(t), spelled(t[-2:])])
        )
        yield shape.format(t=spelled(t), u=spelled(u), A=alias, T=qualifier)


def check(run, dialect, database):
    run("create schema shop; create schema raw; create schema copies")
    subqueries = {}
    for number, (schema, name) in enumerate(TABLES):
        rows = f"select * from (values (1, {number}), (2, 1), ({number + 3}, 2)) as v(id, n)"
        run(f'create table {schema}."{name}" as {rows}; create table copies.t{number} as {rows}')
        subqueries[database, schema, name] = f"select * from copies.t{number} -- a copy"
    expected = {sql: sorted(run(sql), key=repr) for sql in queries(dialect, database)}
    # Any name that is left in place now fails.
    run("drop schema shop cascade; drop schema raw cascade")
    for sql, rows in expected.items():
        assert sorted(run(with_tables(sql, dialect, subqueries)), key=repr) == rows, sql
        assert with_tables(sql, dialect, {("other", "shop", "gone"): "select 1"}) == sql


def test_duckdb_gives_the_same_rows():
    with duckdb.connect() as db:
        check(lambda sql: db.execute(sql).fetchall(), "duckdb", "memory")


def test_postgres_gives_the_same_rows(postgres_server):
    import psycopg2

    target = postgres_server.new_target()
    where = {key: target[key] for key in ("host", "port", "user", "password", "database")}
    connection = psycopg2.connect(**where)
    cursor = connection.cursor()

    def run(sql):
        cursor.execute(sql)
        return cursor.fetchall() if cursor.description else None

    check(run, "postgres", target["database"])
    connection.close()


@pytest.mark.parametrize(
    ("dialect", "sql", "expected"),
    [
        ("bigquery", "select 1 from `my-db`.`s`.`t`", "select 1 from (Q) as `t`"),
        ("bigquery", "select t.a from `my-db.s.t`, t.b", "select t.a from (Q) as `t`, t.b"),
        ("bigquery", "select * except (a) from my-db.s.t x", "select * except (a) from (Q) x"),
        ("bigquery", 'select "from s.t" # from s.t', 'select "from s.t" # from s.t'),
        (
            "snowflake",
            "select S.T.a:b from S.T sample (1)",
            'select "T".a:b from (Q) as "T" sample (1)',
        ),
        ("snowflake", "select $$ from s.t $$ from s.t(1)", "select $$ from s.t $$ from s.t(1)"),
        ("postgres", "select 1 from other.s.t, t", "select 1 from other.s.t, t"),
        ("postgres", "select ?? ) from s.t where", 'select ?? ) from (Q) as "t" where'),
        ("postgres", "select 'open from s.t", "select 'open from s.t"),
        ("unheard_of", "select 1 from s.t", 'select 1 from (Q) as "t"'),
    ],
)
def test_the_rest_of_the_text_stays(dialect, sql, expected):
    assert with_tables(sql, dialect, {("my-db", "s", "t"): "Q"}) == expected
