"""Plain dbt, on a copy of the project that has a database of its own."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from benchmarks.mutations.tables import Noise, Tables, read_tables
from dbt_obs_dagster.settings.installation import BUNDLED_DBT_VARIABLE

_LEFTOVERS = shutil.ignore_patterns("target", "logs", ".git", ".venv", ".dbt_obs", ".user.yml")


@dataclass(frozen=True)
class Build:
    # Empty if the project does not parse.
    manifest: dict[str, Any]
    # Each node's status and message.
    results: dict[str, tuple[str, str]]
    # Why dbt ran no node at all.
    refusal: str

    def relations(self) -> dict[str, str]:
        nodes = self.manifest["nodes"] | self.manifest["sources"]
        return {
            node_id: f"{node['schema']}.{node.get('alias') or node['identifier']}".lower()
            for node_id, node in nodes.items()
            if node.get("relation_name")
        }


def copy_folder(source: Path, copy: Path) -> None:
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(source, copy)


def adopt(project: Path, copy: Path) -> None:
    """Copies a user's project, with a profile that reaches nothing outside of the copy."""
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(project, copy, ignore=_LEFTOVERS, ignore_dangling_symlinks=True)
    name = yaml.safe_load((copy / "dbt_project.yml").read_text())["profile"]
    profile = yaml.safe_load((copy / "profiles.yml").read_text())[name]
    target = profile["target"] if profile["target"] in profile["outputs"] else "dev"
    given = profile["outputs"].get(target, {})
    if given.get("type") != "duckdb":
        sys.exit(f"The default target in {project / 'profiles.yml'} must be on DuckDB.")
    path = Path(given.get("path", ""))
    file = path.name if re.fullmatch(r"\w+\.\w+", path.name) else "warehouse.duckdb"
    if (project / path).is_file():
        shutil.copyfile(project / path, copy / file)
    # With more threads, the order of nodes and of rows would differ from one build to the next.
    output = {"type": "duckdb", "path": file, "schema": given.get("schema", "main"), "threads": 1}
    output["config_options"] = {"threads": 1, "autoinstall_known_extensions": False}
    outputs = {"target": target, "outputs": {target: output}}
    (copy / "profiles.yml").write_text(yaml.safe_dump({name: outputs}))


def database_of(project: Path) -> Path:
    [profile] = yaml.safe_load((project / "profiles.yml").read_text()).values()
    return project / str(profile["outputs"][profile["target"]]["path"])


def tables_of(project: Path, noise: Noise) -> Tables:
    return read_tables(database_of(project), noise)


def dbt(project: Path, *arguments: str) -> Build:
    manifest, results = (project / "target" / f"{n}.json" for n in ("manifest", "run_results"))
    for file in (manifest, results):
        file.unlink(missing_ok=True)
    done = _run(project, *arguments)
    ran = json.loads(results.read_text())["results"] if results.exists() else []
    return Build(
        json.loads(manifest.read_text()) if manifest.exists() else {},
        {result["unique_id"]: (result["status"], result["message"] or "") for result in ran},
        _errors(done.stdout + done.stderr) if done.returncode and not ran else "",
    )


def breaks_contract(project: Path, state: Path) -> bool:
    """dbt says so in an error for a model with versions, and in a warning for another."""
    done = _run(project, "ls", "--select=state:modified.contract", f"--state={state}")
    return "breaking change" in done.stdout.lower()


def _run(project: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    options = ["--profiles-dir=.", "--target-path=target", "--write-json", "--log-level-file=none"]
    command = [os.environ[BUNDLED_DBT_VARIABLE], *arguments, *options, "--no-use-colors"]
    return subprocess.run(command, cwd=project, capture_output=True, text=True, check=False)


def _errors(output: str) -> str:
    events = [json.loads(line)["info"] for line in output.splitlines() if line.startswith('{"info')]
    errors = [event["msg"] for event in events if event["level"] == "error"]
    return errors[0] if errors else output[-2000:] or "dbt failed and printed nothing."
