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
        ("select a.lower() as x, lower(b->'k'->>'n') as y from @t", "x: t.a; y: t.b; rows: t.a"),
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
        ("select count(*) filter (where b) as n from @t", "n: t.b"),
    ],
    "snowflake": [
        ("select A:Path::int as X from @t", "x: t.a"),
        ("select f.value as x from @t, lateral flatten(input => a) f", "x: t.a; rows: t.a"),
        ("select hash(*) as x from @u", "x: u.c u.id"),
        ("select dateadd(day, 1, a) as x from @t", "x: t.a"),
    ],
    "bigquery": [
        ("select * except (a, b) from @t", "id: t.id"),
        ("select e.name from @t, unnest(a) as e", "name: t.a; rows: t.a"),
        ("select array(select x from unnest(a) x where x > b) as y from @t", "y: t.a t.b"),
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


def test_only_an_edited_model_and_those_whose_parents_columns_change_are_analysed_again():
    models = {
        "a": "select a from @t",
        "b": "select * from @a",
        "c": "select a from @b",
        "d": "from @u",
    }

    def analysed(edit, cache):
        made = version({name: ref(sql) for name, sql in (models | edit).items()}, SOURCES)
        return Analyser(CompiledProject(made.graph, made.sql, made.columns), cache).used

    cache = analysed({}, {})

    assert len(analysed({"a": "select a + 1 as a from @t"}, cache).keys() - cache.keys()) == 1
    assert len(analysed({"a": "select a, b from @t"}, cache).keys() - cache.keys()) == 3
