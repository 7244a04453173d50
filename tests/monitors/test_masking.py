"""Which values may be shown. In the random cases, DuckDB says what a value is made from."""

import random
import re

import duckdb
import pytest

from dbt_obs_dagster.lineage.rules.project import CompiledProject
from dbt_obs_dagster.monitors.rules.masking import Declared, Masking, is_marked
from tests.lineage.versions import compiled, ref, version
from tests.support.random_queries import COLUMNS, SENSITIVE, people, random_query

PEOPLE = "source.p.raw.people"
SOURCES = {"people": COLUMNS, "unread": (), "shops": ("id", "town")}


def masking(models, *, dialect="duckdb", read=None, declared=None, sources=SOURCES, **options):
    made = version({n: ref(sql) for n, sql in models.items()}, sources, dialect=dialect, **options)
    if declared is None:
        declared = Declared(["*phone*"])
        for name in SENSITIVE:
            declared.mark(PEOPLE, name)
            declared.mark("source.p.raw.unread", name)
    columns = made.columns | {f"model.p.{name}": tuple(c) for name, c in (read or {}).items()}
    return Masking(declared, lambda: [CompiledProject(made.graph, made.sql, columns)])


def shown(sql, columns, models=None, **options):
    rule = masking((models or {}) | {"test": sql}, **options)
    masked = rule.masked("model.p.test", columns.split(), compiled(ref(sql)))
    return " ".join(column for column in columns.split() if column not in masked)


CASES = {
    "duckdb": [
        ("select id, email.lower() as x from @people", "id x", "id"),
        ("select id, email.lower() from @people", "id lower(email)", "id"),
        ("select id, lower(doc->'a'->>'n') as x from @people", "id x", "id"),
        ("select city.lower() as x, list_transform([id], v -> v + 1) y from @people", "x y", "x y"),
        ("select id, coalesce(doc->'o'->>'p', 'none') as x from @people", "id x", "id"),
        ("select id, date_trunc(email, now()) as x from @people", "id x", "id"),
        ("select [c for c in [email]] as x, [email for email in [id]] y from @people", "x y", "y"),
        ("select id, n, v from @people unpivot (v for n in (email, city))", "id n v", "id n"),
        ("select city, count(*) from @people group by 1", "city count_star()", "city count_star()"),
        ("select email as unique_field, count(*) n from @people group by 1", "unique_field n", "n"),
        ("select id from @people where email is null", "id", "id"),
        ("select id, city from @people union all select id, email from @people", "id city", "id"),
        ("select * from @people, @shops", "id EMAIL id_1 town", "id id_1 town"),
        ("select * from @unread a, @unread b", "id email id_1 email_1", "id id_1"),
        ("select id, cast(email as text) from @unread", "id CAST(email)", "id"),
        ("select *, email as id from @unread", "town id_1", "town"),
        ("select *, 1 as x from (select email as x from @people), @unread", "x x_1", ""),
        ("select unnest({'id': email}) as x, id from @people", "id id_1", ""),
        ("select id as x from (select unnest({'id': email}), id from @people)", "x", ""),
        ("select id, unnest([email]) as x from @people", "id x", "id"),
        ("select id, p as whole from @people p", "id whole", "id"),
        ("select id, to_json(u) as whole from @unread u", "id whole", "id"),
        ("select id, home_phone as x, card.phone as y from @unread", "id x y", "id"),
        ("select x as y, id from (select town as phone, phone as x, id from @shops)", "y id", "id"),
        ("select id, address_of(id) as x from @people", "id x", "id"),
        ("select p.id, x from @people p, elsewhere.copy", "id x", "id"),
        ("select x from 'people.csv'", "x", ""),
        ("select x from query('select email as x from people')", "x", ""),
        ("select * from @people", "id gained_since", "id"),
        ("select id, email as e from from", "id e", ""),
    ],
    "postgres": [
        ("select id, doc->>'id' from @people", "id ?column?", "id"),
        ("select id::text, lower(email) from @people", "id lower", "id"),
        ("select lower(email), id as lower from @people", "lower lower", ""),
        ("select id, to_json(p.*) as whole from @people p", "id whole", "id"),
        ("select id, p.to_json as whole from @people p", "id whole", "id"),
        ("select id, util.lower(city) as x from @people", "id x", "id"),
        ("with a (x, y) as (select id, email from @people) select * from a", "x y", "x"),
    ],
    "snowflake": [
        ("select id, doc:a.n::text as x, $2 as y from @people", "ID X Y", "ID"),
        ("select id, f.value as x from @people, lateral flatten(input => doc) f", "ID X", "ID"),
        ("select id, connect_by_root city as x from @people", "ID X", "ID"),
        ('select id, email as "x", city as x from @people', "ID x X", "ID"),
        ("select id, object_construct(*) as x from @people", "ID X", "ID"),
        ("select id, identifier('email') as x from @people", "ID X", "ID"),
    ],
    "bigquery": [
        ("select id, lower(email) from @people", "id f0_", "id"),
        ("select id, safe.lower(email) as x, net.host(email) y from @people", "id x y", "id"),
        ("select id, to_json_string(p) as x from @people p", "id x", "id"),
        ("select id, n from @people p, p.doc", "id n", "id"),
    ],
}


