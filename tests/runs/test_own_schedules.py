"""A cadence of the team's own, with its vars, target and threads, on real dbt."""

from datetime import UTC, datetime

import dagster as dg
import pytest

from dbt_obs_dagster.orchestration.pipelines.definitions import build_definitions

pytestmark = pytest.mark.e2e

KEPT = """
{{ config(materialized='incremental', full_refresh=var('rebuild', none), tags=['weekly']) }}
select '{{ var("day", "none") }}' as day, '{{ var("region") }}' as region,
    '{{ target.name }}' as target, case when {{ flag('error') }} then error('boom') end as fault
"""


def configure(workspace, top=None, **weekly):
    workspace.configure(
        vars={"region": "emea"} | (top or {}),
        default_domain="finance",
        timezone="Asia/Tokyo",
        schedules={"weekly": {"cron": "0 6 * * 1"} | weekly},
    )


def test_a_tick_gives_its_time_to_the_vars_and_a_retry_uses_the_same_values(workspace):
    workspace.write("models/kept.sql", KEPT)
    workspace.write("models/untagged.sql", "select 1 as id")
    workspace.edit(
        "profiles.yml", "    dev:", "    big: {type: duckdb, path: tiny.duckdb}\n    dev:"
    )
    day = {"day": "{{ scheduled_time.date() }}"}
    configure(workspace, vars=day, target="big", threads=3, select="untagged")
    definitions = build_definitions(workspace.settings)
    error = workspace.flag("error")
    assert workspace.cli("run", "all").code == 1
    with workspace.instance() as instance:
        sunday_in_utc = datetime(2026, 3, 1, 21, tzinfo=UTC)
        with dg.build_schedule_context(instance, scheduled_execution_time=sunday_in_utc) as context:
            [tick] = definitions.resolve_schedule_def("weekly_schedule").evaluate_tick(context)[0]
        job = definitions.resolve_job_def("weekly")
        run = job.execute_in_process(instance=instance, tags=tick.tags, raise_on_error=False)
    assert not run.success

    error.unlink()
    configure(workspace, vars={"day": "edited"}, select="untagged")
    outcome = workspace.cli("retry")
    assert outcome.code == 0, outcome.err
    assert workspace.warehouse("select day, region, target from kept") == [
        ("2026-03-02", "emea", "big")
    ]
    assert workspace.query(
        "select name, e.status, cadence, e.target_name, threads from fct_node_executions e "
        "join fct_invocations i using (attempt_id) where e.job_name = 'weekly' "
        "order by i.started_at, name"
    ) == [
        ("kept", "error", "weekly", "big", 3),
        ("untagged", "success", "weekly", "big", 3),
        ("kept", "success", "weekly", "big", 3),
    ]
    # The job's own target makes no second scope, in which every other model would be overdue.
    assert "kept built again" in outcome.out
    answer = workspace.cli("why", "kept", "--json").json()
    assert (answer["state"], answer["target_name"], answer["other_targets"]) == ("ok", "dev", [])
    assert datetime.fromisoformat(answer["due_at"]).strftime("%a %H") == "Mon 01"


@pytest.mark.parametrize("where", ["vars", "top"])
def test_a_var_in_the_settings_cannot_cause_a_full_refresh(workspace, where):
    workspace.write("models/kept.sql", KEPT)
    workspace.warehouse("create table kept as select 'old' as day")
    configure(workspace, **{where: {"rebuild": True}})
    outcome = workspace.cli("run", "weekly")
    assert outcome.code == 1
    assert "Nobody has confirmed a full refresh of kept" in outcome.err
    assert workspace.warehouse("from kept") == [("old",)]
