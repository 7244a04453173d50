"""What is staged, built and compared, on random graphs with a dbt that is only pretended."""

import random

import pytest

from dbt_obs_dagster.diff.rules.scope import AFTER, SIDES, Scope
from dbt_obs_dagster.diff.rules.waves import Waves
from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.records import NodeResult


def some(draw, items, share):
    return {item for item in sorted(items) if draw.random() < share}


def random_graph(draw):
    nodes = []
    for n in range(draw.randint(1, 12)):
        parents = tuple(sorted(some(draw, [node.node_id for node in nodes], 0.25)))
        kind = draw.choice(["table", "table", "view", "incremental"])
        nodes.append(
            Node(
                node_id=f"m{n}",
                name=f"m{n}",
                resource_type="model",
                materialized=kind,
                parents=parents,
            )
        )
    tables = [node.node_id for node in nodes]
    for n in range(4):
        parents = tuple(draw.sample(tables, min(len(tables), draw.randint(1, 2))))
        nodes.append(Node(node_id=f"t{n}", name=f"t{n}", resource_type="test", parents=parents))
    return Graph.of(nodes)


def build(graph, planned, staged, built, failing):
    """As in dbt, a failed model or test has what is below it skipped."""
    blocked = set()
    for node in sorted(
        graph.in_order,
        key=lambda n: max(
            len(graph.ancestors(i)) for i in (n.parents if n.is_test else [n.node_id])
        ),
    ):
        if node.node_id not in planned:
            continue
        if node.node_id in blocked or blocked.intersection(node.parents):
            yield NodeResult(node_id=node.node_id, status="skipped")
            continue
        assert staged.intersection(node.parents) <= built | planned, "A parent is not in the stage."
        if node.node_id in failing:
            blocked |= graph.descendants(*(node.parents if node.is_test else [node.node_id]))
        elif not node.is_test:
            assert node.node_id not in built, "It is built twice."
            built.add(node.node_id)
        yield NodeResult(
            node_id=node.node_id, status="error" if node.node_id in failing else "success"
        )


@pytest.mark.parametrize("seed", range(300))
def test_every_affected_table_gets_one_answer_and_only_identical_parents_spare(seed):
    draw = random.Random(seed)
    graph = random_graph(draw)
    edited = some(draw, graph.built, 0.25)
    affected = set(edited)
    for node in graph.in_order:
        if not node.is_test and affected.intersection(node.parents) and draw.random() < 0.8:
            affected.add(node.node_id)
    refused = dict.fromkeys(some(draw, graph.built, 0.08), "it is refused")
    selected = draw.choice([None, None, some(draw, graph.built, 0.5)])
    differing, failing = some(draw, affected, 0.6), some(draw, graph.nodes, 0.08)
    scope = Scope((graph, graph), affected, edited, refused=refused, selected=selected)
    waves, built, compared = Waves(scope, lambda _: draw.choice([None, 1, 60])), (set(), set()), []
    for _ in range(40):
        while node_id := waves.to_compare():
            assert all(node_id in side for side in built)
            compared.append(node_id)
            waves.differs[node_id] = node_id in differing
        if not any(planned := waves.to_build()):
            break
        for side in SIDES:
            results = build(
                graph, planned[side], scope.staged(side), built[side], failing if side else ()
            )
            waves.note(side, planned[side], list(results), "")
    else:
        pytest.fail("It does not end.")

    answers = [*compared, *waves.spared, *waves.not_compared]
    assert len(answers) == len(set(answers))
    assert set(compared) <= scope.compared <= set(answers)
    assert refused.keys().isdisjoint(built[AFTER])
    assert built[AFTER] <= affected | graph.descendants(*affected)
    for node_id in waves.spared:
        parents = affected.intersection(graph.node(node_id).parents)
        assert node_id not in edited
        assert all(waves.differs[parent] is False for parent in parents)
    if not (refused or failing):
        assert waves.not_compared == {}
        tests = {
            test.node_id
            for i in compared
            if i in differing
            for test in graph.children(i)
            if test.is_test
        }
        assert selected is not None or tests <= waves.results[AFTER].keys()


def chain(*names):
    links = zip(names, [(), *((name,) for name in names)], strict=False)
    return Graph.of(Node(node_id=n, name=n, resource_type="model", parents=p) for n, p in links)


@pytest.mark.parametrize(("seconds", "second_wave"), [(1, {"b", "c"}), (60, {"b"})])
def test_the_edited_go_first_and_a_slow_model_waits_for_its_parent(seconds, second_wave):
    graph = chain("a", "b", "c")
    waves = Waves(Scope((graph, graph), set("abc"), {"a"}), lambda _: seconds)
    assert waves.to_build() == ({"a"}, {"a"})
    for side in SIDES:
        waves.note(side, {"a"}, [NodeResult(node_id="a", status="success")], "")
    waves.differs["a"] = True
    assert waves.to_build() == (second_wave, second_wave)


def test_a_parent_that_production_lacks_is_built_too():
    graph = chain("a", "b", "c")
    assert Scope((graph, graph), {"c"}, {"c"}, lacking={"b"}).staged(AFTER) == {"b", "c"}
