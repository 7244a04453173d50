"""What `check` says of a model that a lane builds."""

from dbt_obs_dagster.domain.records import Policy
from dbt_obs_dagster.runs.rules.cadences import Cadences
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.setup.rules.tag_policy import tag_breaches
from tests.support.artifacts import graph, node


def test_a_model_in_a_lane_needs_no_tag_and_is_never_said_to_run_nightly():
    project = graph(node("model.bare"), node("model.greedy", tags="hourly nightly"))
    timetables = Settings(lanes={"weekly": {"select": "x", "cron": "0 6 * * 1"}}).policy.timetables
    policy = Policy(timetables=timetables, lanes={"weekly": tuple(project.nodes)})
    [breach] = tag_breaches(project, [], Cadences(project, policy))
    assert breach.message.endswith("(hourly, nightly), so it runs in the lane weekly. Keep one.")
