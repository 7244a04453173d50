"""The attempts that wait to be read for alerts, of which a long outage leaves thousands."""

import time
from collections.abc import Iterator, Set
from datetime import datetime

from msgspec import Struct

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.records import Record


class _Times(Struct):
    """When each waiting attempt ended, kept by a sweep that ran out of time."""

    ended_at: dict[str, datetime] = {}


class Backlog:
    def __init__(self, archive: Archive, already_read: Set[str], budget_s: float) -> None:
        self._archive = archive
        self._deadline = time.monotonic() + budget_s
        marked = archive.to_alert.names()
        self._unread = [attempt_id for attempt_id in marked if attempt_id not in already_read]
        # The attempts whose marks can be deleted once the alert state is saved.
        self.done = set(already_read).intersection(marked)
        self.is_unfinished = False

    def oldest_first(self) -> Iterator[Record]:
        """Yields records until the time is up. Each call makes some progress, however slow."""
        if not self._unread:
            return
        cursor = self._archive.cursor("alert_backlog", _Times)
        stored = cursor.get()
        known = stored.ended_at if stored else {}
        # Only the times are kept for sorting, since the bundles can be large.
        times = {i: known[i] for i in self._unread if i in known}
        untimed = (i for i in self._unread if i not in known and self._archive.is_sealed(i))
        for attempt_id in self._in_time(untimed):
            if record := self._archive.record(attempt_id):
                times[attempt_id] = record.at
            else:
                self.done.add(attempt_id)
        in_order = [] if self.is_unfinished else sorted(times, key=times.__getitem__)
        for attempt_id in self._in_time(iter(in_order)):
            if record := self._archive.record(attempt_id):
                yield record
            self.done.add(attempt_id)
        if self.is_unfinished:
            cursor.put(_Times(ended_at=times))
        elif stored:
            cursor.delete()

    def _in_time(self, attempt_ids: Iterator[str]) -> Iterator[str]:
        for count, attempt_id in enumerate(attempt_ids):
            if count and time.monotonic() > self._deadline:
                self.is_unfinished = True
                return
            yield attempt_id
