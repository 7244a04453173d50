"""A Python that starts at once, because it forks a process that has imported Dagster and dbt-obs.

It runs `-m MODULE`, `-c CODE` or a file. It cannot show what a program imports, or how it starts.
"""

import os
import select
import subprocess

import psutil

from dbt_obs_dagster.dbt_io.forks.client import fork
from tests.support import forking

# conftest.py sets the first to the executable. With the second, a Python takes it for its own.
VARIABLE = "TESTS_WARM_PYTHON"
AS_OWN_VARIABLE = "TESTS_PYTHON_EXECUTABLE"


def serving():
    return forking.serving(f"{__name__}.server", "python")


def executable():
    return os.environ[VARIABLE]


def for_children():
    """The variables with which each Python that a program starts is a fork, and so on down."""
    return {AS_OWN_VARIABLE: executable()}


class Fork(psutil.Process):
    """Like `psutil.Popen`. It is the fork itself, so its children are those of the program."""

    def __init__(self, arguments, *, cwd, env, stdout):
        with open(os.devnull) as nothing:  # noqa: PTH123
            files = {0: nothing.fileno(), 1: stdout.fileno(), 2: stdout.fileno()}
            pid, self._answers = fork(executable(), list(map(str, arguments)), env, str(cwd), files)
        super().__init__(pid)
        self.returncode = None

    def poll(self, timeout=0):
        if self.returncode is None and select.select([self._answers], [], [], timeout)[0]:
            with self._answers:
                self.returncode = int(self._answers.readline())
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(str(self.pid), timeout)
        return self.returncode
