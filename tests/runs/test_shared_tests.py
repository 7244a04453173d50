"""A test with several parents runs with the most downstream of them, however a run starts."""

import dagster as dg
import pytest

from dbt_obs_dagster.orchestration.pipelines.definitions import build_definitions

pytestmark = pytest.mark.e2e

AGREE = "from {{ ref('first') }} f, {{ ref('third') }} t where f.id != t.id"
SCHEMA = """
models:
  - name: first
    columns:
      - name: id
        data_tests:
          - relationships: {name: known, arguments: {to: "ref('third')", field: id}}
"""


def test_a_new_table_is_not_compared_with_an_old_one_that_is_made_from_it(workspace):
    workspace.write("tests/agree.sql", AGREE)
    workspace.write("models/schema.yml", SCHEMA)
    workspace.warehouse("create table third as select 0 as id")
    definitions = build_definitions(workspace.settings)
    with workspace.instance() as instance:
        click = definitions.resolve_implicit_global_asset_job_def().execute_in_process(
            instance=instance, asset_selection=[dg.AssetKey("first")], raise_on_error=False
        )
    evaluated = [check.check_name for check in click.get_asset_check_evaluations()]
    assert (click.success, evaluated) == (True, ["dbt_obs_status"])
    checks = definitions.resolve_asset_graph().asset_check_keys
    assert {key.to_user_string() for key in checks} >= {"third:agree", "third:known"}

    launch = workspace.cli("launch", "--command", "build", "--select", "first agree")
    assert "Leaving out the test known: it belongs to third" in launch.out
    assert workspace.statuses() == {"first": "success", "agree": "fail"}
    assert workspace.query("select domain from fct_alerts") == [("growth",)]
    assert workspace.query("select name from model_health where failing_tests > 0") == [("third",)]
    assert workspace.cli("why", "first", "--json").json()["state"] == "ok"
