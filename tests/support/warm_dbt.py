"""Starts dbt by forking a process that has already imported it.

Four of the six seconds of a small dbt run go on imports, and on code that dbt generates the first
time that it parses. The fork is still real dbt, in a process of its own, with its own environment
and folder. Whatever a test starts as a program, such as `dbt-obs dev`, starts dbt as a user's does.
"""

import multiprocessing
import os
import subprocess
import sys
from types import SimpleNamespace

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.support.warm_dbt_imports"])


class ForkedDbt:
    """As much of `subprocess.Popen` as `DbtProcess` uses."""

    def __init__(self, _command, *, stdout, cwd, env, **_options):
        theirs, ours = _CONTEXT.Pipe(duplex=False)
        with theirs, ours:
            self._process = _CONTEXT.Process(target=_run, args=(theirs, stdout.name, cwd, env))
            self._process.start()
            self.stdin = os.fdopen(os.dup(ours.fileno()), "wb")
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired("dbt", timeout)
        return self.returncode


def _run(requests, console, cwd, env):
    from dbt_obs_dagster.dbt_io import entry

    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.stdin = os.fdopen(requests.fileno(), closefd=False)
    output = os.open(console, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(output, stream)
    sys.exit(entry.main())


def install(monkeypatch):
    forking = SimpleNamespace(**vars(subprocess) | {"Popen": ForkedDbt})
    monkeypatch.setattr("dbt_obs_dagster.dbt_io.process.subprocess", forking)
