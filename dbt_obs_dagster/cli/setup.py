"""Commands that set a project up: init and check."""

from pathlib import Path
from typing import Annotated

import typer

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.audit.check import remarks
from dbt_obs_dagster.cli.output import AsJson, note, print_json
from dbt_obs_dagster.cli.state import project_settings
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.text import counted
from dbt_obs_dagster.runs.project import current_projects
from dbt_obs_dagster.setup.check import breaches, connections
from dbt_obs_dagster.setup.init import initialise


def init(
    dbt_project_dir: Annotated[
        Path | None, typer.Argument(help="Default: the one project in or just below this folder.")
    ] = None,
) -> None:
    for path, written in initialise(Path.cwd(), dbt_project_dir, note).items():
        print(f"Wrote {path.name}." if written else f"Kept {path.name}, which already exists.")
    print("Next: `dbt-obs run all` to build and record, or `dbt-obs dev` for Dagster's UI.")


def check(as_json: AsJson = False) -> None:
    settings = project_settings()
    projects = current_projects(settings, Archive(settings))
    for project in projects:
        if project.parse_error:
            name = " ".join(filter(None, ["project", project.settings.project_name]))
            raise ObsError(f"The dbt {name} does not parse:\n{project.parse_error}")
    found = [breach for project in projects for breach in breaches(project)]
    if as_json:
        print_json(found)
    else:
        for breach in found:
            print(": ".join(filter(None, [breach.project, str(breach.file), breach.message])))
        print(f"{counted(len(found), 'breach', 'es')}." if found else "No breaches.")
        for project in projects:
            if project.settings.lanes:
                print(connections(project))
            for remark in remarks(project):
                print(remark)
        if not settings.domains:
            print("Domain tags were not checked, since the settings list no domains.")
    raise typer.Exit(1 if found else 0)
