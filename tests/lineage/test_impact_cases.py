"""`impact` against each kind of baseline on a built project. Plain dbt is the judge."""

import json
import os
import shutil
import subprocess

import pytest
import yaml

from dbt_obs_dagster.domain.secrets import MASK
from dbt_obs_dagster.settings.installation import BUNDLED_DBT_VARIABLE
from tests.lineage.impact_cases import CASES, SHARED, VARS

pytestmark = pytest.mark.e2e

BASELINES = {"archive": (), "base": ("--base", "HEAD"), "state": ("--state", "project/state")}
RECORDED = ("archive", "state")
COMPARED = ("archive", "base", pytest.param("state", marks=pytest.mark.repeat))


@pytest.fixture(scope="module")
def trial(module_workspace, request):
    """Each baseline's answer before and after the edits, and what plain dbt then makes of them."""
    workspace = module_workspace

    def run(*command):
        return subprocess.run(command, cwd=workspace.project, capture_output=True, text=True)

    def answers(*names):
        return {n: workspace.cli("impact", *BASELINES[n], "--json").json() for n in names}

    for folder in ("models", "seeds", "tests", "snapshots"):
        shutil.rmtree(workspace.project / folder, ignore_errors=True)
    for files in (SHARED, *(case.files for case in CASES.values())):
        for path, text in files.items():
            workspace.write(path, text)
    project = yaml.safe_load((workspace.project / "dbt_project.yml").read_text())
    workspace.write("dbt_project.yml", yaml.safe_dump(project | {"vars": VARS}))
    run("git", "init", "-q")
    run("git", "add", ".")
    run("git", "-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-qm", "Start")
    workspace.configure(default_cadence="hourly")
    workspace.cli("run", "all")
    [attempt] = workspace.archive.sealed_ids()
    assert [i for i, status in workspace.statuses().items() if status in ("error", "fail")] == [
        "fails"
    ]
    # What plain dbt would have left in its target folder.
    record = workspace.archive.record(attempt)
    manifest = json.loads(workspace.archive.manifest(record.manifest_id))
    manifest["metadata"]["generated_at"] = record.at.isoformat()
    for node_id, sql in record.compiled_sql.items():
        manifest["nodes"][node_id]["compiled_code"] = sql.replace(MASK, VARS["hash_secret"])
    workspace.write("state/manifest.json", json.dumps(manifest))

    unedited = answers(*RECORDED)
    for case in CASES.values():
        for edit in case.edits:
            workspace.edit(*edit)
    chosen = [item for item in request.session.items if item.path == request.path]
    edited = answers(*{item.callspec.params.get("baseline", "archive") for item in chosen})
    run(os.environ[BUNDLED_DBT_VARIABLE], "build", "--no-send-anonymous-usage-stats")
    results = json.loads((workspace.project / "target/run_results.json").read_text())["results"]
    return unedited, edited, {result["unique_id"]: result["status"] for result in results}


@pytest.mark.parametrize("recorded", RECORDED)
def test_with_no_edit_nothing_is_named(trial, recorded):
    answer = trial[0][recorded]

    assert (answer["changes"], answer["affected"], answer["warnings"]) == ([], [], [])
    # A manifest does not have the values of vars.
    doubtful = {"hooked", "n_early"} if recorded == "state" else set()
    assert {node_id.split(".")[-1] for node_id in answer["not_checked"]} == doubtful


@pytest.mark.parametrize("baseline", COMPARED)
def test_what_is_said_to_fail_is_what_plain_dbt_fails_on(trial, baseline):
    warnings = trial[1][baseline]["warnings"]
    failing = {w["node_id"] for w in warnings if "It will fail" in w["message"]}

    assert failing == {node_id for node_id, status in trial[2].items() if status == "error"}


@pytest.mark.parametrize("baseline", COMPARED)
@pytest.mark.parametrize("case", CASES)
def test_a_case(trial, case, baseline):
    answer = trial[1][baseline]
    affected = {one["name"]: one["node_id"] for one in answer["affected"]}
    for name, said in CASES[case].says.items():
        verdict, _, words = said.partition(": ")
        own = [w for w in answer["warnings"] if w["name"] == name]
        breaking = [w["message"] for w in own if w["severity"] == "breaking"]
        if (name, baseline) == ("hooked", "state"):
            assert "model.tiny.hooked" in answer["not_checked"]
        elif verdict == "breaks":
            assert any(words in message for message in breaking), own
        elif verdict == "warns":
            assert not breaking and any(words in w["message"] for w in own), own
        elif verdict == "not checked":
            assert affected[name] in answer["not_checked"]
        else:
            assert (name in affected, breaking) == (verdict == "changes", []), name
