"""Which columns a query's columns and rows are made from."""

import pytest

from dbt_obs_dagster.domain.project.column_lineage import ColumnLineage
from dbt_obs_dagster.lineage.rules.edges import lineage_of
from dbt_obs_dagster.lineage.rules.project import Analyser, CompiledProject
from dbt_obs_dagster.sql.columns import queries
from tests.lineage.versions import ref, version

# The columns of `raw` were never read.
SOURCES = {"t": ("id", "a", "b"), "u": ("id", "c"), "raw": ()}


def lineage(models, dialect="duckdb", **options):
    made = version({n: ref(sql) for n, sql in models.items()}, SOURCES, dialect=dialect, **options)
    return ColumnLineage(lineage_of(Analyser(CompiledProject(made.graph, made.sql, made.columns))))


def described(node):
    """Such as "x: t.a t.b; rows: t.id"."""
    by_column = {name: [] for name in node.columns}
    for edge in node.edges:
        read = f"{edge.parent_id.split('.')[-1]}.{edge.parent_column}"
        by_column.setdefault(edge.column or "rows", []).append(read)
    return "; ".join(" ".join([f"{name}:", *sorted(read)]) for name, read in by_column.items())


CASES = {
    "duckdb": [
        ("select a + b as x, 1 as y from @t", "x: t.a t.b; y:"),
        ("select a from @t where b > 0 order by id", "a: t.a; rows: t.b t.id"),
        ("select a, c from @t join @u using (id)", "a: t.a; c: u.c; rows: t.id u.id"),
        (
            "select * from @u natural join @t",
            "id: t.id u.id; c: u.c; a: t.a; b: t.b; rows: t.id u.id",
        ),
        ("select a, sum(b) as s from @t group by 1", "a: t.a; s: t.b; rows: t.a"),
        ("select a, sum(b) as s from @t group by all", "a: t.a; s: t.b; rows: t.a"),
        ("select a, sum(b) as s from @t group by a having s > 1", "a: t.a; s: t.b; rows: t.a t.b"),
        ("select count(*) as n from @t", "n:"),
        ("select distinct a from @t", "a: t.a; rows: t.a"),
        ("select * exclude (a) replace (b + id as b) from @t", "id: t.id; b: t.b t.id"),
        ("select * rename (c as d) from @u", "id: u.id; d: u.c"),
        ("select a from @t union all select c from @u", "a: t.a u.c"),
        ("select a from @t union select c from @u", "a: t.a u.c; rows: t.a u.c"),
        (
            "select a, id from @t union all by name select * from @u",
            "a: t.a; id: t.id u.id; c: u.c",
        ),
        ("select sum(a) over (partition by b order by id) as x from @t", "x: t.a t.b t.id"),
        ("select sum(a) over w as x from @t window w as (order by b)", "x: t.a t.b"),
        ("select a from @t qualify row_number() over (order by b) = 1", "a: t.a; rows: t.b"),
        ("select (select max(c) from @u u where u.id = t.id) as x from @t t", "x: t.id u.c u.id"),
        ("select a from @t t where exists (select * from @u where c = b)", "a: t.a; rows: t.b u.c"),
        ("select a from @t where id in (select c from @u)", "a: t.a; rows: t.id u.c"),
        ("select a + 1 as x, x * b as y from @t", "x: t.a; y: t.a t.b"),
        ("with x(p, q) as (select a, b from @t) select q from x", "q: t.b"),
        ("select a.field as x from @t", "x: t.a"),
        ("select to_json(v) as x from @u as v", "x: u.c u.id; rows: u.c u.id"),
        ("select id, unnest(a) as x from @t", "id: t.id; x: t.a; rows: t.a"),
        ("select * from @u semi join @t on a = c", "id: u.id; c: u.c; rows: t.a u.c"),
        ("select x.a from (@t x join @u y on x.id = y.id)", "a: t.a; rows: t.id u.id"),
        ("select a.lower() as x, lower(b->'k'->>'n') as y from @t", "x: t.a; y: t.b"),
        ("select coalesce(a->'o'->>'p', 'none') as x from @t", "x: t.a"),
        ("select [n * 2 for n, k in a if k > b] as x from @t", "x: t.a t.b"),
        ("select [b for b in a] as x, [id for id in id] as y from @t", "x: t.a; y: t.id"),
        ("select list_transform(a, b -> b + id) as x from @t", "x: t.a t.id"),
        (
            "select * from @t unpivot (sold for region in (a, b))",
            "id: t.id; region:; sold: t.a t.b; rows: t.a t.b",
        ),
        ("from @t unpivot include nulls (v for n in (a as 'x'))", "id: t.id; b: t.b; n:; v: t.a"),
        ("unpivot @t on a, b", "id: t.id; name:; value: t.a t.b; rows: t.a t.b"),
        ("unpivot @raw on a into name n value v", "n:; v: raw.a; *: raw.*; rows: raw.a"),
        ("select date_trunc(a, b) as x, id from @t", "x: t.a t.b; id: t.id"),
        ("select date_trunc(t.a, b) as x from @t t", "x: t.a t.b"),
        (
            "select id from @t window w as (order by b) order by sum(a) over w",
            "id: t.id; rows: t.a t.b",
        ),
        ("select date_trunc(p, q) as x from @raw", "x: raw.p raw.q"),
        (
            "with x as (select a as day, b from @t) select b from x where date_trunc(day, b) = b",
            "b: t.b; rows: t.a t.b",
        ),
        (
            "select extract(year from p) + interval 1 day as x, p::date as y,"
            " date '2020-01-01' as z from @raw order by p nulls last",
            "x: raw.p; y: raw.p; z:; rows: raw.p",
        ),
        ("select 1 as x from @t join @u join @raw r on true on r.p = a", "x:; rows: raw.p t.a"),
        ("select t.id, u.id from @t t, @u u", "id: t.id u.id; id_1: t.id u.id"),
        ("select a + 1 as x, alias.x as y from @t", "x: t.a; y: t.a"),
        ("select unnest(a) from @t", "*: t.a; rows: t.a"),
        (
            "select a from @t union all from query('select c from s.u'), @u limit 0",
            "a: t.a u.c u.id; rows: u.c u.id",
        ),
        ("from @u", "id: u.id; c: u.c"),
        ("select columns('i.*') from @u", "*: u.c u.id"),
        ("pivot @u on id using sum(c)", "*: u.c u.id; rows: u.c u.id"),
        (
            "with recursive r(x, y) as (select a, b from @t union all select y, x from r "
            "where x < 9) select x from r",
            "x: t.a t.b; rows: t.a t.b",
        ),
        ("select p + 1 as x, * from @raw where q", "x: raw.p; *: raw.*; rows: raw.q"),
        ("select a, p from @t, @raw", "a: t.a; p: raw.p"),
        ("\ufeff-- note\r\nselect a from @t;\r\n-- end", "a: t.a"),
    ],
    "postgres": [
        ("select distinct on (id) a from @t order by id, b", "a: t.a; rows: t.b t.id"),
        ("select x from @t t, lateral (select t.a + 1 as x) as l", "x: t.a"),
        ("select e.key from @t, jsonb_each(a) as e", "key: t.a; rows: t.a"),
        ("select jsonb_array_elements(a->'items') as x from @t", "x: t.a; rows: t.a"),
        ("select n from @t, lateral unnest(a) with ordinality as e(v, n)", "n: t.a; rows: t.a"),
        ("select sum as x from (select sum(a) from @t) q, @raw", "x: raw.sum t.a"),
        ("select c from @u for update", "c: u.c; rows: u.c u.id"),
        ("select count(*) filter (where b) as n from @t", "n: t.b"),
    ],
    "snowflake": [
        ("select A:Path::int as X from @t", "x: t.a"),
        ("select f.value as x from @t, lateral flatten(input => a) f", "x: t.a; rows: t.a"),
        ('select a as "x", b as "X" from @t', '"x": t.a; x: t.b'),
        ('select "x" as p, x as q from (select a as "x", b as "X" from @t)', "p: t.a; q: t.b"),
        ('select * exclude ("x") from (select a as "x", b as x from @t)', "x: t.b"),
        ("select a:id.b as x from @t", "x: t.a"),
        ("select dateadd(dd, 1, p) as x from @raw", "x: raw.p"),
        ("select connect_by_root id as x, c from @u", "x: u.c u.id; c: u.c; rows: u.c u.id"),
        ("select hash(*) as x from @u", "x: u.c u.id"),
        ("select dateadd(day, 1, a) as x from @t", "x: t.a"),
    ],
    "bigquery": [
        ("select * except (a, b) from @t", "id: t.id"),
        ("select e.name from @t, unnest(a) as e", "name: t.a; rows: t.a"),
        ("select array(select x from unnest(a) x where x > b) as y from @t", "y: t.a t.b"),
        ("select e.v from @t, a.items as e", "v: t.a; rows: t.a"),
        ("select as value a from @t", "*: t.a"),
        ("select * from @u unpivot (v for n in (c))", "id: u.id; v: u.c; n:; rows: u.c"),
        ("select id in unnest(a) as x from @t", "x: t.a t.id"),
    ],
}


