"""A node stays in the project while one job's vars enable it, and leaves if an edit disables it."""

import pytest

from dbt_obs_dagster.answers.health import read_health
from tests.support.artifacts import entry
from tests.support.timeline import HOURLY, SHOP, STG, VISITS, Timeline

EXTRA = "model.shop.extra"
ITS_ENTRY = entry(EXTRA, STG, tags=["nightly"])


@pytest.fixture
def shop(workspace):
    timeline = Timeline(workspace)

    def run(minutes_ago, results, *, enabled, day=None, **more):
        arguments = (f'--vars={{"extras": true, "day": {day}}}',) if day else ()
        entries, disabled = ([*SHOP, ITS_ENTRY], []) if enabled else (SHOP, [ITS_ENTRY])
        job = "nightly" if day else "hourly"
        about = {"entries": entries, "disabled": disabled, "arguments": arguments}
        timeline.run(minutes_ago, results, job, **about | more)
        [target] = read_health(workspace.settings, None, None).targets
        return target.health[EXTRA].last_outcome if EXTRA in target.health else "removed"

    return run


@pytest.mark.parametrize("ingested", [False, True])
def test_it_stays_until_its_own_vars_no_longer_enable_it(shop, ingested):
    assert shop(50, {EXTRA: "error"}, enabled=True, day=1, ingested=ingested) == "failure"
    for minutes in (40, 30):
        assert shop(minutes, HOURLY, enabled=False, ingested=ingested) == "failure"
    assert shop(20, {VISITS: "success"}, enabled=False, day=2, ingested=ingested) == "removed"
    assert shop(10, HOURLY, enabled=False, ingested=ingested) == "removed"


def test_a_run_that_began_later_and_ended_first_does_not_remove_it(shop):
    assert shop(49, HOURLY, enabled=False) == "removed"
    assert shop(50, {EXTRA: "error"}, enabled=True, day=1, took=600) == "failure"
    assert shop(10, HOURLY, enabled=False) == "failure"


def test_a_model_that_an_edit_disables_leaves_at_once(shop, workspace):
    shop(50, HOURLY, enabled=True)
    [target] = read_health(workspace.settings, None, None).targets
    shop(40, {EXTRA: "error"}, enabled=True, day=1, manifest_id=target.state.manifest_id)
    assert shop(30, HOURLY, enabled=False) == "removed"


def test_an_ingested_model_that_needed_no_vars_leaves_when_an_edit_disables_it(shop):
    shop(50, {EXTRA: "success"}, enabled=True, ingested=True)
    assert shop(40, {EXTRA: "error"}, enabled=True, day=1, ingested=True) == "failure"
    assert [shop(at, HOURLY, enabled=False, ingested=True) for at in (30, 20)] == ["removed"] * 2
