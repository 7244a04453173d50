"""Finds our runs among Dagster's, and reads and writes their tags."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import islice, takewhile

import dagster as dg
import msgspec

from dbt_obs_dagster.archive.processes import Process
from dbt_obs_dagster.domain.jobs import AUTOMATED
from dbt_obs_dagster.domain.timetables import backoff
from dbt_obs_dagster.orchestration.names import (
    AD_HOC,
    CATALOG,
    DEPLOYMENT_TAG,
    JOB_TAG,
    NO_ATTEMPT_TAG,
    PROJECT_TAG,
    RECORD,
    REPORT,
    RETRY_TAG,
    SCHEDULED_TIME_TAG,
    SELECTOR_TAG,
    WORKER_TAG,
)
from dbt_obs_dagster.settings import Settings

Status = dg.DagsterRunStatus
WORKING = [Status.STARTING, Status.STARTED, Status.CANCELING]
UNFINISHED = [Status.QUEUED, Status.NOT_STARTED, *WORKING]
# Most searches end within the first few runs, so the pages start small.
_FIRST_PAGE = 10
_LARGEST_PAGE = 250
# The most runs that a sensor or a schedule reads to answer one question.
RECENT = 1000
_FROM_CONDITION = {"dagster/from_automation_condition", "dagster/auto_materialize"}
_FROM_FAILURE = "dagster/is_resume_retry"
_FROM_ASSET_FAILURE = "dagster/is_asset_resume_retry"


def deployment_tags(settings: Settings) -> dict[str, str]:
    return {DEPLOYMENT_TAG: hashlib.sha256(settings.archive_location.encode()).hexdigest()[:12]}


def job_tags(settings: Settings, job: str) -> dict[str, str]:
    """Returns the tags of a job's runs.

    They include the selector, so that deployments with different selectors can run jobs of the same
    name side by side.
    """
    selector = {SELECTOR_TAG: settings.selector} if settings.selector and job != RECORD else {}
    return step_tags(settings) | {JOB_TAG: job} | selector


def step_tags(settings: Settings) -> dict[str, str]:
    """Returns the tags of our ops, by which a run is known as ours before any of them begins."""
    project = {PROJECT_TAG: settings.project_name} if settings.project_name else {}
    return deployment_tags(settings) | project


def job_of(run: dg.DagsterRun) -> str:
    """Returns our job's name, the name of a team's own job, or else what started the run."""
    if JOB_TAG in run.tags:
        return run.tags[JOB_TAG]
    if not _FROM_CONDITION.isdisjoint(run.tags):
        return AUTOMATED
    # The jobs that Dagster makes by itself have names that start like this.
    return AD_HOC if run.job_name.startswith("__") else run.job_name


def project_of(run: dg.DagsterRun, settings: Settings) -> Settings:
    return settings.project(run.tags.get(PROJECT_TAG))


def scheduled_time(run: dg.DagsterRun) -> datetime:
    """Returns the time of the run's tick, or the present for a run that no schedule started."""
    if (tagged := run.tags.get(SCHEDULED_TIME_TAG)) is None:
        return datetime.now(UTC)
    try:
        given = datetime.fromisoformat(tagged)
    except ValueError:
        raise dg.Failure(
            f"The tag {SCHEDULED_TIME_TAG} must be a time such as 2026-12-31T06:00, not {tagged!r}."
        ) from None
    return given.replace(tzinfo=given.tzinfo or UTC)


def retried_run(run: dg.DagsterRun) -> str | None:
    """Returns the id of the run that this one retries, or None if it is not a retry."""
    if run.parent_run_id:
        # Any re-execution inherits our tag, but only one from the failure means a retry.
        is_from_failure = run.tags.get(_FROM_FAILURE) == "true" or is_retry_of_chosen_assets(run)
        return run.parent_run_id if is_from_failure else None
    return run.tags.get(RETRY_TAG)


def is_retry_of_chosen_assets(run: dg.DagsterRun) -> bool:
    """Whether Dagster has itself narrowed the run to the assets that it expects to see again."""
    return run.parent_run_id is not None and run.tags.get(_FROM_ASSET_FAILURE) == "true"


def earlier_runs(instance: dg.DagsterInstance, run: dg.DagsterRun) -> Iterator[str]:
    """The run that this one re-executes or retries, the one before that, and so on."""
    found: dg.DagsterRun | None = run
    while found and (run_id := found.parent_run_id or found.tags.get(RETRY_TAG)):
        yield run_id
        found = instance.get_run_by_id(run_id)


def own_tags(run_id: str, tags: Mapping[str, str]) -> dict[str, str]:
    """Adds the run's id to each value, so that a re-execution can ignore the tags it inherits."""
    return {name: f"{value} @{run_id[:8]}" for name, value in tags.items()}


