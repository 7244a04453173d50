"""Which parents a staged model would still read in production."""

import pytest

from dbt_obs_dagster.diff.rules.spelled import spelled_out
from dbt_obs_dagster.domain.project.graph import Node

ORDERS = Node(node_id="o", name="orders", resource_type="model", database="db", schema="marts")
STAGED = '"db"."dbt_obs_stage_1_after"."orders"'


@pytest.mark.parametrize(
    ("sql", "is_spelled"),
    [
        (f"select * from {STAGED}", False),
        (f"-- depends_on: {STAGED}\nselect * from marts.orders", True),
        (f'select * from {STAGED} join "db"."marts"."orders" using (id)', True),
        (f"select * from {STAGED} where id in (select id from ORDERS)", True),
        ("select * from other.marts.orders, raw.orders", False),
        (f"select marts.orders, 'marts.orders' from {STAGED} as marts -- marts.orders", False),
        (f"with orders as (select * from {STAGED}), b as (from orders) from orders, b", False),
        ("with orders as (select * from orders) select * from orders", True),
        ("with recursive orders as (select 1 union from orders) select * from orders", False),
        ("select * from query_table('marts.orders')", True),
        ("select * from query_table(['raw.a', 'orders'])", True),
        ("select * from query('select id from marts.orders')", True),
        (f"select * from query_table('{STAGED}') where kind = 'orders'", False),
        (f"select * from (select 'orders' as kind from {STAGED}) as kinds", False),
        (f"not sql ((( {STAGED}", False),
        ('not sql ((( "marts".orders', True),
    ],
)
def test_only_a_name_that_has_not_moved_counts(sql, is_spelled):
    assert spelled_out(sql, "duckdb", [ORDERS]) == ({"o"} if is_spelled else set())


def test_bigquery_has_one_pair_of_quotes_around_the_whole_name():
    assert spelled_out("select * from `db.marts.orders`", "bigquery", [ORDERS]) == {"o"}


@pytest.mark.parametrize("function", ["identifier", "table"])
def test_snowflake_takes_a_name_as_a_string(function):
    sql = f"select * from {function}('marts.orders')"
    assert spelled_out(sql, "snowflake", [ORDERS]) == {"o"}
