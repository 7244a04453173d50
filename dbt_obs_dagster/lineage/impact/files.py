"""The two sets of files that dbt compiles: a project as it is on disk, and as it was recorded."""

from collections.abc import Mapping
from functools import cached_property

from dbt_obs_dagster.dbt_io.manifests.macros import Json
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.lineage.impact.compiler import Compiled, Compiler
from dbt_obs_dagster.lineage.impact.rewrites import Told, restoring
from dbt_obs_dagster.lineage.impact.seeds import SeedFile, read_seed
from dbt_obs_dagster.lineage.rules.impact.versions import Version


class OnDisk:
    def __init__(self, compiler: Compiler) -> None:
        self._compiler = compiler

    def compile(self, asked: Mapping[str, Told]) -> Mapping[str, Compiled]:
        return self._compiler.compile(asked, self._compiler.parsed)

    def seed(self, node_id: str) -> SeedFile | None:
        node = self._compiler.parsed.fingerprints.of(node_id)
        path = self._compiler.profile.project_dir / self._compiler.path_of(node.entry)
        return read_seed(path, node.config)

    def can_build(self, node_id: str) -> bool:
        project = self._compiler.parsed
        kind = project.graph.node(node_id).materialized
        return kind == "ephemeral" or project.fingerprints.macros.has_materialization(kind)


class Restored(OnDisk):
    """Today's files, with the code of models and macros put back from a recorded manifest."""

    def __init__(self, compiler: Compiler, before: Version, macros: Mapping[str, Json]) -> None:
        super().__init__(compiler)
        self._before, self._macros = before, macros

    def compile(self, asked: Mapping[str, Told]) -> Mapping[str, Compiled]:
        try:
            return self._copy.compile(asked, self._compiler.parsed)
        except (ObsError, OSError, UnicodeError):
            # The old code may need what no manifest has, and the recorded SQL then stands in.
            return dict.fromkeys(asked, Compiled())

    @cached_property
    def _copy(self) -> Compiler:
        compiler, today = self._compiler, self._compiler.parsed.fingerprints
        nodes = [
            (old, today.of(i) if i in today.entries else type(old)())
            for i, old in self._before.fingerprints.items()
            if old.entry.get("resource_type") in ("model", "snapshot", "test")
            if old.code != (today.of(i).code if i in today.entries else None)
        ]
        pairs = {i: (self._macros.get(i), today.macros.entries.get(i)) for i in self._macros}
        macros = {
            macro_id: (was, now)
            for macro_id, (was, now) in pairs.items()
            if was and was["macro_sql"] != (now or {}).get("macro_sql")
        }
        return compiler.with_files(restoring(nodes, macros, compiler.path_of, compiler.read))
