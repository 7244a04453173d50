"""What each mutation really does, found by building it with plain dbt, and kept on disk."""

import fcntl
import json
import re
import shutil
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import msgspec

from benchmarks.mutations.edits.draw import draw
from benchmarks.mutations.edits.subject import Mutation
from benchmarks.mutations.plain import Build, adopt, breaks_contract, copy_folder, dbt, tables_of
from benchmarks.mutations.tables import BROKEN_VIEW, Noise, Tables, difference, noise_between

T = TypeVar("T")
_REFRESH = ("run", "--full-refresh", "--select=config.materialized:incremental+")
_REFRESH_ALL = ("build", "--full-refresh", "--exclude=resource_type:test resource_type:unit_test")


@dataclass
class Verdict:
    mutation: Mutation
    # Why dbt ran no node, which mostly is that the project does not parse.
    refusal: str = ""
    # These hold only what the unedited project does not do, each with dbt's message.
    errors: dict[str, str] = field(default_factory=dict)
    failed_tests: dict[str, str] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    changed: dict[str, str] = field(default_factory=dict)
    # What errors only in a full refresh after that build.
    later_errors: dict[str, str] = field(default_factory=dict)
    # What dbt itself calls a breaking change to a contract, although it builds.
    broken_contract: bool = False
    # What each test that failed or errored reads.
    tested: dict[str, list[str]] = field(default_factory=dict)
    # The database after the ordinary build.
    tables: Tables = field(default_factory=dict)
    noise: Noise = field(default_factory=dict)

    @property
    def outcome(self) -> str:
        outcomes = {
            "dbt stops before any node": re.search("(Runtime|Database) Error", self.refusal),
            "does not parse": self.refusal,
            "a node errors": self.errors,
            "a test fails": self.failed_tests,
            "a full refresh errors": self.later_errors,
            "a view can no longer be read": any(
                f"is a {BROKEN_VIEW}" in change for change in self.changed.values()
            ),
            "dbt says that a contract breaks": self.broken_contract,
            "harmless, changes tables": self.changed,
        }
        return next((name for name, found in outcomes.items() if found), "harmless")


@dataclass(frozen=True)
class Built:
    build: Build
    tables: Tables


@dataclass(frozen=True)
class Control:
    """What the next builds of the unedited project give."""

    ordinary: Built
    refreshed: Built
    noise: Noise
    hour: int


def save(path: Path, content: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".part").write_bytes(msgspec.json.encode(content))
    path.with_suffix(".part").replace(path)


def load(path: Path, kind: type[T]) -> T | None:
    return msgspec.json.decode(path.read_bytes(), type=kind) if path.exists() else None


