"""Reads what last ran on a target from the archive, without writing to it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.metadata import version
from itertools import dropwhile

import msgspec

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.table_states import TABLE_STATES
from dbt_obs_dagster.archive.documents import GZIP, Format
from dbt_obs_dagster.archive.files import safe_name
from dbt_obs_dagster.archive.index import index_bundles
from dbt_obs_dagster.dbt_io.artifacts import CATALOG, file_name
from dbt_obs_dagster.dbt_io.catalog import Catalog
from dbt_obs_dagster.dbt_io.manifests.manifest import decode_graph
from dbt_obs_dagster.domain.errors import DamagedError
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.lineage.rules.analysis import Analysis
from dbt_obs_dagster.lineage.rules.last_built import Columns, LastBuilt
from dbt_obs_dagster.lineage.rules.project import Analyser, CompiledProject

# dbt's name of a project, and a target.
Scope = tuple[str | None, str | None]
# How many attempts of different nodes are opened to make a target's state from nothing.
_MOST_ATTEMPTS = 100
_STAMPS = Format(dict[str, str], packing=GZIP)
_BUILT = Format(LastBuilt, packing=GZIP)
_ANALYSES = Format(tuple[str, dict[str, Analysis]], packing=GZIP)


def scope_of(record: Record) -> Scope:
    return record.envelope.project_name, record.envelope.deployment_target


def catalog_columns(catalog: Catalog) -> Columns:
    return {
        node_id: tuple(
            c.name.lower() for c in sorted(r.columns.values(), key=lambda c: c.index or 0)
        )
        for node_id, r in catalog.relations.items()
        if r.columns
    }


def read_attempt(archive: Archive, attempt_id: str) -> tuple[Record, Columns]:
    """Returns an attempt's record, and the columns of each table that it looked at."""
    bundle = archive.bundle(attempt_id, files=(TABLE_STATES.name, file_name(CATALOG)))
    columns = {
        node_id: tuple(column.name.lower() for column in state.columns)
        for node_id, state in (TABLE_STATES.of(bundle) or {}).items()
        if state.columns
    }
    if data := bundle.files.get(file_name(CATALOG)):
        with suppress(msgspec.DecodeError):
            columns |= catalog_columns(msgspec.json.decode(data, type=Catalog, strict=False))
    return bundle.record, columns


class Recorded:
    """The archive's files on one project and target."""

    def __init__(self, archive: Archive, scope: Scope) -> None:
        self._archive = archive
        self.scope = scope
        name = ".".join(part or "" for part in scope)
        self.stamps = archive.documents("lineage", _STAMPS)[safe_name(f"stamps.{name}")]
        self.built = archive.documents("lineage", _BUILT)[safe_name(f"built.{name}")]
        self._cache = archive.documents("lineage", _ANALYSES)[safe_name(f"analyses.{name}")]

    def cached_analyses(self) -> dict[str, Analysis]:
        """Another release of sqlglot may read the same SQL in another way, so it starts afresh."""
        made_by, analyses = self._cache.get() or ("", {})
        return analyses if made_by == version("sqlglot") else {}

    def cache_analyses(self, analyses: dict[str, Analysis]) -> None:
        self._cache.put((version("sqlglot"), analyses))

    def stored_or_rebuilt(self) -> LastBuilt:
        if (built := self.built.get()) is None:
            built = LastBuilt()
            self._add(built, self._telling_attempts())
        return built

    def up_to_date(self) -> LastBuilt:
        """Includes the attempts that `record` has not come to yet."""
        built = self.stored_or_rebuilt()
        self._add(built, self._archive.waiting(self._archive.to_analyse))
        return built

    def as_after(self, record: Record, built: LastBuilt) -> LastBuilt:
        """Takes back what `built` has from later attempts, as far as earlier ones are kept."""
        then = LastBuilt(
            nodes={i: node for i, node in built.nodes.items() if node.at <= record.at},
            columns={i: read for i, read in built.columns.items() if read[0] <= record.at},
        )
        if (then.nodes, then.columns) != (built.nodes, built.columns):
            self._add(then, self._telling_attempts(until=record.attempt_id))
        return then

    def graph_of(self, built: LastBuilt) -> Graph | None:
        manifest = self._archive.manifest(built.manifest_id)
        return decode_graph(manifest) if manifest else None

    def analysed(self, built: LastBuilt, graph: Graph) -> Analyser:
        project = CompiledProject(graph, built.sql, built.column_names)
        return Analyser(project, self.cached_analyses())

    def _add(self, built: LastBuilt, attempt_ids: Iterable[str]) -> None:
        for attempt_id in attempt_ids:
            with suppress(DamagedError):
                record, columns = read_attempt(self._archive, attempt_id)
                if scope_of(record) == self.scope:
                    built.add(record, columns)

    def _telling_attempts(self, until: str | None = None) -> Iterator[str]:
        """The last attempt of each kind. Those before, with the same nodes, add nothing."""
        kinds: dict[object, list[str]] = defaultdict(list)
        entries = reversed(index_bundles(self._archive, save=False).items())
        for attempt_id, entry in dropwhile(lambda item: until not in (None, item[0]), entries):
            if (heading := entry.heading) and heading.project_name == self.scope[0]:
                outcomes = tuple(sorted(heading.outcomes.items()))
                kind = heading.target_name, heading.command, heading.nodes_digest, outcomes
                kinds[kind].append(attempt_id)
        return (ids[0] for ids in list(kinds.values())[:_MOST_ATTEMPTS])
