"""The commands as people use them: from a subfolder, in a pipe, with a slip in the settings."""

import subprocess
from pathlib import Path

import pytest

from tests.support.timeline import HOURLY, Timeline
from tests.support.workspace import EXECUTABLE, Workspace

ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("target: 2025-13-45", "line 2: not valid YAML: a value looks like a timestamp"),
        ("profiles_dir: ~nobody_here/x", "profiles_dir: the path cannot be followed"),
        (ALIASES + "target: *a11", "more than 100,000 values"),
        ("target: &loop [*loop]", "more than 100,000 values"),
        ("target: " + "[" * 5000 + "]" * 5000, "nested too deeply"),
        ("working_dir: nowhere", "no such folder, and working_dir names it"),
    ],
    ids=["date", "home", "aliases", "loop", "depth", "working_dir"],
)
def test_a_slip_in_the_settings_is_named(workspace, text, words):
    (workspace.root / "dbt_obs.yml").write_text(f"project_dir: project\n{text}")
    outcome = workspace.cli("check")
    assert (outcome.code, words in outcome.err) == (2, True), outcome.err


def test_sql_shows_escapes_as_text_and_takes_a_pivot(workspace):
    timeline = Timeline(workspace)
    timeline.run(5, status="failed", error="\x1b]0;title\x07\x1b[31mred\x1b[2J")
    timeline.load()
    shown = workspace.cli("sql", "select error_message from fct_invocations").out
    assert ("red" in shown, "\x1b" in shown) == (True, False)
    pivot = "pivot (select job_name, status from fct_invocations) on status using count(*)"
    assert workspace.cli("sql", pivot, "--json").json() == [{"job_name": "hourly", "failed": 1}]
    assert workspace.cli("sql", f"create table made as {pivot}").code == 2


def test_the_settings_are_found_from_a_subfolder(workspace):
    Timeline(workspace).run(5, HOURLY)
    below = Workspace(workspace.project / "models")
    below.record()
    assert below.cli("status", "--json").json()["project_name"] == "shop"
    assert not (below.root / ".dbt_obs").exists()


def test_what_was_ingested_in_a_folder_is_still_found_there(workspace):
    below = Workspace(workspace.root / "elsewhere")
    timeline = Timeline(workspace)
    timeline.run(5, HOURLY)
    timeline.load()
    below.root.mkdir()
    workspace.settings.state_dir.rename(below.root / ".dbt_obs")
    assert below.cli("status", "--json").json()["project_name"] == "shop"


@pytest.mark.parametrize(
    "command", ["record", "status", "cost", "report", "publish", "rebuild", "prune", "ingest none"]
)
def test_no_state_is_made_where_there_is_nothing_to_keep(tmp_path, command):
    outcome = Workspace(tmp_path).cli(*command.split())
    assert (outcome.code > 0, list(tmp_path.iterdir())) == (True, [])


def test_why_answers_from_a_state_folder_that_it_cannot_write(workspace):
    timeline = Timeline(workspace)
    timeline.run(5, HOURLY)
    timeline.load()
    # Root may write anywhere, but nobody can make a folder where a file is.
    (workspace.settings.state_dir / "compiled").write_text("")
    saved = Path(workspace.cli("why", "orders", "--json").json()["compiled_sql_path"])
    assert "model.shop.orders" in saved.read_text()


@pytest.mark.e2e
def test_a_run_in_a_pipe_that_closes_is_still_recorded_and_alerted(workspace, monkeypatch):
    # A secret this short is in every time that dbt writes.
    monkeypatch.setenv("DBT_ENV_SECRET_PORT", "2")
    workspace.configure(domains={"finance": {"max_model_seconds": 1e-6}})
    line = f"set -o pipefail; '{EXECUTABLE}' run hourly 2>&1 | head -1"
    assert subprocess.run(["bash", "-c", line], cwd=workspace.root).returncode == 0
    assert set(workspace.statuses().values()) == {"success", "pass"}
    assert "2 models slow" in (workspace.settings.state_dir / "alerts.log").read_text()
