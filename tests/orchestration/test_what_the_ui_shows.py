"""What Dagster's UI shows after a run, asked of its GraphQL schema."""

import logging

import dagster as dg
import pytest

from dbt_obs_dagster.orchestration.pipelines.definitions import build_definitions
from dbt_obs_dagster.orchestration.shown.metadata import paragraph
from dbt_obs_dagster.orchestration.shown.update import cursor_of, show_states
from tests.support.dagster_ui import dagster_ui

REPORT = "https://reports.example.com/shop.html"
TESTS = """models:
  - {name: third, columns: [{name: id, data_tests: [unique]}]}
  - {name: inlined, columns: [{name: one, data_tests: [unique]}]}"""


def states(ui):
    """Each model's status, and the state that its check gives."""
    assets = {name: ui.asset(name) for name in ("first", "second", "third")}
    return {name: (own.status, own.why.metadata["state"]) for name, own in assets.items()}


def event_count(instance):
    runs = ["", *(run.run_id for run in instance.get_runs())]
    return sum(len(instance.all_logs(run_id)) for run_id in runs)


@pytest.mark.e2e
def test_states_logs_columns_and_cost_are_true(workspace):
    workspace.configure(costs={"hourly_rate": 3, "currency": "EUR"}, report={"url": REPORT})
    workspace.write("models/more.yml", TESTS)
    workspace.write("models/inlined.sql", "{{ config(materialized='ephemeral') }} select 1 as one")
    workspace.edit(
        "models/third.sql", "{{ ref('second') }}", "{{ ref('second') }}, {{ ref('inlined') }}"
    )
    hourly = build_definitions(workspace.settings).resolve_job_def("hourly")
    workspace.write("models/added.sql", "{{ config(tags=['hourly']) }} select 1 as id")
    error = workspace.flag("error", "boom")
    well = dict.fromkeys(("first", "second", "third"), ("Materialized", "ok"))
    broken = well | {"second": ("Failed", "failing"), "third": ("Materialized", "blocked")}
    with workspace.instance() as instance, dagster_ui(workspace) as ui:
        run_id = hourly.execute_in_process(instance=instance, raise_on_error=False).run_id
        # With no time to spare, each look still gets something done.
        show_states(workspace.settings, instance, budget_s=0)
        assert ui.asset("first").why.result == "Not evaluated"
        assert ui.asset("second").why.result == "Failed"
        show_states(workspace.settings, instance)
        assert states(ui) == broken | {"third": ("Never materialized", "blocked")}
        assert ui.asset("second").failed_in == run_id
        assert ui.asset("third").results == {
            "dbt_obs_status": "Warning",
            "unique_third_id": "Skipped",
            "unique_inlined_one": "Passed",
        }
        assert instance.all_logs(run_id)[-1].dagster_event_type == dg.DagsterEventType.RUN_FAILURE
        logs = [entry for entry in instance.all_logs(run_id) if not entry.is_dagster_event]
        text = {
            level: "\n".join(entry.user_message for entry in logs if entry.level == level)
            for level in (logging.INFO, logging.WARNING, logging.ERROR)
        }
        assert "OK created sql table model main.added" in text[logging.INFO]
        assert "until the location is reloaded: added" in text[logging.WARNING]
        assert "boom" in text[logging.ERROR]

        # A retry plans every check, and runs only those of what failed.
        error.unlink()
        assert workspace.cli("retry").code == 0
        assert states(ui) == well
        assert [ui.asset(name).tally for name in ("first", "third")] == [
            "2 / 2 Passed",
            "3 / 3 Passed",
        ]
        kept = ui.asset("first").checks["not_null_first_id"]
        assert "evaluated" in kept.metadata
        assert "did not run it. This is its result of 20" in kept.description
        assert "still learning" in ui.asset("third").why.description

        # The job `manual` plans no assets.
        workspace.flag("error", "boom")
        assert workspace.cli("launch", "--select", "first+").code == 1
        assert states(ui) == broken
        second, third = ui.asset("second"), ui.asset("third")
        assert second.failed_in == workspace.runs("manual")[-1].run_id
        assert (third.is_red, third.why.result) == (False, "Warning")
        why = workspace.cli("why", "third", "--json").json()
        assert third.why.description.startswith(why["sentence"])
        assert third.why.metadata["what changed"] == why["on_call"]["change"]["summary"]
        assert third.why.metadata["run"] == second.failed_in
        assert why["error"] in third.why.metadata["error"]
        assert why["command"] in third.why.metadata["repair"]
        last = instance.get_latest_materialization_event(dg.AssetKey("first"))

        # A run that fails as a whole fails no model, and ends no failure.
        workspace.write("models/added.sql", "{{ broken")
        assert not hourly.execute_in_process(instance=instance, raise_on_error=False).success
        show_states(workspace.settings, instance)
        assert [status for status, _ in states(ui).values()] == [s for s, _ in broken.values()]
        assert ui.asset("second").failed_in == second.failed_in
        assert ui.asset("third").results == {
            "dbt_obs_status": "Warning",
            "unique_third_id": "Passed",
            "unique_inlined_one": "Passed",
        }
        written = event_count(instance)
        instance.daemon_cursor_storage.set_cursor_values({cursor_of(workspace.settings): ""})
        show_states(workspace.settings, instance)
        assert event_count(instance) == written
        assert {run.job_name for run in instance.get_runs()} == {"hourly", "manual", "record"}

        assert ui.asset("third").metadata["report"] == (
            f"{REPORT}#/models/model.tiny.third?project=tiny&target=dev&tab=columns"
        )
        assert workspace.cli("run", "report").code == 0
        shown = ui.asset("dbt_obs/report").metadata
    lines = workspace.cli("cost", "--json").json()
    assert shown["week_cost_exact"] == pytest.approx(sum(line["cost"] for line in lines))
    assert " EUR in the last 7 days" in shown["week_cost"]
    assert shown["week_cost_by_model"][0]["model"] == lines[0]["name"]
    metadata = last.asset_materialization.metadata
    [column] = metadata["dagster/column_schema"].value.columns
    assert (column.name, column.type) == ("id", "INTEGER")
    figure, words = metadata["last_cost"].value.split(" ", 1)
    assert len(figure.lstrip("0.")) <= 3 and words.startswith("EUR (estimated)")
    assert workspace.query("select count(*) from fct_invocations") == [(4,)]


@pytest.mark.e2e
def test_an_edit_takes_the_columns_only_from_what_it_may_change(workspace):
    assert workspace.cli("run", "hourly").code == 0
    workspace.edit("models/second.sql", "    id,", "    id, 2 as added,")
    assert workspace.cli("run", "hourly").code == 0

    with workspace.instance() as instance:
        built = instance.get_latest_materialization_events(
            list(map(dg.AssetKey, ("first", "second", "third")))
        )
    shown = (own.asset_materialization for own in built.values())
    assert [m.asset_key.path for m in shown if "dagster/column_schema" in m.metadata] == [["first"]]


def test_a_name_or_a_message_is_no_markup():
    assert paragraph("fct_orders has ![a](b)\n# <i>_c_</i>") == (
        r"fct_orders has !\[a\](b) # \<i\>\_c\_\</i\>"
    )
