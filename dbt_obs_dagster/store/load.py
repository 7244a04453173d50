"""Loads the archive's pending bundles into the store. Loading twice changes nothing."""

import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import structs

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.index import oldest_first
from dbt_obs_dagster.archive.journal import Journal
from dbt_obs_dagster.dbt_io.artifacts import CATALOG, file_name
from dbt_obs_dagster.dbt_io.catalog import Catalog
from dbt_obs_dagster.domain.errors import ObsError, UnavailableError
from dbt_obs_dagster.domain.project.graph import Graph
from dbt_obs_dagster.runs.rules.attempt_state import ProjectView
from dbt_obs_dagster.runs.states import Projects, States
from dbt_obs_dagster.store.copies.copies import compare_again
from dbt_obs_dagster.store.flatten import Flattener, Rows, delivery_row, snapshot_id
from dbt_obs_dagster.store.queued_rows import batch_rows, row_batches
from dbt_obs_dagster.store.store import Store, Writer
from dbt_obs_dagster.store.tables import raw as tables
from dbt_obs_dagster.store.tables.copied import GROUPS
from dbt_obs_dagster.store.tables.table import Row, Table
from dbt_obs_dagster.store.writer import (
    MOST_IDS,
    RowsByKey,
    Wanted,
    rows_keyed_by,
    rows_of_bundles,
    rows_of_snapshots,
)
from dbt_obs_dagster.warehouses.session import ConflictError

T = TypeVar("T")

# The name of the lease that lets only one process write to the store at a time.
STORE = "store"
_LOADED_INTO = "loaded_into"
_BATCH_ROWS = 50_000
_BATCH_MANIFESTS = 8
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
    # Readers fold what is still marked, so a failure here only slows them.
    with suppress(OSError):
        States(archive, alerted=True).save()

    def load(writer: Writer) -> None:
        _catch_up(archive, writer)
        # The order matters, since a manifest's rows say when it was first seen.
        pending = oldest_first(archive, archive.waiting(archive.to_load))
        _Loader(archive, writer, loaded).load_all(pending)

    write_in_turn(archive, store, load, on_wait)
    return loaded


def load_again(
    archive: Archive, store: Store, on_wait: Callable[[str], None] | None = None
) -> LoadResult:
    """Reloads the archive's bundles and journals, and leaves the rows that came from elsewhere.

    Each bundle's rows are swapped in one transaction, so an interruption or a damaged bundle loses
    nothing. The next collection of costs then restores query history and the settings' versions.
    """
    loaded, states = LoadResult(), States(archive, alerted=True)
    states.read_again()
    states.save()

    def load(writer: Writer) -> None:
        loaded.bundles = 0
        _catch_up(archive, writer)
        retry_set_aside(archive)
        for group in GROUPS:
            compare_again(archive, writer, group)
            for name in group.derived:
                writer.set(name, "")
        for journal, _, _ in _journals(archive):
            journal.load_again()
        ids = oldest_first(archive, archive.sealed_ids())
        _Loader(archive, writer, loaded, replace=True).load_all(ids)

    with archive.leases.hold(STORE, "another load", on_wait), store.writer(repair=True):
        pass
    write_in_turn(archive, store, load, on_wait)
    return loaded


def write_in_turn(
    archive: Archive,
    store: Store,
    write: Callable[[Writer], T],
    on_wait: Callable[[str], None] | None = None,
) -> T:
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
    last = archive.cursor(_LOADED_INTO, str).get()
    if last and writer.setting(f"caught_up_{last}"):
        return
    for attempt_id in archive.sealed_ids():
        archive.to_load.put(attempt_id, datetime.now(UTC))
    for journal, _, _ in _journals(archive):
        journal.load_again()
    token = uuid.uuid4().hex
    archive.cursor(_LOADED_INTO, str).put(token)
    writer.set(f"caught_up_{token}", "yes")


class _JournalTables(NamedTuple):
    journal: Journal[Any]
    # The table that has one row for each entry, and so says whether the entry is loaded.
    table: Table
    to_rows: Callable[[str, Any], Mapping[str, list[Row]]]


def _journals(archive: Archive) -> list[_JournalTables]:
    alerts, launches = tables.ALERTS, tables.LAUNCHES
    return [
        _JournalTables(archive.deliveries, alerts, lambda _, e: {alerts.name: [delivery_row(e)]}),
        _JournalTables(
            archive.launches, launches, lambda _, e: {launches.name: [structs.asdict(e)]}
        ),
        _JournalTables(row_batches(archive), tables.BATCHES, batch_rows),
    ]


def has_pending(archive: Archive) -> bool:
    in_journals = any(journal.pending() for journal, _, _ in _journals(archive))
    return in_journals or any(map(archive.is_sealed, archive.to_load.names()))


def retry_set_aside(archive: Archive) -> None:
    for attempt_id in archive.set_aside.attempt_ids():
        for marks in (archive.to_fold, archive.to_load):
            marks.put(attempt_id, datetime.now(UTC))
        archive.set_aside.forget_bundle(attempt_id)


@dataclass
class _Item:
    """The rows of one bundle or journal entry, which are loaded together or not at all."""

    key: str
    table: Table
    rows: Mapping[str, list[Row]]
    loaded: Callable[[], None]
    refused: Callable[[Exception], None]
    # The manifest snapshot that a bundle saw, and a function that gives that snapshot's rows.
    snapshot: tuple[str, Callable[[], Rows]] | None = None


