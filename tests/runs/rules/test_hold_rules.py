"""Which nodes a source's trouble holds."""

from datetime import UTC, datetime

import pytest

from dbt_obs_dagster.domain.project.graph import Graph, Node
from dbt_obs_dagster.domain.records import FreshnessResult, SourceVerdict
from dbt_obs_dagster.runs.rules.holds import covered_by, held_results, left_between, verdict_on

NOW = datetime(2026, 1, 1, tzinfo=UTC)


def node(name, *parents, kind="table"):
    resource_type = kind if kind in ("source", "test") else "model"
    return Node(
        node_id=name, name=name, resource_type=resource_type, parents=parents, materialized=kind
    )


GRAPH = Graph.of(
    [
        node("raw", kind="source"),
        node("other_raw", kind="source"),
        node("staged", "raw"),
        node("mart", "staged"),
        node("mart_test", "mart", kind="test"),
        node("dimension", "other_raw"),
        node("view", "mart", "dimension", kind="view"),
        node("below_view", "view"),
        node("cached", "staged", kind="materialized_view"),
    ]
)
EVERYTHING = GRAPH.assets | {"mart_test"}


@pytest.mark.parametrize(
    ("selected", "planned", "drops_views", "held"),
    [
        ("mart", EVERYTHING, False, ["mart", "mart_test", "view", "below_view"]),
        ("mart", EVERYTHING, True, ["mart", "mart_test", "below_view"]),
        ("mart", {"mart", "view"}, True, ["mart", "view"]),
        ("mart", {"below_view", "dimension"}, False, ["below_view"]),
        ("mart", {"mart_test", "staged"}, False, []),
        ("cached", EVERYTHING, False, ["cached"]),
        ("cached", EVERYTHING, True, ["staged", "cached"]),
    ],
)
def test_what_is_held(selected, planned, drops_views, held):
    covered = covered_by(GRAPH, {selected}, planned)
    verdicts = [SourceVerdict(source, "was emptied") for source in covered]
    results = held_results(GRAPH, covered, verdicts, planned, NOW, drops_views=drops_views)
    assert covered.keys() <= {"raw"}
    assert [result.node_id for result in results] == held
    assert {(result.outcome, result.kept_by) for result in results} <= {("skipped", ("raw",))}


def test_a_table_that_is_held_for_a_materialized_view_says_so():
    covered, verdicts = {"raw": {"cached"}}, [SourceVerdict("raw", "was emptied")]
    staged, _ = held_results(GRAPH, covered, verdicts, EVERYTHING, NOW, drops_views=True)
    assert staged.message.startswith("Held because building it would drop cached, which is held")


def test_a_table_that_was_left_bad_holds_only_what_is_below_it():
    verdicts = [SourceVerdict("raw", "has left bad data in mart", spoiled=("mart",))]
    planned = {"view", "cached"}
    held = held_results(GRAPH, {"raw": planned}, verdicts, planned, NOW, drops_views=False)
    assert [result.node_id for result in held] == ["view"]


@pytest.mark.parametrize(
    ("selected", "planned", "left"),
    [
        ("mart", {"mart"}, {"staged"}),
        ("mart", {"staged", "mart"}, {"raw"}),
        ("below_view", {"below_view"}, {"mart", "dimension"}),
        ("mart", {"below_view"}, {"dimension"}),
    ],
)
def test_the_tables_that_a_run_takes_as_they_are(selected, planned, left):
    covered = covered_by(GRAPH, {selected}, planned)["raw"]
    assert left_between(GRAPH, {selected}, covered, planned) == left


NEW, EMPTIED = SourceVerdict("raw", doubt="is new"), SourceVerdict("raw", "was emptied")
UNCHECKED = SourceVerdict("raw", doubt="could not be checked for freshness")


@pytest.mark.parametrize(
    ("by_monitors", "check", "verdict"),
    [
        (NEW, None, NEW),
        (NEW, {"status": "warn"}, SourceVerdict("raw")),
        (NEW, {"status": "error"}, SourceVerdict("raw", "is stale: it has no rows")),
        (EMPTIED, {"status": "pass"}, EMPTIED),
        (EMPTIED, {"status": "runtime error"}, EMPTIED),
        (SourceVerdict("raw"), {"status": "runtime error"}, UNCHECKED),
        (SourceVerdict("raw"), {"status": "timed_out"}, UNCHECKED),
    ],
)
def test_either_judge_can_hold_and_a_doubt_holds_nothing(by_monitors, check, verdict):
    assert verdict_on(by_monitors, check and FreshnessResult(node_id="raw", **check)) == verdict
