"""What compiled SQL reads besides its inputs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbt_obs_dagster.domain.project.session_states import SessionState
from dbt_obs_dagster.sql.volatility import judge_sql

DIALECTS = ("duckdb", "postgres", "snowflake", "bigquery")


def causes(sql, dialect):
    """It is judged as on a warehouse that says nothing of its functions."""
    found = judge_sql(sql.replace("@t", "db.shop.orders"), dialect, SessionState())
    others = found.tables - {("db", "shop", "orders"), ("", "shop", "orders")}
    causes = {doubt.cause for doubt in found.doubts}
    return causes.union(["date"] * found.reads_date, ["unseen_input"] * len(others))


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("select id, 'random()' as now, count(*) from @t group by 1 -- current_timestamp", None),
        ("with a as (select * from @t), b as (select * from A) select * from b;", None),
        ("with recursive a as (select 1 as n union all select n + 1 from a) select * from a", None),
        ("select row_number() over (order by id), coalesce(a, 0), lower(b) from @t", None),
        ("select case when a and b or not c then cast(d as int) end from shop.orders", None),
        ("(select 1) union all (select max(id) from @t where exists (select 1 from @t))", None),
        ("select current_timestamp", "volatile"),
        ("select 1 from @t where at > current_timestamp() - interval '1' day", "volatile"),
        ("select current_time", "volatile"),
        ("select current_user", "volatile"),
        ("select id from @t order by random()", "volatile"),
        ("select * from @t tablesample system (10)", "volatile"),
        ("select * from @t where day = current_date", "date"),
        ("select * from other.orders", "unseen_input"),
        ("select * from elsewhere.shop.orders", "unseen_input"),
        ("select (select max(id) from customers) from @t", "unseen_input"),
        ("select * from (with a as (select 1) select * from a) as x, a", "unseen_input"),
        ("with a as (select * from a) select * from a", "unseen_input"),
        ("select price_of(id) from @t", "unseen_input"),
        ("select mine.lower(id) from @t", "unseen_input"),
        ("select 1; delete from @t", "unseen_input"),
        ("select from where (", "unseen_input"),
        ("", "unseen_input"),
    ],
)
def test_what_every_dialect_shares(sql, expected, dialect):
    assert causes(sql, dialect) == ({expected} if expected else set())


@pytest.mark.parametrize(
    ("dialect", "sql", "expected"),
    [
        ("snowflake", "select id from @t where search(a, 'b')", "unseen_input"),
        ("duckdb", "select now()", "volatile"),
        ("duckdb", "select uuid(), 1", "volatile"),
        ("duckdb", "select nextval('s')", "volatile"),
        ("duckdb", "select * from @t using sample 5", "volatile"),
        ("duckdb", "select today()", "date"),
        ("duckdb", "select * from 'landing/a.csv'", "unseen_input"),
        ("duckdb", "select * from read_csv('a.csv')", "unseen_input"),
        ("duckdb", "select * from read_parquet('a')", "unseen_input"),
        ("duckdb", "select * from glob('a')", "unseen_input"),
        ("duckdb", "select * from query_table('a')", "unseen_input"),
        ("duckdb", "select getvariable('a')", "unseen_input"),
        ("duckdb", "pivot @t on kind using sum(v)", "unseen_input"),
        ("duckdb", "select * from (pivot @t on kind using sum(v))", "unseen_input"),
        ("duckdb", "select * from @t pivot (sum(v) for kind in ('a', 'b'))", None),
        ("duckdb", "select [], range, date_trunc('day', d) from range(9), unnest([1])", None),
        ("postgres", "select 'now'::timestamp", "volatile"),
        ("postgres", "select date 'yesterday'", "volatile"),
        ("postgres", "select age(born) from @t", "volatile"),
        ("postgres", "select clock_timestamp(), localtimestamp", "volatile"),
        ("postgres", "select gen_random_uuid()", "volatile"),
        ("postgres", "select current_setting('a.b')", "unseen_input"),
        ("postgres", "with d as (delete from @t returning *) select * from d", "unseen_input"),
        ("postgres", "select age(a, b) from @t, generate_series(1, 3)", None),
        ("snowflake", "select sysdate()", "volatile"),
        ("snowflake", "select s.nextval", "volatile"),
        ("snowflake", "select a.b.c.s.nextval", "volatile"),
        ("snowflake", "select uuid_string('a', 'b'), uniform(1, 2, random(4))", "volatile"),
        ("snowflake", "select * from @t at(offset => -60)", "volatile"),
        ("snowflake", "select current_role()", "volatile"),
        ("snowflake", "select $cutoff", "unseen_input"),
        ("snowflake", "select * from identifier('a.b')", "unseen_input"),
        ("snowflake", "select * from table('a.b')", "unseen_input"),
        ("snowflake", "select * from table(mine(1))", "unseen_input"),
        ("snowflake", "select a from @stage/path", "unseen_input"),
        ("snowflake", "select * from @t pivot (sum(v) for kind in (any))", "unseen_input"),
        ("snowflake", "select f.value:a::int from @t, lateral flatten(input => v) as f", None),
        ("bigquery", "select current_date('Asia/Tokyo')", "volatile"),
        ("bigquery", "select current_datetime(), generate_uuid(), rand()", "volatile"),
        ("bigquery", "select * from @t for system_time as of '2026-01-01'", "volatile"),
        ("bigquery", "select * from `db.shop.orders_*`", "unseen_input"),
        ("bigquery", "select * from ml.predict(model a.b, table @t)", "unseen_input"),
        ("bigquery", "select safe_cast(x as int64) from `db`.`shop`.`orders`, unnest(a) x", None),
    ],
)
def test_what_one_dialect_has(dialect, sql, expected):
    found = causes(sql, dialect)
    assert expected in found if expected else not found


@given(st.text(), st.sampled_from(DIALECTS))
def test_any_text_gets_a_verdict_and_never_hides_the_clock(text, dialect):
    assert causes(f"select current_timestamp, {text}", dialect)
