"""The recorded version that a change is compared with: what last ran, or a `--state` folder."""

from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import msgspec

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io import artifacts
from dbt_obs_dagster.dbt_io.artifacts import file_name, read_artifact
from dbt_obs_dagster.dbt_io.catalog import Catalog
from dbt_obs_dagster.dbt_io.manifests.fingerprints import Fingerprints, Surroundings
from dbt_obs_dagster.dbt_io.manifests.macros import Json
from dbt_obs_dagster.dbt_io.manifests.manifest import Manifest, split_manifest
from dbt_obs_dagster.dbt_io.results import RunResults
from dbt_obs_dagster.domain.errors import InputError, ObsError
from dbt_obs_dagster.domain.project.fingerprints import UNRECORDED
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.records import Policy
from dbt_obs_dagster.domain.secrets import Scrubber, has_mask
from dbt_obs_dagster.domain.statuses import executes_nodes
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.domain.text import moment
from dbt_obs_dagster.lineage.impact.retargeting import retarget
from dbt_obs_dagster.lineage.recorded import Recorded, catalog_columns
from dbt_obs_dagster.lineage.rules.impact.recorded_sql import renamed
from dbt_obs_dagster.lineage.rules.impact.versions import Version
from dbt_obs_dagster.sql.analysis import Analysis
from dbt_obs_dagster.staging.drafts import Parsed

Variables = Mapping[str, str] | None


@dataclass(frozen=True)
class Baseline:
    title: str
    # The project and target whose history gives the estimates.
    scope: ProjectTarget
    manifest: Json
    variables: Variables = None
    # For a node that was last built from another manifest or with other vars, those.
    built_from: Mapping[str, tuple[Json, Variables]] = field(default_factory=dict)
    sql: Mapping[str, str] = field(default_factory=dict)
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    policy: Policy | None = None
    cache: dict[str, Analysis] = field(default_factory=dict)
    # Each node's seconds in the run that a `--state` folder is from.
    seconds: dict[str, float] = field(default_factory=dict)

    def version(
        self, today: Parsed | None, job_vars: Set[str] = frozenset()
    ) -> tuple[Version, dict[str, Json]]:
        """Returns it as it would be on today's target, and the macros that its nodes use."""
        around = today.around if today else Surroundings()
        taken: dict[tuple[int, str], Fingerprints] = {}
        names: dict[int, dict[str, tuple[str, str]]] = {}

        def project_of(node_id: str) -> tuple[Json, Fingerprints]:
            manifest, variables = self.built_from.get(node_id, (self.manifest, self.variables))
            if (key := (id(manifest), repr(variables))) not in taken:
                # A job's own value of a var says nothing of the project's.
                own = {name: around.variables.get(name, "") for name in job_vars}
                then = around.as_recorded(variables)
                then = replace(
                    then, variables={n: v for n, v in {**then.variables, **own}.items() if v}
                )
                if id(manifest) not in names:
                    before = Fingerprints(manifest, then)
                    names[id(manifest)] = retarget(before, today.fingerprints) if today else {}
                taken[key] = Fingerprints(manifest, then)
            return manifest, taken[key]

        project_of("")
        graph = graph_in(self.manifest)
        fingerprints, sql, built_as = {}, {}, {}
        macros: dict[str, Json] = {}
        new_names = cache(lambda key: dict(names[key].values()))
        for node_id in graph.nodes:
            manifest, project = project_of(node_id)
            fingerprints[node_id] = own = project.of(node_id)
            macros |= {i: project.macros.entries[i] for i in own.names("macro")}
            if node_id in names[id(manifest)]:
                built_as[node_id] = names[id(manifest)][node_id][0]
            if node_id in self.sql:
                sql[node_id] = renamed(self.sql[node_id], new_names(id(manifest)))
        # The archive masked these with the secrets of that time, so today's look the same.
        doubts = {
            node_id: "a masked secret may hide the change of a var"
            for node_id, own in sql.items()
            if self.policy and has_mask(own) and UNRECORDED in fingerprints[node_id].parts.values()
        }
        return Version(
            graph, fingerprints, sql, self.columns, built_as=built_as, doubts=doubts
        ), macros


def graph_in(manifest: Json) -> Graph:
    return msgspec.convert(manifest, Manifest, strict=False).graph()


def version_of(project: Parsed) -> Version:
    fingerprints = {node_id: project.fingerprints.of(node_id) for node_id in project.graph.nodes}
    as_text = cache(lambda name: tuple(_leaves(project.around.values.get(name))))
    values = {
        node_id: tuple(text for name in names for text in as_text(name))
        for node_id, own in fingerprints.items()
        if (names := own.names("variable"))
    }
    return Version(project.graph, fingerprints, values=values)


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield str(value)


def last_run(archive: Archive, scope: ProjectTarget) -> Baseline:
    recorded = Recorded(archive, scope)
    built = recorded.last_built()
    state = built.state

    @cache
    def read(manifest_id: str | None) -> Json | None:
        manifest = archive.manifest(manifest_id)
        return msgspec.json.decode(manifest) if manifest else None

    if not (latest := read(state.manifest_id)) or not state.manifest_seen:
        raise ObsError(
            f"The archive has no manifest of {scope[0]} to compare with. Run it once, or give "
            "a git ref with --base."
        )
    # A nightly model may have been built from an earlier manifest than the last hourly run's.
    built_from = {
        node_id: (own, node.variables)
        for node_id, node in built.nodes.items()
        if (own := read(node.manifest_id)) and node_id in own["nodes"]
    }
    # Tests are not kept one by one, so they count as compiled like the last model.
    newest = max(built.nodes.values(), key=lambda node: node.at, default=None)
    where = f" on target {scope[1]}" if scope[1] else ""
    return Baseline(
        f"what last ran{where}, as of {moment(state.manifest_seen.at)}",
        scope,
        latest,
        newest.variables if newest else None,
        built_from,
        built.sql,
        built.column_names,
        state.policy,
        recorded.cached_analyses(),
    )


def from_state(path: Path, scrubber: Scrubber, target: str | None) -> Baseline:
    """`path` is a manifest, a target folder, or a project that has one."""
    name = file_name(artifacts.MANIFEST)
    file = next((f for f in (path, path / name, path / "target" / name) if f.is_file()), None)
    if file is None:
        problem = f"it has no {name}" if path.is_dir() else "no such folder"
        raise InputError(f"--state {path}: {problem}. Give the target folder of production's dbt.")
    manifest = read_artifact(file, scrubber)
    if manifest.kind != artifacts.MANIFEST:
        raise InputError(f"{file}: it holds dbt's {manifest.kind}, not its manifest.")
    project = manifest.view(Manifest).graph().project_name
    sql = split_manifest(manifest.document).compiled_sql
    columns, seconds = {}, {}
    # The other two files only sharpen the answer.
    with suppress(InputError):
        catalog = read_artifact(file.with_name(file_name(artifacts.CATALOG)), scrubber)
        columns = dict(catalog_columns(catalog.view(Catalog)))
    with suppress(InputError):
        run = read_artifact(file.with_name(file_name(artifacts.RUN_RESULTS)), scrubber)
        results = run.view(RunResults)
        built = results.node_results() if executes_nodes(results.arguments.which) else []
        seconds = {r.node_id: r.duration_s or 0 for r in built if r.outcome == "success"}
    scope = (project, target)
    return Baseline(str(file), scope, manifest.document, sql=sql, columns=columns, seconds=seconds)
