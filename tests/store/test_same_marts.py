"""Every mart in the project gives the same columns, types and rows on all four stores."""

from datetime import UTC, datetime, timedelta

import pytest

from dbt_obs_dagster.alerts.stored_state import unsent_alerts
from dbt_obs_dagster.store.load import load_again, load_pending
from dbt_obs_dagster.store.marts.build import ensure_marts
from dbt_obs_dagster.store.marts.project_info import mart_names
from dbt_obs_dagster.store.prune import prune
from dbt_obs_dagster.store.store import open_store
from tests.support import scenario
from tests.support.warehouses import KINDS, REPEATED_ON_STAND_INS

pytestmark = pytest.mark.e2e

# The scenario is older than this, so a later time is one that the load itself stamped.
SCENARIO_ENDS = datetime.fromisoformat("2026-03-01") + timedelta(days=30)


def filled(workspace):
    workspace.configure(costs=scenario.COSTS, advice=scenario.ADVICE, sla_minutes={"hourly": 40})
    settings, archive = workspace.settings, workspace.archive
    store = open_store(settings)
    scenario.fill_archive(archive, settings.policy)
    assert load_pending(archive, store).set_aside == {}
    scenario.collect_history(workspace)
    ensure_marts(settings, archive, store)
    assert not ensure_marts(settings, archive, store)
    return workspace


def comparable(cell):
    if isinstance(cell, float):
        # Each database adds floats in an order of its own.
        return float(f"{cell:.9g}") + 0.0
    if isinstance(cell, str) and cell.startswith("model."):
        # And it lists ids in one.
        return sorted(cell.split("/"))
    return "now" if isinstance(cell, datetime) and cell > SCENARIO_ENDS else cell


def contents(workspace, mart):
    columns, rows = open_store(workspace.settings).query(f"select * from {mart}")
    # As text, 1 and 1.0 differ.
    return columns, sorted(repr(tuple(map(comparable, row))) for row in rows)


@pytest.fixture(scope="module")
def reference(module_workspace):
    return filled(module_workspace)


@pytest.fixture(
    scope="module",
    params=[pytest.param(k, marks=[pytest.mark.repeat] * (k in KINDS[2:])) for k in KINDS[1:]],
)
def remote(request, workspace_on):
    return filled(workspace_on(request.param))


@pytest.mark.parametrize("mart", sorted(mart_names()))
def test_the_mart_is_the_same_as_on_duckdb(reference, remote, mart):
    expected = contents(reference, mart)
    assert expected[1], "Give this mart some rows in tests/support/scenario.py."
    assert contents(remote, mart) == expected


def test_the_answers_are_the_same_as_on_duckdb(reference, remote):
    for question in (["why", "b"], ["status"]):
        expected, found = (w.cli(*question).out for w in (reference, remote))
        assert "growth" in expected or "failed" in expected
        assert found.replace(str(remote.root), "") == expected.replace(str(reference.root), "")
    assert remote.cli("report", "-o", "report.html").code == 0
    assert (remote.root / "report.html").stat().st_size > 50_000


# tests/warehouses/test_contract.py has the deletes and the swaps of rows on every warehouse.
@pytest.mark.parametrize("remote", REPEATED_ON_STAND_INS, indirect=True)
def test_a_rebuild_keeps_query_history_and_pruning_keeps_health(reference, remote):
    settings, archive = remote.settings, remote.archive
    store = open_store(settings)
    with store.writer() as writer:
        writer.delete([("raw_statements", "attempt_id", ["snowflake"])])
    assert load_again(archive, store).set_aside == {}
    for mart in ("fct_queries", "fct_alerts", "dim_edges"):
        assert contents(remote, mart) == contents(reference, mart)

    remote.configure(retention=1)
    for attempt_id in archive.to_alert.names():
        archive.to_alert.delete(attempt_id)
    pruned = prune(remote.settings, archive, store, datetime.now(UTC), unsent_alerts)
    assert pruned.from_archive == pruned.from_store > 0
    assert remote.query("select count(*) from raw_queries") == [(0,)]
    assert contents(remote, "model_health") == contents(reference, "model_health")
