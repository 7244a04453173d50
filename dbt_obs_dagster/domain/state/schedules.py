"""Which schedule each model is on, since when, and so when it is overdue.

A model is due one tick of its schedule, plus the grace period, after the later of two moments: the
end of the last attempt that built it, and the end of the first attempt that saw it on that
schedule. A backfill is not a build.
"""

from datetime import datetime

from msgspec import Struct

from dbt_obs_dagster.domain.state.node import Seen
from dbt_obs_dagster.domain.timetables import Timetable


class Schedules(Struct, frozen=True):
    """The schedules as one attempt saw them."""

    # The job that should build each model. A job that builds none stands under its own name.
    jobs: dict[str, str]
    timetables: dict[str, Timetable]
    # The models that its selector left out. Another deployment may share the archive and run them.
    unselected: tuple[str, ...] = ()


class Scheduled(Struct, frozen=True, array_like=True, gc=False):
    job: str
    timetable: Timetable | None
    since: Seen


def deadline(timetable: Timetable, scheduled_at: datetime, built_at: datetime | None) -> datetime:
    return timetable.due_after(max(scheduled_at, built_at or scheduled_at))


class ScheduleLog(Struct, frozen=True, omit_defaults=True):
    """When a schedule began depends on the order of the attempts, so the last are kept apart."""

    settled: dict[str, Scheduled] = {}
    settled_until: Seen | None = None
    # The attempts since then, oldest first, each with the digest of what it saw.
    recent: tuple[tuple[Seen, str], ...] = ()
    by_digest: dict[str, Schedules] = {}

    def current(self) -> dict[str, Scheduled]:
        found, last = self.settled, None
        for seen, digest in self.recent:
            if digest != last:
                found, last = _after(found, seen, self.by_digest[digest]), digest
        return found

    def merged(self, other: "ScheduleLog") -> "ScheduleLog":
        until = self.settled_until
        new = (item for item in other.recent if until is None or item[0] > until)
        recent = tuple(sorted({*self.recent, *new}))
        return ScheduleLog(self.settled, until, recent, self.by_digest | other.by_digest)

    def keeping_apart(self, count: int) -> "ScheduleLog":
        older, recent = self.recent[:-count], self.recent[-count:]
        return ScheduleLog(
            ScheduleLog(self.settled, None, older, self.by_digest).current(),
            older[-1][0] if older else self.settled_until,
            recent,
            {digest: self.by_digest[digest] for _, digest in recent},
        )


def _after(before: dict[str, Scheduled], seen: Seen, now: Schedules) -> dict[str, Scheduled]:
    found = {node_id: before[node_id] for node_id in now.unselected if node_id in before}
    for node_id, job in now.jobs.items():
        new, old = Scheduled(job, now.timetables.get(job), seen), before.get(node_id)
        found[node_id] = old if old and (old.job, old.timetable) == (job, new.timetable) else new
    return found
