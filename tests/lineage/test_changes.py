"""How an edit is classed, what it reaches, and what it breaks."""

import pytest

from dbt_obs_dagster.cli.impact_answer.details import effect_of
from dbt_obs_dagster.lineage.rules.impact.comparison import Comparison
from dbt_obs_dagster.lineage.rules.impact.findings import affected_in, changes_in
from dbt_obs_dagster.lineage.rules.impact.hazards import hazards_in
from dbt_obs_dagster.lineage.rules.impact.rebuild import Figures, PastBuilds, rebuild_of, to_build
from tests.lineage.versions import ref, version

SOURCES = {"t": ("id", "a", "b"), "u": ("id", "c"), "raw": ()}
PLAIN = "select id, a, b from @t"
ADDED = "select id, a, b, 1 as c from @t"
CHANGED = "select id, a + 1 as a, b from @t"
REMOVED = "select id, b from @t"


def made(models, **options):
    return version({name: ref(sql) for name, sql in models.items()}, SOURCES, **options)


def compared(models, edits, **options):
    return Comparison(made(models, **options), made(models | edits, **options))


def effects(comparison):
    found = affected_in(comparison, lambda _: None)
    return {one.name: effect_of(one) for one in found}


def hazards(comparison, protected=()):
    return [(h.name, h.severity, h.kind) for h in hazards_in(comparison, protected)]


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        (PLAIN, "-- note\nSELECT id,\n  A, b /* why */ FROM @t AS x", "cosmetic"),
        (PLAIN, "with x as (select * from @t) select x.* from x", "cosmetic"),
        (PLAIN, f"with unused as (select 1) {PLAIN}", "cosmetic"),
        ("select a from @t group by a", "select a from @t group by 1", "cosmetic"),
        (
            "select a from @t join @u on a = c",
            "select a from @t inner join @u on a = c",
            "cosmetic",
        ),
        (PLAIN, ADDED, "column_added"),
        ("select a from @t group by a", "select a, sum(b) as s from @t group by a", "column_added"),
        (
            "select a from @t group by all",
            "select a, sum(b) as s from @t group by all",
            "column_added",
        ),
        (PLAIN, CHANGED, "column_changed"),
        (PLAIN, "select id, b, a from @t", "column_changed"),
        ("select 'a' as x from @t", "select 'A' as x from @t", "column_changed"),
        ("select a::int as x from @t", "select a::bigint as x from @t", "column_changed"),
        ("select x.a from @t x, @t y", "select y.a from @t x, @t y", "column_changed"),
        (
            "select s from (select sum(a) over () as s, b from @t) where b > 0",
            "select sum(a) over () as s from @t where b > 0",
            "column_changed",
        ),
        (
            "select coalesce(c, 0) as c from @t left join (select c from @u) on a = 1",
            "select c from @t left join (select coalesce(c, 0) as c from @u) on a = 1",
            "column_changed",
        ),
        ("select * from @raw", "select * replace (1 as p) from @raw", "column_changed"),
        (PLAIN, REMOVED, "column_removed"),
        ("select * from @raw", "select * exclude (p) from @raw", "column_removed"),
        (PLAIN, f"{PLAIN} where a > 0", "rows_changed"),
        (f"{PLAIN} limit 1", f"{PLAIN} limit 2", "rows_changed"),
        (f"{PLAIN} order by a limit 1", f"{PLAIN} order by a desc limit 1", "rows_changed"),
        (
            "select a from @t join @u on a = c",
            "select a from @t left join @u on a = c",
            "rows_changed",
        ),
        ("select distinct a from @t", "select distinct a, b from @t", "rows_changed"),
        ("select a from @t group by all", "select a, b from @t group by all", "rows_changed"),
        (
            "select a from @t union select 1",
            "select a, b from @t union select 1, 2",
            "rows_changed",
        ),
        ("select a from @t union all select 1", "select a from @t union select 1", "rows_changed"),
        ("select 1 as x from @t", "select 1 as x, count(*) as n from @t", "rows_changed"),
        (PLAIN, "select id, a, b, unnest([1, 2]) as c from @t", "rows_changed"),
        (
            "select a from @t group by a, b",
            "select a from @t group by rollup (a, b)",
            "rows_changed",
        ),
        (PLAIN, "select id, a, b from @t using sample 5", "rows_changed"),
        ("select * from read_csv('a.csv')", "select * from read_csv('b.csv')", "rows_changed"),
        ("select x from other.one", "select x from other.two", "rows_changed"),
        (PLAIN, "select ( from @t", "rows_changed"),
    ],
)
def test_the_class_of_an_edit(before, after, kind):
    [change] = changes_in(compared({"m": before}, {"m": after}))

    assert change.kind == kind


