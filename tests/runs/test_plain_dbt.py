"""What plain dbt builds from a project, we build, and no more."""

import json
import shutil

import dagster as dg
import pytest

from dbt_obs_dagster.orchestration.pipelines.definitions import build_definitions

pytestmark = pytest.mark.e2e

PROJECT = """
name: tiny
profile: tiny
on-run-start: "create or replace table notes as from read_csv('shared/notes.csv')"
models:
  kit:
    visits: {+enabled: false}
"""
SELECTORS = """
selectors:
  - name: usual
    default: true
    definition: {union: ["fqn:*", exclude: ["tag:heavy"]]}
"""
KIT_TESTS = """
models:
  - name: visits
    columns:
      - name: id
        data_tests: [not_null, relationships: {arguments: {to: "ref('pages')", field: id}}]
  - name: pages
    columns:
      - name: id
        data_tests: [relationships: {arguments: {to: "ref('visits')", field: id}}]
"""
ODD_META = """
models:
  - name: orders
    config: {meta: {dagster: a word}}
    columns:
      - name: id
        data_tests:
          - unique: {config: {meta: {dagster: {ref: visits}, description: [1]}}}
          - not_null: {config: {tags: [heavy]}}
  - name: tagged_heavy
    config: {meta: {dagster: {asset_key: 7, owners: ana}}}
"""


@pytest.fixture(scope="module")
def team(module_workspace):
    """The team runs dbt from the folder above its project, and has a default selector."""
    team = module_workspace
    shutil.rmtree(team.project / "models")
    team.write("dbt_project.yml", PROJECT)
    team.write("selectors.yml", SELECTORS)
    team.write("seeds/plans.csv", "id\n1\n")
    for name in ("visits", "orders"):
        team.write(f"models/{name}.sql", "select 1 as id")
    team.write("models/untagged_heavy.sql", "{{ config(tags='heavy') }} select 1 as id")
    team.write("models/tagged_heavy.sql", "{{ config(tags=['heavy', 'hourly']) }} select 1 as id")
    team.write("models/schema.yml", ODD_META)
    team.write("packages.yml", "packages: [{local: dbt_packages/kit}]")
    team.write("dbt_packages/kit/dbt_project.yml", "name: kit")
    team.write("dbt_packages/kit/models/schema.yml", KIT_TESTS)
    for name in ("visits", "pages"):
        team.write(f"dbt_packages/kit/models/{name}.sql", "select 1 as id")
    (team.root / "shared").mkdir()
    (team.root / "shared" / "notes.csv").write_text("note\nhello\n")
    team.configure(working_dir=".")
    return team


def ran(team, job):
    outcome = team.cli("run", job)
    assert outcome.code == 0, outcome.err
    last = "attempt_id = (select arg_max(attempt_id, started_at) from fct_invocations)"
    rows = team.query(f"select node_id, status from fct_node_executions where {last}")
    return dict(rows)


def test_all_builds_what_dbt_build_does(team):
    plain = team.start(
        *("build", "--project-dir", "project", "--profiles-dir", "project"),
        executable=team.program("dbt"),
    )
    assert plain.wait() == 0, team.console
    results = json.loads((team.project / "target" / "run_results.json").read_text())["results"]
    assert ran(team, "all") == {result["unique_id"]: result["status"] for result in results}
    assert not any("heavy" in result["unique_id"] for result in results)
    assert not (team.project / "tiny.duckdb").exists()


def test_every_node_has_its_asset_whatever_the_manifest_holds(team):
    definitions = build_definitions(team.settings)
    dg.Definitions.validate_loadable(definitions)
    keys = {key.to_user_string() for key in definitions.resolve_all_asset_keys()}
    assert keys == {"visits", "orders", "pages", "plans", "untagged_heavy", "7"}


def test_a_tag_wins_over_the_default_selector_and_a_moved_project_still_builds(team):
    assert "model.tiny.tagged_heavy" in ran(team, "hourly")
    team.project = team.project.rename(team.root / "renamed")
    team.configure(project_dir="renamed", working_dir=".")
    nightly = ran(team, "nightly")
    assert nightly["seed.tiny.plans"] == "success"
    assert [node for node in nightly if "heavy" in node or "not_null_orders" in node] == []
    assert "untagged_heavy" not in team.cli("status").out


def test_a_cycle_is_dbts_to_report(workspace):
    workspace.edit("models/first.sql", "select", "-- {{ ref('third') }}\nselect")
    outcome = workspace.cli("run", "all")
    assert (outcome.code, "Found a cycle" in outcome.err) == (1, True)
    assert workspace.query("select status from fct_invocations") == [("failed",)]


def test_tests_that_dbt_drops_fail_no_run_and_a_unit_test_of_an_ephemeral_model_runs(workspace):
    for path, text in {
        "models/off.sql": "{{ config(enabled=false) }} select 1 as id",
        "models/inlined.sql": "{{ config(materialized='ephemeral') }} from {{ ref('first') }}",
        "models/reader.sql": "from {{ ref('inlined') }}",
        "tests/of_nothing.sql": "from {{ ref('removed') }}",
        "tests/of_off.sql": "from {{ ref('off') }}, {{ ref('first') }}",
        "tests/to_do.sql": "",
        "models/more.yml": """
models: [{name: deleted, columns: [{name: id, data_tests: [not_null]}]}]
unit_tests:
  - name: passes_ids_on
    model: inlined
    given: [{input: ref('first'), format: sql, rows: select 5 as id}]
    expect: {rows: [{id: 5}]}
""",
    }.items():
        workspace.write(path, text)
    outcome = workspace.cli("run", "all")
    assert outcome.code == 0, outcome.err
    tests = {"not_null_first_id": "pass", "passes_ids_on": "pass"}
    assert workspace.statuses("resource_type like '%test'") == tests
    assert "2 passing, 1 not run yet" in workspace.cli("status").out


def test_a_failed_unit_test_shows_its_rows_only_if_they_are_made_up(workspace):
    workspace.warehouse("create table people as select 'zyx.private' as id")
    unit_test = """
  - name: {0}
    model: of_{0}
    given: [{{input: ref('second'), format: sql, rows: "{1}"}}]
    expect: {{format: sql, rows: "select 'wanted' as id"}}"""
    for name in ("made_up", "real"):
        workspace.write(f"models/of_{name}.sql", "select id from {{ ref('second') }}")
    made_up = unit_test.format("made_up", "select 'qzx' || 7 as id")
    real = unit_test.format("real", "select id from people")
    workspace.write("models/more.yml", f"unit_tests:{made_up}{real}")

    assert workspace.cli("run", "all").code == 1

    told = dict(workspace.query("select name, message from fct_node_executions"))
    assert "qzx7" in told["made_up"]
    assert "zyx" not in told["real"] + workspace.cli("logs", "--masked", "--json").out
    assert "zyx.private" in workspace.cli("logs").out
