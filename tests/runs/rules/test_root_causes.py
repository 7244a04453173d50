from dbt_obs_dagster.domain.records import NodeResult
from dbt_obs_dagster.runs.rules.root_causes import blockers
from tests.support.artifacts import graph, node

PROJECT = graph(
    node("model.a"),
    node("model.other"),
    node("model.inline", "model.a", materialized="ephemeral"),
    node("model.b", "model.inline"),
    node("model.c", "model.b", "model.other"),
    node("test.on_a", "model.a"),
    node("test.on_b", "model.b"),
    node("test.both", "model.a", "model.other"),
    node("unit_test.of_b", "model.b"),
)


def blocked(failed, *skipped, message=None, status="error"):
    results = [NodeResult(node_id=failed, status=status)]
    results += [NodeResult(node_id=i, status="skipped", message=message) for i in skipped]
    return blockers(PROJECT, results)


def test_the_root_is_named_however_far_up_it_is():
    skipped = ["model.b", "model.c", "test.on_b"]
    assert blocked("model.a", *skipped) == dict.fromkeys(skipped, "model.a")


def test_a_failed_test_blocks_what_is_below_its_model():
    skipped = ["model.b", "test.on_b"]
    assert blocked("test.on_a", *skipped, status="fail") == dict.fromkeys(skipped, "test.on_a")


def test_a_test_with_two_parents_blocks_only_what_is_below_both():
    assert blocked("test.both", "model.b", "model.c") == {"model.c": "test.both"}


def test_a_unit_test_blocks_its_own_model():
    skipped = ["model.b", "model.c"]
    assert blocked("unit_test.of_b", *skipped) == dict.fromkeys(skipped, "unit_test.of_b")


def test_fail_fast_and_a_failed_start_hook_block_unrelated_nodes():
    reason = "Skipping due to fail_fast"
    assert blocked("model.a", "model.other", message=reason) == {"model.other": "model.a"}
    hook = "operation.shop.shop-on-run-start-0"
    assert blocked(hook, "model.other") == {"model.other": hook}


def test_a_skip_with_no_failure_above_it_is_blocked_by_nothing():
    assert blocked("model.other", "model.inline") == {}
    assert blocked("model.a", "model.inline", status="success") == {}
