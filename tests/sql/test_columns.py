"""What the reading of one query says when it does not know, and what DuckDB says of the rest."""

import random

import duckdb
import pytest
import sqlglot
from sqlglot import exp

from dbt_obs_dagster.sql import bound, understood
from dbt_obs_dagster.sql.analysis import OUTSIDE, KnownTable
from dbt_obs_dagster.sql.columns import queries
from dbt_obs_dagster.sql.columns.queries import analyse_sql

WIDE = tuple(f"c{number}" for number in range(600))
TABLES = {
    "t": ("id", "n", "s", "j", "nums", "pair", "part", "at_"),
    "u": ("id", "m"),
    "wide": WIDE,
    "unread": (),
}


def analysed(sql, dialect="duckdb"):
    def find(name):
        columns = TABLES.get(name[-1])
        return None if columns is None else KnownTable(name[-1], columns, not columns)

    return analyse_sql(sql, dialect, find, None)


def fill(db, changed=None):
    """Makes `t` and `u`. One column takes other values."""
    made = {
        "t": {
            "id": "i",
            "n": "i * 7 % 5",
            "s": "'Ab' || (i % 3)",
            "j": "json_object('o', json_object('p', i))",
            "nums": "[i, i + 1, 9]",
            "pair": "{'x': i, 'y': -i}",
            "part": "['year', 'month', 'day'][1 + i % 3]",
            "at_": "timestamp '2020-02-03' + to_days((i * 40)::int)",
        },
        "u": {"id": "i * 2", "m": "i % 2"},
    }
    for table, columns in made.items():
        items = [
            f"(select {sql} from (select {'r * r + 1' if (table, name) == changed else 'r'} as i))"
            f" as {name}"
            for name, sql in columns.items()
        ]
        db.execute(
            f"create or replace table {table} as select {', '.join(items)} from range(6) _(r)"
        )


def result(db, sql):
    rows = db.execute(sql).fetchall()
    names = [column[0] for column in db.description]
    return {name: sorted(repr(row[at]) for row in rows) for at, name in enumerate(names)}


QUERIES = [
    "select coalesce(j->'o'->>'p', 'none') as x, s.lower() as y, pair.x.abs() as z from t",
    "select date_trunc(part, at_) as x, date_diff(part, at_, timestamp '2021-01-01') y, id from t",
    "select map {s: n} as x, {s: id} as y, map {'id': 1} as z from t",
    "select date_trunc(interval, at_) as x, id from (select part as interval, at_, id from t)",
    "select id from t where date_trunc(part, at_) < timestamp '2020-04-02'",
    "select [v * n for v, k in nums if k > 1] as x, list_filter(nums, lambda v: v > id) y from t",
    "select * from (select id, n, pair.x as x, s from t) unpivot (sold for region in (n, x))",
    "unpivot (select id, m, 1 as one from u) on m, one into name what value amount",
    "select to_json(u) as x, #1 as y, t.pair['y'] as z from u, t",
    "select -n as x, id from t order by #1, 2 limit 2",
    "select greatest(*columns('^(id|n)$')) as x from t",
    "select n + 1 as x, x * id as y from t qualify rank() over (order by s) < 3",
    "select s, sum(n) over w as x from t window w as (partition by part order by id)",
    "select s, m, count(*) filter (n > 1) as x from t natural left join u group by all",
    "select t.id, e.v from t, unnest(nums) as e(v) where v > n",
    "select t.s from t left join u join u as w on u.m = w.m on w.id = t.n",
    "select s, m from t asof join u on t.n >= u.id",
    "select distinct on (s) id, part from t order by s, n desc, id",
    "select q.n, q.m from (select n from t) q, (select m from u) q",
    "select n as x from t except all select m from u",
    "select id, s from t union all by name select m as id from u",
    "select s, (select max(m) from u where u.id < n) as x from t where n in (select id from u)",
    "select string_agg(s, '' order by n, id) as x, arg_max(part, at_) as y from t",
    "select s, grouping(part) as x from t group by rollup (s, part) having max(n) > 2",
    "select * exclude (j, nums, at_) replace (n * id as n) from t",
    "with recursive r(x, y) as (select id, n from t union select y, x from r) select x from r",
]


