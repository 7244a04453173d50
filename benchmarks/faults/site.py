"""What the faults are aimed at: Dagster's four processes, on a small disk."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import yaml

from benchmarks.processes import BIN
from dbt_obs_dagster.orchestration.instance import dagster_home
from dbt_obs_dagster.settings.installation import BUNDLED_DBT_VARIABLE
from tests.support import warm_dbt, warm_python
from tests.support.dev_server import NO_SCHEDULES, DevServer, free_port
from tests.support.postgres_server import PostgresServer
from tests.support.slack_server import TOKEN, SlackServer
from tests.support.troubled_shop import deadlock, hang, lose_connection, switches_sql, with_config
from tests.support.workspace import Workspace, is_gone, wait_for

JOB = "hourly"
# In the model's own transaction, so it is an account of what was built that owes nothing to ours.
# dbt's target folder has the attempt's id as its name.
_PROJECT = """name: shop
profile: shop
models:
  +materialized: table
  +tags: [hourly]
  +post-hook: >
    insert into public.witness values ('{{ flags.TARGET_PATH }}', '{{ this.name }}')
"""
_PAUSE = "pg_sleep(0.5)::text as slept"
_ATTEMPT = "'{{ flags.TARGET_PATH }}'::text"
_GROWTH = {"tags": "growth"}
_MODELS = {
    "orders": (f"select 1 as id, {_PAUSE}", {}),
    "revenue": (f"select id, {_PAUSE} from {{{{ ref('orders') }}}}", {}),
    # It fails for 40 seconds in every 80.
    "fragile": ("select 1 / (extract(epoch from now())::bigint / 40 % 2) as id", _GROWTH),
    "summary": (f"select id, {_PAUSE} from {{{{ ref('revenue') }}}}", {}),
    "funnel": ("select id from {{ ref('fragile') }}", _GROWTH),
    "locks_one": ("select 1 as id", {"pre_hook": deadlock(1, 2)}),
    "locks_other": ("select 1 as id", {"pre_hook": deadlock(2, 1)}),
    "ledger": (
        f"select {_ATTEMPT} as folder",
        {
            "materialized": "incremental",
            "post_hook": [
                lose_connection("before_commit"),
                {"sql": lose_connection("after_commit"), "transaction": False},
            ],
        },
    ),
    "sleeper": (hang("hang"), {"meta": {"dbt_obs": {"model_timeout_minutes": 0.05}}}),
    "guarded": (
        "select count(*) as loads from {{ source('raw', 'loads') }}",
        _GROWTH
        | {"post_hook": f"insert into public.seen select {_ATTEMPT}, * from {{{{ this }}}}"},
    ),
}
SWITCHES = ("before_commit", "after_commit", "hang")
LOAD = "insert into loads select now() from generate_series(1, 20)"
_TABLES = f"""create table witness (folder text, model text);
    create table seen (folder text, loads int);
    create table emptied (since timestamp, until timestamp);
    create table loads (loaded_at timestamptz); {LOAD};
    grant all on witness, seen, loads to public"""
_PROPERTIES = """
models: [{name: orders, columns: [{name: id, data_tests: [unique, not_null]}]}]
sources:
  - name: raw
    schema: public
    tags: [finance]
    loaded_at_field: loaded_at
    freshness: {error_after: {count: 1, period: day}}
    tables: [{name: loads}]
