"""Telling whether a process that left its name in shared state still runs."""

import socket
from contextlib import suppress
from pathlib import Path

import psutil
from msgspec import Struct

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_PID_NAMESPACE = Path("/proc/self/ns/pid")


def _this_host() -> str:
    """Names the set of processes that this one can see.

    The host name is not enough. Machines made from one image share it, so the boot is named too.
    Containers share both, but not their process ids.
    """
    boot = _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else psutil.boot_time()
    namespace = _PID_NAMESPACE.readlink() if _PID_NAMESPACE.is_symlink() else ""
    return f"{socket.gethostname()} {boot} {namespace}"


class Process(Struct, frozen=True):
    host: str
    pid: int
    created: float

    @classmethod
    def of(cls, pid: int | None = None) -> "Process":
        process = psutil.Process(pid)
        return cls(_this_host(), process.pid, process.create_time())

    def is_alive(self) -> bool | None:
        """Returns whether the process is running, or None if that cannot be known from here."""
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
