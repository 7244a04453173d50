"""Which models are published together, what their results are, and what is kept."""

import random
from datetime import UTC, datetime, timedelta
from graphlib import TopologicalSorter

import pytest

from dbt_obs_dagster.audit.models import places_of
from dbt_obs_dagster.audit.rules.names import after_all, kept_among, kept_name, outdated, stage_of
from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.records import NodeResult
from dbt_obs_dagster.runs.rules.audit_groups import AuditRequest, Group, groups_of, left_out
from dbt_obs_dagster.runs.rules.publications import Staging, settled
from dbt_obs_dagster.runs.rules.root_causes import blockers
from dbt_obs_dagster.warehouses.adapters import adapter_for

NOW = datetime(2026, 1, 20, tzinfo=UTC)


def node(name, *parents, kind="table", on=None):
    resource_type = "test" if kind == "test" else "model"
    given = {"parents": parents, "materialized": kind, "attached_to": on}
    return Node(node_id=name, name=name, resource_type=resource_type, **given)


def check(name, on, *others):
    return node(name, on, *others, kind="test", on=on)


def grouped(nodes, selected, without=()):
    graph = Graph.of(nodes)
    groups = groups_of(graph, set(selected), graph.nodes.keys() - set(without))
    return [("".join(sorted(group.members)), "".join(group.tests)) for group in groups]


A, B_ON_A, X_ON_A = node("a"), node("b", "a"), node("x", "a")
GROUPS = {
    "a model below waits for the one above": (
        [A, B_ON_A, check("1", "a"), check("2", "b")],
        [("a", "1"), ("b", "2")],
    ),
    "a test compares them": ([A, B_ON_A, check("1", "b", "a")], [("ab", "1")]),
    "they are unrelated but for a test": ([A, node("b"), check("1", "b", "a")], [("ab", "1")]),
    "a model lies between": (
        [A, X_ON_A, node("b", "x"), check("1", "b", "a"), check("2", "x"), node("z", "x")],
        [("abx", "12")],
    ),
    "an ephemeral model between has another reader": (
        [A, node("e", "a", kind="ephemeral"), node("b", "e"), node("z", "e"), check("1", "b", "a")],
        [("abz", "1")],
    ),
    "a view on the other": ([A, node("b", "a", kind="view"), check("1", "b")], [("ab", "1")]),
    "a test belongs to a model below that is not audited": (
        [A, node("b"), X_ON_A, check("1", "a", "x")],
        [("a", ""), ("b", "")],
    ),
    "each has a test that reads what is below the other": (
        [A, node("b"), X_ON_A, node("y", "b"), check("1", "a", "y"), check("2", "b", "x")],
        [("abxy", "12")],
    ),
}


@pytest.mark.parametrize("case", GROUPS)
def test_groups(case):
    nodes, expected = GROUPS[case]
    assert grouped(nodes, "ab") == expected


def test_a_model_of_another_run_is_compared_as_production_has_it():
    assert grouped([A, B_ON_A, check("1", "b", "a")], "ab", without="a") == [("b", "1")]


def test_a_run_gets_the_tests_and_the_views_that_its_audits_need():
    nodes = [A, node("v", "a", kind="view"), node("b", "v"), node("z", "b"), node("u")]
    tests = [check("1", "b", "a"), check("2", "v"), check("3", "z", "b"), check("4", "u")]
    request = AuditRequest(frozenset("ab"), lambda _: set("1234"))

    assert request.completed(Graph.of(nodes + tests), set("abu")) == set("abuv12")


@pytest.mark.parametrize("seed", range(60))
def test_no_nodes_wait_for_each_other_and_every_test_of_a_member_comes_first(seed):
    draw, nodes = random.Random(seed), []
    for n in range(14):
        parents = draw.sample([own.node_id for own in nodes], min(n, draw.randint(0, 2)))
        nodes.append(
            node(f"m{n}", *parents, kind=draw.choice(["table"] * 4 + ["view", "ephemeral"]))
        )
    names = [own.node_id for own in nodes]
    tests = [check(f"t{n}", *draw.sample(names, draw.randint(1, 2))) for n in range(7)]
    graph = Graph.of(nodes + tests)
    selected = set(draw.sample(sorted(graph.built), 4))

    groups = groups_of(graph, selected, graph.nodes.keys())

    members = [i for group in groups for i in group.members]
    assert selected <= set(members)
    assert len(members) == len(set(members))
    waits = {i: set(own.parents) for i, own in graph.nodes.items()}
    for group in groups:
        waits[group] = {*group.members, *group.tests}
        below = {child for i in group.members for child in graph.children(i) if not child.is_test}
        for child in {own.node_id for own in below} - {*group.members, *group.between}:
            waits[child].add(group)
        own = {test.node_id for test in tests if {*graph.tested(test)} & {*group.members}}
        assert own <= set(group.tests)
    TopologicalSorter(waits).prepare()


