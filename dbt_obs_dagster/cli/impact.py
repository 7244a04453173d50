"""The impact command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from dbt_obs_dagster.cli.impact_answer.comment import as_markdown
from dbt_obs_dagster.cli.impact_answer.terminal import print_impact
from dbt_obs_dagster.cli.output import AsJson, print_json, say
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.lineage.impact.assess import assess
from dbt_obs_dagster.settings import load_settings


class FailOn(StrEnum):
    breaking = "breaking"
    warning = "warning"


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
        FailOn | None, typer.Option(help="Exit 1 if something breaks, or on any warning.")
    ] = None,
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
    found = assess(load_settings(), project=project, target=target, state=state, base=base)
    if as_json:
        print_json(found)
    elif markdown:
        say(as_markdown(found))
    else:
        print_impact(found, in_full=in_full)
    fails = {FailOn.breaking: found.is_breaking, FailOn.warning: bool(found.warnings)}
    raise typer.Exit(int(fail_on is not None and fails[fail_on]))
