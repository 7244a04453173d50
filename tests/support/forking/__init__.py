"""Executables that start at once, because they fork a server that has already made their imports.

A fork is a process of its own, with its caller's arguments, environment, folder and open files.
"""

import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

_HERE = Path(__file__).parent
# Tests kill dbt on purpose, and Python then says that it had to clean up its semaphores.
_NO_LEAK_WARNING = "-Wignore:resource_tracker"


@contextmanager
def serving(module, name):
    """Yields the executable. The server is `module`, which warms up only when that is first run."""
    # A socket's path must be short, which pytest's temporary folders are not.
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        client = Path(folder, name)
        client.write_text(f"#!{sys.executable} -IS\n{(_HERE / 'client.py').read_text()}")
        client.chmod(0o700)
        listener.bind(f"{client}.socket")
        listener.listen(64)
        with subprocess.Popen(
            [sys.executable, _NO_LEAK_WARNING, "-m", module, str(listener.fileno())],
            cwd=_HERE.parents[2],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        ):
            listener.close()
            yield client
