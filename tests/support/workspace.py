"""A folder in which a user runs dbt-obs."""

import io
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import psutil
import yaml

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.cli.main import main
from dbt_obs_dagster.dbt_io.command import Command
from dbt_obs_dagster.runs.attempts.work_folders import parse_cache
from dbt_obs_dagster.settings import load_settings
from dbt_obs_dagster.store.store import open_store
from tests.support.warm_python import Fork

REPOSITORY = Path(__file__).parents[2]
EXECUTABLE = Path(sys.executable).with_name("dbt-obs")


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)


def wait_for(condition, what, seconds=180):
    deadline = time.monotonic() + seconds
    while True:
        asked = time.monotonic()
        if found := condition():
            return found
        assert asked < deadline, f"Gave up waiting for {what}."
        # A costly question is asked less often, so that it does not slow what it waits for.
        time.sleep(min(0.25 + 8 * (time.monotonic() - asked), 2))


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


class Workspace:
    def __init__(self, root):
        self.root = root
        self.project = root / "project"
        self._started = []

    @contextmanager
    def copy_to(self, root):
        shutil.copytree(self.root, root)
        copy = Workspace(root)
        # A partial parse is kept by the project's path. No project that is copied has a seed, which
        # is the one kind of node that holds that path, so the copy can use it too.
        for cache in copy.settings.state_dir.glob("partial_parse.*"):
            cache.rename(parse_cache(copy.settings, Command("parse", vars=copy.settings.vars)))
        try:
            yield copy
        finally:
            for process in copy._started:
                kill_tree(process)

    def configure(self, **settings):
        defaults = {"project_dir": "project", "domains": ["finance", "growth"]}
        defaults["catalog"] = dict.fromkeys(("cron", "docs_cron"), "0 0 29 2 *")
        (self.root / "dbt_obs.yml").write_text(yaml.safe_dump(defaults | settings))

    def use_demo(self, **settings):
        shutil.rmtree(self.project)
        leftovers = shutil.ignore_patterns("*.duckdb*", "target", "logs")
        shutil.copytree(REPOSITORY / "dbt_project", self.project, ignore=leftovers)
        demo = yaml.safe_load((REPOSITORY / "dbt_obs.yml").read_text())
        self.configure(**demo | {"project_dir": "project"} | settings)

    def make_portable(self):
        """Takes out the flags, which only DuckDB can read."""
        for model, source in (("first", "1 as id"), ("second", "id from {{ ref('first') }}")):
            config = (self.project / f"models/{model}.sql").read_text().splitlines()[0]
            self.write(f"models/{model}.sql", f"{config}\nselect {source}\n")

    def write(self, path, text):
        file = self.project / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def edit(self, path, old, new):
        text = (self.project / path).read_text()
        assert old in text
        self.write(path, text.replace(old, new))

    def script(self, name, commands):
        """Writes a shell script beside the settings, and returns its path."""
        file = self.root / name
        file.write_text(f"#!/bin/sh\n{commands}\n")
        file.chmod(0o755)
        return str(file)

    def flag(self, name, text=""):
        return self.write(f"flags/{name}", text)

    @property
    def settings(self):
        return load_settings(self.root / "dbt_obs.yml")

    @property
    def archive(self):
        return Archive(self.settings)

    def instance(self):
        import dagster as dg

        return dg.DagsterInstance.from_config(str(self.settings.state_dir / "dagster"))

    def runs(self, job):
        import dagster as dg

        with self.instance() as instance:
            return instance.get_runs(dg.RunsFilter(job_name=job), ascending=True)

    def cli(self, *arguments):
        """The command line in this process, which saves importing Dagster again."""
        out, err = io.StringIO(), io.StringIO()
        argv = ["dbt-obs", *map(str, arguments)]
        with (
            chdir(self.root),
            mock.patch.object(sys, "argv", argv),
            redirect_stdout(out),
            redirect_stderr(err),
        ):
            try:
                main()
            except SystemExit as exit:
                return Outcome(exit.code, out.getvalue(), err.getvalue())
        raise AssertionError("The command did not exit.")

    def record(self):
        outcome = self.cli("record")
        assert outcome.code == 0, outcome.err
        return outcome

    def start(self, *arguments, executable=EXECUTABLE, **variables):
        """The command line as a process of its own, which the fixture ends."""
        with (self.root / "console.txt").open("ab") as console:
            process = psutil.Popen(
                [executable, *map(str, arguments)],
                cwd=self.root,
                env=os.environ | variables,
                stdout=console,
                stderr=subprocess.STDOUT,
            )
        self._started.append(process)
        return process

    def fork(self, *arguments, executable=EXECUTABLE, **variables):
        """Like `start`, but the process is a fork of the warm Python."""
        with (self.root / "console.txt").open("ab") as console:
            environ = os.environ | variables
            process = Fork([executable, *arguments], cwd=self.root, env=environ, stdout=console)
        self._started.append(process)
        return process

    @staticmethod
    def program(name):
        return EXECUTABLE.with_name(name)

    @property
    def console(self):
        return (self.root / "console.txt").read_text()

    @contextmanager
    def holding_open(self, database):
        """As a user's SQL client would."""
        script = "import duckdb, sys; db = duckdb.connect(sys.argv[1]); print(); sys.stdin.read()"
        with subprocess.Popen(
            [sys.executable, "-uc", script, database], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as holder:
            holder.stdout.readline()
            yield

    def query(self, sql, *parameters):
        return open_store(self.settings).query(sql, parameters)[1]

    def warehouse(self, sql, name="tiny"):
        import duckdb

        with duckdb.connect(self.project / f"{name}.duckdb") as db:
            return db.execute(sql).fetchall()

    def statuses(self, where="true"):
        return dict(self.query(f"select name, status from fct_node_executions where {where}"))

    def stored_bytes(self):
        """Everything in the state folder, unpacked."""
        import gzip
        import zipfile

        for path in filter(Path.is_file, self.settings.state_dir.rglob("*")):
            if path.suffix == ".zip":
                with zipfile.ZipFile(path) as bundle:
                    yield from ((path, bundle.read(name)) for name in bundle.namelist())
            else:
                data = path.read_bytes()
                yield path, gzip.decompress(data) if path.suffix == ".gz" else data


def kill_tree(process):
    if process.poll() is None:
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()
