"""With `on_error: continue`, dbt 1.12 builds what is below a model that failed."""

import json

import pytest

from dbt_obs_dagster.dbt_io.manifests.manifest import decode_graph
from dbt_obs_dagster.domain.records import NodeResult
from dbt_obs_dagster.runs.reuse.rules.decide import held_back
from dbt_obs_dagster.runs.rules.root_causes import blockers
from tests.support.artifacts import entry

LOOSE, CHILD = "model.shop.loose", "model.shop.child"
FAILED = NodeResult(node_id=LOOSE, status="error")


def project(dbt_version="1.12.0", materialized="table"):
    config = {"materialized": materialized, "on_error": "continue"}
    nodes = {LOOSE: entry(LOOSE, config=config), CHILD: entry(CHILD, LOOSE)}
    manifest = {"metadata": {"dbt_version": dbt_version}, "nodes": nodes}
    return decode_graph(json.dumps(manifest).encode())


@pytest.mark.parametrize(
    ("graph", "message", "is_blamed"),
    [
        (project(), None, False),
        (project(), "Skipping due to fail_fast", True),
        (project("1.11.16"), None, True),
        (project(materialized="ephemeral"), None, True),
    ],
)
def test_a_model_is_blamed_only_for_a_skip_that_dbt_makes_for_it(graph, message, is_blamed):
    skipped = NodeResult(node_id=CHILD, status="skipped", message=message)
    assert blockers(graph, [FAILED, skipped]) == ({CHILD: LOOSE} if is_blamed else {})


def test_a_reused_node_below_the_failure_is_not_held_back():
    assert held_back(project(), {LOOSE}, [FAILED]) == set()
    assert held_back(project(), {LOOSE}, [NodeResult(node_id=LOOSE, status="skipped")]) == {CHILD}


@pytest.mark.e2e
def test_blame_why_alerts_and_retry_follow_real_dbt(workspace, installed_dbt):
    workspace.configure(dbt_executable=str(installed_dbt("1.12")))
    workspace.edit("models/second.sql", "config(", "config(on_error='continue', ")
    workspace.write(
        "models/strict.sql",
        "select case when {{ flag('error') }} then error('no') end as id from {{ ref('third') }}",
    )
    workspace.write("models/last.sql", "select id from {{ ref('strict') }}")
    workspace.warehouse("create table second as select 0 as id")
    error = workspace.flag("error", "boom")
    assert workspace.cli("run", "all").code == 1
    assert workspace.query(
        "select name, status, blocked_by from fct_node_executions "
        "where resource_type = 'model' order by name"
    ) == [
        ("first", "success", None),
        ("last", "skipped", "model.tiny.strict"),
        ("second", "error", None),
        ("strict", "error", None),
        ("third", "success", None),
    ]
    third, last = (workspace.cli("why", name, "--json").json() for name in ("third", "last"))
    assert (third["state"], last["state"]) == ("at_risk", "blocked")
    assert "second failed" in third["sentence"]
    assert "strict failed" in last["sentence"]
    told = dict(workspace.query("select subjects, message from fct_alerts where kind = 'failure'"))
    assert {name: "Blocks" in text for name, text in told.items()} == {
        "model.tiny.second": False,
        "model.tiny.strict": True,
    }

    error.unlink()
    assert workspace.cli("retry").code == 0
    assert workspace.warehouse("select id from third") == [(1,)]
