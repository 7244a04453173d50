from datetime import UTC, datetime, timedelta
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbt_obs_dagster.domain.records import Ending, Envelope, NodeResult, Policy, Record, Statement
from dbt_obs_dagster.runs.rules.bottlenecks import critical_path, find_bottleneck, with_true_times
from dbt_obs_dagster.runs.rules.root_causes import blocked_by
from tests.support.artifacts import graph, node

HOOK = "operation.shop.shop-on-run-start-0"
CHAIN = graph(
    node("model.a"),
    node("test.of_a", "model.a"),
    node("model.b", "model.a"),
    node("test.of_b", "model.b"),
    node("model.side"),
)


def at(seconds):
    return seconds and datetime(2026, 3, 1, tzinfo=UTC) + timedelta(seconds=seconds)


def ran(node_id, start, end, seconds, status="success"):
    times = {"started_at": at(start), "finished_at": at(end), "duration_s": seconds}
    return NodeResult(node_id=node_id, status=status, **times)


def attempt(*results, command="build", statements=()):
    return Record(
        envelope=Envelope(attempt_id="a", started_at=at(1), policy=Policy(), command=command),
        ending=Ending(status="failed", finished_at=at(20)),
        results=list(results),
        statements=list(statements),
    )


@pytest.mark.parametrize(
    ("command", "path"), [("test", ("test.of_b",)), ("build", ("test.of_a", "test.of_b"))]
)
def test_tests_wait_for_each_other_only_in_a_build(command, path):
    record = attempt(ran("test.of_a", 2, 4, 2), ran("test.of_b", 4, 7, 3), command=command)
    assert find_bottleneck(CHAIN, record).path == path


def test_a_node_that_was_killed_counts_until_the_end():
    killed = ran("model.b", 4, None, None, "interrupted")
    record = attempt(ran("model.a", 2, 4, 2), ran("model.side", 2, 7, 5), killed)
    found = find_bottleneck(CHAIN, record)
    assert (found.path, found.path_s) == (("model.a", "model.b"), 18)
    assert (found.busy_s, found.span_s) == (23, 18)


def test_unit_tests_run_one_after_another_before_their_model():
    shop = graph(node("model.a"), node("unit_test.x", "model.a"), node("unit_test.y", "model.a"))
    times = {"unit_test.y": 1, "unit_test.x": 2, "model.a": 1}
    assert critical_path(shop, times) == tuple(times)


@pytest.mark.parametrize(
    ("logged", "has_statement"),
    [
        pytest.param(ran(HOOK, 5, 5, 3), False, id="its macro's time is in its duration"),
        pytest.param(ran(HOOK, 5, 5, 0), True, id="dbt 1.8 leaves that time out"),
        pytest.param(ran(HOOK, 2, None, None, "error"), True, id="it failed in dbt 1.8"),
    ],
)
def test_a_hook_starts_when_its_macro_did(logged, has_statement):
    sent = Statement(node_id=HOOK, status="success", started_at=at(2), duration_s=3, sql="")
    [hook] = with_true_times(attempt(logged, statements=[sent] * has_statement)).results
    assert (hook.started_at, hook.finished_at, hook.duration_s) == (at(2), at(5), 3)


def test_a_reused_node_has_no_start():
    [reused] = with_true_times(attempt(ran("model.a", 5, 5, None, "reused"))).results
    assert reused.started_at is None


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
