"""The doctor command."""

from textwrap import indent
from typing import Annotated

import typer

from dbt_obs_dagster.cli.output import AsJson, note, print_json
from dbt_obs_dagster.settings import load_settings
from dbt_obs_dagster.setup.doctor import Doctor

_MARGIN = " " * 9


def doctor(
    send: Annotated[
        bool, typer.Option("--send", help="Send a test message to each alert channel.")
    ] = False,
    deep: Annotated[
        bool,
        typer.Option("--deep", help="Also rehearse a recording and an audit in a scratch schema."),
    ] = False,
    as_json: AsJson = False,
) -> None:
    findings = []
    for finding in Doctor(load_settings(), note).examine(send=send, deep=deep):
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
