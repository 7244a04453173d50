from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbt_obs_dagster.domain.timetables import Timetable, next_tick
from dbt_obs_dagster.orchestration.pipelines.specs.freshness import freshness_policy

EXACT = [
    Timetable("0 * * * *", "UTC", 60),
    Timetable("30 2 * * *", "Asia/Tokyo", 240),
    Timetable("45 22 * * *", "UTC", 240),
    Timetable("0 22 * * 1-5", "UTC", 240),
    Timetable("0 23 * * 6", "UTC", 90),
    Timetable("*/15 * * * *", "UTC", 5),
    Timetable("0 6 1 * *", "UTC", 240),
]
SUCCESSES = st.integers(0, 60 * 24 * 70).map(
    lambda minutes: datetime(2026, 1, 1, 0, 0, 30, tzinfo=UTC) + timedelta(minutes=minutes)
)


@given(st.sampled_from(EXACT), SUCCESSES)
def test_the_first_deadline_that_a_build_does_not_meet_is_when_it_is_overdue(timetable, success):
    policy = freshness_policy(timetable)
    counts_until = success + policy.lower_bound_delta
    deadline = next_tick(policy.deadline_cron, policy.timezone, counts_until)
    assert deadline == timetable.due_after(success)


@pytest.mark.parametrize(
    ("cron", "grace", "hours"),
    [("*/15 * * * *", 60, 1.25), ("0 9-17 * * 1-5", 120, 66), ("0 23 1 * *", 120, 746)],
)
def test_what_cron_cannot_say_becomes_the_longest_wait(cron, grace, hours):
    policy = freshness_policy(Timetable(cron, "UTC", grace))
    assert policy.fail_window.to_timedelta() == timedelta(hours=hours)
