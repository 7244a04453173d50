"""Commands that fill and maintain the store: ingest, prune and rebuild."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, TypeVar

import typer
from rich.console import Console
from rich.progress import track

from dbt_obs_dagster.alerts.stored_state import unsent_alerts
from dbt_obs_dagster.alerts.sweep import sweep
from dbt_obs_dagster.answers.figures.kept import forget_figures
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.contents.row_files import RowFiles
from dbt_obs_dagster.cli.output import complain, note
from dbt_obs_dagster.cli.state import recorded_settings, warn_of_archive
from dbt_obs_dagster.costs.collect import collect_costs
from dbt_obs_dagster.domain.errors import InputError, ObsError
from dbt_obs_dagster.domain.text import counted
from dbt_obs_dagster.lineage.update import trace_ingested
from dbt_obs_dagster.runs.ingest import Ingested
from dbt_obs_dagster.runs.ingest import ingest as ingest_path
from dbt_obs_dagster.runs.project import restore_last_parse
from dbt_obs_dagster.settings import load_settings
from dbt_obs_dagster.settings.profile import scrubber_for
from dbt_obs_dagster.store.load import load_again, load_pending
from dbt_obs_dagster.store.marts.build import ensure_marts
from dbt_obs_dagster.store.prune import prune as prune_now
from dbt_obs_dagster.store.store import open_store
from dbt_obs_dagster.store.tables.copied import HISTORY
from dbt_obs_dagster.warehouses.duckdb.connection import DamagedFileError
from dbt_obs_dagster.warehouses.duckdb.warehouse import DuckDb

T = TypeVar("T")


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
    if alert and (unsent := sweep(settings, archive).complaint):
        complain(unsent)
    if refused < len(paths):
        try:
            forget_figures(archive)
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


def _describe(ingested: Ingested) -> str:
    record = ingested.record
    what = "manifest or catalog"
    if record.ending:
        results = counted(len(record.results) + len(record.freshness), "result")
        what = f"{record.envelope.command or 'run'}, {record.status}, {results}"
    return what if ingested.is_new else f"{what} (already recorded)"


def prune(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count what would go.")] = False,
) -> None:
    settings = recorded_settings()
    if settings.retention.keeps_everything:
        print("Everything is kept. To prune, set retention.archive_days or retention.store_days.")
        return
    archive, store = Archive(settings), open_store(settings)
    # Loading would upgrade the store.
    if not dry_run and (loaded := load_pending(archive, store, note)).set_aside:
        note(f"Warning: {loaded.complaint}")
    pruned = prune_now(
        settings, archive, store, datetime.now(UTC), unsent_alerts, dry_run=dry_run, on_wait=note
    )
    print(pruned.summary("Would prune" if dry_run else "Pruned"))


def rebuild() -> None:
    settings = recorded_settings()
    archive, store = Archive(settings), open_store(settings)
    attempt_ids = archive.sealed_ids()
    if not (attempt_ids or RowFiles(archive, HISTORY.folder).all()):
        raise ObsError(f"{archive.location}: the archive is empty, so the store is left as it is.")
    note(f"Reading {counted(len(attempt_ids), 'bundle')} from {archive.location}")
    restore_last_parse(settings, archive)
    forget_figures(archive)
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


def with_progress(items: Sequence[T], description: str) -> Iterator[tuple[str, T]]:
    """Yields each item with a label for its line of output, under a bar on a terminal."""
    shown: Iterable[T] = items
    if len(items) > 1 and sys.stderr.isatty():
        shown = track(items, description, console=Console(stderr=True), transient=True)
    for number, item in enumerate(shown, 1):
        yield (f"[{number}/{len(items)}] " if len(items) > 1 else ""), item