@pytest.fixture(scope="module")
def db():
    with duckdb.connect(config={"threads": 1}) as connection:
        yield connection


def test_whatever_changes_or_fails_with_a_column_is_said_to_read_it(db):
    fill(db)
    before = {sql: (analysed(sql), result(db, sql)) for sql in QUERIES}
    for sql, (analysis, values) in before.items():
        assert list(analysis.columns) == list(values), sql
        assert not (analysis.missing or analysis.not_understood), sql
    for read in [(table, column) for table in "tu" for column in TABLES[table]]:
        fill(db, changed=read)
        unread = [sql for sql in QUERIES if read not in before[sql][0].rows.inputs]
        for sql in unread:
            (analysis, values), after = before[sql], result(db, sql)
            for name in (name for name in values if values[name] != after[name]):
                assert read in analysis.columns[name].inputs, (sql, name)
        db.execute("alter table {} rename {} to gone".format(*read))
        for sql in unread:
            analysis = before[sql][0]
            if read not in {
                *analysis.named,
                *(i for f in analysis.columns.values() for i in f.inputs),
            }:
                db.execute(sql)


def test_an_edit_that_keeps_a_digest_keeps_the_result(db):
    fill(db)
    chance, compared = random.Random(0), 0
    for sql in QUERIES:
        analysis, values, tokens = analysed(sql), result(db, sql), sqlglot.tokenize(sql, "duckdb")
        for token in chance.sample(tokens, 10):
            other = chance.choice([t for t in tokens if t.token_type == token.token_type])
            texts = [sql[t.start : t.end + 1] for t in (token, other)]
            new = chance.choice(["", texts[0].upper(), texts[1]])
            edited = sql[: token.start] + new + sql[token.end + 1 :]
            if (after := analysed(edited)).rows != analysis.rows:
                continue
            try:
                now = result(db, edited)
            except duckdb.Error:
                continue
            for name in (n for n in values if after.columns.get(n) == analysis.columns[n]):
                assert now.get(name) == values[name], (edited, name)
                compared += 1
    assert compared > 100


@pytest.mark.parametrize(
    ("dialect", "before", "after"),
    [
        ("duckdb", "select n as amount from t", 'select n as "Amount" from t'),
        ("duckdb", "select pair.x from t", "select pair.X from t"),
        (
            "duckdb",
            "select to_json(q) as x from (select n as amount from t) q",
            "select to_json(q) as x from (select n as Amount from t) q",
        ),
        ("duckdb", "select id from t", "select id, id from t"),
        ("postgres", "select sum(n) as x from unread", 'select sum("N") as x from unread'),
        ("postgres", "select (pair).X as x from t", 'select (pair)."X" as x from t'),
        # sqlglot gives each of these pairs one tree.
        ("postgres", "select now() as x", "select current_timestamp as x"),
        ("snowflake", "select len(s) as x from t", "select length(s) as x from t"),
        ("duckdb", "select s::text as x from t", "select s::char(1) as x from t"),
        # What is not understood may even depend on an alias.
        ("snowflake", "select connect_by_root m x from u a", "select connect_by_root m x from u b"),
    ],
)
def test_edits_that_are_not_cosmetic(dialect, before, after):
    assert analysed(before, dialect).columns != analysed(after, dialect).columns


@pytest.mark.parametrize(
    ("dialect", "before", "after"),
    [
        ("duckdb", "select n::int as x from t", "SELECT CAST(a.N AS INTEGER) x FROM t AS a"),
        ("duckdb", "select n from t", 'select "N" from t'),
        ("postgres", "select n as x from t", 'select "n" as X from t'),
        ("snowflake", "select n as x from t", 'select "N" as "X" from t'),
        (
            "snowflake",
            "select connect_by_root m x from u",
            "select connect_by_root\n m x from u --",
        ),
    ],
)
def test_edits_that_are_cosmetic(dialect, before, after):
    assert analysed(before, dialect) == analysed(after, dialect)


