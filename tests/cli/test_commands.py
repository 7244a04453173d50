import shutil
import subprocess
import sys
import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder

from dbt_obs_dagster.cli.main import COMMANDS
from dbt_obs_dagster.setup.init import WORKSPACE
from dbt_obs_dagster.store.marts.project_info import PROJECT_DIR
from dbt_obs_dagster.store.store import open_store
from tests.support.workspace import REPOSITORY, Workspace


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_loads(name, tmp_path):
    outcome = Workspace(tmp_path).cli(name, "--help")
    assert outcome.code == 0 and f"dbt-obs {name} [OPTIONS]" in outcome.out


def test_help_and_a_mistyped_command_load_no_command():
    program = [sys.executable, "-X", "importtime", "-m", "dbt_obs_dagster.cli.main"]
    for word, code, said in (("--help", 0, "reliability"), ("statsu", 2, "No such command")):
        done = subprocess.run([*program, word], capture_output=True, text=True)
        assert done.returncode == code and said in done.stdout + done.stderr
        assert "dbt_obs_dagster.settings" not in done.stderr


def test_init_finds_the_project_and_overwrites_nothing(workspace):
    (workspace.root / "dbt_obs.yml").unlink()
    (workspace.root / "workspace.yaml").write_text("mine")
    outcome = workspace.cli("init")
    assert (outcome.code, workspace.settings.project_dir) == (0, workspace.project)
    assert "Kept workspace.yaml" in outcome.out
    assert (workspace.root / "workspace.yaml").read_text() == "mine"
    assert (REPOSITORY / "workspace.yaml").read_text() == WORKSPACE


def test_init_without_a_project_writes_nothing(tmp_path):
    outcome = Workspace(tmp_path).cli("init", "nowhere")
    assert (outcome.code, list(tmp_path.iterdir())) == (2, [])
    assert "nowhere/dbt_project.yml: no such file" in outcome.err


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda w: shutil.rmtree(w.project), "dbt_project.yml: no such file"),
        (lambda w: w.configure(profiles_dir="none"), "none/profiles.yml: no such file"),
        (lambda w: w.edit("profiles.yml", "tiny:", "tinny:"), "Did you mean 'tinny'?"),
        (lambda w: w.configure(target="prod"), "has no target 'prod', only: dev"),
        (lambda w: (w.root / "dbt_obs.yml").unlink(), "dbt-obs init"),
    ],
)
@pytest.mark.parametrize("command", ["run all", "check", "dev"])
def test_a_broken_set_up_gets_one_message(workspace, command, spoil, message):
    spoil(workspace)
    outcome = workspace.cli(*command.split())
    assert outcome.code == 2
    [line] = outcome.err.splitlines()
    assert message in line


def test_a_mistyped_job_gets_a_suggestion(workspace):
    outcome = workspace.cli("run", "hourley")
    assert outcome.code == 2
    assert "Did you mean 'hourly'?" in outcome.err


def test_check_lists_breaches_with_their_files(workspace):
    workspace.configure(domains=["finance"], sources={"raw.nothing": {"path": "in"}})
    outcome = workspace.cli("check", "--json")
    assert outcome.code == 1
    assert [(breach["file"], breach["rule"]) for breach in outcome.json()] == [
        ("models/third.sql", "domain"),
        ("dbt_obs.yml", "source"),
    ]


@pytest.mark.parametrize(
    "sql",
    [
        "delete from raw_attempts",
        "select 1; drop view model_health",
        "copy (select 1) to 'leak.csv'",
        "select * from read_text('dbt_obs.yml')",
        "selec 1",
        "",
    ],
)
def test_sql_only_reads_the_store(workspace, sql):
    outcome = workspace.cli("sql", sql)
    assert (outcome.code, outcome.out) == (2, "")
    assert not (workspace.root / "leak.csv").exists()


def test_sql_prints_every_type_as_json(workspace):
    sql = "select 1.50 a, date '2026-01-02' a, timestamptz '2026-01-02 03:00+01' b, [null] c;"
    assert workspace.cli("sql", sql, "--json").json() == [
        {"a": 1.5, "a_1": "2026-01-02", "b": "2026-01-02T02:00:00", "c": [None]}
    ]


def test_sql_before_any_run_says_what_to_do(tmp_path):
    outcome = Workspace(tmp_path).cli("sql", "select 1")
    assert outcome.code == 1
    assert "nothing has been recorded yet" in outcome.err


def test_a_store_from_a_newer_version_is_refused(workspace):
    with open_store(workspace.settings).writer() as writer:
        writer.set("schema_version", "99")
    assert "schema version 99" in workspace.cli("sql", "select 1").err


def test_the_wheel_carries_the_marts_project(tmp_path):
    [wheel] = WheelBuilder(str(REPOSITORY)).build(directory=str(tmp_path), versions=["standard"])
    files = {str(p.relative_to(REPOSITORY)) for p in PROJECT_DIR.rglob("*") if p.is_file()}
    assert len(files) > 10
    assert files <= set(zipfile.ZipFile(wheel).namelist())
