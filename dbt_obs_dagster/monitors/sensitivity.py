"""Gathers from the archive what says whether a value may be shown: the marks, and the SQL."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io.manifests.manifest import decode_graph
from dbt_obs_dagster.dbt_io.manifests.node_details import Details
from dbt_obs_dagster.domain.errors import EmptyStoreError, InputError, ObsError
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.lineage.recorded import Recorded, recorded_targets
from dbt_obs_dagster.lineage.rules.impact.versions import Version, merged, sources_on_models
from dbt_obs_dagster.lineage.rules.last_built import Columns, LastBuilt
from dbt_obs_dagster.lineage.rules.project import CompiledProject
from dbt_obs_dagster.monitors.rules.masking import Declared, Masking, is_marked
from dbt_obs_dagster.runs.rules.attempt_state import target_of
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.projects import several_by_dbt_name


def masking_after(
    settings: Settings, archive: Archive, record: Record, columns: Columns
) -> Masking:
    """For an attempt that is not sealed yet, and the columns of the tables that it read."""

    def states() -> list[LastBuilt]:
        built = Recorded(archive, target_of(record)).last_built()
        built.add(record, {node_id: names for node_id, names in columns.items() if names})
        return [built]

    return _masking(settings, archive, record, [], states)


def masking_now(
    settings: Settings, archive: Archive, record: Record, *, is_stored: bool
) -> Masking:
    """For a test of an earlier attempt. What has been marked since counts too."""
    recorded = Recorded(archive, target_of(record))
    built = recorded.last_built()

    def states() -> list[LastBuilt]:
        # Stored failures came from the models as they were then, which may have been edited since.
        return [built, recorded.as_after(record, built)] if is_stored else [built]

    return _masking(settings, archive, record, [built.state.manifest_id], states)


def _masking(
    settings: Settings,
    archive: Archive,
    record: Record,
    later_manifests: list[str | None],
    states: Callable[[], list[LastBuilt]],
) -> Masking:
    manifest = cache(archive.manifest)
    # An attempt's own manifest is stored only when it is sealed.
    own = manifest(record.manifest_id) or manifest(record.envelope.manifest_id)
    if not own:
        raise ObsError("The attempt has no manifest, which says what is sensitive. Run it again.")
    others = list(_other_projects(settings, archive, record))
    ids = [*later_manifests, *(built.state.manifest_id for built in others)]
    declared = declared_in(settings, dict.fromkeys([own, *map(manifest, ids)]))

    def versions() -> list[CompiledProject]:
        theirs = [
            _version(decode_graph(document), built)
            for built in others
            if (document := manifest(built.state.manifest_id))
        ]
        graph = decode_graph(own)
        return [_project([_version(graph, built), *theirs]) for built in states()]

    return Masking(declared, versions)


def declared_in(settings: Settings, manifests: Iterable[bytes | None]) -> Declared:
    every = (settings, *settings.projects)
    declared = Declared([name for one in every for name in one.failing_rows.sensitive_columns])
    for manifest in manifests:
        _declare(declared, Details(manifest))
    return declared


def _other_projects(settings: Settings, archive: Archive, record: Record) -> Iterator[LastBuilt]:
    """A source may be another project's model, and have its marks there."""
    for name in several_by_dbt_name(settings):
        if name != record.envelope.project_name:
            # A project that has not run yet has built no table.
            with suppress(EmptyStoreError, InputError):
                scope = recorded_targets(settings, archive, name, None)[0]
                yield Recorded(archive, scope).last_built()


def _declare(declared: Declared, details: Details) -> None:
    nodes = {node_id: details.of(node_id) for node_id in details if not node_id.startswith("test.")}
    written = {word for node in nodes.values() for word in node.written_by_hooks}
    for node_id, node in nodes.items():
        marked = [name for name, c in node.columns.items() if is_marked(c.all_meta, c.all_tags)]
        for name in marked:
            declared.mark(node_id, name)
        if not marked and is_marked(node.labels.all_meta, node.labels.all_tags):
            declared.marked_tables.add(node_id)
        table = (node.identifier or node.alias or node.name).lower()
        is_hooked = "this" in node.written_by_hooks or written & {table, node.name.lower()}
        if is_hooked or node.has_other_first_build:
            declared.rewritten.add(node_id)
        if node_id.startswith("snapshot."):
            declared.added.setdefault(node_id, node.snapshot_columns)
        if node_id.startswith("source."):
            declared.tables[node_id] = f"{node.database}.{node.schema}.{table}".lower()


def _version(graph: Graph, built: LastBuilt) -> Version:
    return Version(graph, {}, built.sql, built.column_names)


def _project(versions: list[Version]) -> CompiledProject:
    whole = merged(versions)
    stands_for = sources_on_models([whole.graph])
    return CompiledProject(whole.graph, whole.sql, whole.columns, whole.homes, stands_for)
