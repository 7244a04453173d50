"""Lists the attempts in the archive, and finds the ones that a user names."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct, structs

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.index import IndexEntry, read_index
from dbt_obs_dagster.domain.errors import DamagedError, InputError, did_you_mean
from dbt_obs_dagster.domain.jobs import INGESTED
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.domain.text import listed
from dbt_obs_dagster.runs.attempts.recover import KILLED, dead_attempts

RUNNING = "running"
SHORT_ID = 8


class ListedAttempt(Struct, frozen=True, kw_only=True):
    """One attempt. `--json` prints these fields unchanged."""

    attempt_id: str
    dagster_run_id: str | None
    project_name: str | None
    target_name: str | None
    job_name: str | None
    command: str | None
    status: str
    started_at: datetime
    # These three are None until the attempt is sealed.
    finished_at: datetime | None = None
    duration_s: float | None = None
    outcomes: dict[str, int] | None = None
    # The error on one line, shortened.
    error: str | None
    full_refresh: bool
    is_ingested: bool
    try_number: int = 1
    # None for a run's first try.
    first_attempt_id: str | None = None
    has_next_try: bool = False

    @property
    def job(self) -> str:
        return self.job_name or (INGESTED if self.is_ingested else "unknown")

    @property
    def scope(self) -> ProjectTarget:
        return self.project_name, self.target_name

    @property
    def short_id(self) -> str:
        return self.attempt_id[:SHORT_ID]


class ArchivedAttempts:
    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        # The open attempts are read first, so that one that is sealed meanwhile is not missed.
        envelopes = list(filter(None, map(archive.envelope, archive.open_ids())))
        dead = dead_attempts(archive)
        self.index = read_index(archive)
        found = [
            _sealed(attempt_id, entry) for attempt_id, entry in self.index.items() if entry.status
        ]
        for envelope in (e for e in envelopes if e.attempt_id not in self.index):
            attempt = _listed(
                envelope.attempt_id, IndexEntry.of(Record(envelope=envelope, ending=None))
            )
            if attempt.attempt_id in dead:
                attempt = structs.replace(attempt, status=KILLED.status, error=KILLED.reason)
            found.append(attempt)
        self.attempts = sorted(found, key=lambda a: (a.started_at, a.attempt_id), reverse=True)

    def damaged_ids(self) -> list[str]:
        return [i for i in self.archive.set_aside.attempt_ids() if i not in self.index]

    def named(self, typed: str) -> list[ListedAttempt]:
        """The attempt whose id starts so, or else the Dagster run's attempts, newest first."""
        start = typed.strip().lower()
        by_id: dict[str, list[ListedAttempt]] = {i: [] for i in self.damaged_ids()}
        for attempt in self.attempts:
            for known in filter(None, {attempt.attempt_id, attempt.dagster_run_id}):
                by_id.setdefault(known, []).append(attempt)
        matches = [known for known in by_id if start and known.lower().startswith(start)]
        matches = [known for known in matches if known.lower() == start] or matches
        if not matches:
            raise InputError(
                f"No attempt or Dagster run in the archive has an id that starts with {typed!r}. "
                "`dbt-obs runs` lists them."
            )
        if len(matches) > 1:
            raise InputError(
                f"{typed!r} could mean any of: {listed(tuple(matches), 5)}. Give more of the id."
            )
        if not by_id[matches[0]]:
            raise DamagedError(f"The bundle of attempt {matches[0]} is damaged, and is set aside.")
        return by_id[matches[0]]


def of_job(attempts: Sequence[ListedAttempt], job: str) -> list[ListedAttempt]:
    jobs = sorted({attempt.job for attempt in attempts})
    if job not in jobs:
        raise InputError(
            f"No attempt of a job {job!r} is recorded.{did_you_mean(job, jobs)} "
            f"Recorded: {', '.join(jobs)}."
        )
    return [attempt for attempt in attempts if attempt.job == job]


def _listed(attempt_id: str, entry: IndexEntry) -> ListedAttempt:
    return ListedAttempt(
        attempt_id=attempt_id,
        dagster_run_id=entry.dagster_run_id,
        project_name=entry.project_name,
        target_name=entry.target_name,
        job_name=entry.job_name,
        command=entry.command,
        status=entry.status or RUNNING,
        started_at=entry.started_at,
        error=entry.error,
        full_refresh=entry.full_refresh,
        is_ingested=entry.ingested,
        try_number=entry.try_number,
        first_attempt_id=entry.first_attempt_id,
        has_next_try=entry.has_next_try,
    )


def _sealed(attempt_id: str, entry: IndexEntry) -> ListedAttempt:
    return structs.replace(
        _listed(attempt_id, entry),
        finished_at=entry.at,
        duration_s=(entry.at - entry.started_at).total_seconds(),
        outcomes=entry.outcomes,
    )
