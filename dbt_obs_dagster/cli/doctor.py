"""The doctor command."""

from textwrap import indent
from typing import Annotated

import typer

from dbt_obs_dagster.cli.options import AsJson
from dbt_obs_dagster.cli.output import note, print_json

_MARGIN = " " * 9


def doctor(
    send: Annotated[
        bool, typer.Option("--send", help="Send a test message to each alert channel.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Try the profile, the store, query history and Slack, and name the fix for what fails."""
    from dbt_obs_dagster.settings import load_settings
    from dbt_obs_dagster.setup.doctor import Doctor

    findings = []
    for finding in Doctor(load_settings(), note).examine(send=send):
        findings.append(finding)
        if not as_json:
            lines = [f"{finding.name}: {finding.detail}"]
            if finding.grants:
                lines += ["Have an administrator run:", *(f"  {g}" for g in finding.grants)]
            text = indent("\n".join(lines), _MARGIN)
            print(finding.status + text[len(finding.status) :], flush=True)
    if as_json:
        print_json(findings)
    raise typer.Exit(int(any(finding.status == "failed" for finding in findings)))
