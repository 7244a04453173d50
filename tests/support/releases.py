"""Released versions of dbt-obs, run from this repository's own history."""

import compileall
import io
import os
import subprocess
import tarfile

from tests.support import warm_python
from tests.support.workspace import REPOSITORY, Outcome

# One commit for each released version of the stored formats. Add to it, and never remove.
RELEASES = {"version 1": "8ea2288", "version 2": "70ad196"}


class Release:
    """Prefer its command line, which is all that stays the same from one release to the next."""

    def __init__(self, commit, folder):
        command = ["git", "-C", REPOSITORY, "archive", commit, "dbt_obs_dagster"]
        packed = subprocess.run(command, capture_output=True, check=True).stdout
        with tarfile.open(fileobj=io.BytesIO(packed)) as tar:
            tar.extractall(folder, filter="data")
        # Each of its many processes would compile it again if Python keeps no cache.
        compileall.compile_dir(folder, quiet=1)
        self._folder = folder

    def cli(self, workspace, *arguments):
        return self._run(workspace, "-m", "dbt_obs_dagster.cli.main", *arguments)

    def python(self, workspace, script):
        outcome = self._run(workspace, "-c", script)
        assert outcome.code == 0, outcome.err

    def _run(self, workspace, *arguments):
        path = os.pathsep.join(map(str, (self._folder, REPOSITORY)))
        done = subprocess.run(
            [warm_python.executable(), "-P", *map(str, arguments)],
            cwd=workspace.root,
            env=os.environ | warm_python.for_children() | {"PYTHONPATH": path},
            capture_output=True,
            text=True,
        )
        return Outcome(done.returncode, done.stdout, done.stderr)
