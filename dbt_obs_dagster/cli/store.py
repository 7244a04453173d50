"""Commands that fill and read the store: ingest and sql."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dbt_obs_dagster.alerts.rules.problems import counted
from dbt_obs_dagster.cli.options import AsJson
from dbt_obs_dagster.cli.output import (
    complain,
    note,
    print_json,
    print_table,
    with_progress,
)
from dbt_obs_dagster.cli.state import settings_for_reading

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
    from dbt_obs_dagster.store.store import open_store

    columns, rows = open_store(settings_for_reading()).query(query)
    if as_json:
        keys = _distinct(columns)
        print_json([dict(zip(keys, row, strict=True)) for row in rows])
    else:
        print_table(columns, rows)


def _distinct(columns: list[str]) -> list[str]:
    """A join can repeat a column's name, and an object would keep only one of them."""
    seen: Counter[str] = Counter()
    keys = []
    for column in columns:
        keys.append(f"{column}_{seen[column]}" if seen[column] else column)
        seen[column] += 1
    return keys
