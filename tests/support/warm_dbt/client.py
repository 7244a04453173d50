"""Stands for the forked dbt: passes signals on to it, and ends as it ends."""

import marshal
import os
import signal
import socket
import sys
from contextlib import suppress

server = socket.socket(socket.AF_UNIX)
server.connect(f"{sys.argv[0]}.socket")
signal.signal(signal.SIGINT, signal.SIG_DFL)
request = marshal.dumps((sys.argv[1:], dict(os.environ), os.getcwd()))  # noqa: PTH109
socket.send_fds(server, [b"!"], [1, 2])
server.sendall(request)
answers = server.makefile("rb")
pid = int(answers.readline())


def forward(number, _frame):
    with suppress(ProcessLookupError):
        os.kill(pid, number)


for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, forward)
code = int(answers.readline())
sys.exit(128 - code if code < 0 else code)