def test_a_refusal_leaves_out_its_group_and_any_whose_test_could_not_run():
    nodes = [A, X_ON_A, node("b"), node("c"), node("d"), node("e")]
    graph = Graph.of([*nodes, check("1", "b", "x"), check("2", "c", "a")])
    groups = groups_of(graph, set("abcd"), graph.nodes.keys())

    results = left_out(graph, groups, {"a": "it is odd"}, graph.nodes.keys(), NOW)

    assert {r.node_id: r.status for r in results} == dict.fromkeys("bcx12", "skipped") | {
        "a": "error"
    }


def outcomes(given, is_atomic=True):
    """The members a and b have the test t, and are published by p and q."""
    staging = Staging([Group(("a", "b"), ("t",))], {"a": "p", "b": "q"}, is_atomic, "hook", {})
    words = {"ok": "success", "skip": "skipped", "fast": "skipped", "cut": "interrupted"}
    results = [
        NodeResult(node_id=i, status=words.get(word, word), message="fail_fast" * (word == "fast"))
        for i, word in zip("abtpq", given.split(), strict=False)
    ]
    return [" ".join((r.status, *r.kept_by)) for r in settled(results, staging) if r.node_id != "t"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("ok ok pass ok ok", ["success", "success"]),
        ("ok ok warn ok ok", ["success", "success"]),
        ("ok ok fail skip skip", ["rejected t", "rejected t"]),
        ("ok ok error fast fast", ["rejected t", "rejected t"]),
        ("ok error skip skip skip", ["rejected b", "error"]),
        ("ok skip skip skip skip", ["rejected b t", "skipped"]),
        ("ok ok pass fast fast", ["skipped", "skipped"]),
        ("ok ok pass error skip", ["error", "rejected a"]),
        ("ok ok pass ok error", ["success", "error"]),
        ("ok ok pass cut", ["interrupted", "interrupted"]),
        ("ok ok pass", ["interrupted", "interrupted"]),
    ],
)
def test_a_member_succeeds_only_if_it_was_published(given, expected):
    assert outcomes(given) == expected


def test_where_tables_are_published_one_by_one_the_later_are_not_said_to_be():
    assert outcomes("ok ok pass ok skip", is_atomic=False)[1] == "skipped"


def test_what_is_below_a_rejected_model_is_blocked_by_the_test_of_its_group():
    graph = Graph.of([A, node("b"), X_ON_A, check("1", "b", "a")])
    results = [
        NodeResult(node_id="a", status="rejected", kept_by=("1",)),
        NodeResult(node_id="1", status="fail"),
        NodeResult(node_id="x", status="skipped"),
    ]

    assert blockers(graph, results) == {"a": "1", "x": "1"}


@pytest.mark.parametrize("name", ["orders", "Orders", "9 lives", "日本" * 40, "x" * 200])
def test_kept_names_are_plain_short_and_found_again(name):
    kept = kept_name(name, "rejected", NOW, str.upper)

    assert all(own.isidentifier() and own.isascii() for own in (kept, stage_of(name, str)))
    assert max(len(kept), len(stage_of(name, str))) <= 63
    assert [own.at for own in kept_among([kept, name], name)] == [NOW]
    assert kept_among([kept], f"{name} ") == []


def test_only_the_last_versions_and_the_last_rejection_are_kept():
    def name(table, kind, days):
        return kept_name(table, kind, NOW - timedelta(days=days), str)

    stays = [name("a", "until", 1), name("a", "until", 30), name("a", "rejected", 2), "a"]
    stays += [name("b", "until", days) for days in (1, 2, 3)]
    goes = [name("a", "until", 31), name("a", "rejected", 3), name("b", "rejected", 8)]
    view = name("a", "until", 0)

    found = outdated(dict.fromkeys(stays + goes, False) | {view: True}, ["a"], 2, NOW)

    assert found == [view, *sorted(goes)]
    assert after_all(stays, "a", NOW - timedelta(days=5)) > NOW - timedelta(days=1)


@pytest.mark.parametrize(
    ("adapter", "written", "exact"),
    [
        ("postgres", '"db"."Sa.les"."O""rders"', ("Sa.les", 'O"rders', "db")),
        ("postgres", "db.Sales.Orders", ("sales", "orders", "db")),
        ("snowflake", 'db.sales."Orders"', ("SALES", "Orders", "DB")),
        ("bigquery", "`my-co.com:p`.`Sales`.`Orders`", ("Sales", "Orders", "my-co.com:p")),
    ],
)
def test_a_table_has_the_exact_name_that_dbts_sql_gives_it(adapter, written, exact):
    assert places_of(A, written, adapter_for(adapter))[0] == exact
