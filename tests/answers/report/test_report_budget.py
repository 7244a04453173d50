from datetime import date, datetime, timedelta

import pytest

from dbt_obs_dagster.answers.report import budget
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.store.marts.rows import Attempt

LAST = datetime.fromisoformat("2026-12-31T23:00")


def attempt(job, hours_ago, nodes):
    at = LAST - timedelta(hours=hours_ago)
    return Attempt(f"{job}-{hours_ago}.", "success", at, at, 1, 1, job_name=job, node_count=nodes)


YEAR = [
    attempt(job, hours, 1500)
    for hours in range(8760)
    for job in ("hourly", "nightly")
    if job == "hourly" or hours % 24 == 0
]


def test_each_job_gets_its_latest_runs_charted_and_any_other_on_request():
    latest = {f"hourly-{n}." for n in range(50)} | {f"nightly-{24 * n}." for n in range(50)}
    assert budget.charted(YEAR) == latest
    assert budget.charted(YEAR, ["hourly-8759"]) == latest | {"hourly-8759."}
    for start, message in (("weekly", "No attempts"), ("hourly-875", "11 attempts")):
        with pytest.raises(InputError, match=message):
            budget.charted(YEAR, [start])


def test_costs_go_back_whole_days_as_far_as_they_fit():
    assert budget.first_cost_day(YEAR[:100]) is None
    assert budget.first_cost_day(YEAR) == date(2026, 12, 16)
    assert budget.first_cost_day([attempt("huge", 0, 10**7)]) is None


def test_errors_are_kept_once_and_their_room_is_bounded():
    texts = budget.Texts()
    assert texts.add("same") == texts.add("same") == 0
    places = [texts.add(f"{number} " + "x" * 9000) for number in range(8000)]
    assert "(shortened)" in texts.kept[places[0]]
    assert places[-1] is None
    assert sum(map(len, texts.kept)) < 2_010_000
