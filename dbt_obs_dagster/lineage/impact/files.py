"""The two sets of files that dbt compiles: a project as it is on disk, and as it was recorded."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property

from dbt_obs_dagster.dbt_io.manifests.fingerprints import Fingerprints
from dbt_obs_dagster.dbt_io.manifests.macros import Json
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.project.fingerprints import NodeFingerprint, differences
from dbt_obs_dagster.lineage.impact.compiler import Compiled, Compiler
from dbt_obs_dagster.lineage.impact.rewrites import Told, restoring
from dbt_obs_dagster.lineage.impact.seeds import SeedFile, read_seed
from dbt_obs_dagster.lineage.rules.impact.versions import Version


class OnDisk:
    def __init__(self, compiler: Compiler) -> None:
        self.compiler = compiler

    def compile(self, asked: Mapping[str, Told]) -> Mapping[str, Compiled]:
        return self.compiler.compile(asked, self.compiler.parsed)

    def seed(self, node_id: str) -> SeedFile | None:
        node = self.compiler.parsed.fingerprints.of(node_id)
        path = self.compiler.profile.project_dir / self.compiler.path_of(node.entry)
        return read_seed(path, node.config)

    def can_build(self, node_id: str) -> bool:
        project = self.compiler.parsed
        kind = project.graph.node(node_id).materialized
        return kind == "ephemeral" or project.fingerprints.macros.has_materialization(kind)


class Restored(OnDisk):
    """Today's files, with the code of models and macros put back from a recorded manifest."""

    def __init__(self, compiler: Compiler, before: Version, macros: Mapping[str, Json]) -> None:
        super().__init__(compiler)
        self._before, self._macros = before, macros

    def compile(self, asked: Mapping[str, Told]) -> Mapping[str, Compiled]:
        found = dict.fromkeys(asked, Compiled())
        # The copy is parsed as today's files are, which does not show what the old code does.
        found |= (harmful := self.compiler.harmful(asked, self._before.graph, self._restored))
        asked = {node_id: told for node_id, told in asked.items() if node_id not in harmful}
        # The old code may need what no manifest has, and the recorded SQL then stands in.
        with suppress(ObsError, OSError, UnicodeError):
            if whole := {i: told for i, told in asked.items() if self.has_its_macros(i)}:
                found |= self._copy(whole).compile(whole, self.compiler.parsed)
        return found

    def has_its_macros(self, node_id: str) -> bool:
        """A macro that is new today stays in the copy, and may take the place of another."""
        own = (
            (self._before.of(i), self._restored.of(i)) for i in self._before.with_inlined(node_id)
        )
        return not any(part.kind == "macro" for pair in own for part in differences(*pair))

    @cached_property
    def _restored(self) -> Fingerprints:
        today = self.compiler.parsed
        manifest = {
            "metadata": {
                "project_name": today.graph.project_name,
                "adapter_type": today.graph.adapter_type,
            },
            "nodes": {node_id: own.entry for node_id, own in self._before.fingerprints.items()},
            "macros": {**today.fingerprints.macros.entries, **self._macros},
        }
        return Fingerprints(manifest, today.around)

    def _copy(self, node_ids: Iterable[str]) -> Compiler:
        """Puts back as few nodes as it can, since an old one may clash with a new one."""
        wanted = {i for node_id in node_ids for i in self._before.with_inlined(node_id)}
        wanted |= self._before.graph.ancestors(*wanted) - self.compiler.parsed.graph.nodes.keys()
        return self.with_code({node_id: self._before.of(node_id) for node_id in wanted})

    def with_code(self, old: Mapping[str, NodeFingerprint]) -> Compiler:
        """A copy in which these nodes have that code, and all macros their recorded one."""
        compiler, today = self.compiler, self.compiler.parsed.fingerprints
        pairs = (
            (old[i], today.of(i) if i in today.entries else NodeFingerprint()) for i in sorted(old)
        )
        nodes = [
            (was, now)
            for was, now in pairs
            if was.code != now.code and "test_metadata" not in was.entry
        ]
        macros = [
            (was, now)
            for macro_id, was in self._macros.items()
            if was["macro_sql"] != (now := today.macros.entries.get(macro_id, {})).get("macro_sql")
        ]
        return compiler.with_files(restoring(nodes, macros, compiler.path_of, compiler.read))
