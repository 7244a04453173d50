"""The faults. Each gives whether it struck, since its victim may have finished first."""

import os
import random
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import psutil
import psycopg2

from benchmarks.faults.site import JOB, LOAD, SWITCHES, Site, read_only
from dbt_obs_dagster.store.load import STORE
from tests.support.troubled_shop import arming_sql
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
_DBTS_SESSIONS = "pg_stat_activity where application_name = 'dbt' and datname = current_database()"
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
        self.hung_for_s: list[float] = []

    def _pause(self, least: float, most: float) -> None:
        time.sleep(self._random.uniform(least, most))

    def _dbt(self) -> psutil.Process | None:
        found = (
            p for p in self._site.processes() if (p.info["cmdline"] or [])[-2:] == ["dbt", "build"]
        )
        return next(found, None)

    def _has_unloaded(self) -> bool:
        if not self._archive.to_load.names():
            self._site.keep_busy()
        return bool(_soon(self._archive.to_load.names, 20))

    def _let_a_run_through(self) -> None:
        """If every run were killed, none would reach the faults in the warehouse."""
        self._pause(0, 24)

    def kill_dbt(self) -> bool:
        self._let_a_run_through()
        self._site.keep_busy()
        victim = _soon(self._dbt, 20)
        self._pause(0, 4)
        return _kill(victim)

    def kill_worker(self) -> bool:
        self._let_a_run_through()
        victim: psutil.Process | None
        if self._random.random() < 0.25:
            victim = self._site.command("run", JOB)
        else:
            self._site.keep_busy()
            victim = next(iter(_soon(self._site.workers, 20)), None)
        self._pause(0, 10)
        return _kill(victim)

    def kill_recorder_mid_load(self) -> bool:
        def loading() -> int | None:
            holders = (lease for lease in self._archive.leases.all() if STORE in lease.resources)
            return next((h.processes[0].pid for h in holders if h.is_live()), None)

        if not self._has_unloaded():
            return False
        recorder = self._site.command("record")

        def has_begun_or_ended() -> bool:
            return bool(self._archive.to_load.names() and loading()) or recorder.poll() is not None

        _soon(has_begun_or_ended, 60, 0.02)
        pid = loading()
        self._pause(0, 0.1)
        if not pid or loading() != pid:
            # A recorder gives up at once during an outage, which would use up this fault's tries.
            self._pause(2, 4)
            return False
        with suppress(psutil.NoSuchProcess):
            # The site's processes and their forks all descend from this one.
            return psutil.Process() in (victim := psutil.Process(pid)).parents() and _kill(victim)
        return False

    def kill_daemon(self) -> bool:
        self._site.keep_busy()
        self._pause(10, 50)
        struck = _kill(daemon := self._site.services["daemon"])
        daemon.wait()
        self._site.supervise()
        return struck

    def full_disk(self) -> bool:
        self._site.keep_busy()
        self._pause(0, 16)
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
        self._site.keep_busy()
        self._pause(0, 16)
        self._site.postgres.stop()
        self._pause(1, 6)
        self._site.postgres.start()
        return True

    def slack_down(self) -> bool:
        self._site.keep_busy()
        self._pause(0, 16)
        self._site.slack.stop()
        self._pause(5, 20)
        self._site.slack.start()
        return True

    def damaged_file(self) -> bool:
        self._site.keep_busy()
        self._pause(0, 8)
        files = sorted(self._root.glob(self._random.choice(_DAMAGED)))
        # Nothing else knows of a delivery until it is loaded, so its row would rightly be missing.
        files = [f for f in files if not (self._root / "deliveries_to_load" / f.name).exists()]
        # The file may be gone by now, or in a folder that another fault has made read-only.
        with suppress(OSError, IndexError):
            file = self._random.choice(files)
            os.truncate(file, self._random.choice((0, file.stat().st_size // 2)))
            return True
        return False

    def failing_archive_calls(self) -> bool:
        """Every write and delete in one of the archive's folders fails for some seconds."""
        self._site.keep_busy()
        self._pause(0, 16)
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

    def _ask(self, sql: str) -> list[tuple]:
        """Waits for a Postgres that another fault has stopped."""
        while True:
            try:
                return self._site.sql(sql)
            except psycopg2.OperationalError:
                time.sleep(0.5)

    def _in_a_run(self, find: Callable[[], T], pause: float = 0.5) -> T:
        def found() -> T:
            self._site.keep_busy()
            return find()

        return _soon(found, 60, pause)

    def _has_struck(self, switch: str) -> bool:
        return self._ask(f"select last_value >= -1 from public.{switch}")[0][0]

    def deadlock(self) -> bool:
        count = "select deadlocks from pg_stat_database where datname = current_database()"
        before = self._ask(count)
        self._ask(arming_sql("deadlock", 2))
        self._in_a_run(lambda: self._has_struck("deadlock"))
        return _soon(lambda: self._ask(count) > before, 12, 0.5)

    def lost_connection(self) -> bool:
        self._pause(0, 8)
        end = f"""select pg_terminate_backend(pid) from (select pid from {_DBTS_SESSIONS}
            and query like '%"node_id": "model.shop.%' order by random() limit 1) as chosen"""
        return self._in_a_run(lambda: self._ask(end) == [(True,)], 0.3)

    def lost_commit(self) -> bool:
        """An append loses its connection just before its commit, or just after."""
        switch = self._random.choice(("before_commit", "after_commit"))
        self._pause(0, 8)
        self._ask(arming_sql(switch))
        return self._in_a_run(lambda: self._has_struck(switch))

    def hung_query(self) -> bool:
        self._pause(0, 8)
        self._ask(arming_sql("hang"))
        if not self._in_a_run(lambda: self._has_struck("hang")):
            return False
        hung = f"select 1 from {_DBTS_SESSIONS} and wait_event = 'PgSleep' and query ~ 'hang'"
        began = time.monotonic()
        _soon(lambda: not self._ask(hung), 600, 0.5)
        self.hung_for_s.append(time.monotonic() - began)
        return True

    def emptied_source(self) -> bool:
        """The source stays empty until an attempt that began afterwards has built something."""
        self._pause(0, 8)
        now = "clock_timestamp() at time zone 'UTC'"
        self._ask(f"delete from loads; insert into emptied values ({now})")
        earlier = {*self._archive.open_ids(), *self._archive.sealed_ids()}

        def has_built() -> bool:
            folders = self._ask("select distinct folder from witness")
            return any(Path(folder).name not in earlier for (folder,) in folders)

        struck = self._in_a_run(has_built)
        self._ask(f"update emptied set until = {now} where until is null; {LOAD}")
        return struck

    def disarm(self) -> None:
        for switch in ("deadlock", *SWITCHES):
            self._ask(arming_sql(switch, 0))


# The series run side by side, so a kill can fall within an outage or a further try.
SERIES = (
    (Injector.kill_dbt, Injector.kill_worker),
    (Injector.kill_daemon,),
    (Injector.kill_recorder_mid_load, Injector.two_recorders),
    (Injector.full_disk, Injector.stop_postgres, Injector.failing_archive_calls),
    (Injector.slack_down, Injector.damaged_file),
    # Each of these waits for a run to reach its model.
    (Injector.deadlock,),
    (Injector.lost_connection,),
    (Injector.lost_commit,),
    (Injector.hung_query,),
    (Injector.emptied_source,),
)
