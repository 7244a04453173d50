"""Projects that dbt accepts and that trip up an orchestrator."""

import shutil

import dagster as dg
import pytest

from dbt_obs_dagster.orchestration.pipelines.definitions import build_definitions

pytestmark = pytest.mark.e2e

SCHEMA = """
sources:
  - name: raw data
    schema: main
    tables: [{name: "événements"}]
  - name: unused
    database: system
    schema: information_schema
    tables:
      - name: schemata
        columns: [{name: schema_name, data_tests: [not_null]}]
      - name: absent
        config:
          loaded_at_field: at
          freshness: {error_after: {count: 1, period: day}}
models:
  - name: people
    latest_version: 2
    versions: [{v: 1}, {v: 2}]
    config:
      meta: {owner: Ana María (data)}
      tags: ["has space!"]
    columns:
      - name: id
        config: {tags: ["also odd?"]}
        data_tests:
          - unique
          - accepted_values: {arguments: {values: [2]}, config: {severity: warn}}
          - not_null: {name: "id-is-filled"}
  - name: people_v1_clash
    config:
      meta: {dagster: {asset_key: [orders]}}
"""
MICROBATCH = """
{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='at',
    batch_size='day', begin=(modules.datetime.datetime.now(modules.pytz.utc)
        - modules.datetime.timedelta(days=2)).strftime('%Y-%m-%d'), tags=['external']) }}
{% set yesterday = run_started_at - modules.datetime.timedelta(days=1) %}
select now() as "at"
{% if model.batch and model.batch.event_time_start.day == yesterday.day %}, missing{% endif %}
"""


@pytest.fixture(scope="module")
def odd(module_workspace):
    odd = module_workspace
    shutil.rmtree(odd.project / "models")
    odd.write("models/schema.yml", SCHEMA)
    odd.write("models/people_v1.sql", "select 1 as id")
    odd.write("models/people_v2.sql", "select 2 as id")
    odd.write("models/people_v1_clash.sql", "select 1 as id")
    odd.write("models/orders.sql", "select 1 as id -- {{ source('raw data', 'événements') }}")
    odd.write("models/orders/lines.sql", "{{ config(tags=['hourly', 'nightly']) }} select 1 as id")
    odd.write("models/batches.sql", MICROBATCH)
    odd.write("selectors.yml", "selectors: [{name: few, definition: lines}]")
    odd.configure(domains=[])
    return odd


def test_untagged_models_run_nightly_and_nothing_else_does(odd):
    dg.Definitions.validate_loadable(build_definitions(odd.settings))
    outcome = odd.cli("run", "nightly")
    assert outcome.code == 0, outcome.err
    ran = odd.query(
        "select node_id, domain from fct_node_executions "
        "where job_name = 'nightly' and resource_type = 'model' order by 1"
    )
    names = ["orders", "people.v1", "people.v2", "people_v1_clash"]
    assert ran == [(f"model.tiny.{name}", None) for name in names]
    assert odd.query(
        "select status, count(*) from fct_node_executions where resource_type = 'test' "
        "group by 1 order by 1"
    ) == [("pass", 6), ("warn", 1)]
    assert odd.query("select count(last_success_at) from model_health where name = 'people'") == [
        (2,)
    ]
    assert odd.cli("check").code == 1


def test_one_failed_batch_of_three_is_one_failure(odd):
    assert odd.cli("run", "external").code == 1
    assert odd.query("select status from fct_node_executions where name = 'batches'") == [
        ("partial success",)
    ]
    with odd.instance() as instance:
        assert instance.get_latest_materialization_event(dg.AssetKey("batches")) is None


def test_a_source_that_cannot_be_queried_is_recorded_with_its_error(odd):
    assert odd.cli("run", "source_freshness").code == 1
    [(status, message)] = odd.query("select status, message from fct_source_freshness")
    assert status == "runtime error"
    assert "absent" in message


@pytest.mark.parametrize("job", ["nightly", "external", "source_freshness"])
def test_an_empty_job_is_no_error(workspace, job):
    outcome = workspace.cli("run", job)
    assert (outcome.code, workspace.query("from fct_invocations")) == (0, [])
    assert "Nothing to run" in outcome.out