@pytest.mark.parametrize(
    ("dialect", "sql", "expected"), [(d, *case) for d, cases in CASES.items() for case in cases]
)
def test_edges(dialect, sql, expected):
    assert described(lineage({"m": sql}, dialect).nodes["model.p.m"]) == expected


@pytest.mark.parametrize(
    ("sql", "why"),
    [
        ("select a from @t where (", "does not parse"),
        ("select 1 from @t; select 2", "not one SELECT"),
        ("with x as (delete from @t returning a) select a from x", "CTEs is not a SELECT"),
        (
            "with recursive r as (select a from @t union all select a from r) "
            "cycle a set looped using path select a from r",
            "not understood (With.",
        ),
        (
            "with recursive x as (select a from y), y as (select a from @t) select a from x",
            "later one",
        ),
        (f"select {'(' * 3000}a{')' * 3000} from @t", "nested too deeply"),
        (f"select '{'x' * 2_000_000}' from @t", "characters long"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_analysed_depends_on_everything(sql, why):
    found = lineage({"m": sql}, "postgres")

    assert why in found.nodes["model.p.m"].unknown
    assert described(found.nodes["model.p.m"]) == "*: t.*; rows: t.*"
    assert found.readers("source.p.raw.t", "B") == ["model.p.m"]


def test_an_error_of_any_kind_costs_only_its_own_model(monkeypatch):
    parse = queries.parse_query

    def failing(sql, *arguments):
        assert "odd" not in sql
        return parse(sql, *arguments)

    monkeypatch.setattr(queries, "parse_query", failing)

    found = lineage({"m": "select a as odd from @t", "below": "select x from @m", "n": "from @u"})

    assert "could not be followed (AssertionError)" in found.nodes["model.p.m"].unknown
    assert described(found.nodes["model.p.below"]) == "x: m.x"
    assert described(found.nodes["model.p.n"]) == "id: u.id; c: u.c"


def test_a_long_union_and_a_long_condition_are_followed():
    union = " union all ".join(["select a from @t"] * 1200)
    condition = " or ".join(f"b = {number}" for number in range(1200))

    found = lineage({"m": f"{union} where {condition}"})

    assert described(found.nodes["model.p.m"]) == "a: t.a; rows: t.b"


def test_a_column_named_below_is_traced_through_stars_over_unknown_columns():
    found = lineage(
        {"one": "select * from @raw", "two": "select * from @one", "m": "select p from @two"}
    )

    assert described(found.nodes["model.p.one"]) == "p: raw.p; *: raw.*"


def test_a_reader_is_one_that_names_the_column_even_if_it_is_gone_or_unused():
    found = lineage(
        {
            "lost": "with x as (select * from @t) select gone from x",
            "unused": "with x as (select a, b from @t) select a from x",
        }
    )

    assert found.readers("source.p.raw.t", "gone") == ["model.p.lost"]
    assert found.readers("source.p.raw.t", "b") == ["model.p.unused"]
    assert found.readers("source.p.raw.t", "id") == []


def test_a_reader_of_a_lost_column_is_found_however_it_names_it():
    models = {
        "arrow": "select coalesce(gone->'o'->>'p', 'none') as x from @t",
        "call": "select gone.replace('a', 'b') as x from @t",
        "unit": "select date_trunc(gone, a) as x from @t",
        "window": "select a from @t window unused as (order by gone)",
        "other": "select [gone for gone in a] as gone from @t",
    }

    readers = lineage(models).readers("source.p.raw.t", "gone")

    assert readers == [f"model.p.{name}" for name in ("arrow", "call", "unit", "window")]


def test_columns_that_differ_only_in_case_stay_apart_in_the_models_below():
    models = {"m": 'select a as "x", b as x from @t', "n": 'select "x" as p, "X" as q from @m'}

    assert described(lineage(models, "snowflake").nodes["model.p.n"]) == 'p: m."x"; q: m.x'


def test_only_the_nodes_asked_for_and_their_ancestors_are_analysed_however_many():
    models = {f"m{n + 1}": f"select * from @m{n}" for n in range(1100)}
    models |= {"m0": "select a from @t", "aside": "select b from @t"}
    made = version({name: ref(sql) for name, sql in models.items()}, SOURCES)
    analyser = Analyser(CompiledProject(made.graph, made.sql, made.columns))

    assert list(analyser.of("model.p.m1050").columns) == ["a"]
    assert len(analyser.used) == 1051

    sql = {"model.p.m0": made.sql["model.p.m0"], "model.p.m2": made.sql["model.p.m2"]}
    analyser = Analyser(CompiledProject(made.graph, sql, {"model.p.m1": ("p", "q")}))

    assert list(analyser.of("model.p.m2").columns) == ["p", "q"]
    assert len(analyser.used) == 1


def test_models_that_read_each_other_are_analysed():
    found = lineage({"m": "select a from @n", "n": "select a from @m"})

    assert described(found.nodes["model.p.m"]) == "a: n.a"


def test_only_an_edited_model_and_those_whose_parents_columns_change_are_analysed_again():
    models = {
        "a": "select a from @t",
        "b": "select * from @a",
        "c": "select a from @b",
        "d": "from @u",
    }

    def analysed(edit, cache):
        made = version({name: ref(sql) for name, sql in (models | edit).items()}, SOURCES)
        analyser = Analyser(CompiledProject(made.graph, made.sql, made.columns), cache)
        lineage_of(analyser)
        return analyser.used

    cache = analysed({}, {})

    assert len(analysed({"a": "select a + 1 as a from @t"}, cache).keys() - cache.keys()) == 1
    assert len(analysed({"a": "select a, b from @t"}, cache).keys() - cache.keys()) == 3
