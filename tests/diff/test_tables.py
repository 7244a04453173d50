"""The comparison of two tables, in the warehouse, against the same worked out in Python."""

import random
from collections import Counter

import pytest

from dbt_obs_dagster.diff import tables
from dbt_obs_dagster.diff.rules.answer import ModelDiff
from dbt_obs_dagster.diff.warehouse import Warehouse
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.project.graph import Node
from dbt_obs_dagster.warehouses.scans import ScanBudget


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def compare(request, workspace_on):
    workspace = workspace_on(request.param)
    warehouse = Warehouse(workspace.settings, ScanBudget(0, 600))
    database = workspace.target["database"] if workspace.server else "tiny"
    warehouse.run("create schema s")

    def side(name, sql):
        warehouse.run(f"drop table if exists s.{name}; create table s.{name} as {sql}")
        node = Node(node_id=name, name=name, resource_type="model", schema="s", database=database)
        return warehouse.side(node)

    def run(before, after, **asked):
        sides = side("b", before), side("a" if after else "b", after or before)
        diff = ModelDiff(node_id="m", name="m", status="new")
        return tables.compared(
            warehouse.run, warehouse.adapter, diff, *sides, tables.Asked(**asked)
        )

    run.kind, run.sql = request.param, warehouse.run
    yield run
    warehouse.close()


def as_sql(rows):
    values = ", ".join(
        f"({', '.join('null' if v is None else repr(v) for v in row)})" for row in rows
    )
    return f"""select cast(k as int) as k, cast(j as text) as j, cast(v as int) as v
        from (values (null, null, null){values and ", "}{values}) as t (k, j, v) offset 1"""


@pytest.mark.parametrize("seed", range(40))
def test_the_counts_are_those_of_an_outer_join(compare, seed):
    draw = random.Random(seed)

    def rows():
        keys = draw.sample([(k, j) for k in range(4) for j in "ab"], draw.randint(0, 8))
        keys += draw.choice([[], [], [], keys[:1], [(9, "z")] * 2, [(None, "a")]])
        return [(*key, draw.choice([None, 1, 1, 2])) for key in keys]

    before, after = rows(), rows()
    diff = compare(as_sql(before), as_sql(after), keys=[("j", "k")], samples=99)
    old, new = ({row[:2]: row[2] for row in side} for side in (before, after))
    is_key = (len(old), len(new)) == (len(before), len(after)) and (None, "a") not in old | new
    if is_key:
        changed = sum(old[key] != new[key] for key in old.keys() & new.keys())
        right = len(new.keys() - old.keys()), len(old.keys() - new.keys()), changed
        shown = Counter(row.change for row in diff.samples)
        assert (shown["added"], shown["removed"], shown["after"]) == right
        assert [column.changed for column in diff.columns] == [0, 0, changed]
    else:
        was, now = Counter(before), Counter(after)
        right = (now - was).total(), (was - now).total(), 0
    assert (diff.rows_added, diff.rows_removed, diff.rows_changed) == right
    assert (diff.key, diff.status) == (
        ["k", "j"] * is_key,
        "differs" if any(right) else "identical",
    )


def float_(text):
    return f"cast('{text}' as float8)"


VALUES = [
    (float_(0.3), f"{float_(0.1)} + {float_(0.2)}", True),
    (float_(1), float_(0.9999999999999999), True),
    (float_(1), float_(1.0001), False),
    (float_(1e-15), float_(2e-15), False),
    (float_("nan"), float_("nan"), True),
    (float_("nan"), float_(1), False),
    (float_("infinity"), float_(1e300), False),
    (float_(0), float_("-0"), True),
    (float_(0), "cast(null as float8)", False),
    ("cast(9007199254740993 as bigint)", "cast(9007199254740992 as bigint)", False),
    ("cast('a' as text)", "cast('A' as text)", False),
    ("cast('' as text)", "cast(null as text)", False),
    ("""cast('{"a": 1}' as json)""", """cast('{"a":1}' as json)""", True),
    ("""cast('{"a": 1}' as json)""", """cast('{"a": 2}' as json)""", False),
    ("array[1, 2]", "array[2, 1]", False),
    ("interval '1 month'", "interval '30 days'", False),
    ("date 'infinity'", "date 'infinity'", True),
    ("timestamptz '2024-01-01 01:00+01'", "timestamptz '2024-01-01 00:00+00'", True),
]


