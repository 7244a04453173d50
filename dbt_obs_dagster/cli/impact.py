"""The impact command."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from dbt_obs_dagster.cli.impact_answer.comment import as_markdown
from dbt_obs_dagster.cli.impact_answer.terminal import print_impact
from dbt_obs_dagster.cli.output import AsJson, note, print_json, say
from dbt_obs_dagster.dbt_io.forks.serving import importing_dbt_once
from dbt_obs_dagster.diff.rules.answer import ImpactOnData
from dbt_obs_dagster.domain.errors import InputError, ObsError, check_selection
from dbt_obs_dagster.lineage.impact.assess import assessed
from dbt_obs_dagster.lineage.impact.scratch import scratch_folder
from dbt_obs_dagster.settings import load_settings


class FailOn(StrEnum):
    breaking = "breaking"
    warning = "warning"
    data = "data"


def impact(
    base: Annotated[
        str | None, typer.Option(metavar="REF", help="Compare with this git ref's merge base.")
    ] = None,
    state: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Compare with the manifest.json in this dbt target folder."
        ),
    ] = None,
    project: Annotated[str | None, typer.Option(help="Compile only this project.")] = None,
    target: Annotated[
        str | None, typer.Option(help="Compare with this target's runs. Default: the settings'.")
    ] = None,
    fail_on: Annotated[
        FailOn | None,
        typer.Option(help="Exit 1 if something breaks, on any warning, or if any data differs."),
    ] = None,
    diff: Annotated[
        bool, typer.Option("--diff", help="Build both sides apart, and compare their rows.")
    ] = False,
    select: Annotated[
        str | None,
        typer.Option("--select", "-s", help="With --diff, compare only this dbt selection."),
    ] = None,
    keep: Annotated[
        bool, typer.Option("--keep", help="With --diff, leave the tables for a week.")
    ] = False,
    rows: Annotated[
        bool, typer.Option("--rows", help="With --diff, show a few rows that differ.")
    ] = False,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print a comment for a pull request.")
    ] = False,
    in_full: Annotated[
        bool, typer.Option("--all", help="Also print what does not fit on one screen.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    if markdown and as_json:
        raise InputError("Give --json or --markdown, not both.")
    if base is not None and state:
        raise InputError("Give --base or --state, not both.")
    given = {"--select": select is not None, "--keep": keep, "--rows": rows}
    for option, is_given in (given | {"--fail-on data": fail_on is FailOn.data}).items():
        if is_given and not diff:
            raise InputError(f"{option} needs --diff.")
    if select is not None and not select.strip():
        raise InputError("--select needs a dbt selection.")
    check_selection("--select", select or "")
    settings = load_settings()
    with (
        scratch_folder() as scratch,
        importing_dbt_once(scratch) if diff else nullcontext(),
        assessed(settings, project=project, target=target, state=state, base=base) as assessment,
    ):
        found = assessment.impact
        if diff:
            # Without --diff, the command starts sooner for not loading this.
            from dbt_obs_dagster.diff.run import impact_on_data  # noqa: PLC0415

            with _interrupted_by_sigterm():
                found = impact_on_data(
                    settings, assessment, select=select, keep=keep, with_rows=rows, say=note
                )
    if as_json:
        print_json(found)
    elif markdown:
        say(as_markdown(found))
    else:
        print_impact(found, in_full=in_full)
    on_data = found if isinstance(found, ImpactOnData) else None
    if on_data and on_data.stopped:
        raise ObsError(on_data.stopped)
    fails = {
        FailOn.breaking: found.is_breaking,
        FailOn.warning: bool(found.warnings),
        FailOn.data: bool(on_data and on_data.data_differs),
    }
    raise typer.Exit(int(fail_on is not None and fails[fail_on]))


@contextmanager
def _interrupted_by_sigterm() -> Iterator[None]:
    """A canceled CI job then drops its schemas, as Ctrl-C does."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
