"""Deadlines follow the ticks of Dagster's own scheduler."""

from datetime import UTC, datetime, timedelta

import pytest
from dagster._utils.schedules import cron_string_iterator
from hypothesis import given, settings
from hypothesis import strategies as st

from dbt_obs_dagster.domain.timetables import Timetable

# The days on which each zone changes its clocks in 2027.
CHANGES = {
    "UTC": ("03-28",),
    "Asia/Kolkata": ("03-28",),
    "Europe/Berlin": ("03-28", "10-31"),
    "Europe/London": ("03-28", "10-31"),
    "Europe/Helsinki": ("03-28", "10-31"),
    "America/New_York": ("03-14", "11-07"),
    "Australia/Adelaide": ("04-04", "10-03"),
}
CRONS = st.tuples(
    st.sampled_from(["0", "30", "59", "*/20", "15,45"]),
    st.sampled_from(["*", "0", "1", "2", "3", "*/2", "1-3", "0-23", "2,14"]),
    st.sampled_from(["* * *", "* * *", "* * 0", "* * 1-5", "28 * *", "*/2 * 0", "7,31 * 1"]),
).map(" ".join)


@settings(max_examples=500)
@given(CRONS, st.sampled_from(sorted(CHANGES)), st.integers(0, 1), st.integers(-150, 60))
def test_our_next_tick_is_dagsters(cron, zone, which, steps):
    day = CHANGES[zone][which % len(CHANGES[zone])]
    after = datetime.fromisoformat(f"2027-{day}T00:00Z") + timedelta(minutes=10 * steps)
    theirs = cron_string_iterator(after.timestamp() + 1, cron, zone)
    for _ in range(4):
        after = Timetable(cron, zone, 0).next_tick(after)
        assert after == next(theirs).astimezone(UTC)


@pytest.mark.parametrize(
    ("built", "due"),
    [("2027-10-30T00:40Z", "2027-10-31T02:00Z"), ("2027-03-27T01:40Z", "2027-03-28T01:30Z")],
)
def test_half_past_two_in_berlin_on_the_nights_when_the_clocks_change(built, due):
    nightly = Timetable("30 2 * * *", "Europe/Berlin", 30)
    assert nightly.due_after(datetime.fromisoformat(built)) == datetime.fromisoformat(due)
