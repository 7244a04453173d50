"""The entry point. Exits 0 on success, 1 if the work failed or was refused, 2 on bad input."""

import signal
import sys
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup

from dbt_obs_dagster.cli.output import complain, outlive_the_reader
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.memory import collect_rarely, skip_the_last_collection

# Each command's module and its help. The module has a function or a Typer group of that name.
COMMANDS = {
    "init": (
        "setup",
        "Write settings and workspace.yaml in the current folder. Overwrites nothing.",
    ),
    "dev": ("dev", "Start Dagster's UI on loopback, with schedules and sensors running."),
    "run": (
        "runs",
        "Run a job through Dagster in the foreground, then record and alert. Needs no daemon.",
    ),
    "launch": ("runs", "Run one dbt command through the manual job, then record and alert."),
    "rollback": ("runs", "Restore the rows that an audited model's last publication replaced."),
    "retry": ("runs", "Run again only what failed, was interrupted or was blocked in a run."),
    "record": (
        "runs",
        "Load what is pending, run the monitors, collect costs, and deliver alerts.",
    ),
    "ingest": (
        "store",
        "Record artifacts from dbt runs made elsewhere. Needs no settings and no dbt project.",
    ),
    "check": (
        "setup",
        "Check tags, lanes, sources, targets and audits. Exits 1 if something is wrong.",
    ),
    "sql": ("answers.sql", "Run a read-only query on the store. Mart names need no schema."),
    "status": ("answers.status", "Show health by domain and job, with the root causes."),
    "why": ("answers.why", "Say why a model is or is not up to date, and what repairs it."),
    "monitor": (
        "answers.monitors",
        "List the last 24 hours' anomalies in the data, or judge a series from a file.",
    ),
    "mute": (
        "oncall.commands",
        "Silence some alerts for a while. The problems stay visible, and their recovery is told.",
    ),
    "unmute": ("oncall.commands", "End a mute early. What is still wrong is alerted at once."),
    "reliability": (
        "oncall.reliability",
        "Show builds on time, incidents and time to recover by domain, against the period before.",
    ),
    "runs": ("answers.history", "List attempts, newest first, including those that are running."),
    "logs": (
        "answers.history",
        "Print dbt's output of an attempt, or of each attempt of a Dagster run.",
    ),
    "show": (
        "answers.history",
        "Print the compiled SQL of a node's last attempt, or a test's failing rows.",
    ),
    "lineage": (
        "lineage",
        "Show which columns a model or a column is made from, and which are made from it.",
    ),
    "impact": (
        "impact",
        "Say what the working tree's changes affect, break and cost, or how the data changes.",
    ),
    "mcp": ("agent.command", "Serve the reading commands to a coding agent, on stdin and stdout."),
    "report": ("answers.report", "Write the report: one HTML file that works offline."),
    "publish": (
        "catalog",
        "Write OpenMetadata's catalog files, and run its ingestion if that is set up.",
    ),
    "cost": (
        "costs",
        "Rank models, domains or jobs by cost, with the change from the period before.",
    ),
    "doctor": (
        "doctor",
        "Try the profile, the store, query history and the channels, and name each fix.",
    ),
    "prune": ("store", "Apply the retention in the settings now. `record` does so once a day."),
    "rebuild": ("store", "Restore the store's raw tables and the marts from the archive."),
    "alerts": ("oncall.commands", "List open incidents, who was told, and mutes."),
}


class _LoadingGroup(TyperGroup):
    """Imports only the module of the command that is run, since some take seconds to import."""

    # Typer's releases differ in whose classes these are: Click's, or their own copies.
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if (name := args[0]) in COMMANDS:
            module, summary = COMMANDS[name]
            found = getattr(import_module(f"dbt_obs_dagster.cli.{module}"), name)
            alone = typer.Typer()
            if isinstance(found, typer.Typer):
                alone.add_typer(found, name=name, help=summary)
            else:
                alone.command(name, help=summary)(found)
            self.commands.update(typer.main.get_group(alone).commands)
        return super().resolve_command(ctx, args)


app = typer.Typer(
    cls=_LoadingGroup,
    help="Runs dbt under Dagster, and accounts for every run.",
    no_args_is_help=True,
    add_completion=False,
    # Typer's tracebacks would print local variables, which can hold secrets.
    pretty_exceptions_enable=False,
)
# These placeholders are all that `--help` and the suggestions for a mistyped command need.
for _name, (_, _summary) in COMMANDS.items():
    app.command(_name, help=_summary)(lambda: None)


def main() -> None:
    collect_rarely()
    skip_the_last_collection()
    outlive_the_reader()
    # A script's `&` ignores SIGINT, and Dagster would then ignore SIGTERM too.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        app(prog_name="dbt-obs")
    except ObsError as error:
        complain(str(error))
        sys.exit(error.exit_code)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        sys.exit(1)


if __name__ == "__main__":
    main()
