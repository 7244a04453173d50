"""One real build and one real freshness check, in which dbt reports failures in its odd ways."""

import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.e2e

HOOK, RATES = "operation.tiny.tiny-on-run-start-0", "model.tiny.rates"
PROJECT = """
name: tiny
profile: tiny
flags:
  require_all_warnings_handled_by_warn_error: true
  warn_error_options: {error: [LogFreshnessResult]}
on-run-start: ["select missing_column"]
models: {tiny: {+tags: [hourly]}}
"""
SCHEMA = """
sources:
  - name: app
    config: {tags: [finance], freshness: {warn_after: {count: 1, period: hour}}}
    tables: [{name: late, config: {loaded_at_query: "select now() - interval 3 hour"}}]
models:
  - {name: events, columns: [{name: id, data_tests: [unique]}]}
"""
BATCHES = """
{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='seen_at',
    batch_size='day', begin=modules.datetime.date.today().isoformat(), tags=['growth']) }}
select COLUMNS from {{ ref('clock') }}
"""
MODELS = {
    "rates": "{{ config(materialized='ephemeral', tags=['finance']) }} select 1 as id "
    "{% if execute %}{{ exceptions.raise_compiler_error('no rate for EUR') }}{% endif %}",
    "prices": "{{ config(materialized='ephemeral', tags=['growth']) }} from {{ ref('rates') }}",
    "reader": "{{ config(tags=['growth']) }} from {{ ref('prices') }}",
    "below": "{{ config(tags=['growth']) }} from {{ ref('reader') }}",
    "clock": "{{ config(event_time='seen_at') }} select now()::timestamp as seen_at",
    "events": "{{ config(tags=['growth']) }} select unnest([1, 1]) as id",
    "good_batches": BATCHES.replace("COLUMNS", "seen_at"),
    "bad_batches": BATCHES.replace("COLUMNS", "nope"),
    "empty": "",
}


@pytest.fixture(scope="module")
def broken(module_workspace):
    broken = module_workspace
    shutil.rmtree(broken.project / "models")
    broken.write("dbt_project.yml", PROJECT)
    broken.write("models/schema.yml", SCHEMA)
    for name, sql in MODELS.items():
        broken.write(f"models/{name}.sql", sql)
    assert [broken.cli("run", job).code for job in ("hourly", "source_freshness")] == [1, 1]
    return broken


def why(workspace, name):
    return workspace.cli("why", name, "--json").json()


def alerts(workspace, job):
    return dict(workspace.query("select domain, message from fct_alerts where job_name = ?", job))


def test_status_names_what_dbt_blames_and_nothing_else(broken):
    problems = broken.cli("status", "--json").json()["problems"]
    assert [(p["cause"], p["root"].split(".")[2], p["blocked"]) for p in problems] == [
        ("hook", "tiny-on-run-start-0", 0),
        ("error", "rates", 2),
        ("error", "bad_batches", 0),
        ("test", "unique_events_id", 0),
        ("stale_source", "app", 0),
    ]


def test_an_ephemeral_models_error_is_its_own_and_its_domains(broken):
    answer = why(broken, "below")
    assert (answer["state"], answer["cause"], answer["root"]) == (
        "blocked",
        "ancestor_error",
        RATES,
    )
    assert (
        answer["error"] == "Compilation Error in model rates (models/rates.sql)\n  no rate for EUR"
    )
    assert why(broken, "rates")["state"] == "failing"
    told = alerts(broken, "hourly")
    assert all(words in told["finance"] for words in ("- rates failed", "Blocks 2", "no rate for"))
    assert "rates failed in finance, and blocks 2 growth models" in told["growth"]
    assert "reader failed" not in told["growth"]


def test_a_failed_start_hook_is_blamed_ahead_of_the_test_that_then_failed(broken):
    answer = why(broken, "events")
    assert (answer["state"], answer["cause"], answer["root"]) == ("failing", "hook", HOOK)
    assert "missing_column" in answer["error"]
    assert "the test unique_events_id failed on it" in answer["also"][0]
    assert "after the hook tiny-on-run-start-0 failed" in alerts(broken, "hourly")["growth"]


def test_a_late_source_is_named_when_warnings_are_errors(broken):
    [(status, message)] = broken.query("select status, message from fct_source_freshness")
    assert (status, "WARN freshness of app.late" in message) == ("error", True)
    [(domain, told)] = alerts(broken, "source_freshness").items()
    assert (domain, "app.late failed its freshness check" in told) == ("finance", True)


def test_a_microbatch_model_has_its_sql_and_its_batchs_error(broken):
    assert (
        "select seen_at from" in Path(why(broken, "good_batches")["compiled_sql_path"]).read_text()
    )
    answer = why(broken, "bad_batches")
    assert 'Referenced column "nope" not found' in answer["error"]
    assert "select nope from" in Path(answer["culprit"]["compiled_sql_path"]).read_text()


def test_a_range_of_event_time_needs_a_microbatch_model_and_is_a_backfill(broken):
    october = ("--event-time-start", "2025-10-01", "--event-time-end", "2025-10-02")
    refused = broken.cli("launch", "--select", "clock", *october)
    assert refused.code != 0
    assert "applies only to microbatch models" in refused.err

    before = why(broken, "good_batches")
    broken.cli("launch", "--select", "good_batches", *october)
    after = why(broken, "good_batches")
    assert after["last_backfill_at"] > after["last_success_at"] == before["last_success_at"]


def test_an_empty_file_is_not_due(broken):
    answer = why(broken, "empty")
    assert (answer["state"], answer["due_at"]) == ("unknown", None)
