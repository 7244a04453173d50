"""Stands for the fork: passes signals on to it, and ends as it ends."""

import marshal
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress


def fork(
    executable: str,
    arguments: list[str],
    environ: dict[str, str],
    folder: str,
    files: dict[int, int],
) -> tuple[int, socket.SocketIO]:
    """Returns the fork's id, and a stream that gives its exit code. Closing that kills the fork.

    `files` has our descriptors, by the numbers that they are to have in the fork.
    """
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(f"{executable}.socket")
        socket.send_fds(server, [b"!"], list(files.values()))
        server.sendall(marshal.dumps((list(files), arguments, environ, folder)))
        answers = server.makefile("rb", buffering=0)
    return int(answers.readline()), answers


def inherited_files() -> Iterator[tuple[int, int]]:
    for number in map(int, os.listdir("/dev/fd")):  # noqa: PTH208 - pathlib is slow to import.
        with suppress(OSError):
            if os.get_inheritable(number):
                yield number, number


def main() -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    place = dict(os.environ), os.getcwd(), dict(inherited_files())  # noqa: PTH109
    pid, answers = fork(sys.argv[0], sys.argv[1:], *place)

    def forward(number: int, _frame: object) -> None:
        with suppress(ProcessLookupError):
            os.kill(pid, number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, forward)
    code = int(answers.readline())
    return 128 - code if code < 0 else code


if __name__ == "__main__":
    sys.exit(main())
