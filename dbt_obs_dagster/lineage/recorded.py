"""Reads what last ran on a target from the archive, without writing to it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from importlib.metadata import version
from itertools import dropwhile, islice

import msgspec

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.table_states import TABLE_STATES
from dbt_obs_dagster.archive.documents import GZIP, Format
from dbt_obs_dagster.archive.files import file_key
from dbt_obs_dagster.archive.index import read_index
from dbt_obs_dagster.dbt_io.artifacts import CATALOG, file_name
from dbt_obs_dagster.dbt_io.catalog import Catalog
from dbt_obs_dagster.dbt_io.manifests.manifest import decode_graph
from dbt_obs_dagster.domain.errors import DamagedError, MissingError
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.domain.state.target import TargetState
from dbt_obs_dagster.domain.targets import ProjectTarget, choose
from dbt_obs_dagster.lineage.rules.last_built import TRACED, Columns, LastBuilt
from dbt_obs_dagster.lineage.rules.project import Analyser, CompiledProject
from dbt_obs_dagster.runs.rules.attempt_state import target_of
from dbt_obs_dagster.runs.states import States
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile
from dbt_obs_dagster.sql.analysis import Analysis

# How many attempts of different nodes are opened to see a target as it was earlier.
_MOST_ATTEMPTS = 100
_STAMPS = Format(dict[str, str], packing=GZIP)
_ANALYSES = Format(tuple[str, dict[str, Analysis]], packing=GZIP)


def recorded_targets(
    settings: Settings, archive: Archive, project: str | None, target: str | None
) -> list[ProjectTarget]:
    """The deployment's own targets come first, then those that dbt-obs runs, then the last run."""
    ours = {(p.project_name, p.target_name) for p in map(Profile.of, settings.projects)}

    def rank(state: TargetState) -> tuple[bool, bool, datetime]:
        attempts = state.attempts.values()
        runs_here = any(not attempt.is_ingested for attempt in attempts)
        return state.scope in ours, runs_here, max(attempt.finished_at for attempt in attempts)

    states = [state for state in States(archive).targets.values() if state.manifest_id]
    return [own.scope for own in choose(sorted(states, key=rank, reverse=True), project, target)]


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

    def __init__(self, archive: Archive, scope: ProjectTarget) -> None:
        self._archive = archive
        self.scope = scope
        self.stamps = archive.documents("lineage", _STAMPS)[file_key(scope, "stamps.")]
        self._cache = archive.documents("lineage", _ANALYSES)[file_key(scope, "analyses.")]

    def cached_analyses(self) -> dict[str, Analysis]:
        """Another release of sqlglot may read the same SQL in another way, so it starts afresh."""
        made_by, analyses = self._cache.get() or ("", {})
        return analyses if made_by == version("sqlglot") else {}

    def cache_analyses(self, analyses: dict[str, Analysis]) -> None:
        self._cache.put((version("sqlglot"), analyses))

    def last_built(self) -> LastBuilt:
        """Opens the bundles in which the nodes' state says that their SQL and columns are."""
        state = States(self._archive).of(self.scope)
        wanted: set[str] = set()
        for node_id, node in state.in_project().items():
            places = [node.table and node.table.by, node.catalogued]
            if node_id.startswith(TRACED):
                places.append(node.built_sql or node.compiled_sql)
            wanted.update(seen.attempt_id for seen in places if seen)
            if node_id.startswith("seed.") and (loaded := node.success or node.last):
                wanted.add(loaded.attempt_id)
        built = LastBuilt(state)
        self._add(built, sorted(wanted))
        return built

    def as_after(self, record: Record, built: LastBuilt) -> LastBuilt:
        """Takes back what `built` has from later attempts, as far as earlier ones are kept."""
        then = LastBuilt(
            built.state,
            nodes={i: node for i, node in built.nodes.items() if node.at <= record.at},
            columns={i: read for i, read in built.columns.items() if read[0] <= record.at},
        )
        if (then.nodes, then.columns) != (built.nodes, built.columns):
            self._add(then, self._telling_attempts(until=record.attempt_id))
        return then

    def graph_of(self, built: LastBuilt) -> Graph | None:
        manifest = self._archive.manifest(built.state.manifest_id)
        return built.state.policy.applied_to(decode_graph(manifest)) if manifest else None

    def analysed(self, built: LastBuilt, graph: Graph) -> Analyser:
        project = CompiledProject(graph, built.sql, built.column_names)
        return Analyser(project, self.cached_analyses())

    def _add(self, built: LastBuilt, attempt_ids: Iterable[str]) -> None:
        for attempt_id in attempt_ids:
            # A bundle may be damaged, or have been deleted.
            with suppress(DamagedError, MissingError):
                record, columns = read_attempt(self._archive, attempt_id)
                if target_of(record) == self.scope:
                    built.add(record, columns)

    def _telling_attempts(self, until: str) -> Iterator[str]:
        """The last attempt of each kind. Those before, with the same nodes, add nothing."""
        kinds: dict[object, str] = {}
        entries = reversed(read_index(self._archive).items())
        for attempt_id, entry in dropwhile(lambda item: item[0] != until, entries):
            if entry.project_name == self.scope[0]:
                outcomes = tuple(sorted(entry.outcomes.items()))
                kind = entry.target_name, entry.command, entry.nodes_digest, outcomes
                kinds.setdefault(kind, attempt_id)
        return islice(kinds.values(), _MOST_ATTEMPTS)
