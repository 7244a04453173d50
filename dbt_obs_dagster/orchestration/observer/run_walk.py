"""Walks over any number of Dagster's runs, a part at a time.

Dagster gives up on a sensor's tick after a minute, and an instance may hold years of other people's
runs. So each tick takes a bounded stretch, and leaves its place in Dagster's own storage.
"""

import time
from collections.abc import Iterator
from datetime import UTC, datetime

import dagster as dg
import msgspec

from dbt_obs_dagster.orchestration import runs

_MOST_RUNS = 1000
_BUDGET_S = 5
_NEWEST = 50


class _Place(msgspec.Struct):
    # When the unfinished walk began, and the last run that it dealt with.
    began: datetime | None = None
    below: str | None = None


class RunWalk:
    def __init__(self, instance: dg.DagsterInstance, key: str) -> None:
        self._instance = instance
        self._key = key
        # Set by a stretch that reaches the end. Every run that matched at this time has been given.
        self.complete_as_of: datetime | None = None

    def stretch(self, among: dg.RunsFilter) -> Iterator[dg.RunRecord]:
        """Yields the next runs, newest first. A run may be given more than once.

        The place is kept only if the caller takes the whole stretch, so no run is passed over.
        """
        cursors, self.complete_as_of = self._instance.daemon_cursor_storage, None
        stored = cursors.get_cursor_values({self._key}).get(self._key, "{}")
        before = msgspec.json.decode(stored, type=_Place)
        # Dagster finds nothing below a run that has been deleted, so then the walk begins again.
        is_resumed = before.below and self._instance.has_run(before.below)
        place = before if is_resumed else _Place(began=datetime.now(UTC))
        if is_resumed:
            # What has just happened does not wait for the end of a long walk.
            yield from _in_time(runs.newest_first(self._instance, among, most=_NEWEST))
        rest = runs.newest_first(self._instance, among, below=place.below)
        last = None
        for count, last in enumerate(_in_time(rest), 1):
            yield last
            if count == _MOST_RUNS:
                break
        if last and next(rest, None):
            after = _Place(began=place.began, below=last.dagster_run.run_id)
        else:
            after, self.complete_as_of = _Place(), place.began
        if after != before:
            cursors.set_cursor_values({self._key: msgspec.json.encode(after).decode()})


def _in_time(records: Iterator[dg.RunRecord]) -> Iterator[dg.RunRecord]:
    """Yields at least one, and no more once the time, which includes the caller's, is up."""
    deadline = time.monotonic() + _BUDGET_S
    for record in records:
        yield record
        if time.monotonic() > deadline:
            return
