"""dbt-obs on a copy of the built project, used only through its command line."""

import json
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cached_property
from pathlib import Path
from shutil import rmtree

import yaml

from benchmarks.mutations.edits.subject import Mutation
from benchmarks.mutations.plain import copy_folder
from tests.support.workspace import Outcome, Workspace

BASELINES = ("archive", "state", "base")
_BRANCH = "main"
_RUNS_TO_SETTLE = 3
_STATUSES = """
select node_id, status from fct_node_executions
where attempt_id = (select attempt_id from fct_invocations order by started_at desc limit 1)
"""
# Each command is a new process, forked from one that has done the slowest imports.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["dagster", "dagster_dbt", "sqlglot", __name__])


class Product:
    """Every state is put back into the same folder, since dbt and dbt-obs remember paths."""

    def __init__(self, base: Path, folder: Path) -> None:
        self._base, self._folder = base, folder
        self.root = folder / "site"
        self.project = self.root / "project"

    def cli(self, *arguments: str) -> Outcome:
        with ProcessPoolExecutor(1, _FORKS) as process:
            return process.submit(Workspace(self.root).cli, *arguments).result()

    def prepare(self, state: Path, mutation: Mutation | None) -> None:
        copy_folder(state, self.root)
        if mutation:
            mutation.apply(self.project)

    def impact(self, baseline: str, mutation: Mutation | None) -> list[str]:
        """Sets the folder up, and returns the command. Only one baseline has an archive."""
        self.prepare(self._ran if baseline == "archive" else self._committed, mutation)
        options = {"state": ["--state", str(self._base / "target")], "base": ["--base", _BRANCH]}
        return ["impact", "--json", *options.get(baseline, [])]

    @cached_property
    def _committed(self) -> Path:
        rmtree(self.root, ignore_errors=True)
        copy_folder(self._base, self.project)
        rmtree(self.project / "target")
        settings = {"project_dir": "project", "reuse": "skip"}
        (self.root / "dbt_obs.yml").write_text(yaml.safe_dump(settings))
        commit_all(self.root)
        return self._keep("committed")

    @cached_property
    def _ran(self) -> Path:
        self.prepare(self._committed, None)
        self._run()
        return self._keep("ran")

    @cached_property
    def settled(self) -> Path:
        self.prepare(self._ran, None)
        for _ in range(_RUNS_TO_SETTLE - 1):
            self._run()
        return self._keep("settled")

    def statuses(self) -> dict[str, str]:
        """Of the last attempt's nodes."""
        rows = json.loads(self.cli("sql", "--json", _STATUSES).out)
        return {row["node_id"]: row["status"] for row in rows}

    def _run(self) -> None:
        # A project may have a node that fails as it is.
        if (done := self.cli("run", "all")).code > 1 or not self.statuses():
            sys.exit(f"dbt-obs does not run in {self.root}:\n{done.out}{done.err}")

    def _keep(self, name: str) -> Path:
        copy_folder(self.root, self._folder / name)
        return self._folder / name


def commit_all(root: Path) -> None:
    """Makes a repository, with the packages in it so that an edit to one is an edit."""
    (root / ".gitignore").write_text("*.duckdb*\n*.db\n.dbt_obs\ntarget\nlogs\n.user.yml\n")
    who = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"]
    for arguments in (
        ["init", f"--initial-branch={_BRANCH}"],
        ["add", "."],
        [*who, "commit", "--no-verify", "--no-gpg-sign", "--message=The base"],
    ):
        subprocess.run(["git", *arguments], cwd=root, capture_output=True, check=True)
