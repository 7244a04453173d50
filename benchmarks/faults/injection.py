"""The faults. Each gives whether it struck, since its victim may have finished first."""

import os
import random
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import psutil

from benchmarks.faults.site import JOB, Site, read_only
from dbt_obs_dagster.store.load import STORE
from tests.support.workspace import is_gone

T = TypeVar("T")

_DAMAGED = (
    "leases/*.json",
    "open/*.json",
    "cursors/*.json",
    "parses/*.json",
    "manifests/*.json.gz",
    "deliveries/*.json",
    "alerts/state.json",
)
_FAILING = ("leases", "open", "attempts", "to_load", "to_alert", "alerts", "deliveries")


def _soon(find: Callable[[], T], seconds: float = 40, pause: float = 0.1) -> T:
    deadline = time.monotonic() + seconds
    while not (found := find()) and time.monotonic() < deadline:
        time.sleep(pause)
    return found


def _kill(victim: psutil.Process | None) -> bool:
    with suppress(psutil.NoSuchProcess):
        if victim and not is_gone(victim):
            victim.kill()
            return True
    return False


class Injector:
    def __init__(self, site: Site, seed: str) -> None:
        self._site = site
        self._archive = site.workspace.archive
        self._root = Path(self._archive.location)
        self._random = random.Random(seed)

    def _pause(self, least: float, most: float) -> None:
        time.sleep(self._random.uniform(least, most))

    def _launch(self) -> None:
        # A launch that is refused, on a full disk, is no attempt.
        with suppress(AssertionError, OSError):
            self._site.launch(JOB)

    def _keep_busy(self) -> None:
        if not self._workers():
            self._launch()

    def _workers(self) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            children = self._site.services["pipelines"].children()
            return [c for c in children if not is_gone(c) and "spawn_main" in " ".join(c.cmdline())]
        return []

    def _dbt(self) -> psutil.Process | None:
        found = (p for p in self._site.processes() if p.info["cmdline"][-2:] == ["dbt", "build"])
        return next(found, None)

    def _has_unloaded(self) -> bool:
        if not self._archive.to_load.names():
            self._keep_busy()
        return bool(_soon(self._archive.to_load.names, 20))

    def kill_dbt(self) -> bool:
        self._keep_busy()
        victim = _soon(self._dbt, 20)
        self._pause(0, 7)
        return _kill(victim)

    def kill_worker(self) -> bool:
        victim: psutil.Process | None
        if self._random.random() < 0.25:
            victim = self._site.command("run", JOB)
        else:
            self._keep_busy()
            victim = next(iter(_soon(self._workers, 20)), None)
        self._pause(0, 12)
        return _kill(victim)

    def kill_recorder_mid_load(self) -> bool:
        def loading() -> int | None:
            holders = (lease for lease in self._archive.leases.all() if STORE in lease.resources)
            return next((h.processes[0].pid for h in holders if h.is_live()), None)

        if not self._has_unloaded():
            return False
        self._site.command("record")
        pid = _soon(lambda: self._archive.to_load.names() and loading(), 15, 0.01)
        victim = next((process for process in self._site.processes() if process.pid == pid), None)
        self._pause(0, 0.4)
        return loading() == pid and _kill(victim)

    def kill_daemon(self) -> bool:
        self._keep_busy()
        self._pause(0, 8)
        struck = _kill(daemon := self._site.services["daemon"])
        daemon.wait()
        self._site.supervise()
        return struck

    def full_disk(self) -> bool:
        self._keep_busy()
        self._pause(0, 8)
        ballast = self._site.disk / "ballast"
        with ballast.open("wb", buffering=0) as file:
            disk = os.statvfs(ballast)
            with suppress(OSError):
                os.posix_fallocate(file.fileno(), 0, (disk.f_bavail - 256) * disk.f_frsize)
            file.seek(0, os.SEEK_END)
            # Whatever is freed meanwhile is taken too.
            deadline = time.monotonic() + self._random.uniform(1, 6)
            while time.monotonic() < deadline:
                try:
                    file.write(bytes(4096))
                except OSError:
                    time.sleep(0.02)
        ballast.unlink()
        return True

    def stop_postgres(self) -> bool:
        self._keep_busy()
        self._pause(0, 8)
        self._site.postgres.stop()
        self._pause(1, 6)
        self._site.postgres.start()
        return True

    def slack_down(self) -> bool:
        self._keep_busy()
        self._site.slack.stop()
        self._pause(5, 20)
        self._site.slack.start()
        return True

    def damaged_file(self) -> bool:
        self._keep_busy()
        self._pause(0, 8)
        files = sorted(self._root.glob(self._random.choice(_DAMAGED)))
        # Nothing else knows of a delivery until it is loaded, so its row would rightly be missing.
        files = [f for f in files if not (self._root / "deliveries_to_load" / f.name).exists()]
        with suppress(FileNotFoundError, IndexError):
            file = self._random.choice(files)
            os.truncate(file, self._random.choice((0, file.stat().st_size // 2)))
            return True
        return False

    def failing_archive_calls(self) -> bool:
        """Every write and delete in one of the archive's folders fails for some seconds."""
        self._keep_busy()
        self._pause(0, 8)
        if not (folder := self._root / self._random.choice(_FAILING)).exists():
            return False
        with read_only(folder):
            self._pause(1, 6)
        return True

    def two_recorders(self) -> bool:
        if not self._has_unloaded():
            return False
        for recorder in [self._site.command("record") for _ in range(2)]:
            recorder.wait()
        return True


# The two lists run side by side, so a kill can fall within an outage.
KILLS = (
    Injector.kill_dbt,
    Injector.kill_worker,
    Injector.kill_recorder_mid_load,
    Injector.kill_daemon,
)
OUTAGES = (
    Injector.full_disk,
    Injector.stop_postgres,
    Injector.slack_down,
    Injector.two_recorders,
    Injector.damaged_file,
    Injector.failing_archive_calls,
)
