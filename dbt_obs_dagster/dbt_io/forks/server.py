"""Forks a program for each client, until its standard input closes."""

import atexit
import gc
import marshal
import os
import select
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress

# The descriptors below this are kept free, since a fork must have its caller's by their numbers.
_CALLERS_FILES = 200
Main = Callable[[list[str]], int]


def serve(warm_up: Callable[[], None], main: Main) -> None:
    """`main` runs in the fork. It is given the arguments, and returns the exit code."""
    listener = socket.socket(fileno=int(sys.argv[1]))
    # A fork is not to import from the folder that the server started in.
    del sys.path[0]
    while os.dup(0) < _CALLERS_FILES:
        pass
    is_warm = False
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        if not is_warm:
            gc.disable()
            warm_up()
            gc.freeze()
            gc.enable()
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            is_warm = True
        with listener.accept()[0] as client:
            if os.fork() == 0:
                try:
                    listener.close()
                    _attend(client, main)
                finally:
                    os._exit(0)


def _attend(client: socket.socket, main: Main) -> None:
    """Runs the program for a client, and kills it if the client dies."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # This takes the place that the listener has left, so that nothing else does.
    os.dup(0)
    files = socket.recv_fds(client, 1, _CALLERS_FILES)[1]
    with client.makefile("rb") as stream:
        numbers, *request = marshal.load(stream)
    ended, held_by_fork = os.pipe()
    if (pid := os.fork()) == 0:
        client.close()
        _become(main, dict(zip(numbers, files, strict=True)), *request)
    for descriptor in (*files, held_by_fork):
        os.close(descriptor)
    with suppress(OSError):
        client.sendall(b"%d\n" % pid)
    if ended not in select.select([client, ended], [], [])[0]:
        os.kill(pid, signal.SIGKILL)
    client.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _become(
    main: Main, files: dict[int, int], arguments: list[str], environ: dict[str, str], folder: str
) -> None:
    code = 1
    try:
        os.setsid()
        os.closerange(3, _CALLERS_FILES)
        for number, file in files.items():
            os.dup2(file, number)
            os.close(file)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environ)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        code = main(arguments)
    except BaseException:
        traceback.print_exc()
    finally:
        # dbt-duckdb closes its database here. The rest of Python's shutdown only takes time.
        atexit._run_exitfuncs()
        with suppress(OSError, ValueError):
            sys.stdout.flush()
        os._exit(code)