@pytest.mark.parametrize(
    ("edited", "reader", "effect"),
    [
        (CHANGED, "select id, b from @m", None),
        (CHANGED, "with x as (select * from @m) select b from x", None),
        (CHANGED, "select count(*) as n from @m", None),
        (CHANGED, "select a * 2 as x, b from @m", "changes x"),
        (CHANGED, "select b from @m where a > 0", "changes rows"),
        (CHANGED, "select rank() over (order by a) as x, b from @m", "changes x"),
        (CHANGED, "select a as x from s.m", "changes x"),
        (CHANGED, "select b from @m where (", "changes rows"),
        (CHANGED, "-- depends_on: @m\nselect 1 as x", "changes rows"),
        (ADDED, "select id from @m", None),
        (ADDED, "select * from @m", "adds c"),
        (ADDED, "select id from (select distinct * from @m)", "changes rows"),
        (ADDED, "select a from @m natural join @u", "changes rows"),
        (ADDED, "select c from @m, @raw", "changes c"),
        (REMOVED, "select b from @m", None),
        (REMOVED, "select * from @m", "removes a"),
        ("select id, b, a from @t", "select a from @m", None),
        ("select id, b, a from @t", "select * from @t union all select * from @m", "changes a, b"),
        (f"{PLAIN} where a > 0", "select 1 as x from @m", "changes rows"),
        (f"{PLAIN} where a > 0", "select id, (select count(*) from @m) as n from @u", "changes n"),
    ],
)
def test_what_an_edit_does_to_a_reader(edited, reader, effect):
    assert effects(compared({"r": reader, "m": PLAIN}, {"m": edited})).get("r") == effect


@pytest.mark.parametrize(
    ("edited", "reader", "message"),
    [
        (REMOVED, "select a from @m", "still reads m.a"),
        (REMOVED, "with unused as (select a from @m) select 1 as x", "still reads m.a"),
        (REMOVED, "select * exclude (a) from @m", "still reads m.a"),
        (REMOVED, "select a from @star", "still reads star.a"),
        (ADDED, "select c from @m join @u using (id)", "c is now in more than one"),
        (ADDED, "select * from @m union all select * from @t", "number of columns"),
    ],
)
def test_a_reader_that_will_fail_is_breaking_and_stops_all_below_it(edited, reader, message):
    models = {"m": PLAIN, "star": "select * from @m", "r": reader}
    models |= {
        "below": "select (select 1 from @r limit 1) as x, 2 as y",
        "last": "select y from @below",
    }
    comparison = compared(models, {"m": edited})

    [hazard] = hazards_in(comparison, ())
    assert (hazard.name, hazard.severity) == ("r", "breaking")
    assert message in hazard.message
    assert comparison.effects["model.p.last"].rows == "dbt skips it, since r will fail"


@pytest.mark.parametrize(
    ("edited", "severities"),
    [
        ("select amuont from @m", ["breaking"]),
        ("select x.amuont from @m as x", ["breaking"]),
        ("with x as (select a from @m) select b from x", ["breaking"]),
        ("select rowid from @m", ["warning"]),
        ("select total from (select sum(a) from @m)", ["warning"]),
        # A source may have gained the column since it was last read.
        ("select amuont from @t", []),
    ],
)
def test_a_mistyped_column_is_breaking_unless_the_warehouse_may_know_it(edited, severities):
    comparison = compared({"m": PLAIN, "r": "select a from @m"}, {"r": edited})
    assert [severity for _, severity, _ in hazards(comparison)] == severities


def test_changes_pass_through_columns_whose_names_are_unknown():
    models = {"m": "select *, 1 as x from @raw", "star": "select * from @m"}
    models |= {"reads": "select x from @star", "spared": "select p from @star"}

    found = effects(compared(models, {"m": "select *, 2 as x from @raw"}))

    assert found == dict.fromkeys(("m", "star", "reads"), "changes x")


@pytest.mark.parametrize(
    ("edited", "config", "expected", "effect"),
    [
        (CHANGED, {}, "warning", "changes a"),
        (CHANGED, {"unique_key": "a"}, "warning", "changes rows"),
        (ADDED, {}, "warning", "adds c"),
        (ADDED, {"on_schema_change": "fail"}, "breaking", "adds c"),
        (REMOVED, {}, "breaking", "removes a"),
        (REMOVED, {"on_schema_change": "sync_all_columns"}, "warning", "removes a"),
    ],
)
def test_an_incremental_model_needs_a_full_refresh(edited, config, expected, effect):
    configs = {"r": {"materialized": "incremental"} | config}
    comparison = compared({"m": PLAIN, "r": "select * from @m"}, {"m": edited}, configs=configs)

    assert hazards(comparison)[0] == ("r", expected, "full_refresh")
    assert ("r", "breaking", "protected") in hazards(comparison, {"model.p.r"})
    assert effects(comparison)["r"] == effect


