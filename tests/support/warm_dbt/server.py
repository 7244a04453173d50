"""Forks dbt for each client, until its standard input closes. It keeps no database open."""

import atexit
import gc
import marshal
import os
import select
import signal
import socket
import sys
import tempfile
import traceback
from contextlib import chdir, suppress
from pathlib import Path

from dbt_obs_dagster.dbt_io.supervisor import bundled

_PROJECT = Path(__file__).parents[1] / "tiny_project"


def warm_up():
    gc.disable()
    from dbt.adapters.duckdb.connections import DuckDBConnectionManager
    from dbt.cli.main import dbtRunner
    from dbt_common.tests import enable_test_caching

    # As in dbt's own tests, each macro's text is then parsed only once.
    enable_test_caching()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        options = [f"--{name}-dir={_PROJECT}" for name in ("project", "profiles")]
        options += [f"--{name}-path={folder}" for name in ("target", "log")]
        options += ["--log-level=none", "--log-level-file=none", "--no-send-anonymous-usage-stats"]
        # The static parser starts threads, which a fork would not have and would wait on for ever.
        options.append("--no-static-parser")
        # The second time it reads its partial parse, which takes other generated code.
        for command in ("build", "ls"):
            dbtRunner().invoke([command, *options])
        # DuckDB's threads end with this.
        DuckDBConnectionManager.close_all_connections()
    gc.freeze()
    gc.enable()


def be_dbt(arguments, environ, folder, outputs):
    code = 1
    try:
        os.setsid()
        for stream, output in enumerate(outputs, 1):
            os.dup2(output, stream)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environ)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.argv = ["dbt", *arguments]
        code = bundled.main()
    except BaseException:
        traceback.print_exc()
    finally:
        # dbt-duckdb closes its database here. The rest of Python's shutdown only takes time.
        atexit._run_exitfuncs()
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(code)


def attend(client):
    """Runs dbt for a client, and kills it if the client dies."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    outputs = socket.recv_fds(client, 1, 2)[1]
    request = marshal.load(client.makefile("rb"))
    ended, held_by_dbt = os.pipe()
    if (pid := os.fork()) == 0:
        client.close()
        be_dbt(*request, outputs)
    for descriptor in (*outputs, held_by_dbt):
        os.close(descriptor)
    with suppress(OSError):
        client.sendall(b"%d\n" % pid)
    if ended not in select.select([client, ended], [], [])[0]:
        os.kill(pid, signal.SIGKILL)
    client.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def serve(listener):
    is_warm = False
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        if not is_warm:
            warm_up()
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            is_warm = True
        with listener.accept()[0] as client:
            if os.fork() == 0:
                try:
                    listener.close()
                    attend(client)
                finally:
                    os._exit(0)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
