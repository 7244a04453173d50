"""Commands that fill, read and maintain the store: ingest, sql, prune and rebuild."""

from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dbt_obs_dagster.cli.output import (
    AsJson,
    complain,
    note,
    print_json,
    print_table,
    with_progress,
)
from dbt_obs_dagster.cli.state import recorded_settings, settings_for_reading, warn_of_archive
from dbt_obs_dagster.domain.text import counted

if TYPE_CHECKING:
    from dbt_obs_dagster.runs.ingest import Ingested


def ingest(
    paths: Annotated[
        list[Path], typer.Argument(help="dbt target folders, or artifact files.", readable=False)
    ],
    target: Annotated[
        str | None, typer.Option(help="The dbt target that they ran on. Artifacts may not say.")
    ] = None,
    alert: Annotated[
        bool, typer.Option("--alert", help="Alert on their failures, as for a run made here.")
    ] = False,
) -> None:
    """Record artifacts from dbt runs made elsewhere. Needs no settings and no dbt project."""
    from dbt_obs_dagster.archive.archive import Archive
    from dbt_obs_dagster.costs.collect import collect_costs
    from dbt_obs_dagster.dbt_io.project_files import scrubber_for
    from dbt_obs_dagster.domain.errors import InputError, ObsError
    from dbt_obs_dagster.lineage.update import trace_ingested
    from dbt_obs_dagster.runs.ingest import ingest as ingest_path
    from dbt_obs_dagster.settings import load_settings
    from dbt_obs_dagster.store.load import load_pending
    from dbt_obs_dagster.store.marts.build import ensure_marts
    from dbt_obs_dagster.store.store import open_store

    settings = load_settings(optional=True)
    archive, scrubber, refused = Archive(settings), scrubber_for(settings), 0
    for count, path in with_progress(paths, "Reading"):
        try:
            done = ingest_path(path, archive, settings.policy, scrubber, target, alert=alert)
        except InputError as error:
            complain(str(error))
            refused += 1
        else:
            print(f"{count}{path}: {'; '.join(map(_describe, done))}.", flush=True)
    unsent = None
    if alert:
        from dbt_obs_dagster.alerts.sweep import sweep

        if unsent := sweep(settings, archive, lambda text, _: print(text)).complaint:
            complain(unsent)
    if refused < len(paths):
        try:
            trace_ingested(settings, archive)
            store = open_store(settings)
            loaded = load_pending(archive, store)
            for gap in collect_costs(settings, archive, store).warnings:
                note(f"Warning: {gap}")
            ensure_marts(settings, archive, store)
        except ObsError as error:
            raise ObsError(
                f"{error}\nThe artifacts are archived: `dbt-obs record` loads them."
            ) from None
        if loaded.set_aside:
            raise ObsError(loaded.complaint)
    raise typer.Exit(InputError.exit_code if refused else int(bool(unsent)))


def _describe(ingested: "Ingested") -> str:
    record = ingested.record
    what = "manifest or catalog"
    if record.ending:
        results = counted(len(record.results) + len(record.freshness), "result")
        what = f"{record.envelope.command or 'run'}, {record.status}, {results}"
    return what if ingested.is_new else f"{what} (already recorded)"


def sql(query: Annotated[str, typer.Argument(help="One SELECT.")], as_json: AsJson = False) -> None:
    """Run a read-only query on the store. Mart names need no schema."""
    from dbt_obs_dagster.store.store import read_store

    columns, rows = read_store(settings_for_reading()).query(query)
    if as_json:
        keys = _distinct(columns)
        print_json([dict(zip(keys, row, strict=True)) for row in rows])
    else:
        print_table(columns, rows)


def _distinct(columns: list[str]) -> list[str]:
    """Numbers repeated column names, as from a join, since a JSON object would keep only one."""
    seen: Counter[str] = Counter()
    keys = []
    for column in columns:
        keys.append(f"{column}_{seen[column]}" if seen[column] else column)
        seen[column] += 1
    return keys


def prune(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count what would go.")] = False,
) -> None:
    """Apply the retention in the settings now. `record` does so once a day."""
    from dbt_obs_dagster.alerts.stored_state import unsent_alerts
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
    pruned = prune_now(
        settings, archive, store, datetime.now(UTC), unsent_alerts, dry_run=dry_run, on_wait=note
    )
    print(pruned.summary("Would prune" if dry_run else "Pruned"))


def rebuild() -> None:
    """Restore the store's raw tables and the marts from the archive."""
    from dbt_obs_dagster.archive.archive import Archive
    from dbt_obs_dagster.archive.contents.row_files import RowFiles
    from dbt_obs_dagster.costs.collect import collect_costs
    from dbt_obs_dagster.domain.errors import ObsError
    from dbt_obs_dagster.runs.project import restore_last_parse
    from dbt_obs_dagster.store.load import load_again
    from dbt_obs_dagster.store.marts.build import ensure_marts
    from dbt_obs_dagster.store.store import open_store
    from dbt_obs_dagster.store.tables.copied import HISTORY
    from dbt_obs_dagster.warehouses.duckdb.connection import DamagedFileError
    from dbt_obs_dagster.warehouses.duckdb.warehouse import DuckDb

    settings = recorded_settings()
    archive, store = Archive(settings), open_store(settings)
    attempt_ids = archive.sealed_ids()
    if not (attempt_ids or RowFiles(archive, HISTORY.folder).all()):
        raise ObsError(f"{archive.location}: the archive is empty, so the store is left as it is.")
    note(f"Reading {counted(len(attempt_ids), 'bundle')} from {archive.location}")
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
