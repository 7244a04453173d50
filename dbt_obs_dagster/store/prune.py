"""Deletes what is older than the retention, unless it is still needed."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.confirmations import Confirmations
from dbt_obs_dagster.archive.contents.row_files import RowFiles
from dbt_obs_dagster.archive.index import drop_from_index, read_index
from dbt_obs_dagster.domain.errors import EmptyStoreError
from dbt_obs_dagster.domain.text import counted
from dbt_obs_dagster.runs.parses import forget_parses, last_good_manifests
from dbt_obs_dagster.runs.states import States
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.sections.store import retention_start
from dbt_obs_dagster.store.copies.copies import Copies
from dbt_obs_dagster.store.load import write_in_turn
from dbt_obs_dagster.store.queued_rows import row_batches
from dbt_obs_dagster.store.store import Store, Writer
from dbt_obs_dagster.store.tables import raw as tables
from dbt_obs_dagster.store.tables.copied import HISTORY
from dbt_obs_dagster.store.tables.queued import QUEUED_TABLES
from dbt_obs_dagster.store.writer import in_parts, rows_of_bundles, rows_of_snapshots

_DONE = "pruned"
_DATED_ROWS = (
    (tables.ALERTS, "created_at"),
    (tables.LAUNCHES, "launched_at"),
    *((copied.table, copied.time) for copied in HISTORY.tables),
    (tables.BATCHES, "prunable_at"),
    *((table, "batch_at") for table in QUEUED_TABLES if not table.is_kept),
)
# The last manifest, the last catalog, and the last of each kind of attempt.
_LAST_OF_A_KIND = """select bundle_id from (
        select bundles.bundle_id, row_number() over (
            partition by bundles.project_name, bundles.target_name, attempts.job_name,
                attempts.command, bundles.snapshot_id is null, catalogs.bundle_id is null
            order by bundles.seen_at desc, bundles.loaded_at desc
        ) as recency
        from raw_bundles as bundles
        left join raw_attempts as attempts on bundles.bundle_id = attempts.attempt_id
        left join (select distinct bundle_id from raw_catalog_relations) as catalogs
            on bundles.bundle_id = catalogs.bundle_id
    ) as ranked
    where recency = 1"""
_OLDEST = "select min(seen_at) from raw_bundles"
_OLD = """select bundles.bundle_id, attempts.invocation_id
    from raw_bundles as bundles
    left join raw_attempts as attempts on bundles.bundle_id = attempts.attempt_id
    where coalesce(attempts.finished_at, bundles.seen_at) < ?"""

# dbt's invocation id, by attempt.
Old = dict[str, str | None]
# Reads the alerts that are not sent yet, and returns each one's attempt id by alert id.
Unsent = Callable[[Archive], dict[str, str | None]]


@dataclass(frozen=True)
class PruneResult:
    """How many attempts were pruned, and how many old ones were kept."""

    from_archive: int
    from_store: int
    # Attempts that are old enough, but not yet loaded or alerted on, or still needed for health.
    spared: int

    def summary(self, verb: str) -> str:
        text = (
            f"{verb} {counted(self.from_archive, 'attempt')} from the archive "
            f"and {self.from_store} from the store."
        )
        kept = f" Kept {self.spared} older, still needed for health, loading or an alert."
        return text + (kept if self.spared else "")


def prune_daily(
    settings: Settings, archive: Archive, store: Store, now: datetime, unsent: Unsent
) -> PruneResult | None:
    today = f"{now.astimezone(UTC).date()} {settings.retention}"
    if settings.retention.keeps_everything or archive.cursor(_DONE, str).get() == today:
        return None
    pruned = prune(settings, archive, store, now, unsent)
    archive.cursor(_DONE, str).put(today)
    return pruned


def prune(
    settings: Settings,
    archive: Archive,
    store: Store,
    now: datetime,
    unsent: Unsent,
    *,
    dry_run: bool = False,
    on_wait: Callable[[str], None] | None = None,
) -> PruneResult:
    """Prunes the archive and the store.

    The store must have been loaded from this archive.
    """
    archive_from = retention_start(now, settings.retention.archive_days)
    store_from = retention_start(now, settings.retention.store_days)
    with archive.leases.hold("housekeeping", "another pruning", on_wait):
        index = read_index(archive) if archive_from else {}
        in_archive: Old = {
            attempt_id: entry.invocation_id
            for attempt_id, entry in index.items()
            if archive_from and entry.at < archive_from
        }
        in_store: Old = dict(_rows(store, _OLD, store_from)) if store_from else {}
        # These are read in the order in which an attempt passes through them, so that one that
        # moves on meanwhile is not missed.
        needed = {
            *archive.to_load.names(),
            *archive.set_aside.attempt_ids(),
            *archive.to_alert.names(),
        }
        in_outbox = unsent(archive)
        needed.update(filter(None, in_outbox.values()))
        # Without these, a model that has long been failing would look as if it was never built.
        needed.update(*(state.needed_bundles() for state in States(archive).targets.values()))
        needed.update(*_rows(store, _LAST_OF_A_KIND))
        spared = needed & {*in_archive, *in_store}
        for attempt_id in spared:
            in_archive.pop(attempt_id, None)
            in_store.pop(attempt_id, None)

        if not dry_run:
            if archive_from:
                _prune_archive(archive, in_archive, set(in_outbox), archive_from)
                drop_from_index(archive, index, in_archive)

            def write(writer: Writer) -> None:
                if store_from:
                    # The archive may keep history for longer, and may not have all of it yet.
                    Copies(settings, archive, HISTORY).make_whole(writer)
                    _prune_store(writer, in_store, store_from)
                _forget_invocations(archive, writer, in_archive | in_store)

            write_in_turn(archive, store, write, on_wait)
            # A removed model is listed for as long as any attempt that may have had it is kept.
            if store_from and (oldest := _rows(store, _OLDEST)[0][0]):
                States(archive, alerted=True).save(min(store_from, oldest.replace(tzinfo=UTC)))
    return PruneResult(len(in_archive), len(in_store), len(spared))


def _rows(store: Store, sql: str, *parameters: object) -> list[Any]:
    with suppress(EmptyStoreError):
        return store.query(sql, parameters)[1]
    return []


def _prune_archive(archive: Archive, old: Old, in_outbox: set[str], start: datetime) -> None:
    for attempt_id in old:
        archive.delete_bundle(attempt_id)
    for key in set(archive.deliveries.names()) - in_outbox:
        if (delivery := archive.deliveries.get(key)) and delivery.closed_at < start:
            archive.deliveries.delete_loaded(key)
    for key in archive.launches.names():
        if (launch := archive.launches.get(key)) and launch.launched_at < start:
            archive.launches.delete_loaded(key)
    batches = row_batches(archive)
    for key in batches.names():
        if (batch := batches.get(key)) and not batch.is_kept and batch.at < start:
            batches.delete_loaded(key)
    RowFiles(archive, HISTORY.folder).delete_before(start.date())
    Confirmations(archive).forget_before(start)

    # A manifest passes from the last parse to an envelope to a bundle. They are read in that order,
    # so that one that moves on meanwhile is not missed.
    in_use = last_good_manifests(archive)
    envelopes = filter(None, map(archive.envelope, archive.open_ids()))
    in_use |= {envelope.manifest_id or "" for envelope in envelopes}
    in_use |= {entry.manifest_id or "" for entry in read_index(archive).values()}
    archive.settle_retired(in_use)
    unused = set(archive.manifest_ids()) - in_use
    forget_parses(archive, unused)
    for manifest_id in unused:
        archive.retire_manifest(manifest_id)


def _prune_store(writer: Writer, old: Old, start: datetime) -> None:
    for ids in in_parts(old):
        writer.delete(rows_of_bundles(ids))
    in_use = writer.distinct(tables.BUNDLES.name, "snapshot_id")
    for ids in in_parts(writer.distinct(tables.NODES.name, "snapshot_id") - in_use):
        writer.delete(rows_of_snapshots(ids))
    for table, column in _DATED_ROWS:
        writer.delete_before(table.name, column, start)


def _forget_invocations(archive: Archive, writer: Writer, old: Old) -> None:
    """Forgets dbt's invocation ids of attempts that have left both the archive and the store.

    While either still has an attempt, ingesting its artifacts must not add it again.
    """
    stored = writer.held(tables.BUNDLES.name, "bundle_id", old)
    for attempt_id, invocation_id in old.items():
        if invocation_id and attempt_id not in stored and not archive.is_sealed(attempt_id):
            archive.forget_invocation(invocation_id)
