"""Every mart in the project gives the same columns, types and rows on all four stores."""

from datetime import datetime, timedelta

import pytest

from dbt_obs_dagster.marts.project_info import mart_names
from dbt_obs_dagster.warehouses.store import open_store
from dbt_obs_dagster.workflows.build_marts import ensure_marts
from dbt_obs_dagster.workflows.load import load_pending
from tests.support import scenario
from tests.support.warehouses import REMOTE_KINDS

pytestmark = pytest.mark.e2e

# The scenario is older than this, so a later time is one that the load itself stamped.
SCENARIO_ENDS = datetime.fromisoformat("2026-03-01") + timedelta(days=30)


def filled(workspace):
    workspace.configure(costs=scenario.COSTS)
    settings, archive = workspace.settings, workspace.archive
    store = open_store(settings)
    scenario.fill_archive(archive, settings.policy)
    assert load_pending(archive, store).set_aside == {}
    scenario.collect_history(workspace)
    ensure_marts(settings, archive, store)
    assert not ensure_marts(settings, archive, store)
    return store


def comparable(cell):
    if isinstance(cell, float):
        # Each database adds floats in an order of its own.
        return float(f"{cell:.9g}") + 0.0
    return "now" if isinstance(cell, datetime) and cell > SCENARIO_ENDS else cell


def contents(store, mart):
    columns, rows = store.query(f"select * from {mart}")
    # As text, 1 and 1.0 differ.
    return columns, sorted(repr(tuple(map(comparable, row))) for row in rows)


@pytest.fixture(scope="module")
def reference(module_workspace):
    return filled(module_workspace)


@pytest.fixture(scope="module", params=REMOTE_KINDS)
def store(request, workspace_on):
    return filled(workspace_on(request.param))


@pytest.mark.parametrize("mart", sorted(mart_names()))
def test_the_mart_is_the_same_as_on_duckdb(reference, store, mart):
    expected = contents(reference, mart)
    assert expected[1], "Give this mart some rows in tests/support/scenario.py."
    assert contents(store, mart) == expected
