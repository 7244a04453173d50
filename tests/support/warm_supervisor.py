"""dbt's supervisor as a fork, since its imports take half as long as a small run of the warm dbt.

Only a test's own process uses it, and only over the warm dbt. Any other dbt has a true supervisor.
"""

import os
import runpy
import sys
import threading
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace
from unittest import mock

from dbt_obs_dagster.dbt_io.forks.server import serve
from tests.support import forking

VARIABLE = "TESTS_WARM_SUPERVISOR"
_PACKAGE = "dbt_obs_dagster.dbt_io.supervisor"


def serving():
    return forking.serving(__name__, "python")


@contextmanager
def over(warm_dbt):
    from dbt_obs_dagster.dbt_io import process
    from dbt_obs_dagster.settings.installation import BUNDLED_DBT_VARIABLE

    start, lock = process.DbtProcess.__init__, threading.Lock()
    forked = SimpleNamespace(executable=os.environ[VARIABLE])

    def start_forked(self, command, project, *rest, **named):
        is_warm = not project.dbt.executable and os.environ.get(BUNDLED_DBT_VARIABLE) == warm_dbt
        python = forked if is_warm and VARIABLE in os.environ else sys
        with lock, mock.patch.object(process, "sys", python):
            start(self, command, project, *rest, **named)

    with mock.patch.object(process.DbtProcess, "__init__", start_forked):
        yield


def warm_up():
    import_module(f"{_PACKAGE}.__main__")
    # runpy warns of a module that is imported already.
    del sys.modules[f"{_PACKAGE}.__main__"]


def be_supervisor(arguments):
    assert arguments[:3] == ["-P", "-m", _PACKAGE], arguments
    sys.argv = arguments[2:]
    try:
        runpy.run_module(_PACKAGE, run_name="__main__", alter_sys=True)
    except SystemExit as exit:
        return exit.code
    return 0


if __name__ == "__main__":
    serve(warm_up, be_supervisor)