"""
_SERVICE = "FAULTS_SERVICE"


def can_mount() -> bool:
    return os.geteuid() == 0 and Path("/proc/filesystems").exists()


@contextmanager
def read_only(folder: Path) -> Iterator[None]:
    """Root ignores a folder's permissions, but not a mount's."""
    with ExitStack() as undo:
        if can_mount():
            subprocess.run(["mount", "--bind", "-oro", folder, folder], check=True)
            undo.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
        else:
            undo.callback(folder.chmod, folder.stat().st_mode)
            folder.chmod(0o555)
        yield


class Site(DevServer):
    def __init__(
        self,
        root: Path,
        postgres: PostgresServer,
        start_timeout_s: int = 90,
        *,
        forks: bool = True,
    ) -> None:
        """With `forks`, each Python and each dbt is a fork of one that has made its imports."""
        super().__init__(Workspace(root))
        self.postgres, self.slack = postgres, SlackServer()
        self.target = postgres.new_target()
        self.disk = root / "disk"
        self.services: dict[str, psutil.Popen] = {}
        self._start_timeout_s = start_timeout_s
        self._ports = {"pipelines": free_port(), "observer": free_port()}
        self._starting = threading.Lock()
        self._exits = ExitStack()
        self._forks, self._python = forks, Path(sys.executable)
        self._looked_at = 0.0
        self._launching, self._launched = threading.Lock(), ("", 0.0)

    def __enter__(self) -> "Site":
        with self._exits as exits:
            self.disk.mkdir(parents=True)
            if can_mount():
                subprocess.run(
                    ["mount", "-t", "tmpfs", "-osize=1g", "tmpfs", self.disk], check=True
                )
                exits.callback(subprocess.run, ["umount", "--lazy", self.disk])
            self.slack.start()
            exits.callback(self.slack.stop)
            self._write_project()
            if self._forks:
                self._serve_forks(exits)
            exits.callback(self._end_all)
            # It makes Dagster's databases and the marts.
            assert self.command("record").wait() == 0, self.workspace.console
            self.supervise()
            wait_for(self.has_both_locations, "both code locations")
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def _serve_forks(self, exits: ExitStack) -> None:
        """A small process stands for each fork, which is killed with it."""
        self._python = exits.enter_context(warm_python.serving())
        self._variables |= {
            BUNDLED_DBT_VARIABLE: str(exits.enter_context(warm_dbt.serving())),
            warm_python.AS_OWN_VARIABLE: str(self._python),
        }

    def _write_project(self) -> None:
        workspace = self.workspace
        workspace.write("dbt_project.yml", _PROJECT)
        profile = {"target": "prod", "outputs": {"prod": self.target | {"threads": 4}}}
        workspace.write("profiles.yml", yaml.safe_dump({"shop": profile}))
        workspace.write("models/schema.yml", _PROPERTIES)
        for name, (sql, config) in _MODELS.items():
            workspace.write(f"models/{name}.sql", with_config(sql, {"tags": "finance"} | config))
        workspace.configure(
            state_dir="disk/state",
            schedules=NO_SCHEDULES,
            report={"cron": NO_SCHEDULES[JOB]["cron"]},
            dagster_url=self.url,
            retry_wait_seconds=1,
            hold={"select": "guarded"},
            **self.slack.settings(),
        )
        self.sql(f"{_TABLES}; {switches_sql(SWITCHES)}")
        servers = [
            {"grpc_server": {"host": "127.0.0.1", "port": port, "location_name": name}}
            for name, port in self._ports.items()
        ]
        (workspace.root / "workspace.yaml").write_text(yaml.safe_dump({"load_from": servers}))
        home = dagster_home(workspace.settings)
        instance = yaml.safe_load((home / "dagster.yaml").read_text())
        instance["run_queue"] = {"dequeue_interval_seconds": 1}
        instance["run_monitoring"]["start_timeout_seconds"] = self._start_timeout_s
        (home / "dagster.yaml").write_text(yaml.safe_dump(instance))
        self._variables = {
            "DAGSTER_HOME": str(home),
            "DBT_OBS_CONFIG": str(workspace.root / "dbt_obs.yml"),
            "SLACK_BOT_TOKEN": TOKEN,
            "DO_NOT_TRACK": "1",
        }

    def sql(self, sql: str) -> list[tuple]:
        return self.postgres.execute(sql, self.target["database"])

    def command(self, *arguments: str) -> psutil.Popen:
        return self._run("dbt-obs", *arguments)

    def _run(self, program: str, *arguments: str, **variables: str) -> psutil.Popen:
        return self.workspace.start(
            BIN / program, *arguments, executable=self._python, **self._variables, **variables
        )

    def workers(self) -> list[psutil.Process]:
        return [
            process
            for process in self.processes()
            if process.info["environ"].get(_SERVICE) == "pipelines"
            and "spawn_main" in " ".join(process.info["cmdline"] or ())
        ]

    def keep_busy(self) -> None:
        """Launches a run, unless one is running or about to."""
        # A launch that is refused, on a full disk, is no attempt.
        with self._launching, suppress(AssertionError, OSError):
            run_id, at = self._launched
            age = time.monotonic() - at
            # Looking through the processes is slow, and every series asks.
            if min(age, time.monotonic() - self._looked_at) < 1.5:
                return
            self._looked_at = time.monotonic()
            if self.workers():
                return
            if age > 20 or self.status(run_id) not in ("QUEUED", "STARTING"):
                self._launched = self.launch(JOB), time.monotonic()

    def supervise(self) -> None:
        """Starts what is not running, as systemd or Kubernetes would."""
        with self._starting:
            for name in (*self._ports, "webserver", "daemon"):
                if name not in self.services or self.services[name].poll() is not None:
                    self._start(name)

    def _start(self, name: str) -> psutil.Popen:
        if name in self._ports:
            module = f"dbt_obs_dagster.orchestration.{name}.definitions"
            line = f"dagster api grpc -h 127.0.0.1 -p {self._ports[name]} -m {module}"
        elif name == "webserver":
            line = f"dagster-webserver -h 127.0.0.1 -p {self.port} -w workspace.yaml"
        else:
            line = "dagster-daemon run -w workspace.yaml"
        self.services[name] = self._run(*line.split(), **{_SERVICE: name})
        return self.services[name]

    def processes(self) -> list[psutil.Process]:
        """All that it started, and that those started, whoever their parent is by now."""
        ours = self._variables["DBT_OBS_CONFIG"]
        return [
            process
            for process in psutil.process_iter(["environ", "cmdline"])
            if (process.info["environ"] or {}).get("DBT_OBS_CONFIG") == ours
            and not is_gone(process)
        ]

    def _end_all(self) -> None:
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
