"""When a model is overdue. The alerts and the marts apply one rule, and must agree."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from msgspec import structs

from dbt_obs_dagster.alerts.sweep import sweep
from dbt_obs_dagster.domain.records import NodeResult, Policy
from dbt_obs_dagster.domain.timetables import Timetable
from dbt_obs_dagster.runs.states import States
from tests.support.artifacts import entry
from tests.support.timeline import HOURLY, SHOP, SOURCE, STG, VISITS, Timeline, changed

WEEKLY = {"weekly": {"select": "visits", "cron": "0 6 * * 1"}}
MICROBATCH = {"materialized": "incremental", "incremental_strategy": "microbatch"}
OCTOBER = ("--event-time-start=2025-10-01T00:00:00", "--event-time-end=2025-11-01T00:00:00")


def alerts(shop):
    shown = []
    workspace = shop.workspace
    sweep(workspace.settings, workspace.archive, lambda text, _: shown.append(text), now=shop.now)
    return "\n".join(shown)


def health(shop, columns, name="visits"):
    shop.load()
    [row] = shop.workspace.query(f"select {columns} from model_health where name = ?", name)
    return row


@pytest.fixture
def shop(workspace):
    """Its runs are on the settings' own project and target, which is where silence is watched."""
    timeline = Timeline(workspace, datetime(2026, 3, 4, 12, tzinfo=UTC))
    run = timeline.run
    timeline.run = lambda *given, **more: run(
        *given, project_name="tiny", target_name="dev", **more
    )
    return timeline


def test_the_state_and_the_marts_give_the_same_deadlines(workspace):
    shop, chance = Timeline(workspace), random.Random(12)
    models = [f"model.shop.m{number}" for number in range(6)]
    for target in "abcdef":
        tags, lane, cron = dict.fromkeys(models, "hourly"), (), "0 * * * *"
        for minutes in sorted(chance.sample(range(10, 20_000), 20), reverse=True):
            # A tag of None takes the model out of the project.
            tags[chance.choice(models)] = chance.choice(["hourly", "nightly", "external", None])
            lane = chance.choice([lane, lane, (), tuple(chance.sample(models, 2))])
            cron = chance.choice([cron] * 6 + ["0 * * * *", "15 */3 * * *"])
            crons = {"hourly": cron, "nightly": "30 2 * * *", "weekly": "0 6 * * 1"}
            policy = Policy(
                timetables={job: Timetable(c, "Europe/Berlin", 30) for job, c in crons.items()},
                lanes={"weekly": lane},
                only=chance.choice([None] * 4 + [tuple(models[:3])]),
            )
            present = [node_id for node_id in models if tags[node_id]]
            shop.run(
                minutes,
                {i: chance.choice(["success", "error"]) for i in present if chance.random() < 0.4},
                entries=[entry(i, tags=[tags[i]], config=MICROBATCH) for i in present],
                policy=policy,
                target_name=target,
                arguments=chance.choice([(), (), OCTOBER]),
            )
    alerts(shop)
    shop.load()
    in_state = {
        (target, node_id): state.due_at(node_id, on)
        for (_, target), state in States(workspace.archive).targets.items()
        for node_id, on in state.schedules.current().items()
    }
    sql = "select target_name, node_id, due_at from node_health where due_at is not null"
    assert len(in_state) > 12
    assert {(s, i): at.replace(tzinfo=UTC) for s, i, at in workspace.query(sql)} == in_state


def test_a_model_that_moves_to_a_weekly_lane_is_due_by_the_lanes_schedule(shop, workspace):
    shop.run(600, HOURLY)
    workspace.configure(lanes=WEEKLY)
    policy = structs.replace(workspace.settings.policy, lanes={"weekly": (VISITS,)})
    untagged = changed(SHOP, VISITS, tags=["growth"])
    rest = {node_id: status for node_id, status in HOURLY.items() if node_id != VISITS}
    shop.run(10, rest, entries=untagged, policy=policy)
    monday = datetime.fromisoformat("2026-03-09T06:00")
    grace = timedelta(minutes=policy.timetables["weekly"].grace_minutes)
    expected = (None, "weekly", "weekly", monday + grace)
    assert health(shop, "cadence, lane, job_name, due_at") == expected
    assert "visits" not in alerts(shop)

    # The record of a refused file is made without the project, so it does not know the lanes.
    shop.run(5, job="external", error="bad", command="load", planned=(STG,), entries=untagged)
    assert health(shop, "cadence, lane, job_name, due_at") == expected


