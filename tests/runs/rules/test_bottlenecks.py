from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbt_obs_dagster.runs.rules.bottlenecks import critical_path
from dbt_obs_dagster.runs.rules.root_causes import blocked_by
from tests.support.artifacts import graph, node


def test_a_node_that_did_not_run_passes_the_waiting_on():
    shop = graph(node("model.a"), node("model.b", "model.a"), node("model.c", "model.b"))
    assert critical_path(shop, {"model.a": 1, "model.c": 1}) == ("model.a", "model.c")


def test_a_test_of_two_parents_holds_back_only_what_is_below_both():
    shop = graph(
        node("model.a"),
        node("model.b"),
        node("test.both", "model.a", "model.b"),
        node("model.of_a", "model.a"),
        node("model.of_both", "model.of_a", "model.b"),
    )
    times = {"model.a": 2, "model.b": 1, "test.both": 9, "model.of_a": 5, "model.of_both": 1}
    assert critical_path(shop, times) == ("model.a", "test.both", "model.of_both")


def test_no_manifest_gives_no_path_and_a_cycle_no_error():
    assert critical_path(graph(), {"model.a": 1}) == ()
    cycle = graph(node("model.a", "model.b"), node("model.b", "model.a"))
    assert critical_path(cycle, {"model.a": 1, "model.b": 1}) == ("model.a", "model.b")


@st.composite
def projects(draw):
    nodes = []
    for number in range(draw(st.integers(1, 9))):
        models = [n.node_id for n in nodes if not n.is_test]
        is_test = bool(models) and draw(st.booleans())
        parents = st.sets(st.sampled_from(models), min_size=is_test, max_size=3)
        name = f"{'test' if is_test else 'model'}.n{number}"
        nodes.append(node(name, *(sorted(draw(parents)) if models else ())))
    return graph(*nodes), {n.node_id: draw(st.integers(1, 50)) for n in nodes}


@given(projects())
def test_the_path_is_as_long_as_a_run_with_a_thread_for_every_node(project):
    shop, durations = project

    @cache
    def end(node_id):
        waits = [other for other in shop.nodes if node_id in blocked_by(shop, other)]
        return durations[node_id] + max(map(end, waits), default=0)

    path = critical_path(shop, durations)
    assert sum(map(durations.get, path)) == pytest.approx(max(map(end, shop.nodes)))
