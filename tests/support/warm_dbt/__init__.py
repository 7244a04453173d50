"""A dbt executable that starts at once, because it forks a process that has already imported dbt.

Four of the six seconds of a small dbt run go on imports, and on code that dbt generates the first
time that it parses. The fork is still real dbt, with its caller's arguments, environment, folder
and output. The product runs it as it runs any executable, also from programs that a test starts.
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
def serving():
    """Yields the executable. The server imports dbt only when that is first run."""
    # A socket's path must be short, which pytest's temporary folders are not.
    with tempfile.TemporaryDirectory() as name, socket.socket(socket.AF_UNIX) as listener:
        client = Path(name, "dbt")
        client.write_text(f"#!{sys.executable} -IS\n{(_HERE / 'client.py').read_text()}")
        client.chmod(0o700)
        listener.bind(f"{client}.socket")
        listener.listen(64)
        with subprocess.Popen(
            [sys.executable, "-P", _NO_LEAK_WARNING, _HERE / "server.py", str(listener.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        ):
            listener.close()
            yield client
