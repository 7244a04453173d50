"""A real `dbt-obs dev`, driven through its API and its UI."""

import signal
import socket
from contextlib import contextmanager, suppress

import psutil
import requests

from dbt_obs_dagster.orchestration.instance import dagster_home
from tests.support import warm_python
from tests.support.browser import open_browser
from tests.support.workspace import wait_for

NO_SCHEDULES = {job: {"cron": "0 0 29 2 *"} for job in ("hourly", "nightly", "source_freshness")}

_LOCATIONS = """{ workspaceOrError { ... on Workspace { locationEntries {
    name locationOrLoadError { __typename } } } } }"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class DevServer:
    def __init__(self, workspace, *, hurried=False):
        """A `hurried` one takes runs from its queue at once, and its processes are forks."""
        self.hurried = hurried
        self.workspace = workspace
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        variables = self._hurry() if self.hurried else {}
        self.process = self.workspace.start("dev", "--port", self.port, **variables)
        wait_for(self._is_up, "both code locations")
        return self

    def _hurry(self):
        with (dagster_home(self.workspace.settings) / "dagster.yaml").open("a") as file:
            file.write("run_queue: {dequeue_interval_seconds: 1}\n")
        return warm_python.for_children()

    def __exit__(self, *_):
        if self.process.poll() is not None:
            return
        family = [self.process, *self.process.children(recursive=True)]
        self.process.send_signal(signal.SIGINT)
        for survivor in psutil.wait_procs(family, timeout=30)[1]:
            with suppress(psutil.NoSuchProcess):
                survivor.kill()

    def _is_up(self):
        assert self.process.poll() is None, self.workspace.console
        assert "PythonError" not in self._locations(), self.workspace.console
        return self.has_both_locations()

    def has_both_locations(self):
        return self._locations() == ["RepositoryLocation"] * 2

    def _locations(self):
        with suppress(requests.ConnectionError):
            entries = self.graphql(_LOCATIONS)["workspaceOrError"]["locationEntries"]
            return [(entry["locationOrLoadError"] or {}).get("__typename") for entry in entries]
        return []

    def graphql(self, query, **variables):
        body = {"query": query, "variables": variables}
        answer = requests.post(f"{self.url}/graphql", json=body, timeout=180).json()
        assert "errors" not in answer, answer
        return answer["data"]

    def launch(self, job, config=None, location="pipelines"):
        selector = {
            "repositoryLocationName": location,
            "repositoryName": "__repository__",
            "jobName": job,
        }
        launched = self.graphql(
            """mutation($run: ExecutionParams!) { launchRun(executionParams: $run) {
                __typename ... on LaunchRunSuccess { run { id } } } }""",
            run={"selector": selector, "runConfigData": config or {}},
        )["launchRun"]
        assert "run" in launched, launched
        return launched["run"]["id"]

    def reexecute(self, run_id, strategy):
        return self.graphql(
            """mutation($run: ReexecutionParams!) { launchRunReexecution(reexecutionParams: $run) {
                ... on LaunchRunSuccess { run { id } } } }""",
            run={"parentRunId": run_id, "strategy": strategy},
        )["launchRunReexecution"]["run"]["id"]

    def status(self, run_id):
        query = "query($id: ID!) { runOrError(runId: $id) { ... on Run { status } } }"
        return self.graphql(query, id=run_id)["runOrError"]["status"]

    def finish(self, run_id):
        wait_for(lambda: self.status(run_id) in ("SUCCESS", "FAILURE", "CANCELED"), "the run")
        return self.status(run_id)

    def cancel(self, run_id):
        self.graphql(
            "mutation($id: String!) { terminateRun(runId: $id) { __typename } }", id=run_id
        )

    def reload(self):
        return self.graphql(
            """mutation { reloadRepositoryLocation(repositoryLocationName: "pipelines") {
                ... on WorkspaceLocationEntry { locationOrLoadError { __typename } } } }"""
        )["reloadRepositoryLocation"]["locationOrLoadError"]["__typename"]

    def assets(self):
        nodes = self.graphql("{ assetNodes { assetKey { path } } }")["assetNodes"]
        return {"/".join(node["assetKey"]["path"]) for node in nodes}

    @contextmanager
    def page(self, chromium):
        with open_browser(chromium) as browser:
            page = browser.new_page(base_url=self.url, viewport={"width": 1500, "height": 950})
            page.set_default_timeout(90_000)
            # Dagster's welcome dialog covers the page on a first visit.
            skip = page.get_by_role("button", name="Skip")
            page.add_locator_handler(skip, lambda: skip.click())
            yield page
