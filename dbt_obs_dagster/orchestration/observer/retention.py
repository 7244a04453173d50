"""Deletes our old runs from Dagster's own storage, which otherwise grows without limit."""

import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

import dagster as dg
import msgspec

from dbt_obs_dagster.orchestration import runs
from dbt_obs_dagster.orchestration.names import DEPLOYMENT_TAG, JOB_TAG, PARTITION_TAGS, SHOWS_TAG
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.sections.store import retention_start

_PAGE = 200
# A first pruning may have years of runs before it, so each `record` does a part.
_BUDGET_S = 20


class _Progress(msgspec.Struct):
    # Every run that was created before this time has been looked at.
    until: datetime | None = None
    # The old runs that were still needed then.
    spared: list[str] = []


def prune_runs(settings: Settings, instance: dg.DagsterInstance, now: datetime) -> int:
    """Returns how many runs it deleted.

    Deleting a run deletes its events. So a run is kept while it holds an asset's latest
    materialization, and for good if it built partitions. A team's own jobs are never touched.
    """
    if (start := retention_start(now, settings.retention.dagster_days)) is None:
        return 0
    tags, cursors = runs.deployment_tags(settings), instance.daemon_cursor_storage
    key = f"dbt_obs/pruned_runs/{tags[DEPLOYMENT_TAG]}"
    done = msgspec.json.decode(cursors.get_cursor_values({key}).get(key, "{}"), type=_Progress)
    if done.until and done.until >= start:
        return 0
    needed = {
        entry.last_materialization.run_id
        for entry in (record.asset_entry for record in instance.get_asset_records())
        if entry.last_materialization
    }
    spared, count, until, deadline = set(), 0, start, time.monotonic() + _BUDGET_S

    def settle(run: dg.DagsterRun) -> int:
        is_job = JOB_TAG in run.tags and tags.items() <= run.tags.items()
        is_ours = is_job or SHOWS_TAG in run.tags
        if not is_ours or not run.tags.keys().isdisjoint(PARTITION_TAGS):
            return 0
        if run.run_id in needed or not run.is_finished:
            spared.add(run.run_id)
            return 0
        _delete(instance, run.run_id)
        return 1

    count += sum(map(settle, filter(None, map(instance.get_run_by_id, done.spared))))
    for record in _oldest_first(instance, done.until, start):
        count += settle(record.dagster_run)
        if time.monotonic() > deadline:
            until = record.create_timestamp
            break
    progress = _Progress(until=until, spared=sorted(spared))
    cursors.set_cursor_values({key: msgspec.json.encode(progress).decode()})
    return count


def _oldest_first(
    instance: dg.DagsterInstance, after: datetime | None, before: datetime
) -> Iterator[dg.RunRecord]:
    # Several runs may be created in the same second, which is all that SQLite keeps of the time.
    among = dg.RunsFilter(
        created_after=after and after - timedelta(seconds=1), created_before=before
    )
    page = instance.get_run_records(among, limit=_PAGE, ascending=True)
    while page:
        # The next page is read first, since a run that has been deleted cannot be the cursor.
        last = page[-1].dagster_run.run_id
        following = instance.get_run_records(among, limit=_PAGE, ascending=True, cursor=last)
        yield from page
        page = following


def _delete(instance: dg.DagsterInstance, run_id: str) -> None:
    if logs := instance.compute_log_manager:
        logs.delete_logs(prefix=[run_id])
    instance.delete_run(run_id)
    # On SQLite each run has a database of its own, which Dagster empties but leaves on the disk.
    if path_for_shard := getattr(instance.event_log_storage, "path_for_shard", None):
        for suffix in ("", "-wal", "-shm"):
            Path(path_for_shard(run_id) + suffix).unlink(missing_ok=True)
