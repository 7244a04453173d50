"""What a statement or a template writes."""

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dbt_obs_dagster.sql.statements import named_writes, pieces_of, writes_of
from dbt_obs_dagster.sql.words import is_harmless_hook


def shown(names):
    return " ".join(sorted(".".join(filter(None, name)) or "?" for name in names))


def written(sql):
    return shown({name for piece in pieces_of(sql) for name in writes_of(piece, {"reload"})})


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ('/* x; */ insert into "db"."s"."A" select 1 from z; update s.b x set v = 1', "db.s.a s.b"),
        ("delete from `p-1.d.c`; truncate table d; merge into e using y", "d e p-1.d.c"),
        ("insert d.a (x) values (1); delete d.b where true; copy c from 'f'", "c d.a d.b"),
        ("create or replace transient table f as select 1; drop view if exists g", "f g"),
        ("alter table s.a rename to b; alter table c swap with d", "c d s.a s.b"),
        ("with gone as (delete from a returning *) select * from gone", "a"),
        ("BEGIN; select ';', updated from a for update; grant insert on a to b; COMMIT", ""),
        ("set memory_limit = '1GB'; alter table a add primary key (id); analyze a", ""),
        ("create function f() returns int as $b$ delete from a; select 1 $b$ language sql", ""),
        ("select reload()", "?"),
        ("select * into b from a", "?"),
        ("truncate a, b", "?"),
        ("call load_all()", "?"),
        ("do $$ begin perform 1; end $$", "?"),
        ("drop schema raw cascade", "?"),
        ("drop type mood cascade", "?"),
        ("set TimeZone = 'UTC'", "?"),
        ("of_next_year a", "?"),
        ("insert into raw.***** values (1)", "?"),
        ("insert into *****.a values (1)", "a"),
        ("begin delete from a", "? a"),
    ],
)
def test_what_a_statement_wrote(sql, expected):
    assert written(sql) == expected


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{% if x %} delete from {{ target.schema }}.log {% endif %}", "log"),
        ("{% do run_query('truncate raw.a') %}", "raw.a"),
        ("{% call statement('a') %} select 1 {% endcall %} {{ log('an update of rows') }}", ""),
        ("insert into {{ table }} values (1)", "?"),
        ("insert into raw.a_{{ day }} values (1)", "?"),
        ("insert into raw.a{% if x %}_b{% endif %} values (1)", "?"),
        ("{{ run_query('delete from ' ~ table) }}", "?"),
        ("{{ run_query('delete from raw.a_' ~ day) }}", "?"),
        ('{{ run_query("delete from raw." ~ table) }}', "?"),
        ("{{ run_query('update ' ~ table ~ ' set v = 1') }}", "?"),
        ("{{ run_query('update {} set v = 1'.format(table)) }}", "?"),
        ("{{ run_query('update %s set v = 1' % table) }}", "?"),
        ("{{ run_query('drop ' ~ kind ~ ' ' ~ table) }}", "?"),
        ("drop {{ relation.type }} {{ relation }}", "?"),
    ],
)
def test_what_any_branch_of_a_template_may_write(template, expected):
    assert shown(named_writes(template)) == expected


@pytest.mark.parametrize(
    ("hook", "harmless"),
    [
        ("grant select on {{ this }} to role {{ target.role }}; analyze {{this}};", True),
        ("create unique index if not exists i on {{ this }} (id)", True),
        ("grant select on a to b; delete from a", False),
        ("{{ audit() }}", False),
        ("grant select on {{ pick() }} to b", False),
        ("granted()", False),
    ],
)
def test_only_a_hook_that_surely_writes_no_row_is_harmless(hook, harmless):
    assert is_harmless_hook(hook) == harmless


FORMS = (
    "insert into {} values (2)",
    "insert into {} by name select 2 as v",
    "update {} as t set v = 2",
    "delete from {}",
    "truncate {}",
    "create or replace table {} as select 2 as v",
    "alter table {} add column if not exists w int",
    "merge into {} using (select 1 as x) on true when matched then update set v = 3",
    "with c as (select 2) insert into {} from c",
    "select 'a;--', 'it''s', '\\' from {}",
    "select 1 as \"a;'\" from {} -- don't\n",
)


@pytest.fixture(scope="module")
def db():
    with duckdb.connect(config={"threads": 1}) as connection:
        yield connection


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sampled_from(FORMS), st.sampled_from(["a", 'main."B"'])), max_size=3))
def test_no_table_that_duckdb_changes_goes_unnamed(db, statements):
    sql = ";".join(form.format(table) for form, table in statements)
    for name in "ab":
        db.execute(f"create or replace table {name} as select 1 as v")
    try:
        db.execute(sql or "select 1").fetchall()
    except duckdb.BinderException:
        return
    changed = {name for name in "ab" if db.execute(f"from {name}").fetchall() != [(1,)]}
    named = written(sql).replace("main.", "").split()
    assert "?" in named or changed <= set(named)
