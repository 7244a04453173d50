"""Commands that run jobs: run and record."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from dbt_obs_dagster.cli.catalog import publish
from dbt_obs_dagster.cli.output import complain, note
from dbt_obs_dagster.cli.state import recorded_settings, warn_of_archive

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from dbt_obs_dagster.orchestration.foreground import Finished, Foreground


def run(
    job: Annotated[
        str,
        typer.Argument(help="hourly, nightly, external, all, source_freshness, docs or a lane."),
    ],
) -> None:
    """Run a job through Dagster in the foreground, then record and alert. Needs no daemon."""
    if job == "record":
        record()
        return
    if job == "catalog":
        publish()
        return
    with foreground() as dagster:
        report_and_record(dagster, dagster.run(job))


def foreground() -> "AbstractContextManager[Foreground]":
    from dbt_obs_dagster.dbt_io.project_files import ProjectFiles
    from dbt_obs_dagster.settings import load_settings, with_overrides

    settings = with_overrides(load_settings())
    ProjectFiles.of(settings).require()

    from dbt_obs_dagster.orchestration.foreground import Foreground

    return Foreground.open(settings)


def report_and_record(dagster: "Foreground", finished: list["Finished"]) -> None:
    """Exits with the runs' own status, which a problem in recording never changes."""
    from dbt_obs_dagster.runs.launch import PHRASE_LINE

    for ended in finished:
        name = f"{ended.job} (run {ended.run_id[:8]})"
        error, marker, phrase = (ended.error or "").partition(f"\n{PHRASE_LINE}")
        if error:
            complain(f"{name} did not succeed: {error}")
        else:
            print(f"{name} succeeded.", flush=True)
        if marker:
            # On standard output, where a script can pick it up.
            print(PHRASE_LINE + phrase, flush=True)
    try:
        troubles = dagster.record_and_alert()
    except OSError as error:
        troubles = [str(error)]
    if troubles:
        note("\n".join(f"Warning: {trouble}" for trouble in troubles))
        note("Nothing is lost: `dbt-obs record` catches up.")
    raise typer.Exit(max(ended.exit_code for ended in finished))


def record(
    retry: Annotated[
        bool, typer.Option("--retry", help="Also try the bundles that were set aside.")
    ] = False,
    discard: Annotated[
        bool, typer.Option("--discard", help="Delete the damaged files that were set aside.")
    ] = False,
) -> None:
    """Seal what killed runs left, load what is pending, check for silence, and deliver alerts."""
    from dbt_obs_dagster.alerts.archive_health import discard_damaged
    from dbt_obs_dagster.archive.archive import Archive
    from dbt_obs_dagster.domain.errors import ObsError
    from dbt_obs_dagster.runs.project import restore_last_parse
    from dbt_obs_dagster.store.load import retry_set_aside

    settings = recorded_settings()
    archive = Archive(settings)
    if discard:
        discard_damaged(archive)
    if retry:
        retry_set_aside(archive)
    # A project that cannot be read must not keep earlier attempts from being recorded.
    with suppress(ObsError):
        restore_last_parse(settings, archive)
    from dbt_obs_dagster.orchestration.foreground import Foreground

    with Foreground.open(settings) as dagster:
        if troubles := dagster.record_and_alert():
            raise ObsError("\n".join(troubles))
    aside = archive.set_aside.attempt_ids()
    print(
        f"Recorded, except for {len(aside)} set aside." if aside else "Every attempt is recorded."
    )
    warn_of_archive(settings)
