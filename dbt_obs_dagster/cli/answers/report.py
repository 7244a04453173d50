"""The report command."""

from pathlib import Path
from typing import Annotated

import typer

from dbt_obs_dagster.answers.report.write import write_report
from dbt_obs_dagster.cli.store_reading import settings_for_reading


def report(
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="Default: report.path in the settings.", readable=False
        ),
    ] = None,
    attempt: Annotated[
        list[str] | None,
        typer.Option(help="The start of an older attempt's id, to chart it too. May be repeated."),
    ] = None,
    cost_days: Annotated[
        int | None, typer.Option(min=1, max=36500, help="Days of costs. Default: as many as fit.")
    ] = None,
) -> None:
    written = write_report(settings_for_reading(), output, attempt or (), cost_days)
    print(f"Wrote {written.location}")