def test_brackets_before_an_intersect_count():
    union, rest = "select id from u union all select m from u", "intersect select 1"

    assert analysed(f"({union}) {rest}").rows != analysed(f"{union} {rest}").rows


def test_exact_names_are_kept():
    sql = 'select n as "Amount", s as "s", id as Id from t'

    assert analysed(sql).exact_names == {"amount": "Amount", "id": "Id"}
    assert analysed(sql, "postgres").exact_names == {"amount": "Amount"}
    assert analysed(sql, "snowflake").exact_names == {"amount": "Amount", "s": "s"}
    assert analysed(f"select amount from ({sql}) q", "postgres").missing == ("amount",)


def test_a_construct_or_an_argument_that_is_not_listed_reads_everything(monkeypatch):
    everything = {("u", "id"), ("u", "m"), OUTSIDE}
    monkeypatch.setitem(understood._ARGUMENTS, "Between", frozenset({"this", "low"}))
    monkeypatch.delitem(understood._ARGUMENTS, "Neg")

    column = analysed("select -1 as x, m from u")
    rows = analysed("select m from u where 1 between 2 and 3")

    assert (column.not_understood, rows.not_understood) == (("Neg",), ("Between.high",))
    assert set(column.columns["x"].inputs) >= everything <= set(column.rows.inputs)
    assert set(rows.rows.inputs) >= everything
    assert column.columns["m"].inputs == rows.columns["m"].inputs == (("u", "m"),)


def test_every_listed_construct_is_one_of_sqlglots():
    assert not [n for n in (*understood._ARGUMENTS, *understood._FUNCTIONS) if not hasattr(exp, n)]


@pytest.mark.parametrize(
    ("sql", "reader"),
    [
        ("select id, coalesce(s, n) as x from t", "x"),
        ("select id from t where coalesce(s, n) = 1", "rows"),
        ("select x from (select n as k from t), unnest(coalesce([], k)) as e(x)", "x"),
    ],
)
def test_a_name_that_the_parser_drops_is_still_read(monkeypatch, sql, reader):
    parse = queries.parse_query

    def forgetful(*arguments):
        parsed = parse(*arguments)
        parsed.query.find(exp.Coalesce).set("expressions", None)
        return parsed

    monkeypatch.setattr(queries, "parse_query", forgetful)

    analysis = analysed(sql)

    formulas = analysis.columns | {"rows": analysis.rows}
    assert ("t", "n") in formulas[reader].inputs and ("t", "n") in analysis.named
    assert "id" not in formulas or formulas["id"].inputs == (("t", "id"),)


def chain(first, step):
    steps = "".join(f", x{n + 1} as ({step.replace('@', f'x{n}')})" for n in range(40))
    return f"with x0 as ({first}){steps} from x40"


@pytest.mark.parametrize(
    ("sql", "why"),
    [
        ("with recursive r as (from wide union all from r) from r", "following its SQL takes"),
        (chain("from unread", "from @ union all by name from @"), "following its SQL takes"),
        (chain("from t", "select *, * from @"), "following its SQL takes"),
        (f"select {'array[' * 40}n{']' * 40} from t", "parsing its SQL takes"),
        (f"select s{'.lower()' * 200} from t", "nested too deeply"),
        (f"{'from ' * 20_000}t", "nested too deeply"),
        (f"select {'1,' * (bound.MOST_TOKENS // 2)}1", "words and signs"),
    ],
    ids=lambda value: value[:24],
)
def test_work_that_has_no_end_in_sight_stops_as_unknown(sql, why):
    assert why in analysed(sql).unknown
