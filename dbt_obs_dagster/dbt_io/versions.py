"""Which dbt an executable is. `dbt --version` is never used, as it asks the package index."""

import os
import tempfile
from pathlib import Path

from dbt_obs_dagster.dbt_io import refusals
from dbt_obs_dagster.dbt_io.command import Command, ProjectPaths
from dbt_obs_dagster.dbt_io.process import DbtProcess
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.domain.secrets import Scrubber
from dbt_obs_dagster.settings.installation import Installation


def version_of(dbt: Installation, working_dir: Path | None = None) -> str:
    """Reads the version from the installed files. Behind a wrapper, dbt has to be started once."""
    version = dbt.known_version() or _reported_version(dbt, working_dir)
    if problem := refusals.unsupported(dbt.label, version):
        raise InputError(problem)
    return version


def _reported_version(dbt: Installation, working_dir: Path | None) -> str:
    # dbt logs its version first, and then finds that the empty folder is no project.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        paths = ProjectPaths(folder, folder, working_dir=working_dir or Path.cwd(), dbt=dbt)
        process = DbtProcess(Command("parse"), paths, folder, Scrubber.of(os.environ))
        error = process.run()
    if process.version is None or process.refusal:
        raise InputError(error or refusals.not_dbt(dbt.label, ""))
    return process.version