class Judge:
    def __init__(self, project: Path, work: Path) -> None:
        self.project, self.work = project, work
        self._site = work / "plain"
        self._control: Control | None = None

    @cached_property
    def base(self) -> Path:
        """The project with its database, built until the incremental models have settled."""
        if not (base := self.work / "base").exists():
            adopt(self.project, self._site)
            # A source may be a seed's table, which dbt would not know to load first.
            for command in ("seed", "build", "build"):
                if refusal := dbt(self._site, command).refusal:
                    sys.exit(f"{self.project} does not build: {refusal}")
            self._site.rename(base)
        return base

    @cached_property
    def _draws(self) -> Iterator[Mutation]:
        manifest = json.loads((self.base / "target" / "manifest.json").read_text())
        tables, relations = tables_of(self.base, {}), Build(manifest, {}, "").relations().items()
        columns = {node: dict(tables[name].columns) for node, name in relations if name in tables}
        return draw(self.work.name, self.base, manifest, columns)

    def mutation(self, mutation_id: str) -> Mutation:
        """It builds nothing. Those before it are drawn too, so that none comes twice."""
        file = self.work / "mutations" / f"{mutation_id}.json"
        while not (mutation := load(file, Mutation)):
            drawn = next(self._draws)
            save(file.with_stem(drawn.id), drawn)
        return mutation

    def verdict(self, mutation_id: str) -> Verdict:
        file = self.work / "verdicts" / f"{mutation_id}.json"
        if verdict := load(file, Verdict):
            return verdict
        # Another process may be judging in the same folder.
        with (self.work / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if verdict := load(file, Verdict):
                return verdict
            # What depends on the date or the hour would otherwise look changed.
            if self._control is None or self._control.hour != time.time() // 3600:
                self._control = self._new_control()
            save(file, verdict := self._judge(self.mutation(mutation_id), self._control))
        print(f"{mutation_id} ({verdict.mutation.kind}): {verdict.outcome}", flush=True)
        return verdict

    def _build(self, noise: Noise, *arguments: str) -> Built:
        return Built(dbt(self._site, *arguments), tables_of(self._site, noise))

    def _new_control(self) -> Control:
        hour = int(time.time() // 3600)
        copy_folder(self.base, self._site)
        first, first_refresh = self._build({}, "build"), self._build({}, *_REFRESH_ALL)
        copy_folder(self.base, self._site)
        second = self._build({}, "build")
        shutil.rmtree(aside := self.work / "control", ignore_errors=True)
        shutil.copytree(self._site, aside)
        second_refresh = self._build({}, *_REFRESH_ALL)
        noise = noise_between(first.tables, second.tables)
        for name, columns in noise_between(first_refresh.tables, second_refresh.tables).items():
            noise[name] = sorted({*noise.get(name, ()), *columns})
        ordinary = Built(second.build, tables_of(aside, noise))
        shutil.rmtree(aside)
        return Control(
            ordinary, Built(second_refresh.build, tables_of(self._site, noise)), noise, hour
        )

    def _judge(self, mutation: Mutation, control: Control) -> Verdict:
        before = control.ordinary
        copy_folder(self.base, self._site)
        mutation.apply(self._site)
        # A partial parse can overlook what an edit to a macro or to YAML does to other files.
        is_local = mutation.kind.startswith(("sql", "seed"))
        after = self._build(control.noise, "build", f"--{'' if is_local else 'no-'}partial-parse")
        verdict = Verdict(mutation, after.build.refusal, tables=after.tables, noise=control.noise)
        if verdict.refusal:
            return verdict
        for node_id, (status, message) in _new_results(before.build, after.build).items():
            if status == "skipped":
                verdict.skipped.append(node_id)
            elif status in ("error", "fail"):
                (verdict.errors if status == "error" else verdict.failed_tests)[node_id] = message
                if node_id.startswith(("test.", "unit_test.")):
                    verdict.tested[node_id] = after.build.manifest["parent_map"][node_id]
        verdict.changed = _differences(before, after)
        if _contracted(before.build) != _contracted(after.build):
            verdict.broken_contract = breaks_contract(self._site, self.base / "target")
        if not verdict.errors and (command := _refresh(verdict, before.build, after.build)):
            later = self._build(control.noise, *command)
            results = _new_results(control.refreshed.build, later.build)
            verdict.later_errors = {k: v[1] for k, v in results.items() if v[0] == "error"}
            # What was not refreshed is still as an ordinary build leaves it.
            unlike_ordinary = _differences(before, later)
            for node_id, change in _differences(control.refreshed, later).items():
                if node_id in unlike_ordinary:
                    verdict.changed.setdefault(node_id, f"after a full refresh, {change}")
        return verdict


def _new_results(before: Build, after: Build) -> dict[str, tuple[str, str]]:
    return {k: v for k, v in after.results.items() if before.results.get(k, ("",))[0] != v[0]}


def _contracted(build: Build) -> list[object]:
    parts = ("unique_id", "config", "columns", "constraints")
    nodes = [node for _, node in sorted(build.manifest["nodes"].items())]
    return [[n[part] for part in parts] for n in nodes if n.get("contract", {}).get("enforced")]


def _differences(before: Built, after: Built) -> dict[str, str]:
    old, new, found = before.build.relations(), after.build.relations(), {}
    for node_id in sorted(old.keys() | new.keys()):
        was, now = old.get(node_id, ""), new.get(node_id, "")
        if was != now:
            found[node_id] = f"is at '{now}', not at '{was}'"
        elif change := difference(before.tables.get(was), after.tables.get(now)):
            found[node_id] = change
    # A source's table is the doing of whatever loads it, and stored failures are a test's.
    return {k: v for k, v in found.items() if k.startswith(("model.", "seed.", "snapshot."))}


def _refresh(verdict: Verdict, before: Build, after: Build) -> tuple[str, ...]:
    """The full refresh that could show more than the ordinary build did, if any."""
    nodes, old = after.manifest["nodes"], before.manifest["nodes"]
    parts = ("checksum", "config", "compiled_code")
    waiting = [
        node_id
        for node_id, node in nodes.items()
        if node_id in verdict.changed
        or any(node.get(part) != old.get(node_id, {}).get(part) for part in parts)
    ]
    if any(node_id.startswith("seed.") for node_id in waiting):
        return _REFRESH_ALL
    # A macro or a var may be used only where a model is built whole.
    reached = set(nodes if verdict.mutation.kind.startswith(("macro", "var")) else waiting)
    while waiting:
        children = set(after.manifest["child_map"].get(waiting.pop(), ())) - reached
        reached |= children
        waiting += children
    kinds = {nodes[node_id]["config"].get("materialized") for node_id in reached & nodes.keys()}
    return _REFRESH if "incremental" in kinds else ()
