"""Runs the rounds of a trial.

A step is one random change to one of the project's graphs, a run with `reuse: skip`, and the
comparison of that graph's tables and statuses with plain dbt's on a copy. Since the graphs share
nothing, a round takes one step in each of them with one start of dbt on each side.
"""

import itertools
import json
import os
import random
import subprocess
import uuid
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from unittest import mock

import psutil
import yaml

from benchmarks.reuse_trial.databases import ERRORS, DuckDb, Postgres, contents
from benchmarks.reuse_trial.project import Project
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.domain.statuses import outcome_of
from dbt_obs_dagster.runs.attempts.attempt import Attempt, CallingRun
from dbt_obs_dagster.runs.attempts.seal import StopReason
from dbt_obs_dagster.runs.guard import Guard
from dbt_obs_dagster.runs.project import current_project
from dbt_obs_dagster.settings import Settings, load_settings
from dbt_obs_dagster.settings.installation import BUNDLED_DBT_VARIABLE

# What happens between a round's changes and its run. Changing a var makes dbt parse everything.
EVENTS = (*("kill", "other job", "var") * 2, "measured run", "damaged facts", "time zone")


class Trial:
    def __init__(self, top: Path, database: DuckDb | Postgres, graphs: int, seed: int) -> None:
        self._top, self._database, self._chance = top, database, random.Random(seed)
        self._project = Project(top / "project", graphs, self._chance, database.function)
        self.counts: Counter[str] = Counter()
        self.changes: Counter[str] = Counter()
        self.causes: Counter[str] = Counter()
        self.mismatches: list[str] = []
        for side in ("ours", "plain"):
            (top / side).mkdir(parents=True)
            outputs = {"dev": database.target(side) | {"threads": 1}}
            profiles = {"trial": {"target": "dev", "outputs": outputs}}
            (top / side / "profiles.yml").write_text(yaml.safe_dump(profiles))
        with database.cursor("ours") as cursor:
            for statement in self._project.setup():
                cursor.execute(statement)
        self._project.write()
        self._ours()

    def round(self, event: str | None = None) -> None:
        project, made = self._project, {}
        with self._database.cursor("ours") as cursor:

            def run(statement: str) -> None:
                # The model may be a view, or missing. The step then changes nothing.
                with suppress(*ERRORS):
                    cursor.execute(statement)

            for graph in project.graphs:
                made[graph.name] = project.change(graph, run, may_change_var=event == "var")
        project.write()
        self._happen(event)
        self._database.copy()
        record, expected = self._ours(), self._plain()
        found = self._differences(record, expected)
        self.mismatches += [
            f"{text} (after {made[name.split('_')[0]]}, {event})" for name, text in found
        ]
        self.changes.update([*made.values(), *filter(None, [event and f"round with {event}"])])
        self.counts.update({"steps": len(made), "rounds": 1, "nodes": len(expected)})
        self.counts.update(result.status for result in record.results)
        self.causes.update(r.reuse.cause for r in record.results if r.reuse)

    def _happen(self, event: str | None) -> None:
        if event == "kill":
            self._ours(kill_after=self._chance.randint(1, 2 * len(self._project.graphs)))
        elif event == "other job":
            self._ours(only={self._chance.choice(g.models).name for g in self._project.graphs})
        elif event == "time zone":
            self._project.zone = "UTC" if self._project.zone != "UTC" else "Asia/Tokyo"
        elif event == "measured run":
            self._ours(mode="measure")
        elif event == "damaged facts":
            for file in (self._top / ".dbt_obs" / "archive" / "reuse").iterdir():
                file.write_bytes(file.read_bytes()[:100])

    def _ours(
        self, mode: str = "skip", only: set[str] | None = None, kill_after: int = 0
    ) -> Record:
        given = {"project_dir": "project", "profiles_dir": "ours", "reuse": mode}
        (self._top / "dbt_obs.yml").write_text(yaml.safe_dump(given))

        def follow(event: object) -> None:
            if isinstance(event, events.NodeStarted) and next(started) == kill_after:
                self.counts["kills"] += _kill_dbt()

        started = itertools.count(1)
        with mock.patch.dict(os.environ, self._project.environment()):
            return run_attempt(load_settings(self._top / "dbt_obs.yml"), only, follow)

    def _plain(self) -> dict[str, str]:
        folder = self._top / "plain"
        (results := folder / "target" / "run_results.json").unlink(missing_ok=True)
        command = [
            os.environ[BUNDLED_DBT_VARIABLE],
            "build",
            f"--project-dir={self._project.folder}",
        ]
        command += [f"--profiles-dir={folder}", f"--target-path={folder / 'target'}"]
        command += [
            f"--log-path={folder}",
            "--log-level-file=none",
            "--no-send-anonymous-usage-stats",
        ]
        environ = os.environ | self._project.environment()
        subprocess.run(command, env=environ, stdout=subprocess.DEVNULL, check=False)
        return {r["unique_id"]: r["status"] for r in json.loads(results.read_text())["results"]}

    def _differences(self, record: Record, expected: dict[str, str]) -> list[tuple[str, str]]:
        statuses, found = {result.node_id: result.status for result in record.results}, []
        for node_id, status in expected.items():
            if outcome_of(own := statuses.get(node_id, "no result")) != outcome_of(status):
                found.append(
                    (node_id.split(".")[2], f"{node_id} is {own}, and with plain dbt {status}")
                )
        with self._database.cursor("ours") as one, self._database.cursor("plain") as other:
            ours, plain = contents(one), contents(other)
        views = {m.name for g in self._project.graphs for m in g.models if m.kind == "view"}
        for name in sorted(ours.keys() | plain.keys()):
            self.counts["tables compared"] += 1
            # On Postgres, plain dbt drops a view with its parent, and may then skip the view.
            was_lost = name not in plain and expected.get(f"model.trial.{name}") != "success"
            if ours.get(name) != plain.get(name):
                if was_lost and name in views and self._database.kind == "postgres":
                    self.counts["views that only plain dbt lost"] += 1
                else:
                    found.append((name, f"{name} has {ours.get(name)}, and not {plain.get(name)}"))
        return found


def run_attempt(
    settings: Settings,
    only: set[str] | None = None,
    follow: Callable[[object], None] = lambda _: None,
) -> Record:
    """Builds the project, or the nodes of these names, as a job's step does but with no Dagster."""
    archive, notes = Archive(settings), list[str]()
    project = current_project(settings, archive)
    assert not project.parse_error, project.parse_error
    nodes = {
        node.node_id
        for node in project.graph.nodes.values()
        if (node.is_asset or node.is_test) and (only is None or node.name in only)
    }
    plan = Guard(archive, project, project).plan("all", "build", nodes)
    caller = CallingRun("all", uuid.uuid4().hex, notes.append, _killed, note=notes.append)
    attempt = Attempt(settings, archive, caller, plan)
    with closing(attempt.run()) as stream:
        for event in stream:
            follow(event)
    assert attempt.record and not notes, notes
    return attempt.record


def _killed(_: BaseException) -> StopReason:
    return StopReason("killed", "The trial stopped it.")


def _kill_dbt() -> int:
    """Kills the dbt that this process's supervisor started, and returns how many there were."""
    killed = 0
    for child in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):
            for dbt in (
                child.children() if "dbt_obs_dagster.dbt_io.supervisor" in child.cmdline() else ()
            ):
                dbt.kill()
                killed += 1
    return killed