@pytest.mark.parametrize("keys", [[("k",)], []], ids=["by key", "by whole rows"])
@pytest.mark.parametrize(("before", "after", "is_same"), VALUES)
def test_which_values_are_the_same(compare, keys, before, after, is_same):
    diff = compare(*(f"select 1 as k, {v} as v" for v in (before, after)), keys=keys, samples=1)
    assert diff.status == ("identical" if is_same else "differs")
    assert len(diff.samples) == (0 if is_same else 2)


@pytest.mark.parametrize("keys", [[("k",)], []], ids=["by key", "by whole rows"])
@pytest.mark.parametrize(
    ("before", "after", "is_exact"),
    [
        (float_(0.3), float_(0.3), True),
        (float_("nan"), float_("nan"), True),
        (float_(1), float_(0.99999999999), False),
        (float_(0), float_("-0"), False),
        ("""cast('{"a": 1}' as json)""", """cast('{"a":1}' as json)""", False),
        ("cast('12' as text)", "cast('12' as text)", True),
        ("cast('12' as text)", "cast('21' as text)", False),
    ],
)
def test_what_is_only_nearly_the_same_is_known(compare, keys, before, after, is_exact):
    sides = (f"select 1 as k, {v} as v" for v in (before, after))
    diff = compare(*sides, keys=keys, unordered={"v"} if "text" in before else set())
    assert (diff.status, diff.inexact) == ("identical", [] if is_exact else ["v"])


@pytest.mark.parametrize("keys", [[("k",)], [("v",)], []], ids=str)
def test_a_collation_hides_no_change(compare, keys):
    name = "s.nocase" if compare.kind == "postgres" else "nocase"
    if compare.kind == "postgres":
        compare.sql(
            "create collation if not exists s.nocase "
            "(provider = icu, locale = '@colStrength=secondary', deterministic = false)"
        )
    sides = (f"select 1 as k, cast('{v}' as text) collate {name} as v" for v in "aA")
    diff = compare(*sides, keys=keys, samples=1)
    assert (diff.status, {row.values["v"] for row in diff.samples}) == ("differs", {"a", "A"})


def test_a_sum_that_should_be_zero_is_so(compare):
    rest = f"union all select 2, {float_(500)}"
    sides = (f"select 1 as k, {float_(v)} as v {rest}" for v in (0, 1e-13))
    assert compare(*sides, keys=[("k",)]).status == "identical"


def test_names_are_only_names_and_their_case_and_order_count(compare):
    odd = '"a ""b""; --?%s"'
    diff = compare(f'select 1 as {odd}, 2 as "Id"', f"select 2 as id, 1 as {odd}", keys=[("id",)])
    assert (diff.status, diff.is_reordered, diff.rows_touched) == ("differs", True, 0)
    assert [column.was_named for column in diff.columns] == ["Id", None]


@pytest.mark.parametrize("compare", ["postgres"], indirect=True)
def test_more_columns_than_postgres_selects_at_once(compare):
    sides = (", ".join(f"{n + (n == 600) * more} as c{n}" for n in range(700)) for more in (0, 1))
    diff = compare(*(f"select {columns}" for columns in sides), keys=[("c0",)])
    assert [(c.name, c.after.sum) for c in diff.columns if c.changed] == [("c600", 601)]


def test_tables_with_no_column_in_common(compare):
    diff = compare("select 1 as a", "select 1 as b union all select 2", samples=3)
    assert (diff.status, diff.rows_added, diff.rows_removed) == ("differs", 1, 0)


def test_one_table_is_not_compared_with_itself(compare):
    with pytest.raises(ObsError, match="both sides are the one table"):
        compare("select 1 as a", None)
