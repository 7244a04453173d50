import shutil

import dagster as dg
import pytest

from dbt_obs_dagster.orchestration.pipelines.definitions import build_definitions
from tests.support.workspace import REPOSITORY

pytestmark = pytest.mark.e2e

BATCHED = """
{{ config(materialized='incremental', unique_key='id', tags=['nightly']) }}
with batch as ({{ incremental_batch('main.backlog', 'loaded_at', 'id') }})
select * from batch
"""


def last_attempt(workspace):
    return workspace.statuses(
        "attempt_id = (select arg_max(attempt_id, started_at) from fct_invocations)"
    )


def test_a_retry_runs_only_what_failed_and_what_that_blocked(workspace):
    error = workspace.flag("error", "boom")
    assert workspace.cli("run", "all").code == 1
    assert len(last_attempt(workspace)) == 4
    error.unlink()
    outcome = workspace.cli("retry")
    assert outcome.code == 0, outcome.err
    assert last_attempt(workspace) == {"second": "success", "third": "success"}
    assert "[alert] finance: recovered" in outcome.out
    assert "nothing to retry" in workspace.cli("retry").out
    assert workspace.cli("retry", "no-such-run").code == 2


def test_a_lane_has_its_own_job_schedule_and_threads(workspace, monkeypatch):
    monkeypatch.setenv("DBT_THREADS", "2")
    workspace.configure(
        lanes={
            "heavy": {"select": "second+", "cron": "0 */6 * * *", "threads": 4},
            "late": {"select": "tag:growth,path:models", "cron": "0 3 * * *"},
            "typo": {"select": "tag:nothing", "cron": "0 3 * * *"},
        }
    )
    outcome = workspace.cli("check")
    assert outcome.code == 1
    assert "lanes heavy and late overlap in third" in outcome.out
    assert "lane typo: Nothing in the project matches 'tag:nothing'" in outcome.out
    assert "at most 5 connections together (heavy 5, late 3, typo 3)" in outcome.out
    definitions = build_definitions(workspace.settings)
    dg.Definitions.validate_loadable(definitions)
    assert definitions.resolve_schedule_def("heavy_schedule").cron_schedule == "0 */6 * * *"

    assert [workspace.cli("run", job).code for job in ("hourly", "heavy")] == [0, 0]
    assert workspace.query(
        "select name, e.job_name, lane, cadence, threads from fct_node_executions e "
        "join fct_invocations using (attempt_id) where resource_type = 'model' order by 1"
    ) == [
        ("first", "hourly", None, "hourly", 2),
        ("second", "heavy", "heavy", "hourly", 4),
        ("third", "heavy", "heavy", "hourly", 4),
    ]


def test_dbt_selector_restricts_the_deployment(workspace, monkeypatch):
    monkeypatch.setenv("DBT_SELECTOR", "tag:finance")
    graph = build_definitions(workspace.settings).resolve_asset_graph()
    assert {key.to_user_string() for key in graph.materializable_asset_keys} == {"first", "second"}
    assert workspace.cli("run", "all").code == 0
    assert set(workspace.statuses()) == {"first", "not_null_first_id", "second"}
    outside = workspace.cli("launch", "--select", "third")
    assert (outside.code, "leaves out: third" in outside.err) == (2, True)


def test_a_backlog_of_ten_batches_ends_equal_to_a_full_build(workspace, monkeypatch):
    shutil.copy(
        REPOSITORY / "dbt_project/macros/incremental_batch.sql", workspace.project / "macros"
    )
    workspace.write("models/batched.sql", BATCHED)
    # 100 rows, of which 45 share one timestamp.
    workspace.warehouse(
        """create table backlog as select range as id, timestamp '2026-01-01'
            + to_minutes(case when range between 15 and 59 then 15 else range end) as loaded_at
        from range(100)"""
    )
    monkeypatch.setenv("DBT_BATCH_SIZE", "10")
    sizes, flags = [], []
    for _ in range(7):
        assert workspace.cli("run", "nightly").code == 0
        sizes += workspace.warehouse("select count(*) from batched")[0]
        flags += workspace.query("select may_never_catch_up from model_batches")[0]
    assert sizes == [10, 60, 70, 80, 90, 100, 100]
    assert flags == [False, False, True, True, True, True, False]
    assert workspace.warehouse("from batched order by id") == workspace.warehouse("from backlog")
