"""Heartbeat leases: mutual exclusion between processes, and proof of life.

This is Lamport's bakery algorithm. Each holder writes only its own file, so it needs no rename
and no lock server, waiters are served in order, and a dead holder is simply ignored.
"""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from math import inf
from typing import Protocol

from msgspec import Struct, structs

from dbt_obs_dagster.archive.documents import Documents
from dbt_obs_dagster.archive.processes import Process

_POLL_S = 0.25
_LONGEST_POLL_S = 3
_RETRY_S = 0.5
# In a local folder a heartbeat costs nothing, and a frequent one soon rewrites a damaged lease.
_LOCAL_BEAT_S = 2


class LeaseState(Struct, frozen=True):
    holder: str
    purpose: str
    processes: tuple[Process, ...]
    beat_at: datetime
    lifetime_s: int
    resources: frozenset[str] = frozenset()
    # The holder's place in the queue. It is None while the holder is still choosing its number,
    # and stays None if nobody else wanted its resources. Either way, later holders wait.
    ticket: int | None = 0

    def is_remote(self) -> bool:
        """Whether a process of the lease cannot be seen from here, so the heartbeat must decide."""
        return any(process.is_alive() is None for process in self.processes)

    def is_live(self) -> bool:
        # Visible processes count for more than the heartbeat, because a sleeping laptop misses
        # heartbeats although its processes are alive.
        seen = [process.is_alive() for process in self.processes]
        if any(seen) or None not in seen:
            return any(seen)
        return datetime.now(UTC) - self.beat_at < timedelta(seconds=self.lifetime_s)


class Writer(Protocol):
    """A process that writes to what a lease protects."""

    @property
    def pid(self) -> int: ...

    def run_until(self, moment: float, grace_s: float) -> None: ...


class Lease:
    def __init__(self, leases: "Leases", folder: Documents[LeaseState], state: LeaseState) -> None:
        self._leases = leases
        self._folder = folder
        self._state = state
        self._writing = threading.Lock()
        # When the last heartbeat that arrived was sent, by both clocks.
        self._renewed = (time.monotonic(), state.beat_at)
        self._writer: Writer | None = None

    def acquire(
        self, resources: Iterable[str], on_wait: Callable[[str], None] | None = None
    ) -> None:
        """Waits until no earlier live lease names any of the resources."""
        self.update(resources=frozenset(resources), ticket=None)
        self.wait_for_turn(on_wait)

    def wait_for_turn(self, on_wait: Callable[[str], None] | None) -> None:
        """Call it once the lease's file names the resources, with no ticket."""
        wanted, holder = self._state.resources, self._state.holder
        others = self._leases.all(but=holder)
        # Of two holders that write at once, at least one sees the other and queues. So one that
        # sees no rival needs no number, which saves a bucket most of the requests.
        if not any(other.resources & wanted for other in others):
            return
        ticket = 1 + max(other.ticket or 0 for other in others)
        self.update(ticket=ticket)
        place = (ticket, holder)
        announced, pause = None, _POLL_S
        while ahead := [
            other
            for other in self._leases.all(but=holder)
            if other.resources & wanted
            and (other.ticket is None or (other.ticket, other.holder) < place)
            and other.is_live()
        ]:
            if on_wait and announced != ahead[0].holder:
                announced = ahead[0].holder
                on_wait(f"Waiting for {ahead[0].purpose} to finish.")
            time.sleep(pause)
            # The pause grows, because in a bucket each poll costs requests and the wait can last
            # hours.
            pause = min(pause * 1.05, _LONGEST_POLL_S)

    def share_with(self, pid: int) -> None:
        """Keeps the lease live while a child process lives, even if this one is killed."""
        self.update(processes=(*self._state.processes, Process.of(pid)))

    def cover(self, writer: Writer) -> None:
        """Shares the lease with a process, which may run only for as long as that is renewed."""
        self._writer = writer
        self.share_with(writer.pid)

    def update(self, **changes: object) -> None:
        with self._writing:
            began, now = time.monotonic(), datetime.now(UTC)
            self._state = structs.replace(self._state, beat_at=now, **changes)
            self._folder.put(self._state.holder, self._state)
            if self._has_lapsed():
                # Another run may have begun meanwhile, so no later heartbeat makes it good again.
                self._renewed = (-self._state.lifetime_s, now)
            else:
                self._renewed = (began, now)
            if self._writer:
                # The last eighth of the lifetime is left for clocks that differ.
                eighth = self._state.lifetime_s / 8
                self._writer.run_until(self._renewed[0] + 6 * eighth, eighth)

    def _has_lapsed(self) -> bool:
        """Whether others may have taken the holder for dead since its last heartbeat.

        The monotonic clock stands still while a machine sleeps. That is right for a laptop with a
        folder of its own, but a bucket's other users do not sleep.
        """
        monotonic, wall = self._renewed
        gap = time.monotonic() - monotonic
        if not self._folder.files.is_local:
            gap = max(gap, (datetime.now(UTC) - wall).total_seconds())
        return gap >= self._state.lifetime_s

    def release(self) -> None:
        """Gives up the lease, and keeps trying in the background if that fails.

        Other processes wait for as long as the lease's file names this process.
        """

        def keep_trying() -> None:
            while not self._try_to_release(if_still_ours=True):
                time.sleep(_RETRY_S)

        if not self._try_to_release(if_still_ours=False):
            threading.Thread(target=keep_trying, name="lease-release", daemon=True).start()

    def _try_to_release(self, *, if_still_ours: bool) -> bool:
        holder = self._state.holder
        with suppress(OSError):
            # The next step of a run takes a lease of the same name, which must be left alone.
            stored = self._leases.get(holder) if if_still_ours else self._state
            if stored is None or stored.beat_at > self._state.beat_at:
                return True
            try:
                self._folder.delete(holder)
            except OSError:
                # A lease that names no process is dead to every reader.
                self._folder.put(holder, structs.replace(self._state, processes=()))
            return True
        return False


