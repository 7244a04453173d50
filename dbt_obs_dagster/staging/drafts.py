"""One version of a project, on which dbt runs with no trace in the records."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from tempfile import mkdtemp
from typing import Any, Self

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io.artifacts import MANIFEST, file_name, read_artifact
from dbt_obs_dagster.dbt_io.command import Selection
from dbt_obs_dagster.dbt_io.manifests.fingerprints import Fingerprints, Surroundings
from dbt_obs_dagster.dbt_io.manifests.manifest import split_manifest
from dbt_obs_dagster.dbt_io.process import PARTIAL_PARSE, DbtProcess
from dbt_obs_dagster.dbt_io.project_files import Fingerprint, ProjectFiles
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.runs.attempts.attempt import Plan
from dbt_obs_dagster.runs.guard import Guard
from dbt_obs_dagster.runs.parsing import parse
from dbt_obs_dagster.runs.project import Project
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.staging.project_copy import Files, linked_copy

JOB = "impact"


@dataclass(frozen=True)
class Parsed:
    graph: Graph
    fingerprints: Fingerprints
    around: Surroundings
    # The files as they were just before dbt read them, and the manifest.
    project: Project

    @classmethod
    def of(cls, project: Project) -> Self:
        around = project.surroundings
        fingerprints = Fingerprints.decode(project.manifest or b"", around)
        return cls(project.graph, fingerprints, around, project)


class Draft:
    def __init__(self, settings: Settings, scratch: Path, cache: Path | None = None) -> None:
        """`cache` is a partial parse to start from, which is left as it is."""
        self.settings, self.profile = settings, Profile.of(settings)
        self._scratch = Path(mkdtemp(dir=scratch))
        self.cache = self._scratch / "cache" / PARTIAL_PARSE
        self.cache.parent.mkdir()
        with suppress(OSError):
            shutil.copyfile(cache or "", self.cache)
        self._parsed: Parsed | None = None

    def at(self, project_dir: Path, *, is_alike: bool = True) -> Self:
        """For a copy of the project, which has the same profile and the same relative paths."""
        where = {"working_dir": self.profile.working_dir, "profiles_dir": self.profile.file.parent}
        settings = self.settings.model_copy(update=where | {"project_dir": project_dir})
        return type(self)(settings, self._scratch, self.cache if is_alike else None)

    def with_files(self, files: Files, *, is_alike: bool = True) -> Self:
        copy = Path(mkdtemp(dir=self._scratch), "project")
        return self.at(linked_copy(self.profile.project_dir, copy, files), is_alike=is_alike)

    @property
    def parsed(self) -> Parsed:
        # Before Python 3.12, `cached_property` would keep two projects from being parsed at once.
        self._parsed = self._parsed or self._parse()
        return self._parsed

    def _parse(self) -> Parsed:
        files = ProjectFiles(self.profile).fingerprint()
        dbt, folder = self.start(self.plan("parse", None))
        if error := dbt.run():
            raise InputError(f"The project does not parse:\n{error}")
        manifest = read_artifact(folder / file_name(MANIFEST), dbt.scrubber)
        project = split_manifest(manifest.document).project
        return Parsed.of(Project(self.settings, manifest=project, fingerprint=files))

    def take(self, manifest: bytes, files: Fingerprint) -> None:
        """Spares the parse, for a caller that has one of the files as they are now."""
        self._parsed = Parsed.of(Project(self.settings, manifest=manifest, fingerprint=files))

    def selected(self, selections: Mapping[str, str]) -> dict[str, set[str]]:
        """What dbt selects for each of these, by the name under which the user gave it."""
        asked = {name: Selection(text) for name, text in selections.items() if text}
        listed = parse(self.apart, self.archive, asked)[1] if asked else {}
        for name, result in listed.items():
            if result.error:
                raise InputError(f"{name} is wrong: {result.error}")
        return {name: set(listed[name].node_ids if name in listed else ()) for name in selections}

    def path_of(self, entry: Mapping[str, Any]) -> PurePath:
        """The place in the project of the file that holds a node or a macro."""
        return self.folder_of(entry["package_name"]) / str(entry["original_file_path"])

    def folder_of(self, package: str) -> PurePath:
        if package == self.profile.project_name:
            return PurePath()
        packages = ProjectFiles(self.profile).packages_folder
        with suppress(ValueError):
            packages = packages.relative_to(self.profile.project_dir)
        return packages / package

    @property
    def macro_folder(self) -> PurePath:
        folder = next(iter(self.profile.project.get("macro-paths") or ()), "macros")
        return PurePath(self.profile.project_text(folder) or "macros")

    def read(self, path: PurePath) -> str:
        with suppress(FileNotFoundError):
            return (self.profile.project_dir / path).read_text("utf-8")
        return ""

    def plan(self, name: str, nodes: frozenset[str] | None) -> Plan:
        """For a command that builds nothing."""
        project = Project(self.settings)
        return Guard(self.archive, project, project).plan(JOB, name, nodes)

    def start(self, plan: Plan) -> tuple[DbtProcess, Path]:
        """Returns dbt, which has yet to begin, and its target folder."""
        plan.check()
        folder = Path(mkdtemp(dir=self._scratch))
        return DbtProcess.of(plan.command, self.profile, folder, self.cache), folder

    @cached_property
    def apart(self) -> Settings:
        """Has an archive of its own, so that a branch never becomes the last good parse."""
        return self.settings.model_copy(update={"state_dir": self._scratch, "archive": None})

    @cached_property
    def archive(self) -> Archive:
        return Archive(self.apart)
