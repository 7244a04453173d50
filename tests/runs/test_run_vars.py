"""A project that needs a run's vars in order to parse, or to have anything to build."""

import os
import re

import dagster as dg
import pytest

from dbt_obs_dagster.dbt_io.manifests.fingerprints import Fingerprints
from dbt_obs_dagster.orchestration.pipelines.definitions import build_definitions
from dbt_obs_dagster.runs.project import current_project
from dbt_obs_dagster.settings.installation import BUNDLED_DBT_VARIABLE

BY_REGION = "+materialized: table\n    +schema: \"{{ var('region') }}\""


def regional(workspace, **settings):
    workspace.edit("dbt_project.yml", "+materialized: table", BY_REGION)
    workspace.configure(**settings)


@pytest.mark.e2e
def test_every_step_of_a_launch_has_its_vars(workspace, monkeypatch):
    regional(workspace)
    log = workspace.root / "starts.txt"
    noting = f'echo "$*" >> "{log}"\nexec "{os.environ[BUNDLED_DBT_VARIABLE]}" "$@"'
    monkeypatch.setenv(BUNDLED_DBT_VARIABLE, workspace.script("dbt", noting))
    workspace.write("../kit/dbt_project.yml", "name: kit")
    workspace.write("packages.yml", "packages: [{local: ../kit}]")
    workspace.write(
        "models/kept.sql",
        "{{ config(materialized='incremental', full_refresh=var('region') == 'us') }} select 1 a",
    )
    outcome = workspace.cli("launch", "--select", "first kept", "--vars", "{region: eu}")
    assert outcome.code == 0, outcome.err
    assert workspace.warehouse("select id from main_eu.first") == [(1,)]
    ours = [line for line in log.read_text().splitlines() if str(workspace.project) in line]
    assert {line.split()[0] for line in ours} == {"deps", "parse", "ls", "run"}
    assert [line for line in ours if "region: eu" not in line] == []

    outcome = workspace.cli("launch", "--select", "kept", "--vars", "{region: us}")
    assert re.search(r"would rebuild from nothing.*\n  - kept", outcome.err)


@pytest.mark.e2e
def test_a_model_that_only_one_jobs_vars_enable_keeps_failing_while_other_jobs_run(
    workspace, slack
):
    own = {"cron": "0 6 * * 1", "select": "extra", "vars": {"extras": True}}
    workspace.configure(schedules={"weekly": own}, **slack.settings())
    config = "{{ config(enabled=var('extras', false), tags='finance') }}"
    workspace.write("models/extra.sql", f"{config} select nothing")
    assert [workspace.cli("run", job).code for job in ("weekly", "hourly")] == [1, 0]
    answer = workspace.cli("why", "extra", "--json").json()
    assert (answer["state"], "nothing" in answer["error"]) == ("failing", True)
    assert answer["command"] == f"dbt-obs retry {workspace.runs('weekly')[0].run_id[:8]}"
    assert [post.words.count("recovered") for post in slack.to("#finance")] == [0]
    health = "select last_outcome, job_name from model_health where name = 'extra'"
    assert workspace.query(health) == [("failure", "weekly")]

    (workspace.settings.project_dir / "models/extra.sql").unlink()
    assert workspace.cli("run", "hourly").code == 0
    assert "no longer in the project" in slack.to("#finance")[-1].words
    assert workspace.cli("why", "extra", "--json").json()["state"] == "removed"


@pytest.mark.e2e
def test_a_job_builds_what_only_its_vars_enable_in_a_project_that_needs_them(workspace):
    own = {"cron": "0 6 * * 1", "select": "extra", "vars": {"region": "eu", "extras": True}}
    workspace.edit("dbt_project.yml", "+materialized: table", BY_REGION)
    workspace.configure(schedules={"weekly": own})
    workspace.write("models/extra.sql", "{{ config(enabled=var('extras', false)) }} select 1 as id")
    definitions = build_definitions(workspace.settings)
    assert dg.AssetKey("extra") not in definitions.resolve_all_asset_keys()
    with workspace.instance() as instance:
        with dg.build_schedule_context(instance) as context:
            assert definitions.resolve_schedule_def("weekly_schedule").evaluate_tick(context)[0]
        for job in ("weekly", "docs"):
            assert definitions.resolve_job_def(job).execute_in_process(instance=instance).success
    assert workspace.warehouse("select id from main_eu.extra") == [(1,)]


@pytest.mark.e2e
def test_a_model_that_only_a_launch_enables_is_protected_too(workspace):
    workspace.configure(manual={"protected": "tag:finance"})
    config = "materialized='incremental', tags='finance', enabled=var('extras', false)"
    workspace.write("models/extra.sql", f"{{{{ config({config}) }}}} select 1 as id")
    outcome = workspace.cli("launch", "--select=extra", "--full-refresh", "--vars={extras: true}")
    assert "protect these from any full refresh: extra" in outcome.err


@pytest.mark.e2e
@pytest.mark.parametrize(
    ("path", "text", "borrowed"),
    [
        ("models/raw.yml", "sources: [{name: raw, schema: \"{{ var('a') }}\"}]", {"a"}),
        (
            "models/first.sql",
            "{{ var('a', '') or exceptions.raise_compiler_error('no') }}",
            {"a", "b"},
        ),
    ],
)
def test_dbt_is_asked_which_other_vars_it_needs(workspace, path, text, borrowed):
    workspace.write(path, text)
    project = current_project(workspace.settings, workspace.archive, {"a": "x", "b": "y"})
    assert (project.parse_error, project.borrowed_vars.keys()) == (None, borrowed)


@pytest.mark.parametrize(
    ("code", "in_yaml", "follows"),
    [
        ("select {{ var('region') }}", True, False),
        ("{{ config(full_refresh=true) }} select {{ var('region') }}", True, False),
        ("{{ config(full_refresh=var('other')) }}", True, False),
        ("select 1", "{{ var('region') == 'eu' }}", True),
        ("{{ config(full_refresh=var('region') == 'eu') }}", True, True),
        ("{% if var('region') %}{{ config(full_refresh=true) }}{% endif %}", True, True),
        ("{{ usual_config() }}", True, True),
    ],
)
def test_which_configs_may_follow_a_var(code, in_yaml, follows):
    macro = "{{ config(full_refresh=var('region')) }}"
    manifest = {
        "metadata": {},
        "nodes": {"a": {"raw_code": code, "unrendered_config": {"full_refresh": in_yaml}}},
        "macros": {"m": {"name": "usual_config", "package_name": "shop", "macro_sql": macro}},
    }
    found = Fingerprints(manifest).config_may_follow("full_refresh", {"region"})
    assert bool(found) == follows