def test_a_model_that_never_ran_is_due_a_tick_after_it_was_first_seen(shop):
    shop.run(590)
    shop.run(290, entries=[*SHOP, entry("model.shop.new", tags=["hourly"])])
    assert health(shop, "due_at") == (datetime.fromisoformat("2026-03-04T04:00"),)
    assert health(shop, "due_at", "new") == (datetime.fromisoformat("2026-03-04T09:00"),)
    assert "new is overdue: its hourly build was due by 2026-03-04 09:00 UTC" in alerts(shop)


def test_editing_a_schedule_raises_no_alarm_before_its_first_tick(shop, workspace):
    workspace.configure(schedules={"hourly": {"cron": "0 0 * * *"}})
    shop.run(500, HOURLY)
    workspace.configure()
    assert alerts(shop) == ""


def test_models_that_dbt_never_runs_are_never_due(shop):
    empty = entry("model.shop.empty", raw_code=" \n")
    foreign = entry("model.other.foreign", raw_code="", original_file_path="")
    shop.run(9000, entries=[empty, foreign], planned=("model.shop.empty",), error="x", job="manual")
    assert health(shop, "due_at, is_overdue", "foreign") == (None, False)
    assert "overdue" not in alerts(shop)
    assert shop.ask("status")["problems"] == []
    assert shop.ask("why", "empty")["sentence"].endswith("because its file is empty.")
    assert shop.ask("why", "foreign")["sentence"].endswith("because it belongs to another project.")


def test_a_backfill_is_neither_a_build_nor_a_usual_duration(shop, workspace):
    project = changed(SHOP, VISITS, config=MICROBATCH)
    shop.run(600, HOURLY, entries=project)
    before = health(shop, "last_success_at, due_at")
    shop.run(10, HOURLY, "manual", entries=project, arguments=OCTOBER, seconds={VISITS: 20})
    assert health(shop, "last_success_at, due_at") == before
    told = alerts(shop)
    assert ("visits is overdue" in told, "stg is overdue" in told) == (True, False)
    answer = shop.ask("why", "visits")
    assert (answer["state"], answer["usual_run_count"]) == ("overdue", 1)
    assert answer["last_backfill_at"] > answer["last_success_at"]

    # A range that reaches the present brings it up to date, but its duration is still unusual.
    to_date = (OCTOBER[0], "--event-time-end=2026-03-05T00:00:00")
    shop.run(5, HOURLY, "manual", entries=project, arguments=to_date)
    assert "visits is up to date again" in alerts(shop)
    assert shop.ask("why", "visits")["usual_run_count"] == 1


def test_a_backfill_mends_a_failed_backfill_but_not_a_failed_build(shop):
    def run(status, arguments):
        project = changed(SHOP, VISITS, config=MICROBATCH)
        shop.run(30 - shop.count, {VISITS: status}, entries=project, arguments=arguments)
        return alerts(shop), health(shop, "last_status")[0]

    run("success", ())
    told, status = run("error", OCTOBER)
    assert ("visits failed during a backfill" in told, status) == (True, "error")
    told, status = run("success", OCTOBER)
    assert ("growth: recovered" in told, status) == (True, "success")
    run("error", ())
    assert run("error", OCTOBER) == run("success", OCTOBER) == ("", "error")


def test_a_held_model_becomes_overdue(shop):
    shop.run(200, HOURLY)
    held = NodeResult(node_id=VISITS, status="held", message="Held because…", kept_by=(SOURCE,))
    built = [NodeResult(node_id=i, status=HOURLY[i]) for i in HOURLY if i != VISITS]
    for minutes_ago in (140, 80, 20):
        shop.run(minutes_ago, [*built, held])
    told = alerts(shop)
    assert "growth: 1 model overdue" in told
    assert health(shop, "last_status, is_overdue") == ("held", True)
