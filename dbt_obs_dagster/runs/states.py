"""Reads the state of every node from the archive, and folds new attempts into it.

Sealing marks an attempt. A reader takes the stored state and folds the marked attempts in memory,
so it is up to date and needs no right to write. The alert sweep and the loader save the result.
"""

import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from math import inf

import msgspec

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.node_states import REUSE_FACTS, StoredStates, stored_states
from dbt_obs_dagster.archive.contents.table_states import TABLE_STATES
from dbt_obs_dagster.archive.index import IndexEntry, add_to_index
from dbt_obs_dagster.dbt_io.artifacts import CATALOG, file_name
from dbt_obs_dagster.dbt_io.catalog import Catalog
from dbt_obs_dagster.dbt_io.manifests.manifest import decode_graph
from dbt_obs_dagster.domain.errors import DamagedError, InputError, MissingError
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.domain.records import Policy, Record
from dbt_obs_dagster.domain.state.target import TargetState, fold, trimmed
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.runs.rules.attempt_state import ProjectView, state_of_attempt

# What can do without the state waits this long for a lost one, which the next sweep makes again.
BRIEFLY_S = 5
_FILES = (TABLE_STATES.name, REUSE_FACTS.name, file_name(CATALOG))


class Projects:
    """Decodes a manifest once for all the attempts that share it."""

    def __init__(self, archive: Archive) -> None:
        @lru_cache(maxsize=4)
        def graph(manifest_id: str | None) -> Graph | None:
            manifest = archive.manifest(manifest_id)
            return decode_graph(manifest) if manifest else None

        @lru_cache(maxsize=8)
        def view(manifest_id: str | None, policy: bytes) -> ProjectView | None:
            found = graph(manifest_id)
            return ProjectView(found, msgspec.json.decode(policy, type=Policy)) if found else None

        self.graph, self._view = graph, view

    def of(self, record: Record) -> ProjectView | None:
        """None if it has no manifest, or that is lost."""
        return self._view(record.manifest_id, msgspec.json.encode(record.envelope.policy))

    def latest(self, state: TargetState) -> ProjectView | None:
        return self._view(state.manifest_id, msgspec.json.encode(state.policy))


class States:
    def __init__(self, archive: Archive, budget_s: float = inf, *, alerted: bool = False) -> None:
        """With `alerted`, attempts that wait for their alerts are left out.

        Only such a state may be saved, since an alert compares an attempt with what came before it.
        If the stored state is missing, the bundles are read for about `budget_s`.
        """
        self._archive, self._alerted = archive, alerted
        self._deadline = time.monotonic() + budget_s
        self.projects = Projects(archive)
        # The marks are listed first, as a save writes the state and then removes them.
        self._marked = archive.to_fold.names()
        self._stored = stored_states(archive).get() or StoredStates()
        self._read_until = self._stored.read_until
        self.targets = {state.scope: state for state in self._stored.targets}
        self._new: dict[str, IndexEntry | None] = {}
        # A bundle with no mark that is left out here would never be folded.
        self._to_mark: list[str] = []
        if self._read_until is not None:
            self._read_bundles()
        if self.is_whole:
            self._add_all(filter(archive.is_sealed, self._without_unalerted(self._marked)))

    @property
    def is_whole(self) -> bool:
        return self._read_until is None

    def of(self, key: ProjectTarget) -> TargetState:
        return self.targets.get(key) or TargetState(project_name=key[0], target_name=key[1])

    def add(self, attempt_id: str) -> None:
        """Folds a sealed attempt in. One that cannot be is set aside, and blocks no other."""
        self._new[attempt_id] = None
        try:
            record, own = self._state_of(attempt_id)
            self.targets[own.scope] = fold(self.of(own.scope), own)
            self._new[attempt_id] = IndexEntry.of(record)
        except (InputError, OSError):
            raise
        except (DamagedError, MissingError):
            # The bundle was pruned meanwhile, or is damaged and has been set aside.
            pass
        except Exception as error:
            cause = f"Its nodes' states could not be read: {type(error).__name__}: {error}"
            with suppress(OSError):
                self._archive.set_aside.add_bundle(attempt_id, cause)

    def read_again(self) -> None:
        """Folds every bundle once more, which takes in any that was restored from a backup."""
        self._read_until, self._deadline = "", inf
        self._read_bundles()

    def save(self, forget_before: datetime | None = None) -> None:
        """If another process has saved meanwhile, the marks stay and the next save does it."""
        assert self._alerted
        archive, before = self._archive, self._stored
        if not (self._new or forget_before) and self._read_until == before.read_until:
            return
        targets = list(self.targets.values())
        if self.is_whole:
            targets = [trimmed(state, forget_before) for state in targets]
        after, is_saved = StoredStates(before.revision + 1, self._read_until, targets), False

        def unless_overtaken(stored: StoredStates | None) -> StoredStates:
            nonlocal is_saved
            if stored and stored.revision != before.revision:
                # A state that is whole still takes the place of one that is not.
                is_saved = self.is_whole and stored.read_until is not None
                return after if is_saved else stored
            is_saved = True
            return after

        for attempt_id in self._to_mark:
            archive.to_fold.put(attempt_id, datetime.now(UTC))
        add_to_index(archive, {i: entry for i, entry in self._new.items() if entry})
        stored_states(archive).update(unless_overtaken)
        if is_saved and self.is_whole:
            for attempt_id in self._new.keys() & self._marked:
                archive.to_fold.delete(attempt_id)

    def _read_bundles(self) -> None:
        after = self._read_until or ""
        left = [i for i in self._archive.sealed_ids() if i > after and i not in self._new]
        wanted = self._without_unalerted(left)
        self._to_mark += sorted(set(left).difference(wanted, self._marked))
        for attempt_id in wanted:
            if self._new and time.monotonic() > self._deadline:
                return
            self.add(attempt_id)
            self._read_until = attempt_id
        self._read_until = None

    def _add_all(self, attempt_ids: Iterable[str]) -> None:
        for attempt_id in attempt_ids:
            if attempt_id not in self._new:
                self.add(attempt_id)

    def _without_unalerted(self, attempt_ids: list[str]) -> list[str]:
        waiting = set(self._archive.to_alert.names() if self._alerted and attempt_ids else ())
        return [attempt_id for attempt_id in attempt_ids if attempt_id not in waiting]

    def _state_of(self, attempt_id: str) -> tuple[Record, TargetState]:
        bundle = self._archive.bundle(attempt_id, files=_FILES)
        record = bundle.record
        if (project := self.projects.of(record)) is None:
            project = ProjectView(Graph({}), record.envelope.policy)
            record = msgspec.structs.replace(record, manifest_id=None)
        tables, facts, catalogued = None, None, {}
        # What the other files add is not worth the attempt's results.
        with suppress(msgspec.DecodeError):
            tables, facts = TABLE_STATES.of(bundle), REUSE_FACTS.of(bundle)
            if data := bundle.files.get(file_name(CATALOG)):
                catalogued = msgspec.json.decode(data, type=Catalog, strict=False).relations
        own = state_of_attempt(record, project, tables or {}, catalogued, facts or {})
        return bundle.record, own
