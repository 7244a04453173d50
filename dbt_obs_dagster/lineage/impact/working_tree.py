"""Compiles the project as it is on disk, and leaves no trace in the deployment's records."""

import csv
import shutil
from collections.abc import Iterator, Set
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io.artifacts import MANIFEST, file_name, read_artifact
from dbt_obs_dagster.dbt_io.command import Command, Selection
from dbt_obs_dagster.dbt_io.process import PARTIAL_PARSE, DbtProcess
from dbt_obs_dagster.dbt_io.project_files import ProjectFiles
from dbt_obs_dagster.domain.errors import InputError, ObsError
from dbt_obs_dagster.lineage.impact.baseline import version_in
from dbt_obs_dagster.lineage.rules.impact.versions import Version
from dbt_obs_dagster.runs.attempts.work_folders import parse_cache
from dbt_obs_dagster.runs.guard import FULL_REFRESH, Guard
from dbt_obs_dagster.runs.packages import install_missing_packages
from dbt_obs_dagster.runs.parsing import parse
from dbt_obs_dagster.runs.project import PROTECTED, Project
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile

_JOB = "impact"
# The project's hooks are left out, since a macro in one may write as soon as it is compiled.
_COMPILED = "--select=resource_type:model resource_type:snapshot resource_type:test"


class WorkingTree:
    def __init__(self, settings: Settings, scratch: Path) -> None:
        self.settings = settings
        self._scratch = scratch
        # A parse goes to an archive of its own, so that a branch never becomes the last good one.
        self._apart = settings.model_copy(update={"state_dir": scratch, "archive": None})
        self._archive = Archive(self._apart)
        self._profile = Profile.of(settings)
        self._runs = 0
        # dbt's error, if the project parses and does not compile.
        self.error: str | None = None
        self._profile.require()
        install_missing_packages(self._apart, self._archive)
        self._cache = scratch / "cache" / PARTIAL_PARSE
        self._cache.parent.mkdir()
        if usual := parse_cache(settings, Command("parse", vars=settings.vars)):
            with suppress(OSError):
                shutil.copyfile(usual, self._cache)

    def compiled(self, before: Version) -> Version:
        version, self.error = self._compile(None, (_COMPILED,))
        graph = version.graph
        fingerprint = ProjectFiles(self._profile).fingerprint()
        variables = Project(self.settings, fingerprint=fingerprint).variables
        columns = {i: names for i, names in before.columns.items() if i in graph.nodes}
        for seed in (node for node in graph.nodes.values() if node.resource_type == "seed"):
            columns[seed.node_id] = self._header(version, seed.node_id)
        return replace(
            version,
            columns=columns,
            variables=dict.fromkeys(graph.nodes, variables),
            targets=dict.fromkeys(graph.nodes, self._profile.target_name),
        )

    def first_build_sql(self, node_ids: Set[str]) -> dict[str, str]:
        """Compiles incremental models as they would be built from nothing."""
        return dict(self._compile(node_ids, (FULL_REFRESH,))[0].sql)

    def protected(self) -> frozenset[str]:
        if not (chosen := self.settings.manual.protected):
            return frozenset()
        listed = parse(self._apart, self._archive, {PROTECTED: Selection(" ".join(chosen))})[1]
        if problem := listed[PROTECTED].error:
            raise InputError(f"{PROTECTED} is wrong: {problem}")
        return frozenset(listed[PROTECTED].node_ids)

    def _compile(
        self, nodes: Set[str] | None, flags: tuple[str, ...]
    ) -> tuple[Version, str | None]:
        project = Project(self.settings)
        plan = Guard(self._archive, project, project).plan(_JOB, "compile", nodes, flags=flags)
        self._runs += 1
        folder = self._scratch / f"compile_{self._runs}"
        with ExitStack() as stack:
            # Only DuckDB's file has to be held, since even a reader keeps its writer out.
            if plan.resources and self.settings.state_dir.exists():
                with suppress(PermissionError):
                    lease = stack.enter_context(Archive(self.settings).leases.open(_JOB))
                    lease.acquire(plan.resources)
            plan.check()
            dbt = DbtProcess.of(plan.command, self._profile, folder, self._cache)
            error = dbt.run()
        manifest = folder / file_name(MANIFEST)
        if not manifest.exists():
            raise InputError(f"The project does not parse:\n{error}")
        if error and "Compilation Error" not in error and "Database Error in" not in error:
            raise ObsError(f"dbt could not compile the project:\n{error}")
        return version_in(read_artifact(manifest, dbt.scrubber)), error

    def _header(self, version: Version, node_id: str) -> tuple[str, ...]:
        """A seed's columns, or none if its file cannot be read, as for a package's."""
        node = version.graph.nodes[node_id]
        delimiter = version.definitions[node_id].config.get("delimiter") or ","
        if node.package != version.graph.project_name:
            return ()
        path = self._profile.project_dir / (node.path or "")
        try:
            with path.open(encoding="utf-8-sig", newline="") as file:
                names = next(csv.reader(file, delimiter=delimiter), [])
        except (OSError, UnicodeError, csv.Error):
            return ()
        return tuple(name.strip().lower() for name in names)


@contextmanager
def working_tree(settings: Settings) -> Iterator[WorkingTree]:
    with TemporaryDirectory(prefix="dbt_obs_impact_") as scratch:
        yield WorkingTree(settings, Path(scratch))
