"""Has dbt parse and compile one version of a project, and leaves no trace in the records."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from tempfile import mkdtemp
from typing import Any

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.dbt_io.artifacts import (
    MANIFEST,
    Artifact,
    file_name,
    masked,
    read_artifact,
    read_unmasked,
)
from dbt_obs_dagster.dbt_io.manifests.fingerprints import Fingerprints, Surroundings
from dbt_obs_dagster.dbt_io.manifests.manifest import Manifest
from dbt_obs_dagster.dbt_io.process import PARTIAL_PARSE, DbtProcess
from dbt_obs_dagster.dbt_io.project_files import ProjectFiles
from dbt_obs_dagster.domain.errors import InputError, ObsError
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.secrets import Scrubber
from dbt_obs_dagster.lineage.impact.project_copy import linked_copy
from dbt_obs_dagster.lineage.impact.rewrites import Files, Told, telling
from dbt_obs_dagster.runs.guard import Guard
from dbt_obs_dagster.runs.project import Project
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile

JOB = "impact"
# dbt stops at the first node that does not compile, so each such node costs another start.
_MOST_ERRORS = 5
_OF_THE_PROJECT = ("Compilation Error", "Database Error in", "Parsing Error", "Found a cycle")


@dataclass(frozen=True)
class Compiled:
    # It is sent to the warehouse and never shown. `masked` is what the archive would have.
    sql: str | None = None
    masked: str | None = None
    # The queries that its Jinja sent.
    queries: tuple[str, ...] = ()
    # dbt's error in this node, or else why dbt did not come to it.
    error: str | None = None
    left_out: str | None = None


@dataclass(frozen=True)
class Parsed:
    graph: Graph
    fingerprints: Fingerprints
    around: Surroundings


class Compiler:
    def __init__(self, settings: Settings, scratch: Path, cache: Path | None = None) -> None:
        """`cache` is a partial parse to start from, which is left as it is."""
        self.settings, self.profile = settings, Profile.of(settings)
        self._scratch = Path(mkdtemp(dir=scratch))
        self.cache = self._scratch / "cache" / PARTIAL_PARSE
        self.cache.parent.mkdir()
        with suppress(OSError):
            shutil.copyfile(cache or "", self.cache)
        self._parsed: Parsed | None = None
        self._errors = 0
        # An error that is no one node's, such as a cycle.
        self.error: str | None = None

    def at(self, project_dir: Path, *, is_alike: bool = True) -> "Compiler":
        """For a copy of the project, which has the same profile and the same relative paths."""
        where = {"working_dir": self.profile.working_dir, "profiles_dir": self.profile.file.parent}
        settings = self.settings.model_copy(update=where | {"project_dir": project_dir})
        return Compiler(settings, self._scratch, self.cache if is_alike else None)

    def with_files(self, files: Files) -> "Compiler":
        copy = Path(mkdtemp(dir=self._scratch), "project")
        return self.at(linked_copy(self.profile.project_dir, copy, files))

    @property
    def parsed(self) -> Parsed:
        # Before Python 3.12, `cached_property` would keep two projects from being parsed at once.
        self._parsed = self._parsed or self._parse()
        return self._parsed

    def _parse(self) -> Parsed:
        folder, scrubber, error = self._run("parse", None)
        if error:
            raise InputError(f"The project does not parse:\n{error}")
        manifest = read_artifact(folder / file_name(MANIFEST), scrubber)
        around = Project(
            self.settings, fingerprint=ProjectFiles(self.profile).fingerprint()
        ).surroundings
        return Parsed(
            manifest.view(Manifest).graph(), Fingerprints(manifest.document, around), around
        )

    def path_of(self, entry: Mapping[str, Any]) -> PurePath:
        """The place in the project of the file that holds a node or a macro."""
        path = PurePath(entry["original_file_path"])
        if entry["package_name"] == self.profile.project_name:
            return path
        packages = ProjectFiles(self.profile).packages_folder
        with suppress(ValueError):
            packages = packages.relative_to(self.profile.project_dir)
        return packages / str(entry["package_name"]) / path

    def read(self, path: PurePath) -> str:
        with suppress(FileNotFoundError):
            return (self.profile.project_dir / path).read_text("utf-8")
        return ""

    def compile(self, asked: Mapping[str, Told], project: Parsed) -> dict[str, Compiled]:
        """`project` is the parse that says in which files the nodes' Jinja is."""
        compiler, left = self, dict(asked)
        found: dict[str, Compiled] = {}
        if told := {node_id: own for node_id, own in asked.items() if own != Told()}:
            try:
                compiler = self.with_files(self._telling(told, project))
            except (OSError, UnicodeError) as error:
                found = dict.fromkeys(told, Compiled(left_out=f"it could not be compiled: {error}"))
        while (left := {i: own for i, own in left.items() if i not in found}) and not self.error:
            if self._errors >= _MOST_ERRORS:
                break
            found |= self._try(compiler, left)
            # The error of an ephemeral model is that of all its readers.
            broken = {
                i for i, own in found.items() if own.error and project.graph.node(i).is_ephemeral
            }
            for node_id in left.keys() - found.keys() if broken else ():
                if cause := broken & project.graph.inlined(node_id):
                    found[node_id] = found[min(cause)]
        why = "dbt did not come to compile it, because of other errors"
        return dict.fromkeys(asked, Compiled(left_out=why)) | found

    def _telling(self, told: Mapping[str, Told], project: Parsed) -> Files:
        fingerprints = project.fingerprints
        nodes = [fingerprints.of(i) for i in {*told, *project.graph.inlined(*told)}]
        entries = [node.entry for node in nodes]
        entries += [fingerprints.macros.entries[i] for node in nodes for i in node.names("macro")]
        folder = next(iter(self.profile.project.get("macro-paths") or ()), "macros")
        files = {path: self.read(path) for path in map(self.path_of, entries)}
        return telling(told, files, PurePath(self.profile.project_text(folder) or "macros"))

    def _try(self, compiler: "Compiler", node_ids: Iterable[str]) -> dict[str, Compiled]:
        """Gives all of the nodes, or else those that do not compile."""
        folder, scrubber, error = compiler._run("compile", frozenset(node_ids))
        log = events.LogSummary.of(
            events.decode((folder / events.FILE_NAME).read_bytes().splitlines())
        )
        if error:
            failed = (
                r for r in log.results.values() if r.status == "error" and r.node_id in node_ids
            )
            errors = {
                r.node_id: Compiled(error=" ".join((r.message or error).split())) for r in failed
            }
            if not any(kind in error for kind in _OF_THE_PROJECT) and not errors:
                raise ObsError(f"dbt could not compile the project:\n{error}")
            self._errors += 1
            if errors:
                return errors
            if compiler is self:
                self.error = error
            return dict.fromkeys(node_ids, Compiled(left_out="it could not be compiled"))
        manifest = read_unmasked(folder / file_name(MANIFEST))
        sql = _compiled_sql(manifest, node_ids)
        has_secret = scrubber.found_in("\n".join(sql.values()))
        stored = (
            _compiled_sql(masked({MANIFEST: manifest}, scrubber)[MANIFEST], sql)
            if has_secret
            else sql
        )
        queries = defaultdict(list)
        for statement in log.statements:
            queries[statement.node_id].append(statement.sql)
        return {
            i: Compiled(sql[i], stored[i], tuple(queries[i]))
            if i in sql
            else Compiled(left_out="dbt gave no SQL for it")
            for i in node_ids
        }

    def _run(self, name: str, nodes: frozenset[str] | None) -> tuple[Path, Scrubber, str | None]:
        project, folder = Project(self.settings), Path(mkdtemp(dir=self._scratch))
        plan = Guard(self.archive, project, project).plan(JOB, name, nodes)
        plan.check()
        dbt = DbtProcess.of(plan.command, self.profile, folder, self.cache)
        error = dbt.run()
        return folder, dbt.scrubber, error

    @cached_property
    def apart(self) -> Settings:
        """Has an archive of its own, so that a branch never becomes the last good parse."""
        return self.settings.model_copy(update={"state_dir": self._scratch, "archive": None})

    @cached_property
    def archive(self) -> Archive:
        return Archive(self.apart)


def _compiled_sql(manifest: Artifact, node_ids: Iterable[str]) -> dict[str, str]:
    nodes = manifest.document["nodes"]
    return {i: sql for i in node_ids if (sql := nodes.get(i, {}).get("compiled_code"))}