@pytest.mark.parametrize(
    ("dialect", "sql", "columns", "expected"), [(d, *c) for d, own in CASES.items() for c in own]
)
def test_a_value_is_shown_only_if_it_is_made_of_known_and_harmless_things(
    dialect, sql, columns, expected
):
    assert shown(sql, columns, dialect=dialect) == expected


def test_a_value_is_followed_through_every_model_above():
    models = {"a": "select id, email as contact from @people", "b": "select * from @a"}
    assert shown("select id, contact as x from @b", "id x", models) == "id"
    assert shown("select * from @b", "id contact", models | {"a": "select 1 id, ("}) == ""


def test_a_column_that_the_sql_no_longer_makes_is_not_known():
    models, read = {"a": "select id, city from @people"}, {"a": ["id", "contact"]}
    assert shown("select *, to_json(a) as x from @a a", "id contact x", models, read=read) == "id"


def test_an_ephemeral_model_counts_as_its_reader_has_it_and_keeps_its_marks():
    declared = Declared()
    declared.mark(PEOPLE, "email")
    declared.mark("model.p.e", "Home.street")
    rule = masking(
        {"e": "select id, 1 as x, city as home from @people", "test": "from @e"},
        declared=declared,
        configs={"e": {"materialized": "ephemeral"}},
    )
    sql = """with __dbt__cte__e as (select id, email as x, city as home from s.people)
        select id, x, home as y from __dbt__cte__e"""
    assert rule.masked("model.p.test", ["id", "x", "y"], sql) == ["x", "y"]


def test_nothing_is_masked_or_analysed_where_nothing_is_sensitive():
    assert Masking(Declared(), pytest.fail).masked("test.p.t", ["a"], "select f() from x") == []


def check_random_project(seed):
    """Builds twice, with other sensitive values. Returns how many columns were shown."""
    chance, models, read = random.Random(seed), {}, {"people": list(COLUMNS)}
    with duckdb.connect(config={"threads": 1}) as db:
        db.execute("create schema s")
        results = [{}, {}]
        db.execute(people(0))
        while len(models) < 4:
            name, sql = f"m{len(models)}", random_query(chance, read)
            try:
                db.execute(f"create table s.{name} as {compiled(ref(sql))}")
            except duckdb.Error:
                continue
            models[name], read[name] = sql, [c.lower() for c in db.table(f"s.{name}").columns]
        for variant, found in enumerate(results):
            db.execute(people(variant))
            for name, sql in models.items():
                db.execute(f"create or replace table s.{name} as {compiled(ref(sql))}")
                rows = db.table(f"s.{name}").fetchall()
                for place, column in enumerate(read[name]):
                    found[name, column] = sorted(repr(row[place]) for row in rows)
    count = 0
    # A table's columns are not always known.
    for known in (read, {name: c for name, c in read.items() if chance.random() < 0.5}):
        rule = masking(models, read=known, sources={"people": known.get("people", ())})
        for name, sql in models.items():
            for query in (None, compiled(ref(sql))):
                masked = rule.masked(f"model.p.{name}", read[name], query)
                for column in (column for column in read[name] if column not in masked):
                    first, second = (found[name, column] for found in results)
                    assert first == second, (seed, name, column, models, list(known))
                    assert not re.search("secret", str(first), re.IGNORECASE), (seed, name, column)
                    count += 1
    return count


@pytest.mark.parametrize(
    "seeds", [range(25), pytest.param(range(25, 1000), marks=pytest.mark.repeat)]
)
def test_no_column_that_is_shown_changes_with_the_sensitive_values(seeds):
    assert sum(map(check_random_project, seeds)) > 8 * len(seeds)


@pytest.mark.parametrize(
    ("meta", "tags", "marked"),
    [
        ({"dbt_obs": {"sensitive": True}}, [], True),
        ({"contains_pii": "yes"}, [], True),
        ({}, ["PII"], True),
        ({"pii": False, "sensitive": "no", "dbt_obs": "x"}, ["finance"], False),
    ],
)
def test_the_usual_marks_count(meta, tags, marked):
    assert is_marked(meta, tags) == marked
