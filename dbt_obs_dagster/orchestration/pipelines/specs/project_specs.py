"""A project's asset specs: what the translator says, and what dbt-obs adds to that."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from urllib.parse import quote, urlencode

import dagster as dg
from dagster_dbt import DagsterDbtTranslator, DbtProject

from dbt_obs_dagster.archive.contents.dagster_facts import ShownAsset
from dbt_obs_dagster.domain.project.column_lineage import ColumnLineage
from dbt_obs_dagster.domain.project.graph import Column, Node
from dbt_obs_dagster.domain.records import Translated
from dbt_obs_dagster.orchestration.pipelines.specs.checks import check_specs, freshness_keys
from dbt_obs_dagster.orchestration.pipelines.specs.column_lineage import (
    TableColumns,
    lineage_metadata,
)
from dbt_obs_dagster.orchestration.pipelines.specs.freshness import freshness_policy
from dbt_obs_dagster.orchestration.pipelines.specs.partitions import batch_partitions
from dbt_obs_dagster.orchestration.pipelines.specs.translator import dagster_owners, identifier
from dbt_obs_dagster.orchestration.shown.metadata import report_link
from dbt_obs_dagster.runs.project import Project
from dbt_obs_dagster.settings.profile import Profile

COLUMN_SCHEMA = "dagster/column_schema"
Manifest = Mapping[str, Any]


@dataclass(frozen=True)
class Keys:
    """Dagster's names for dbt's nodes, as of the location's last load."""

    # `assets` has the keys of the sources too.
    assets: Mapping[str, dg.AssetKey] = field(default_factory=dict)
    checks: Mapping[str, dg.AssetCheckKey] = field(default_factory=dict)
    freshness: Mapping[str, dg.AssetCheckKey] = field(default_factory=dict)
    partitions: Mapping[str, dg.PartitionsDefinition] = field(default_factory=dict)
    column_lineage: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def selection(
        self, project: Project, nodes: set[str], job: str = ""
    ) -> tuple[set[dg.AssetKey], set[dg.AssetCheckKey]]:
        """Returns the assets and checks that stand for these nodes in one of our jobs.

        A partitioned asset would make the whole job partitioned. So it is left out here, and the
        step builds it all the same.
        """
        partitioned = {self.assets[node] for node in self.partitions}
        tests = project.cadences.tests_and_functions(nodes, job) & self.checks.keys()
        return (
            {self.assets[node] for node in nodes} - partitioned,
            {key for test in tests if (key := self.checks[test]).asset_key not in partitioned},
        )


def translated_specs(
    project: Project, manifest: Manifest, translator: DagsterDbtTranslator
) -> dict[str, dg.AssetSpec]:
    """Returns the translator's spec of every table."""
    folder = project.settings.project_dir
    references = (
        DbtProject(folder) if folder and translator.settings.enable_code_references else None
    )
    # dagster-dbt visits each node's parents by recursion, which a long chain would overflow. It
    # caches what it has visited, so parents are visited first here.
    return {
        node.node_id: translator.get_asset_spec(manifest, node.node_id, references)
        for node in project.graph.in_order
        if node.is_asset or node.is_source
    }


def what_differs(node: Node, spec: dg.AssetSpec) -> Translated | None:
    """Returns what the team's translator says of a node and dbt does not, if anything."""
    has_condition = spec.automation_condition is not None
    differs = Translated(
        owners=tuple(spec.owners)
        if spec.owners and spec.owners != dagster_owners(node.owners)
        else None,
        group=spec.group_name if spec.group_name != node.group else None,
        has_condition=has_condition if has_condition != node.has_condition else None,
    )
    return differs if differs != Translated() else None


def table_schema(columns: Iterable[Column], documented: Iterable[Column] = ()) -> dg.TableSchema:
    described = {column.name.lower(): column.description for column in documented}
    return dg.TableSchema(
        [dg.TableColumn(c.name, c.data_type or "?", described.get(c.name.lower())) for c in columns]
    )


