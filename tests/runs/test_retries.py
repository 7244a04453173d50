"""A retry rebuilds nothing by accident, and is never green for having done nothing."""

import pytest

from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.runs.guard import Guard
from dbt_obs_dagster.runs.project import current_project

pytestmark = pytest.mark.e2e

VAULT = """{{ config(materialized='incremental', unique_key='id', tags=['nightly']) }}
select 1 as id where not {{ flag('error') }} or error('boom')
"""


def last_attempt(workspace):
    last = "attempt_id = (select arg_max(attempt_id, started_at) from fct_invocations)"
    return workspace.statuses(last)


def test_a_protected_model_that_is_edited_to_rebuild_is_not_retried(workspace):
    workspace.write("models/vault.sql", VAULT)
    workspace.configure(manual={"protected": "vault"})
    workspace.warehouse("create table vault as select -1 as id")
    error = workspace.flag("error")
    assert workspace.cli("run", "nightly").code == 1
    # As for a run that was planned before the edit, and is still waiting for its turn.
    project = current_project(workspace.settings, workspace.archive)
    waiting = Guard(workspace.archive, project, project).plan("all", "build", project.graph.assets)
    waiting.check()

    error.unlink()
    workspace.edit("models/vault.sql", "tags=", "full_refresh=true, tags=")
    outcome = workspace.cli("retry")
    assert (outcome.code, "protect these from any full refresh: vault" in outcome.err) == (1, True)
    assert workspace.warehouse("from vault") == [(-1,)]
    with pytest.raises(ObsError, match="protect these from any full refresh: vault"):
        waiting.check()


def test_a_retry_builds_what_the_fix_may_have_changed(workspace):
    workspace.write("macros/rate.sql", "{% macro rate() %}1{% endmacro %}")
    workspace.write("models/by_macro.sql", "select {{ rate() }} as n")
    workspace.write("models/by_var.sql", "select {{ var('days') }} as n")
    workspace.write("models/reader.sql", "from {{ ref('by_var') }}")
    workspace.write("models/untouched.sql", "select {{ var('other', 1) }} as n")
    workspace.edit("dbt_project.yml", "models:", "vars: {days: 1}\nmodels:")
    null = workspace.flag("null")
    assert workspace.cli("run", "all").code == 1

    null.unlink()
    workspace.edit("macros/rate.sql", "1", "2")
    workspace.edit("dbt_project.yml", "days: 1", "days: 3")
    outcome = workspace.cli("retry")
    assert outcome.code == 0, outcome.err
    assert set(last_attempt(workspace)) == {
        *("first", "not_null_first_id", "second", "third"),
        *("by_macro", "by_var", "reader"),
    }
    assert workspace.warehouse("from by_macro, reader") == [(2, 3)]


def test_a_refused_file_is_refused_again_until_its_cause_is_fixed(workspace):
    columns = "[{name: spend, data_type: double}]"
    workspace.write(
        "models/sources.yml",
        f"sources: [{{name: raw, tables: [{{name: ads, columns: {columns}}}]}}]",
    )
    workspace.write(
        "models/ads.sql", "{{ config(tags='external') }} from {{ source('raw', 'ads') }}"
    )
    source = {"path": "in", "load": "append"}
    workspace.configure(sources={"raw.ads": source})
    workspace.warehouse("create schema raw; create table raw.ads (day text, spend double)")
    (workspace.root / "in").mkdir()
    (workspace.root / "in" / "one.csv").write_text("day;spend\nMonday;12,5\n")
    first, again = workspace.cli("run", "external"), workspace.cli("retry")
    assert [(o.code, "one.csv was refused" in o.err) for o in (first, again)] == [(1, True)] * 2
    problems = workspace.cli("status", "--json").json()["problems"]
    assert "file_not_loaded" in [problem["cause"] for problem in problems]

    workspace.configure(sources={"raw.ads": source | {"csv": {"decimal_separator": ","}}})
    assert workspace.cli("retry").code == 0
    assert workspace.warehouse("from ads") == [("Monday", 12.5)]
