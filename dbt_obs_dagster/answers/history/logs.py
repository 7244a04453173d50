"""What dbt printed during an attempt."""

from contextlib import suppress
from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct, structs

from dbt_obs_dagster.answers.history.attempts import ListedAttempt
from dbt_obs_dagster.archive.archive import Archive, Bundle
from dbt_obs_dagster.dbt_io import artifacts, events
from dbt_obs_dagster.dbt_io.results import RunResults, Sources
from dbt_obs_dagster.domain.records import FreshnessResult, NodeResult
from dbt_obs_dagster.domain.row_values.errors import Origin
from dbt_obs_dagster.domain.row_values.harmless import PROGRESS
from dbt_obs_dagster.runs.attempts.work_folders import work_folder
from dbt_obs_dagster.settings import Settings

_RESULTS, _SOURCES = map(artifacts.file_name, (artifacts.RUN_RESULTS, artifacts.SOURCES))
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
    logged, error, from_results, reused = b"", attempt.error, [], None
    if attempt.finished_at is None:
        with suppress(FileNotFoundError):
            logged = (work_folder(settings, attempt.attempt_id) / events.FILE_NAME).read_bytes()
    if attempt.finished_at or archive.is_sealed(attempt.attempt_id):
        bundle = archive.bundle(attempt.attempt_id, files=(events.FILE_NAME, _RESULTS, _SOURCES))
        logged = bundle.files.get(events.FILE_NAME, b"")
        error, from_results = bundle.record.error_message, _result_lines(bundle)
        reused = bundle.record.reuse_in_words
    lines = [
        Line(event.at, event.level, event.text)
        for event in events.decode(logged.splitlines())
        if isinstance(event, events.ConsoleLine)
    ]
    if lines:
        if reused and reused not in (line.text for line in lines):
            lines.append(Line(lines[-1].at, "info", reused))
        return AttemptLog(attempt, "dbt", lines, error, url)
    return AttemptLog(attempt, "results" if from_results else "none", from_results, error, url)


def without_values(log: AttemptLog, archive: Archive) -> AttemptLog:
    """An error can quote a row, and a macro can print any."""
    record = archive.record(log.attempt.attempt_id)
    ran = [*record.compiled_sql.values(), *record.envelope.planned] if record else []
    ran += (statement.sql for statement in (record.statements if record else ()))
    origin = Origin("\n".join(ran))
    lines = [
        line
        if PROGRESS.fullmatch(line.text)
        else structs.replace(line, text=origin.without_values(line.text))
        for line in log.lines
    ]
    return structs.replace(log, lines=lines)


def _result_lines(bundle: Bundle) -> list[Line]:
    """Takes the results from dbt's own files if it can, as the record's errors are masked."""
    record, files = bundle.record, bundle.files
    results, freshness = record.results, record.freshness
    if results and _RESULTS in files:
        results = msgspec.json.decode(files[_RESULTS], type=RunResults, strict=False).node_results()
    if freshness and _SOURCES in files:
        freshness = msgspec.json.decode(files[_SOURCES], type=Sources, strict=False).freshness()
    timed: list[tuple[datetime | None, NodeResult | FreshnessResult]] = [
        *((result.finished_at, result) for result in results),
        *((check.checked_at, check) for check in freshness),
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
