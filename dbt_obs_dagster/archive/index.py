"""A line about each bundle, so that housekeeping and `dbt-obs runs` need not open them all."""

import hashlib
from datetime import datetime

from msgspec import Struct

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.domain.text import shortened

_KEY = "bundle_index"


class Heading(Struct, frozen=True, array_like=True):
    """What a list of attempts shows. It is stored by position, so add fields only at the end."""

    started_at: datetime
    # None for a bundle that is not an attempt.
    status: str | None
    project_name: str | None
    target_name: str | None
    job_name: str | None
    command: str | None
    dagster_run_id: str | None
    ingested: bool
    full_refresh: bool
    outcomes: dict[str, int]
    error: str | None
    # Attempts with the same digest planned, ran and compiled the same nodes, so a search for a node
    # opens only one of them.
    nodes_digest: str

    @classmethod
    def of(cls, record: Record) -> "Heading":
        envelope, error = record.envelope, record.error_message
        nodes = (envelope.planned, [r.node_id for r in record.results], record.compiled_sql)
        return cls(
            envelope.started_at,
            record.status,
            envelope.project_name,
            envelope.target_name,
            envelope.job_name,
            envelope.command,
            envelope.dagster_run_id,
            envelope.ingested,
            envelope.full_refresh,
            record.outcome_counts,
            error and shortened(" ".join(error.split()), 200),
            hashlib.sha256(repr([sorted(ids) for ids in nodes]).encode()).hexdigest()[:16],
        )


class IndexEntry(Struct, frozen=True, array_like=True):
    at: datetime
    manifest_id: str | None
    invocation_id: str | None
    # None only as an earlier release stored it. Such an entry is made again when it is read.
    heading: Heading | None = None


def index_bundles(archive: Archive, *, save: bool = True) -> dict[str, IndexEntry]:
    """Updates and returns the index, oldest bundle first. Damaged bundles are left out."""
    stored = archive.cursor(_KEY, dict[str, IndexEntry]).get() or {}
    whole = {attempt_id: entry for attempt_id, entry in stored.items() if entry.heading}
    found = ((i, whole.get(i) or _read(archive, i)) for i in archive.sealed_ids())
    index = dict(sorted(((i, e) for i, e in found if e), key=lambda item: item[1].at))
    if save and index != stored:
        archive.cursor(_KEY, dict[str, IndexEntry]).put(index)
    return index


def _read(archive: Archive, attempt_id: str) -> IndexEntry | None:
    if (record := archive.record(attempt_id)) is None:
        return None
    invocation_id = record.ending.invocation_id if record.ending else None
    return IndexEntry(record.at, record.manifest_id, invocation_id, Heading.of(record))