class Leases:
    def __init__(self, folder: Documents[LeaseState], lifetime_s: int) -> None:
        self._folder = folder
        self._lifetime_s = lifetime_s
        self._beat_s = min(lifetime_s / 8, _LOCAL_BEAT_S if folder.files.is_local else inf)

    def get(self, holder: str) -> LeaseState | None:
        """A damaged lease counts as dead only once its holder has had time to write it again."""
        return self._folder.get(holder, rewritten_within_s=2 * self._beat_s)

    def all(self, *, but: str | None = None) -> list[LeaseState]:
        holders = (holder for holder in self._folder.names() if holder != but)
        return [state for holder in holders if (state := self.get(holder))]

    def is_live(self, holder: str) -> bool:
        state = self.get(holder)
        return state is not None and state.is_live()

    def is_held(self, resource: str) -> bool:
        return any(resource in state.resources and state.is_live() for state in self.all())

    def forget_dead(self, keep: Iterable[str]) -> None:
        for holder in set(self._folder.names()).difference(keep):
            if (state := self.get(holder)) and not state.is_live():
                self._folder.delete(holder)

    def open(self, purpose: str, holder: str | None = None) -> AbstractContextManager[Lease]:
        """Opens a lease that sends heartbeats until the block ends. It holds no resource yet."""
        return self._open(purpose, holder)

    @contextmanager
    def _open(self, purpose: str, holder: str | None = None, **first: object) -> Iterator[Lease]:
        holder = holder or uuid.uuid4().hex
        state = LeaseState(holder, purpose, (Process.of(),), datetime.now(UTC), self._lifetime_s)
        lease = Lease(self, self._folder, state)
        done = threading.Event()

        def beat() -> None:
            missed = False
            # A missed heartbeat is retried quickly, so that after an outage the holder is not taken
            # for dead.
            while not done.wait(_RETRY_S if missed else self._beat_s):
                try:
                    lease.update()
                    missed = False
                except Exception as error:
                    if not missed:
                        logging.getLogger(__name__).warning("Missed a heartbeat: %s", error)
                    missed = True

        heart = threading.Thread(target=beat, name="lease-heartbeat", daemon=True)
        heart.start()
        try:
            lease.update(**first)
            yield lease
        finally:
            done.set()
            heart.join()
            lease.release()

    @contextmanager
    def hold(
        self, resource: str, purpose: str, on_wait: Callable[[str], None] | None = None
    ) -> Iterator[Lease]:
        with self._open(purpose, resources=frozenset([resource]), ticket=None) as lease:
            lease.wait_for_turn(on_wait)
            yield lease
