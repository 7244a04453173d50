"""The stand-ins for Snowflake and BigQuery, and workspaces whose profile names a warehouse."""

import json
import shutil
import socket
import subprocess
import sys
import uuid
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from tests.support.dev_server import free_port
from tests.support.workspace import REPOSITORY, Workspace, wait_for

KINDS = ("duckdb", "postgres", "snowflake", "bigquery")
REMOTE_KINDS = KINDS[1:]
# For a slow path that is the same on every warehouse. `make test` takes it on the real one.
REPEATED_ON_STAND_INS = (
    "postgres",
    *(pytest.param(kind, marks=pytest.mark.repeat) for kind in ("snowflake", "bigquery")),
)
BIGQUERY_PYTHON = REPOSITORY / ".venv" / "bigquery" / "bin" / "python"
SECRET = "stand-in-s3cret"


class StandIn:
    """It keeps its data in memory. Each target is a database of its own, with its own history."""

    def __init__(self, folder):
        self.port = free_port()
        self._folder = folder

    def __enter__(self):
        script = Path(__file__).parent / "stand_ins" / f"{self.kind}_app.py"
        with (self._folder / "console.txt").open("wb") as console:
            self._process = subprocess.Popen(
                [self.python, script, str(self.port), self._folder],
                cwd=self._folder,
                stdout=console,
                stderr=subprocess.STDOUT,
            )
        wait_for(self._answers, f"the {self.kind} stand-in to start")
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def _answers(self):
        assert self._process.poll() is None, (self._folder / "console.txt").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def statements(self, target):
        """The text of each request so far. A BigQuery script is one, with `;` between its parts."""
        return self._logged(target, "log")

    def sign_ins(self, target):
        """How many sessions were opened so far. On BigQuery, how many clients have connected."""
        return len(self._logged(target, "sign_ins"))

    def _logged(self, target, suffix):
        log = self._folder / f"{target['database']}.{suffix}"
        return list(map(json.loads, log.read_text().splitlines() if log.exists() else []))

    def deny(self, target, pattern):
        """Answers the statements that match as the real service does a missing permission."""
        file = self._folder / f"{target['database']}.deny"
        file.write_text(pattern) if pattern else file.unlink()

    def new_target(self):
        where = {"database": f"t{uuid.uuid4().hex[:10]}", "schema": "analytics"}
        return {"type": self.kind, **where, **self._connection()}


class SnowflakeStandIn(StandIn):
    kind = "snowflake"
    # fakesnow is not in the environments of `make test-versions`, since it pins what they vary.
    python = sys.executable if find_spec("fakesnow") else REPOSITORY / ".venv" / "bin" / "python"

    def last_login(self):
        return json.loads((self._folder / "login.json").read_text())

    def report(self, target, facts):
        """Sets what `with_governance` of the server answers."""
        (self._folder / f"{target['database']}.facts").write_text(json.dumps(facts))

    def expire(self, target, pattern):
        """Ends the session that next sends a statement that matches, before it is run."""
        (self._folder / f"{target['database']}.expire").write_text(pattern)

    def list_queries(self, target, rows):
        """Each row has a query's id, session, status, text and age in seconds."""
        (self._folder / f"{target['database']}.queries").write_text(json.dumps(rows))

    def _connection(self):
        return {
            "account": "fakesnow",
            "user": "fake",
            "password": SECRET,
            "role": "transformer",
            "warehouse": "transforming",
            "host": "127.0.0.1",
            "port": self.port,
            "protocol": "http",
            "connect_retries": 0,
        }


class BigQueryStandIn(StandIn):
    kind = "bigquery"
    python = BIGQUERY_PYTHON

    def last_job(self, target):
        return json.loads((self._folder / f"{target['database']}.job").read_text())

    def throttle(self, target, pattern):
        """Fails the next job that matches, as one that is over a table's rate limit."""
        (self._folder / f"{target['database']}.throttle").write_text(pattern)

    def _connection(self):
        return {
            "method": "oauth-secrets",
            "token": SECRET,
            "api_endpoint": f"http://127.0.0.1:{self.port}",
            "location": "US",
            "job_retries": 0,
        }


def use_target(workspace, target):
    """Makes it the project's only target."""
    profile = yaml.safe_load((workspace.project / "dbt_project.yml").read_text())["profile"]
    profiles = {profile: {"target": "dev", "outputs": {"dev": target}}}
    workspace.write("profiles.yml", yaml.safe_dump(profiles))
    workspace.target = target


def workspace_on(server, root):
    """The tiny project on an empty database, with nothing recorded. No server means DuckDB."""
    workspace = Workspace(root)
    shutil.copytree(Path(__file__).parent / "tiny_project", workspace.project)
    workspace.configure()
    workspace.server = server
    if server:
        use_target(workspace, server.new_target())
    return workspace
