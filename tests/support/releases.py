"""Released versions of dbt-obs, run from this repository's own history."""

import io
import os
import subprocess
import sys
import tarfile

from tests.support.workspace import REPOSITORY, Outcome

# One commit for each released version of the stored formats. Add to it, and never remove.
RELEASES = {"version 1": "8ea2288"}


class Release:
    """It is used through its command line only, which is all that stays the same."""

    def __init__(self, commit, folder):
        command = ["git", "-C", REPOSITORY, "archive", commit, "dbt_obs_dagster"]
        packed = subprocess.run(command, capture_output=True, check=True).stdout
        with tarfile.open(fileobj=io.BytesIO(packed)) as tar:
            tar.extractall(folder, filter="data")
        self._folder = folder

    def cli(self, workspace, *arguments):
        done = subprocess.run(
            [sys.executable, "-P", "-m", "dbt_obs_dagster.cli.main", *map(str, arguments)],
            cwd=workspace.root,
            env=os.environ | {"PYTHONPATH": str(self._folder)},
            capture_output=True,
            text=True,
        )
        return Outcome(done.returncode, done.stdout, done.stderr)