@dataclass(frozen=True)
class ProjectSpecs:
    project: Project
    manifest: Manifest
    translator: DagsterDbtTranslator
    translated: Mapping[str, dg.AssetSpec]
    asset_keys: Mapping[str, dg.AssetKey]
    columns: Mapping[str, TableColumns]
    lineage: ColumnLineage

    def with_translations(self) -> "ProjectSpecs":
        """Lets a team's translator speak in the project's policy, and so in records and alerts."""
        nodes = self.project.graph.nodes
        differences = {i: what_differs(nodes[i], spec) for i, spec in self.translated.items()}
        translated = {i: differs for i, differs in differences.items() if differs}
        return replace(self, project=replace(self.project, translated=translated))

    def shown(self, *, by_translator: bool) -> dict[str, ShownAsset]:
        return {
            node_id: ShownAsset(
                tuple(key.path),
                tuple(self.translated[node_id].key.path) if by_translator else None,
                self.project.translated.get(node_id),
            )
            for node_id, key in self.asset_keys.items()
        }

    @cached_property
    def assets(self) -> dict[str, dg.AssetSpec]:
        return {
            node_id: self._finished(node_id) for node_id in sorted(self.project.deployed_assets)
        }

    @cached_property
    def sources(self) -> dict[str, dg.AssetSpec]:
        """The sources that are no other project's model."""
        own = (s.node_id for s in self.project.cadences.sources())
        specs = {i: self._finished(i) for i in own if i not in self.project.borders}
        return {
            source_id: dg.AssetSpec(
                spec.key,
                description=spec.description,
                group_name=spec.group_name,
                owners=spec.owners,
                tags=spec.tags,
                metadata={
                    k: v for k, v in spec.metadata.items() if not k.startswith("dagster_dbt/")
                },
            )
            for source_id, spec in specs.items()
        }

    @cached_property
    def checks(self) -> dict[str, dg.AssetCheckSpec]:
        spec_of = self.translated.__getitem__
        return check_specs(self.project, self.manifest, self.translator, spec_of, self.asset_keys)

    @cached_property
    def keys(self) -> Keys:
        return Keys(
            self.asset_keys,
            {test: spec.key for test, spec in self.checks.items()},
            freshness_keys(self.project, self.asset_keys),
            {i: spec.partitions_def for i, spec in self.assets.items() if spec.partitions_def},
            self._column_lineage,
        )

    @cached_property
    def _column_lineage(self) -> dict[str, dict[str, Any]]:
        return lineage_metadata(self.lineage, self.project.graph, self.asset_keys, self.columns)

    @cached_property
    def _domain_of(self) -> Callable[[str], str | None]:
        return self.project.policy.domains_in(self.project.graph).of

    def _finished(self, node_id: str) -> dg.AssetSpec:
        project, spec = self.project, self.translated[node_id]
        node, job = project.graph.nodes[node_id], project.cadences.of(node_id)
        is_scheduled = node.is_built and job not in project.unscheduled
        timetable = project.policy.timetables.get(job or "") if is_scheduled else None
        partitions = spec.partitions_def
        if not partitions and node.is_microbatch and project.settings.partition_microbatch:
            partitions = batch_partitions(self.manifest["nodes"][node_id]["config"])
        metadata: dict[str, Any] = {"file": node.path or "", **spec.metadata}
        if (read := self.columns.get(node_id)) and read.columns:
            metadata[COLUMN_SCHEMA] = table_schema(read.columns, node.columns)
        ours = {**self._column_lineage.get(node_id, {}), "report": self._report_page(node)}
        metadata = ours | metadata
        domain = self._domain_of(node_id)
        return spec.replace_attributes(
            key=self.asset_keys[node_id],
            deps=self._deps(node_id, spec),
            metadata=metadata,
            group_name=spec.group_name or (domain and identifier(domain)),
            owners=spec.owners or dagster_owners(node.owners),
            tags={**({"cadence": job} if job else {}), **spec.tags},
            freshness_policy=spec.freshness_policy
            or (freshness_policy(timetable) if timetable else None),
            partitions_def=partitions,
        )

    def _report_page(self, node: Node) -> dg.MetadataValue[Any]:
        query = {"project": self.project.graph.project_name or "", "target": self._target or ""}
        view, tab = ("tests", {}) if node.is_source else ("models", {"tab": "columns"})
        route = f"#/{view}/{quote(node.node_id, safe='')}?{urlencode(query | tab)}"
        return report_link(self.project.settings, route)

    @cached_property
    def _target(self) -> str | None:
        return Profile.of(self.project.settings).target_name

    def _deps(self, node_id: str, spec: dg.AssetSpec) -> list[dg.AssetDep]:
        """Returns the spec's dependencies, under the keys that the parents have in the end."""
        renamed = defaultdict(list)
        for parent in self.project.graph.tables_read(node_id):
            renamed[self.translated[parent].key].append(self.asset_keys[parent])
        # A partitioned asset can depend on its own earlier partitions.
        renamed.setdefault(spec.key, [self.asset_keys[node_id]])
        deps = {}
        for dep in spec.deps:
            for key in renamed.get(dep.asset_key, [dep.asset_key]):
                is_same = key == dep.asset_key
                deps[key] = (
                    dep if is_same else dg.AssetDep(key, partition_mapping=dep.partition_mapping)
                )
        return list(deps.values())