def test_a_column_that_an_incremental_model_reads_back_changes_its_rows():
    code = "select id, a from @m where id > (select max(a) from s.r)"
    configs = {"r": {"materialized": "incremental"}}

    found = effects(compared({"m": PLAIN, "r": code}, {"m": CHANGED}, configs=configs))

    assert found["r"] == "changes rows"


@pytest.mark.parametrize(
    ("edited", "is_broken"), [(ADDED, True), (REMOVED, True), (CHANGED, False)]
)
def test_a_contract_breaks_when_a_star_brings_other_columns(edited, is_broken):
    options = {
        "configs": {"r": {"contract": {"enforced": True}}},
        "entries": {"r": {"columns": {name: {"data_type": "int"} for name in ("id", "a", "b")}}},
    }
    comparison = compared({"m": PLAIN, "r": "select * from @m"}, {"m": edited}, **options)

    assert hazards(comparison) == [("r", "breaking", "contract")] * is_broken


@pytest.mark.parametrize(
    ("config", "kind", "affected"),
    [
        ({"tags": ["finance"]}, "cosmetic", []),
        ({"unique_key": "id"}, "cosmetic", []),
        ({"grants": {"select": ["bi"]}}, "config_changed", ["m"]),
        ({"alias": "other"}, "config_changed", ["m", "view"]),
        ({"materialized": "incremental"}, "rows_changed", ["m", "table", "view"]),
        ({"never_heard_of": 1}, "rows_changed", ["m", "table", "view"]),
    ],
)
def test_an_edited_config(config, kind, affected):
    models = {"m": PLAIN, "view": "select a from @m", "table": "select a from @m"}
    view = {"view": {"materialized": "view"}}
    comparison = Comparison(
        made(models, configs=view | {"m": {"tags": []}}), made(models, configs=view | {"m": config})
    )

    assert [change.kind for change in changes_in(comparison)] == [kind]
    assert sorted(effects(comparison)) == affected


@pytest.mark.parametrize(
    ("jinja", "config"),
    [("{{ run_query('') }}", {}), ("", {"post-hook": [{"sql": "update {{ this }} set b = 0"}]})],
)
def test_a_model_whose_sql_does_not_tell_all_is_named(jinja, config):
    models = {"m": PLAIN, "r": f"select b from @m {jinja}"}

    comparison = compared(models, {"m": ADDED}, configs={"r": config})

    assert effects(comparison)["r"] == "changes rows"


@pytest.mark.parametrize(
    ("condition", "is_named"),
    [
        ("is_incremental()", True),
        ("target.name == 'prod'", True),
        ("target.schema.startswith('p')", True),
        ("'p' in target.database", True),
        ("run_started_at.day > 1", True),
        # These are the same in each run that production makes.
        ("target.type == 'postgres'", False),
        ("false %}{{ target.schema }}{% elif false", False),
    ],
)
def test_an_edit_in_a_branch_that_another_run_may_take_is_named(condition, is_named):
    code = f"select a from @t {{% if {condition} %}} where a > N {{% endif %}}"
    configs = {"m": {"materialized": "incremental"}}
    sides = (made({"m": code.replace("N", n)}, configs=configs) for n in "12")

    assert effects(Comparison(*sides)) == ({"m": "changes rows"} if is_named else {})


def test_the_rebuild_adds_up_what_is_known_and_names_what_is_not():
    models = {
        "m": PLAIN,
        "r": "from @m",
        "s": "from @m",
        "new": "from @s",
        "view": "select b from @m",
    }
    graph = made(models, configs={"view": {"materialized": "view"}}).graph
    affected = [f"model.p.{name}" for name in ("m", "r", "s", "new")]
    usual = dict(zip(affected, (Figures(10, 1), Figures(5, 0.5), Figures(1, None)), strict=False))
    history = PastBuilds(usual, {"model.p.r": Figures(60, 6)}, "USD")

    nodes = to_build(graph, affected, {})
    rebuild = rebuild_of(graph, nodes, [graph.nodes["model.p.r"]], history, {}, graph)

    assert (rebuild.seconds, rebuild.longest_chain_s, rebuild.cost) == (71, 70, 7)
    assert (rebuild.without_time, rebuild.without_cost) == (affected[3:], affected[2:])
    assert rebuild.commands == [
        "dbt-obs launch --command build --full-refresh --select 'm r s new'"
    ]
    # Postgres drops the views on a table that is replaced.
    on_postgres = to_build(graph, affected, dict.fromkeys(graph.nodes, "postgres"))
    assert "view" in [node.name for node in on_postgres]
