"""Loads the archive's pending bundles into the store. Loading twice changes nothing."""

import uuid
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import Any

import msgspec
from msgspec import structs

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.index import index_bundles
from dbt_obs_dagster.archive.journal import Journal
from dbt_obs_dagster.dbt_io.artifacts import CATALOG, file_name
from dbt_obs_dagster.dbt_io.catalog import Catalog
from dbt_obs_dagster.dbt_io.manifest import decode_graph
from dbt_obs_dagster.domain.errors import ObsError, UnavailableError
from dbt_obs_dagster.domain.graph import Graph
from dbt_obs_dagster.store.flatten import Flattener, Rows, delivery_row, snapshot_id
from dbt_obs_dagster.store.store import Store, Writer
from dbt_obs_dagster.store.tables import raw as tables
from dbt_obs_dagster.store.tables.costs import RATES
from dbt_obs_dagster.store.tables.ownership import (
    MOST_IDS,
    in_parts,
    rows_of_bundles,
    rows_of_snapshots,
)
from dbt_obs_dagster.store.tables.raw import Row, Table
from dbt_obs_dagster.store.writer import RowsByKey
from dbt_obs_dagster.warehouses.session import ConflictError

# The name of the lease that lets only one process write to the store at a time.
STORE = "store"
_LOADED_INTO = "loaded_into"
_BATCH_ROWS = 50_000
_RACES = 5


@dataclass
class LoadResult:
    bundles: int = 0
    added: Counter[str] = field(default_factory=Counter)
    totals: dict[str, int] = field(default_factory=dict)
    set_aside: dict[str, str] = field(default_factory=dict)

    @property
    def complaint(self) -> str:
        lines = [f"Attempt {i} could not be loaded: {error}" for i, error in self.set_aside.items()]
        return "\n".join([*lines, "It is set aside. `dbt-obs record --retry` tries it again."])


def load_pending(
    archive: Archive, store: Store, on_wait: Callable[[str], None] | None = None
) -> LoadResult:
    loaded = LoadResult()

    def load(writer: Writer) -> None:
        _catch_up(archive, writer)
        _Loader(archive, writer, loaded).load_all(archive.waiting(archive.to_load))

    write_in_turn(archive, store, load, on_wait)
    if loaded.bundles:
        # `dbt-obs runs` opens each bundle that the index lacks, so a failure here only slows it.
        with suppress(OSError):
            index_bundles(archive)
    return loaded


def load_again(
    archive: Archive, store: Store, on_wait: Callable[[str], None] | None = None
) -> LoadResult:
    """Reloads everything in the archive, and leaves the rows that came from elsewhere.

    Each bundle's rows are swapped in one transaction, so an interruption or a damaged bundle loses
    nothing.
    """
    loaded = LoadResult()

    def load(writer: Writer) -> None:
        loaded.bundles = 0
        _catch_up(archive, writer)
        retry_set_aside(archive)
        for table in (RATES, tables.THRESHOLDS):
            # These rows come from the settings. With the stored value cleared, the next recording
            # writes them again.
            writer.set(table.name, "")
        for journal, _, _ in _journals(archive):
            journal.load_again()
        # Oldest first, since a manifest's rows say when it was first seen.
        ids = dict.fromkeys([*index_bundles(archive), *archive.sealed_ids()])
        _Loader(archive, writer, loaded, replace=True).load_all(list(ids))

    with archive.leases.hold(STORE, "another load", on_wait), store.writer(repair=True):
        pass
    write_in_turn(archive, store, load, on_wait)
    return loaded


def write_in_turn(
    archive: Archive,
    store: Store,
    write: Callable[[Writer], None],
    on_wait: Callable[[str], None] | None = None,
) -> None:
    with archive.leases.hold(STORE, "another load", on_wait):
        # Conflicts are retried, because the lease does not stop a writer that uses another archive,
        # or one whose lease has expired.
        for _ in range(_RACES):
            with suppress(ConflictError), store.writer() as writer:
                return write(writer)
        with store.writer() as writer:
            return write(writer)


def _catch_up(archive: Archive, writer: Writer) -> None:
    """Marks the whole archive as pending, unless this store is the one last loaded from it.

    Any other store may lack any part of the archive.
    """
    last = archive.cursors.get(_LOADED_INTO, str)
    if last and writer.setting(f"caught_up_{last}"):
        return
    for attempt_id in archive.sealed_ids():
        archive.to_load.put(attempt_id, datetime.now(UTC))
    for journal, _, _ in _journals(archive):
        journal.load_again()
    token = uuid.uuid4().hex
    archive.cursors.put(_LOADED_INTO, token)
    writer.set(f"caught_up_{token}", "yes")


def _journals(archive: Archive) -> list[tuple[Journal[Any], Table, Callable[[Any], Row]]]:
    return [
        (archive.deliveries, tables.ALERTS, delivery_row),
        (archive.launches, tables.LAUNCHES, structs.asdict),
    ]


def has_pending(archive: Archive) -> bool:
    in_journals = any(journal.pending() for journal, _, _ in _journals(archive))
    return in_journals or bool(archive.waiting(archive.to_load))


