"""What a run leaves in Dagster's storage, from which the UI draws."""

import logging

import dagster as dg
import pytest

from dbt_obs_dagster.orchestration.pipelines.definitions import build_definitions

pytestmark = pytest.mark.e2e


def shown_as_failed(instance, *names):
    """The UI's rule: the last run that planned the asset failed, and did not materialize it."""
    failed = []
    for key in map(dg.AssetKey, names):
        run = instance.get_run_by_id(instance.get_latest_planned_materialization_info(key).run_id)
        built = instance.get_latest_materialization_event(key)
        if run.is_failure and not (built and built.run_id == run.run_id):
            failed.append(key.to_user_string())
    return failed


def test_states_logs_columns_and_cost_are_true(workspace):
    workspace.configure(costs={"hourly_rate": 3, "currency": "EUR"})
    hourly = build_definitions(workspace.settings).resolve_job_def("hourly")
    workspace.write("models/added.sql", "{{ config(tags=['hourly']) }} select 1 as id")
    error = workspace.flag("error", "boom")
    with workspace.instance() as instance:
        run_id = hourly.execute_in_process(instance=instance, raise_on_error=False).run_id
        assert shown_as_failed(instance, "first", "second", "third") == ["second"]
        logs = [entry for entry in instance.all_logs(run_id) if not entry.is_dagster_event]
        text = {
            level: "\n".join(entry.user_message for entry in logs if entry.level == level)
            for level in (logging.INFO, logging.WARNING, logging.ERROR)
        }
        assert "OK created sql table model main.added" in text[logging.INFO]
        assert "until the location is reloaded: added" in text[logging.WARNING]
        assert "boom" in text[logging.ERROR]

        error.unlink()
        assert workspace.cli("run", "hourly").code == 0
        assert shown_as_failed(instance, "first", "second", "third") == []
        workspace.flag("error", "boom")
        assert workspace.cli("launch", "--select", "first+").code == 1
        assert shown_as_failed(instance, "first", "second", "third") == ["second"]
        last = instance.get_latest_materialization_event(dg.AssetKey("first"))
        workspace.write("models/added.sql", "{{ broken")
        assert not hourly.execute_in_process(instance=instance, raise_on_error=False).success
        assert shown_as_failed(instance, "first", "third") == []
    metadata = last.asset_materialization.metadata
    [column] = metadata["dagster/column_schema"].value.columns
    assert (column.name, column.type) == ("id", "INTEGER")
    figure, words = metadata["last_cost"].value.split(" ", 1)
    assert len(figure.lstrip("0.")) <= 3 and words.startswith("EUR (estimated)")
    assert workspace.query("select count(*) from fct_invocations") == [(3,)]
