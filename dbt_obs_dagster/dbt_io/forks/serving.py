"""Starts a server of forks, and stops it."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from dbt_obs_dagster.settings.installation import BUNDLED_DBT_VARIABLE

_HERE = Path(__file__).parent
# If dbt is killed, Python says that it had to clean up its semaphores.
_NO_LEAK_WARNING = "-Wignore:resource_tracker"
# The command that starts the bundled dbt as a fork, while there is a server for that.
forked_dbt: list[str] = []


@contextmanager
def serving(
    module: str, name: str, root: Path | None = None, first: str = "", within: Path | None = None
) -> Iterator[Path]:
    """Yields the executable, which runs the code `first` before it asks for a fork.

    The server is `module`, which may be found in the folder `root`.
    """
    with (
        tempfile.TemporaryDirectory(dir=within) as folder,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        client = Path(folder, name)
        client.write_text(f"#!{sys.executable} -IS\n{first}\n{(_HERE / 'client.py').read_text()}")
        client.chmod(0o700)
        listener.bind(f"{client}.socket")
        listener.listen(64)
        with subprocess.Popen(
            [sys.executable, _NO_LEAK_WARNING, "-m", module, str(listener.fileno())],
            cwd=root or folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        ):
            listener.close()
            yield client


@contextmanager
def importing_dbt_once(scratch: Path) -> Iterator[None]:
    """For a command that starts the bundled dbt many times, since its imports take seconds."""
    with ExitStack() as stack:
        # On macOS a fork may crash. A socket's path may be too long.
        if sys.platform == "linux" and BUNDLED_DBT_VARIABLE not in os.environ:
            with suppress(OSError):
                client = stack.enter_context(
                    serving(f"{__package__}.dbt_server", "dbt", within=scratch)
                )
                forked_dbt[:] = sys.executable, "-IS", str(client)
                stack.callback(forked_dbt.clear)
        yield
