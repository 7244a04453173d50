"""What dbt printed during an attempt."""

from contextlib import suppress
from datetime import datetime
from typing import Literal

from msgspec import Struct

from dbt_obs_dagster.answers.history.attempts import ListedAttempt
from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.domain.records import FreshnessResult, NodeResult, Record
from dbt_obs_dagster.runs.attempts.work_folders import work_folder
from dbt_obs_dagster.settings import Settings

_LEVELS = {"failure": "error", "warning": "warn"}


class Line(Struct, frozen=True):
    at: datetime
    level: str
    text: str


class AttemptLog(Struct, frozen=True):
    """`--json` prints these fields unchanged."""

    attempt: ListedAttempt
    # Where the lines come from: dbt's own output, or the nodes' results if that was not kept.
    source: Literal["dbt", "results", "none"]
    lines: list[Line]
    # The attempt's error in full.
    error: str | None
    dagster_run_url: str | None


def log_of(settings: Settings, archive: Archive, attempt: ListedAttempt) -> AttemptLog:
    url = settings.run_url(attempt.dagster_run_id)
    # The work folder is read first, because sealing writes the bundle and then removes the folder.
    logged, error, from_results = b"", attempt.error, []
    if attempt.finished_at is None:
        with suppress(FileNotFoundError):
            logged = (work_folder(settings, attempt.attempt_id) / events.FILE_NAME).read_bytes()
    if attempt.finished_at or archive.is_sealed(attempt.attempt_id):
        bundle = archive.bundle(attempt.attempt_id, files=(events.FILE_NAME,))
        logged = bundle.files.get(events.FILE_NAME, b"")
        error, from_results = bundle.record.error_message, _result_lines(bundle.record)
    lines = [
        Line(event.at, event.level, event.text)
        for event in events.decode(logged.splitlines())
        if isinstance(event, events.ConsoleLine)
    ]
    if lines:
        return AttemptLog(attempt, "dbt", lines, error, url)
    return AttemptLog(attempt, "results" if from_results else "none", from_results, error, url)


def _result_lines(record: Record) -> list[Line]:
    timed: list[tuple[datetime | None, NodeResult | FreshnessResult]] = [
        *((result.finished_at, result) for result in record.results),
        *((check.checked_at, check) for check in record.freshness),
    ]
    lines = [
        Line(
            at or record.at,
            _LEVELS.get(result.outcome, "info"),
            ": ".join(filter(None, [f"{result.status.upper()} {result.node_id}", result.message])),
        )
        for at, result in timed
    ]
    return sorted(lines, key=lambda line: line.at)
