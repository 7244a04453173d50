"""Seals the attempts whose process died first, and ends the queries that dbt left running."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from time import sleep

from msgspec import structs

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.dbt_io.artifacts import MANIFEST, RUN_RESULTS, file_name
from dbt_obs_dagster.domain.records import Envelope, NodeResult, Record, Statement
from dbt_obs_dagster.domain.row_values.records import without_row_values
from dbt_obs_dagster.domain.secrets import MASK
from dbt_obs_dagster.domain.statuses import CUT_SHORT, INTERRUPTED
from dbt_obs_dagster.runs.attempts.ids import attempt_ids
from dbt_obs_dagster.runs.attempts.seal import (
    StopReason,
    conclude,
    read_contents,
    seal,
    source_check_in,
    with_source_check,
)
from dbt_obs_dagster.runs.attempts.work_folders import remove_abandoned, work_folder
from dbt_obs_dagster.settings import Settings
from dbt_obs_dagster.settings.profile import Profile, scrubber_for
from dbt_obs_dagster.settings.projects import dbt_name
from dbt_obs_dagster.warehouses.choose import warehouse_of
from dbt_obs_dagster.warehouses.running import Unfinished

KILLED = StopReason("killed", "The process that ran dbt was killed, or its machine was lost.")
_LAST_CHANCE_S = 15


def dead_attempts(archive: Archive) -> list[str]:
    # A lease is taken before its envelope is written, and given up after that is removed.
    dead = [i for i in archive.open_ids() if not archive.leases.is_live(i)]
    return [attempt_id for attempt_id in dead if archive.envelope(attempt_id)]


def _surely_dead(settings: Settings, archive: Archive) -> list[str]:
    """Returns the dead attempts, after giving remote ones a moment to send a heartbeat.

    When the archive comes back from an outage, every heartbeat is late.
    """
    dead = dead_attempts(archive)
    if any((lease := archive.leases.get(i)) and lease.is_remote() for i in dead):
        sleep(min(settings.lease_seconds / 4, _LAST_CHANCE_S))
        return sorted(set(dead).intersection(dead_attempts(archive)))
    return dead


def seal_dead_attempts(
    settings: Settings,
    archive: Archive,
    *,
    explain: Callable[[Envelope], StopReason] = lambda _: KILLED,
    reported: Callable[[Envelope], Sequence[NodeResult]] = lambda _: (),
    restore: Callable[[str], Envelope | None] | None = None,
) -> list[Record]:
    """Seals each attempt whose process has died, and returns the records.

    `reported` returns the results known from elsewhere, for an attempt whose disk is gone.

    `restore` makes an envelope again from its attempt's id, after the stored one was damaged.
    """
    sealed = []
    for attempt_id in _surely_dead(settings, archive):
        envelope = archive.envelope(attempt_id)
        if envelope is None or archive.is_sealed(attempt_id):
            archive.close_attempt(attempt_id)
            continue
        folder = work_folder(settings, attempt_id)
        if envelope.dagster_run_id is None:
            if restore is None:
                continue
            if restored := restore(attempt_id):
                envelope = restored
            elif not folder.exists():
                # Nothing is known of this attempt, beyond the damaged envelope that was set aside.
                archive.close_attempt(attempt_id)
                continue
        _drop_what_cannot_be_masked(envelope, folder)
        contents = read_contents(envelope, folder, scrubber_for(settings))
        lease = archive.leases.get(attempt_id)
        signs_of_life = [envelope.started_at, contents.log_summary.last_at]
        if lease and not contents.dbt_finished:
            signs_of_life.append(lease.beat_at)
        stop = None if contents.dbt_finished else explain(envelope)
        record = conclude(contents, stop, max(filter(None, signs_of_life)))
        if not folder.exists():
            record = structs.replace(record, results=list(reported(envelope)))
            record = without_row_values(structs.replace(record, hides_row_values=False))
        record = with_source_check(
            record, source_check_in(envelope, folder, scrubber_for(settings))
        )
        if record.ending and _has_next_try(archive, envelope):
            ending = structs.replace(record.ending, has_next_try=True)
            record = structs.replace(record, ending=ending)
        seal(archive, record, contents, folder)
        end_orphans(settings, record)
        sealed.append(record)
    archive.leases.forget_dead(keep=archive.open_ids())
    remove_abandoned(settings, archive)
    return sealed


def _has_next_try(archive: Archive, envelope: Envelope) -> bool:
    """Its errors are not marked as tried again, so those that are still open are alerted on."""
    ids = attempt_ids(envelope.dagster_run_id) if envelope.dagster_run_id else iter(())
    for attempt_id in takewhile(archive.holds, ids):
        other = archive.envelope(attempt_id)
        if other is None and (record := archive.record(attempt_id)):
            other = record.envelope
        is_later = other and other.try_number > envelope.try_number
        if other and is_later and other.first_attempt_id == envelope.first_attempt_id:
            return True
    return False


def _drop_what_cannot_be_masked(envelope: Envelope, folder: Path) -> None:
    """A secret that a launch gave died with its process, unless dbt's results name it."""
    if MASK in "".join(envelope.arguments) and not (folder / file_name(RUN_RESULTS)).exists():
        (folder / file_name(MANIFEST)).unlink(missing_ok=True)


def end_orphans(settings: Settings, record: Record) -> None:
    """Ends the queries that an attempt may have left. Call it last, so an error loses no record."""
    if not ((left := _left_running(record)) and record.ending and settings.project_dir):
        return
    invocation_id = record.ending.invocation_id
    unfinished = Unfinished.among(record.statements, left, invocation_id, has_ended=True)
    try:
        if warehouse := warehouse_of(_profile_of(record.envelope, settings), settings):
            warehouse.end_queries(unfinished)
    except Exception as error:
        logging.getLogger(__name__).warning(
            "A query of attempt %s may still be running: %s",
            record.attempt_id,
            scrubber_for(settings).text(str(error)),
        )


def _left_running(record: Record) -> list[Statement]:
    """Those that a stop cut short, and those whose connection was lost while they ran."""
    lost = {r.node_id for r in record.verdicts if r.fault and r.fault.may_run_on}
    return [
        statement
        for statement in record.statements
        if (statement.status == INTERRUPTED and record.status in CUT_SHORT)
        or (statement.status == "error" and statement.node_id in lost)
    ]


def _profile_of(envelope: Envelope, settings: Settings) -> Profile:
    own = next((p for p in settings.projects if dbt_name(p) == envelope.project_name), settings)
    return replace(Profile.of(own), chosen_target=envelope.target_name or own.target)
