"""An ephemeral model's error, in the two forms in which dbt reports it, and its recovery."""

from dbt_obs_dagster.alerts.sweep import sweep
from tests.support.artifacts import entry, result, target_folder
from tests.support.timeline import EVERYTHING, HOURLY, ORDERS, SHIM, Timeline

SKIPPED = "Compilation Error in {}, caused by compilation error in referenced ephemeral model {}"


def test_it_recovers_when_a_reader_is_built_again(workspace):
    def told():
        shown = []
        sweep(workspace.settings, workspace.archive, lambda text, _: shown.append(text))
        return "\n".join(shown)

    shop = Timeline(workspace)
    shop.run(30, EVERYTHING)
    error = "Compilation Error in model shim (models/shim.sql)\n  no rate"
    shop.run(20, HOURLY | {ORDERS: "error"}, error=error)
    assert [problem["root"] for problem in shop.ask("status")["problems"]] == [SHIM]
    assert "- shim failed" in told()
    shop.run(10, HOURLY)
    assert shop.ask("status")["healthy"]
    assert "- shim compiles again" in told()


def test_an_ingested_run_that_only_skipped_its_readers_is_a_failure(workspace, tmp_path):
    top, middle, near, far = (f"model.shop.{name}" for name in ("top", "middle", "near", "far"))
    project = [
        entry(top, materialized="ephemeral"),
        entry(middle, top, materialized="ephemeral"),
        entry(near, top),
        entry(far, middle),
    ]
    results = [
        result(reader, "skipped", message=SKIPPED.format(reader, parent))
        for reader, parent in ((far, middle), (near, top))
    ]
    assert workspace.cli("ingest", target_folder(tmp_path / "target", project, results)).code == 0
    assert workspace.query("select status from fct_invocations") == [("failed",)]
    [problem] = workspace.cli("status", "--json").json()["problems"]
    assert (problem["root"], problem["blocked"]) == (top, 2)