class _Loader:
    """Sends one statement to learn what is stored, and one transaction for each full batch."""

    def __init__(
        self, archive: Archive, writer: Writer, loaded: LoadResult, *, replace: bool = False
    ) -> None:
        self._archive = archive
        self._writer = writer
        self._projects = Projects(archive)
        self._replace = replace
        # The ids of the manifest snapshots whose rows are in the store and need not be written.
        self._snapshots: set[str] = set()
        self.loaded = loaded

    def load_all(self, pending: list[str]) -> None:
        batch: list[_Item] = []
        size, snapshots = 0, set()
        for item in self._items(pending):
            batch.append(item)
            size += sum(map(len, item.rows.values()))
            snapshots |= {item.snapshot[0]} if item.snapshot else set()
            if len(batch) >= MOST_IDS or size >= _BATCH_ROWS or len(snapshots) >= _BATCH_MANIFESTS:
                self._write(batch)
                batch, size, snapshots = [], 0, set()
        self._write(batch)
        self.loaded.totals = self._writer.row_counts()

    def _items(self, pending: list[str]) -> Iterator[_Item]:
        journals = [(own, own.journal.pending()) for own in _journals(self._archive)]
        wanted = [
            Wanted(tables.BUNDLES.name, "snapshot_id", None if pending else ()),
            Wanted(tables.BUNDLES.name, tables.BUNDLES.key, pending),
            *(Wanted(own.table.name, own.table.key, keys) for own, keys in journals),
        ]
        snapshots, bundles, *entries = (
            [frozenset[str]()] * len(wanted) if self._replace else self._writer.look_up(wanted)
        )
        self._snapshots.update(snapshots)
        for attempt_id in pending:
            loaded = partial(self._archive.to_load.delete, attempt_id)
            refused = partial(self._set_aside, attempt_id)
            if attempt_id in bundles:
                loaded()
                continue
            with _unless_bad(refused):
                if found := self._bundle_rows(attempt_id):
                    yield _Item(attempt_id, tables.BUNDLES, found[0], loaded, refused, found[1])
                else:
                    loaded()
        for ((journal, table, to_rows), keys), stored in zip(journals, entries, strict=True):
            for key in keys:
                loaded, refused = partial(journal.loaded, key), partial(journal.set_aside, key)
                # A damaged entry is set aside, and any row that was loaded from it earlier is kept.
                if key in stored or not (entry := journal.get(key)):
                    loaded()
                    continue
                with _unless_bad(refused):
                    yield _Item(key, table, to_rows(key, entry), loaded, refused)

    def _bundle_rows(
        self, attempt_id: str
    ) -> tuple[Rows, tuple[str, Callable[[], Rows]] | None] | None:
        bundle = self._archive.bundle(attempt_id, files=(file_name(CATALOG),))
        record, project = bundle.record, self._projects.of(bundle.record)
        if record.manifest_id and project is None:
            # The manifest is lost. Rows that were made with it are better than any made without.
            if self._writer.held(tables.BUNDLES.name, tables.BUNDLES.key, [attempt_id]):
                return None
            record = structs.replace(record, manifest_id=None)
        flattener = Flattener(record, project or ProjectView(Graph({}), record.envelope.policy))
        data = bundle.files.get(file_name(CATALOG))
        catalog = msgspec.json.decode(data, type=Catalog, strict=False) if data else None
        rows, snapshot = flattener.bundle_rows(catalog), snapshot_id(record)
        if snapshot and snapshot not in self._snapshots:
            return rows, (snapshot, flattener.snapshot_rows)
        return rows, None

    def _write(self, batch: list[_Item]) -> None:
        def find_the_bad_one(error: Exception) -> None:
            if len(batch) == 1:
                batch[0].refused(error)
            else:
                for item in batch:
                    self._write([item])

        with _unless_bad(find_the_bad_one):
            # Reversed, so that the first bundle that saw a snapshot gives its rows.
            seen = dict(item.snapshot for item in reversed(batch) if item.snapshot)
            new = {key: to_rows() for key, to_rows in seen.items() if key not in self._snapshots}
            rows: Rows = defaultdict(list)
            for part in (*(item.rows for item in batch), *new.values()):
                for name, table_rows in part.items():
                    rows[name] += table_rows
            self._writer.append(rows, replacing=_earlier(batch, new) if self._replace else ())
            self._snapshots.update(new)
            self.loaded.bundles += sum(item.table is tables.BUNDLES for item in batch)
            self.loaded.added.update({name: len(some) for name, some in rows.items()})
            for item in batch:
                item.loaded()

    def _set_aside(self, attempt_id: str, error: Exception) -> None:
        cause = str(error) if isinstance(error, ObsError) else f"{type(error).__name__}: {error}"
        self.loaded.set_aside[attempt_id] = cause
        self._archive.set_aside.add_bundle(attempt_id, cause)
        self._archive.to_load.delete(attempt_id)


def _earlier(batch: list[_Item], snapshots: Collection[str]) -> list[RowsByKey]:
    """The rows that an earlier load made from the same bundles, entries and snapshots."""
    keys: dict[str, list[str]] = defaultdict(list)
    for item in batch:
        keys[item.table.key].append(item.key)
    bundles = keys.pop(tables.BUNDLES.key, [])
    entries = [rows for column, ids in keys.items() for rows in rows_keyed_by(column, ids)]
    return [*rows_of_bundles(bundles), *rows_of_snapshots(snapshots), *entries]


@contextmanager
def _unless_bad(refused: Callable[[Exception], None]) -> Iterator[None]:
    """Hands an error that is the data's fault to `refused`. An outage is raised."""
    try:
        yield
    except (UnavailableError, OSError):
        raise
    except Exception as error:
        refused(error)
