"""A team's own cadences and defaults, from the settings to the jobs and to what `check` says."""

import pytest
from msgspec import structs

from dbt_obs_dagster.domain.timetables import ticks_a_day
from dbt_obs_dagster.runs.rules.attempt_state import ProjectView
from dbt_obs_dagster.runs.rules.cadences import Cadences
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.setup.rules.tag_policy import tag_breaches
from tests.support.artifacts import graph, node

SCHEDULES = {"weekly": {"cron": "0 6 * * 1"}, "every_15m": {"cron": "*/15 * * * *"}}
SHOP = graph(
    node("model.bare"),
    node("model.live", tags="nightly hourly every_15m"),
    node("model.both", tags="weekly nightly"),
    node("model.rare", tags="weekly", group="ledger"),
    node("test.across", "model.live", "model.rare"),
    node("test.alone"),
)


def policy(selected=None, **settings):
    made = Settings(schedules=SCHEDULES, **settings).policy
    return structs.replace(made, cadences=made.cadences | (selected or {}))


def placed(policy):
    cadences = Cadences(SHOP, policy)
    return {n.name: cadences.of(n.node_id) for n in SHOP.nodes.values()}


def test_the_most_frequent_tag_wins_and_a_test_waits_for_its_rarest_parent():
    assert placed(policy()) == {
        "bare": "nightly",
        "live": "every_15m",
        "both": "nightly",
        "rare": "weekly",
        "across": "weekly",
        "alone": "nightly",
    }
    assert ProjectView(SHOP, policy()).scheduled_jobs["model.rare"] == "weekly"
    assert [breach.node_id for breach in tag_breaches(SHOP, policy())] == ["model.bare"]


def test_a_selection_counts_as_a_tag():
    selecting = policy({"weekly": ("model.bare", "model.live"), "hourly": ("model.rare",)})
    assert [placed(selecting)[name] for name in ("bare", "live", "rare")] == [
        "weekly",
        "every_15m",
        "hourly",
    ]
    assert tag_breaches(SHOP, selecting) == []


def test_a_model_in_a_lane_needs_no_tag():
    lanes = {"heavy": {"select": "x", "cron": "0 6 * * 1"}}
    with_lane = structs.replace(policy(lanes=lanes), lanes={"heavy": ("model.bare",)})
    assert placed(with_lane)["bare"] == "heavy"
    assert tag_breaches(SHOP, with_lane) == []


def test_defaults_and_groups_place_untagged_models_with_no_breach():
    domains = {"finance": {"groups": "ledger"}}
    chosen = policy(default_cadence="weekly", default_domain="data", domains=domains)
    assert [placed(chosen)[name] for name in ("bare", "alone")] == ["weekly", "weekly"]
    domain_of = chosen.domains_in(SHOP).all_of
    assert [domain_of(i) for i in ("model.bare", "model.rare", "test.across")] == [
        ("data",),
        ("finance",),
        ("finance", "data"),
    ]
    assert tag_breaches(SHOP, chosen) == []


def test_ignored_models_are_not_checked():
    assert tag_breaches(SHOP, policy(), {"model.bare"}) == []


@pytest.mark.parametrize(
    ("often", "rarely"),
    [
        ("* * * * *", "*/2 * * * *"),
        ("*/15 9-17 * * 1-5", "0 * * * *"),
        ("0 0 * * *", "0 0 * * 1-5"),
        ("0 6 30 * *", "0 0 1 */3 *"),
        ("0 0 1 */3 *", "0 0 1 1 *"),
    ],
)
def test_schedules_compare_by_how_often_they_tick(often, rarely):
    assert ticks_a_day(often) > ticks_a_day(rarely)