def retry_set_aside(archive: Archive) -> None:
    for attempt_id in archive.set_aside.attempt_ids():
        archive.to_load.put(attempt_id, datetime.now(UTC))
        archive.set_aside.forget_bundle(attempt_id)


class _Loader:
    def __init__(
        self, archive: Archive, writer: Writer, loaded: LoadResult, *, replace: bool = False
    ) -> None:
        self._archive = archive
        self._writer = writer
        self._graph = lru_cache(maxsize=4)(self._read_graph)
        self._replace = replace
        self.loaded = loaded

    @cached_property
    def _snapshots(self) -> set[str]:
        """The ids of the manifest snapshots whose rows are in the store and need not be written."""
        if self._replace:
            return set()
        return set(self._writer.distinct(tables.BUNDLES.name, "snapshot_id"))

    def load_all(self, pending: list[str]) -> None:
        self._load(pending)
        for journal, table, to_row in _journals(self._archive):
            self._load_journal(journal, table, to_row)
        self.loaded.totals = self._writer.row_counts()

    def _already_stored(self, table: Table, keys: list[str]) -> frozenset[str]:
        return frozenset() if self._replace else self._writer.held(table.name, table.key, keys)

    def _load(self, pending: list[str]) -> None:
        stored = self._already_stored(tables.BUNDLES, pending)
        batch = _Batch()
        for attempt_id in pending:
            if attempt_id in stored:
                self._archive.to_load.delete(attempt_id)
                continue
            try:
                self._add(batch, attempt_id)
            except (UnavailableError, OSError):
                raise
            except Exception as error:
                self._set_aside(attempt_id, error)
            if batch.is_full:
                self._write(batch)
                batch = _Batch()
        self._write(batch)

    def _load_journal(
        self, journal: Journal[Any], table: Table, to_row: Callable[[Any], Row]
    ) -> None:
        for pending in in_parts(journal.pending()):
            missing = sorted(set(pending) - self._already_stored(table, pending))
            # A damaged entry is set aside, and any row that was loaded from it earlier is kept.
            new = {key: entry for key in missing if (entry := journal.get(key))}
            self._writer.append(
                {table.name: list(map(to_row, new.values()))},
                replacing=[RowsByKey(table.name, table.key, list(new))] if self._replace else (),
            )
            self.loaded.added[table.name] += len(new)
            for key in pending:
                journal.loaded(key)

    def _read_graph(self, manifest_id: str | None) -> Graph | None:
        manifest = self._archive.manifest(manifest_id)
        return decode_graph(manifest) if manifest else None

    def _add(self, batch: "_Batch", attempt_id: str) -> None:
        bundle = self._archive.bundle(attempt_id, files=(file_name(CATALOG),))
        record, graph = bundle.record, self._graph(bundle.record.manifest_id)
        if record.manifest_id and graph is None:
            # The manifest is lost. Rows that were made with it are better than any made without.
            if self._writer.held(tables.BUNDLES.name, tables.BUNDLES.key, [attempt_id]):
                self._archive.to_load.delete(attempt_id)
                return
            record = structs.replace(record, manifest_id=None)
        flattener = Flattener(record, graph or Graph({}))
        data = bundle.files.get(file_name(CATALOG))
        catalog = msgspec.json.decode(data, type=Catalog, strict=False) if data else None
        rows = flattener.bundle_rows(catalog)
        snapshot = snapshot_id(record)
        if snapshot and snapshot not in batch.snapshots and snapshot not in self._snapshots:
            rows |= flattener.snapshot_rows()
            batch.snapshots.add(snapshot)
        batch.ids.append(attempt_id)
        for name, table_rows in rows.items():
            batch.rows[name] += table_rows

    def _write(self, batch: "_Batch") -> None:
        if not batch.ids:
            return
        old = [*rows_of_bundles(batch.ids), *rows_of_snapshots(batch.snapshots)]
        try:
            self._writer.append(batch.rows, replacing=old if self._replace else ())
        except (UnavailableError, OSError):
            raise
        except Exception as error:
            if len(batch.ids) == 1:
                self._set_aside(batch.ids[0], error)
            else:
                for attempt_id in batch.ids:
                    self._load([attempt_id])
            return
        self._snapshots.update(batch.snapshots)
        self.loaded.bundles += len(batch.ids)
        self.loaded.added.update({name: len(rows) for name, rows in batch.rows.items()})
        for attempt_id in batch.ids:
            self._archive.to_load.delete(attempt_id)

    def _set_aside(self, attempt_id: str, error: Exception) -> None:
        cause = str(error) if isinstance(error, ObsError) else f"{type(error).__name__}: {error}"
        self.loaded.set_aside[attempt_id] = cause
        self._archive.set_aside.add_bundle(attempt_id, cause)
        self._archive.to_load.delete(attempt_id)


@dataclass
class _Batch:
    ids: list[str] = field(default_factory=list)
    snapshots: set[str] = field(default_factory=set)
    rows: Rows = field(default_factory=lambda: defaultdict(list))

    @property
    def is_full(self) -> bool:
        return len(self.ids) >= MOST_IDS or sum(map(len, self.rows.values())) >= _BATCH_ROWS
