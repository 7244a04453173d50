"""The version that a change is compared with: what last ran on a target, or a `--state` folder."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io import artifacts
from dbt_obs_dagster.dbt_io.artifacts import Artifact, file_name, read_artifact
from dbt_obs_dagster.dbt_io.catalog import Catalog
from dbt_obs_dagster.dbt_io.manifests.definitions import decode_definitions
from dbt_obs_dagster.dbt_io.manifests.manifest import Manifest, decode_graph, split_manifest
from dbt_obs_dagster.dbt_io.results import RunResults
from dbt_obs_dagster.domain.errors import InputError, ObsError
from dbt_obs_dagster.domain.project.definitions import Definition
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.records import Policy
from dbt_obs_dagster.domain.secrets import Scrubber
from dbt_obs_dagster.domain.statuses import executes_nodes
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.domain.text import moment
from dbt_obs_dagster.lineage.recorded import Recorded, catalog_columns
from dbt_obs_dagster.lineage.rules.impact.versions import Version
from dbt_obs_dagster.sql.analysis import Analysis


@dataclass(frozen=True)
class Baseline:
    version: Version
    title: str
    # The project and target whose history gives the estimates.
    scope: ProjectTarget
    policy: Policy | None = None
    cache: dict[str, Analysis] = field(default_factory=dict)
    # Each node's seconds in the run that a `--state` folder is from.
    seconds: dict[str, float] = field(default_factory=dict)


def last_run(archive: Archive, scope: ProjectTarget) -> Baseline:
    recorded = Recorded(archive, scope)
    built = recorded.last_built()
    state = built.state

    @cache
    def read(manifest_id: str | None) -> tuple[Graph, dict[str, Definition]] | None:
        manifest = archive.manifest(manifest_id)
        return (decode_graph(manifest), decode_definitions(manifest)) if manifest else None

    if not (latest := read(state.manifest_id)) or not state.manifest_seen:
        raise ObsError(
            f"The archive has no manifest of {scope[0]} to compare with. Run it once, or give "
            "the folder of production's manifest.json with --state."
        )
    graph, definitions = latest[0], dict(latest[1])
    variables, graphs = {}, {}
    # A nightly model may have been built from an earlier manifest than the last hourly run's.
    for node_id, node in built.nodes.items():
        if node_id in graph.nodes and (own := read(node.manifest_id)) and node_id in own[1]:
            graphs[node_id], definitions[node_id] = own[0], own[1][node_id]
            if node.variables is not None:
                variables[node_id] = node.variables
    # Tests are not kept one by one, so they count as compiled like the last model.
    newest = max(built.nodes.values(), key=lambda node: node.at, default=None)
    if newest and newest.variables is not None:
        variables |= dict.fromkeys(graph.nodes.keys() - built.nodes.keys(), newest.variables)
    targets = dict.fromkeys(graph.nodes, scope[1])
    version = Version(graph, definitions, built.sql, built.column_names, variables, targets, graphs)
    where = f" on target {scope[1]}" if scope[1] else ""
    title = f"what last ran{where}, as of {moment(state.manifest_seen.at)}"
    return Baseline(version, title, scope, state.policy, recorded.cached_analyses())


def version_in(manifest: Artifact) -> Version:
    graph = manifest.view(Manifest).graph()
    split = split_manifest(manifest.document)
    return Version(graph, decode_definitions(split.project), split.compiled_sql)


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
    version = version_in(manifest)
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
    version = Version(version.graph, version.definitions, version.sql, columns)
    return Baseline(version, str(file), (version.graph.project_name, target), seconds=seconds)
