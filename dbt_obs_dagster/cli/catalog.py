"""The command that feeds OpenMetadata."""

from pathlib import Path
from typing import Annotated

import typer

from dbt_obs_dagster.alerts.sweep import sweep
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.catalog.publish import Request, publish_all
from dbt_obs_dagster.cli.output import note
from dbt_obs_dagster.cli.state import recorded_settings
from dbt_obs_dagster.domain.text import counted


def publish(
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="DIR",
            help="Write latest/ in this folder or bucket instead, and run no ingestion.",
        ),
    ] = None,
    project: Annotated[
        str | None, typer.Option(help="The dbt project's name, if the archive has several.")
    ] = None,
    target: Annotated[str | None, typer.Option(help="The dbt target, likewise.")] = None,
) -> None:
    settings = recorded_settings()
    archive = Archive(settings)
    if output is not None and "://" not in output:
        output = str(Path(output).expanduser().resolve())
    try:
        done = publish_all(settings, archive, Request(output, project, target), print)
    finally:
        if not output and (unsent := sweep(settings, archive).complaint):
            note(f"Warning: {unsent}")
    for published in done:
        models, tests = counted(published.models, "model"), published.test_results
        subject = published.label if done[1:] else "It"
        print(f"{subject} has {models} and {counted(tests, 'test result')}.")
    if not all(published.has_catalog for published in done):
        print("It has no catalog.json, with the columns' types, until `dbt-obs run docs` has run.")
