"""Telling whether a process that left its name in shared state still runs."""

import socket
from contextlib import suppress
from pathlib import Path

import psutil
from msgspec import Struct


def _this_host() -> str:
    # Containers can share a host name without sharing process ids.
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {namespace.readlink() if namespace.is_symlink() else ''}"


class Process(Struct, frozen=True):
    host: str
    pid: int
    created: float

    @classmethod
    def of(cls, pid: int | None = None) -> "Process":
        process = psutil.Process(pid)
        return cls(_this_host(), process.pid, process.create_time())

    def is_alive(self) -> bool | None:
        """None if it cannot be told from here."""
        if self.host != _this_host():
            return None
        try:
            process = psutil.Process(self.pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                return False
            # Another start time means that the id was reused, or only that the clock was set.
            return True if abs(process.create_time() - self.created) < 1 else None
        except psutil.NoSuchProcess:
            return False
        except psutil.AccessDenied:
            return None

    def kill(self) -> None:
        if self.is_alive():
            with suppress(psutil.Error):
                psutil.Process(self.pid).kill()