def own_tag(run: dg.DagsterRun, name: str) -> str | None:
    value, _, owner = run.tags.get(name, "").rpartition(" @")
    return value if owner == run.run_id[:8] else None


def mark(instance: dg.DagsterInstance, run_id: str, name: str, value: str) -> None:
    instance.add_run_tags(run_id, own_tags(run_id, {name: value}))


def tried_dbt(run: dg.DagsterRun) -> bool:
    return job_of(run) not in (RECORD, CATALOG, REPORT) and own_tag(run, NO_ATTEMPT_TAG) is None


def worker_tags(run_id: str) -> dict[str, str]:
    return own_tags(run_id, {WORKER_TAG: msgspec.json.encode(Process.of()).decode()})


def worker_of(run: dg.DagsterRun) -> Process | None:
    encoded = own_tag(run, WORKER_TAG)
    return msgspec.json.decode(encoded, type=Process) if encoded else None


def claim_run(instance: dg.DagsterInstance, run: dg.DagsterRun, settings: Settings) -> None:
    """Tags a run as this deployment's.

    The worker is recorded only for our own jobs, since only there is this process known to last for
    the whole run.
    """
    worker = worker_tags(run.run_id) if JOB_TAG in run.tags else {}
    instance.add_run_tags(run.run_id, step_tags(settings) | worker)


def newest_first(
    instance: dg.DagsterInstance,
    among: dg.RunsFilter,
    *,
    below: str | None = None,
    most: int | None = None,
) -> Iterator[dg.RunRecord]:
    """Yields the runs that match the filter, from the newest or from just below the given run."""

    def paged(cursor: str | None, size: int) -> Iterator[dg.RunRecord]:
        while page := instance.get_run_records(among, limit=size, cursor=cursor):
            yield from page
            if len(page) < size:
                return
            cursor, size = page[-1].dagster_run.run_id, min(4 * size, _LARGEST_PAGE)

    return islice(paged(below, _FIRST_PAGE), most)


def tagged_runs(
    instance: dg.DagsterInstance,
    tags: Mapping[str, str],
    among: dg.RunsFilter,
    *,
    most: int | None = None,
) -> Iterator[dg.RunRecord]:
    """Yields those of the newest `most` runs that match the filter and have all of the tags.

    The tags are compared here and not in the database. Most runs have our tags, so a query for them
    reads every run there ever was, which takes quadratic time on SQLite.
    """
    found = newest_first(instance, among, most=most)
    return (record for record in found if tags.items() <= record.dagster_run.tags.items())


def record_runs(instance: dg.DagsterInstance, settings: Settings) -> Iterator[dg.RunRecord]:
    among = dg.RunsFilter(job_name=RECORD)
    return tagged_runs(instance, job_tags(settings, RECORD), among, most=RECENT)


def unfinished_run(
    instance: dg.DagsterInstance, settings: Settings, job: str
) -> dg.DagsterRun | None:
    among = dg.RunsFilter(job_name=settings.dagster_name(job), statuses=UNFINISHED)
    found = tagged_runs(instance, job_tags(settings, job), among)
    runs = (record.dagster_run for record in found)
    # A project at the top of the settings has no tag, so the filter lets the others' runs through.
    return next((run for run in runs if run.tags.get(PROJECT_TAG) == settings.project_name), None)


def failures_in_a_row(newest_first: Iterable[dg.RunRecord]) -> int:
    return len(list(takewhile(lambda record: not record.dagster_run.is_success, newest_first)))


def is_backing_off(newest_first: Sequence[dg.RunRecord]) -> bool:
    """Whether the last of these runs failed too recently for another try."""
    pause = backoff(failures_in_a_row(newest_first))
    return bool(pause) and datetime.now(UTC) < newest_first[0].update_timestamp + pause


def failure_message(instance: dg.DagsterInstance, run_id: str) -> tuple[str, bool]:
    """Why a run failed, and whether that was an error rather than the death of its worker."""
    kinds = {
        dg.DagsterEventType.STEP_FAILURE,
        dg.DagsterEventType.RESOURCE_INIT_FAILURE,
        dg.DagsterEventType.RUN_FAILURE,
        dg.DagsterEventType.ENGINE_EVENT,
    }
    message = "The Dagster run failed."
    for entry in instance.all_logs(run_id, of_type=kinds):
        event = entry.get_dagster_event()
        if error := getattr(event.event_specific_data, "error", None):
            while error.cause:
                error = error.cause
            failure = getattr(event.event_specific_data, "user_failure_data", None)
            text = failure.description if failure and failure.description else error.message
            return text.strip(), not any(
                word in (error.cls_name or "") for word in ("Crash", "Interrupt")
            )
        if event.event_type == dg.DagsterEventType.RUN_FAILURE:
            message = event.message or message
    return message, False
