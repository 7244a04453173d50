"""deploy/ without containers: its processes, each on a machine and a disk of its own."""

import os
import shlex
import shutil
from contextlib import suppress
from pathlib import Path

import psutil
import yaml

from tests.support.dev_server import DevServer, free_port
from tests.support.warm_python import Fork
from tests.support.workspace import REPOSITORY, kill_tree, wait_for

DEPLOY = REPOSITORY / "deploy"
MACHINE = Path(__file__).with_name("machine.py")


class Cluster(DevServer):
    """Runs the Compose file's commands with its dagster.yaml, and a launcher like Kubernetes'.

    `workspace` is the image: every process starts in a fresh copy of it.
    """

    def __init__(self, workspace, root, database):
        super().__init__(workspace)
        self.root = root
        self.disks = root / "disks"
        self.disks.mkdir()
        self.home = root / "dagster_home"
        self.home.mkdir()
        self.processes = {}
        self.ports = {"pipelines": free_port(), "observer": free_port(), "webserver": self.port}
        self.variables = {
            "DAGSTER_HOME": str(self.home),
            "DAGSTER_PG_HOST": database["host"],
            "DAGSTER_PG_PORT": str(database["port"]),
            "DAGSTER_PG_DB": database["database"],
            "DAGSTER_PG_USER": database["user"],
            "DAGSTER_PG_PASSWORD": database["password"],
            "DBT_OBS_DAGSTER_URL": self.url,
            "PYTHONPATH": str(MACHINE.parent),
            "IMAGE": str(workspace.root),
            "DISKS": str(self.disks),
        }
        instance = yaml.safe_load((DEPLOY / "dagster.yaml").read_text())
        instance["run_launcher"] = {"module": "launcher", "class": "PodLauncher"}
        instance["run_queue"] = {"dequeue_interval_seconds": 1}
        (self.home / "dagster.yaml").write_text(yaml.safe_dump(instance))
        locations = yaml.safe_load((DEPLOY / "workspace.yaml").read_text())
        for server in (entry["grpc_server"] for entry in locations["load_from"]):
            server |= {"host": "127.0.0.1", "port": self.ports[server["host"]]}
        (self.home / "workspace.yaml").write_text(yaml.safe_dump(locations))

    def __enter__(self):
        try:
            self._start("pipelines")
            self._start("observer")
            self._start("webserver")
            # It has made Dagster's tables by the time that it answers.
            wait_for(self._is_up, "both code locations")
            self._start("daemon")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in reversed(self.processes.values()):
            kill_tree(process)
        shutil.rmtree(self.disks, ignore_errors=True)

    def _start(self, name):
        command = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"][name]["command"]
        here = {
            "0.0.0.0": "127.0.0.1",
            "/opt/dagster/compose_home/workspace.yaml": str(self.home / "workspace.yaml"),
        } | dict.fromkeys(("3000", "4000"), str(self.ports.get(name)))
        with (self.root / f"{name}.txt").open("ab") as console:
            self.processes[name] = Fork(
                [MACHINE, name, *(here.get(w, w) for w in shlex.split(command))],
                cwd=self.root,
                env=os.environ | self.variables,
                stdout=console,
            )

    def _is_up(self):
        for name, process in self.processes.items():
            assert process.poll() is None, (self.root / f"{name}.txt").read_text()
        return self.has_both_locations()

    def events(self, run_id):
        query = """query($id: ID!) { logsForRun(runId: $id) { ... on EventConnection { events {
            __typename ... on MessageEvent { message }
            ... on ExecutionStepFailureEvent { failureMetadata { description } } } } } }"""
        return self.graphql(query, id=run_id)["logsForRun"]["events"]

    def failure(self, run_id):
        assert self.finish(run_id) == "FAILURE"
        [failed] = filter(None, (event.get("failureMetadata") for event in self.events(run_id)))
        return failed["description"]

    def lose_worker(self, run_id):
        """With no warning to it, to its dbt or to Dagster."""
        on_its_disk = [
            child
            for child in self.processes["daemon"].children(recursive=True)
            if child.as_dict(["cwd"])["cwd"] == str(self.disks / run_id)
        ]
        [worker] = [process for process in on_its_disk if process.parent() not in on_its_disk]
        # All are stopped first, so that none sees another go.
        family = [worker, *worker.children(recursive=True)]
        for stop in (psutil.Process.suspend, psutil.Process.kill):
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    stop(member)
        shutil.rmtree(self.disks / run_id)
