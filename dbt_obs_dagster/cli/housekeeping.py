"""Commands that look after the archive and the store: prune and rebuild."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from dbt_obs_dagster.alerts.rules.problems import counted
from dbt_obs_dagster.cli.output import note
from dbt_obs_dagster.cli.state import recorded_settings, warn_of_archive


def prune(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count what would go.")] = False,
) -> None:
    """Apply the retention in the settings now. `record` does so once a day."""
    from dbt_obs_dagster.archive.archive import Archive
    from dbt_obs_dagster.store.load import load_pending
    from dbt_obs_dagster.store.marts.build import ensure_marts
    from dbt_obs_dagster.store.prune import prune as prune_now
    from dbt_obs_dagster.store.store import open_store

    settings = recorded_settings()
    if settings.retention.keeps_everything:
        print("Everything is kept. To prune, set retention.archive_days or retention.store_days.")
        return
    archive, store = Archive(settings), open_store(settings)
    if (loaded := load_pending(archive, store, note)).set_aside:
        note(f"Warning: {loaded.complaint}")
    ensure_marts(settings, archive, store)
    pruned = prune_now(settings, archive, store, datetime.now(UTC), dry_run=dry_run, on_wait=note)
    print(pruned.summary("Would prune" if dry_run else "Pruned"))


def rebuild() -> None:
    """Restore the store's artifact tables and the marts from the archive. Query history is kept."""
    from dbt_obs_dagster.archive.archive import Archive
    from dbt_obs_dagster.costs.collect import collect_costs
    from dbt_obs_dagster.domain.errors import ObsError
    from dbt_obs_dagster.runs.project import restore_last_parse
    from dbt_obs_dagster.store.load import load_again
    from dbt_obs_dagster.store.marts.build import ensure_marts
    from dbt_obs_dagster.store.store import open_store
    from dbt_obs_dagster.warehouses.duckdb.connection import DamagedFileError
    from dbt_obs_dagster.warehouses.duckdb.warehouse import DuckDb

    settings = recorded_settings()
    archive, store = Archive(settings), open_store(settings)
    if not (held := archive.sealed_ids()):
        raise ObsError(f"{archive.location}: the archive is empty, so the store is left as it is.")
    note(f"Reading {counted(len(held), 'bundle')} from {archive.location}")
    restore_last_parse(settings, archive)
    try:
        loaded = load_again(archive, store, note)
    except DamagedFileError:
        assert isinstance(store.warehouse, DuckDb)
        note(f"The store is damaged, and is kept as {store.warehouse.set_aside()}")
        loaded = load_again(archive, store, note)
    for gap in collect_costs(settings, archive, store).warnings:
        note(f"Warning: {gap}")
    ensure_marts(settings, archive, store, force=True)
    print(f"Rebuilt {store.location} from {counted(loaded.bundles, 'bundle')}.")
    warn_of_archive(settings)
    if loaded.set_aside:
        raise ObsError(loaded.complaint)
