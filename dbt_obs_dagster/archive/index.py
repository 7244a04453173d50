"""A line about each bundle, so that housekeeping and `dbt-obs runs` need not open them all.

Each month has a document of its own, so a run rewrites only the last.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import UTC, datetime

from msgspec import Struct

from dbt_obs_dagster.archive.archive import Archive
from dbt_obs_dagster.archive.documents import GZIP, Documents, Format
from dbt_obs_dagster.domain.records import Record
from dbt_obs_dagster.domain.text import shortened

# Up to this many bundles are quicker to open than to look up.
_FEW = 20


class IndexEntry(Struct, frozen=True, array_like=True):
    """What a list of attempts shows. It is stored by position, so add fields only at the end."""

    at: datetime
    manifest_id: str | None
    invocation_id: str | None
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
    try_number: int = 1
    first_attempt_id: str | None = None
    has_next_try: bool = False

    @classmethod
    def of(cls, record: Record) -> "IndexEntry":
        envelope, error = record.envelope, record.error_message
        nodes = (envelope.planned, [r.node_id for r in record.results], record.compiled_sql)
        return cls(
            record.at,
            record.manifest_id,
            record.ending.invocation_id if record.ending else None,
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
            envelope.try_number,
            envelope.further_try.first_attempt_id if envelope.further_try else None,
            record.has_next_try,
        )


def stored_index(archive: Archive) -> dict[str, IndexEntry]:
    months = _months(archive)
    return {i: entry for month in months.names() for i, entry in (months.get(month) or {}).items()}


def read_index(archive: Archive) -> dict[str, IndexEntry]:
    """Oldest bundle first. It opens those that the index lacks, and leaves out damaged ones."""
    stored = stored_index(archive)
    found = ((i, stored.get(i) or _read(archive, i)) for i in archive.sealed_ids())
    return dict(sorted(((i, e) for i, e in found if e), key=lambda item: item[1].at))


def oldest_first(archive: Archive, attempt_ids: list[str]) -> list[str]:
    """Those that are damaged come last."""
    if len(attempt_ids) < 2:
        return attempt_ids
    if len(attempt_ids) > _FEW:
        times = {i: entry.at for i, entry in read_index(archive).items()}
    else:
        times = {i: record.at for i in attempt_ids if (record := archive.record(i))}
    return sorted(attempt_ids, key=lambda i: times.get(i, datetime.max.replace(tzinfo=UTC)))


def add_to_index(archive: Archive, entries: Mapping[str, IndexEntry]) -> None:
    by_month: dict[str, dict[str, IndexEntry]] = defaultdict(dict)
    for attempt_id, entry in entries.items():
        by_month[_month(entry)][attempt_id] = entry
    for month, new in by_month.items():
        _months(archive).update(month, lambda stored, new=new: (stored or {}) | new)  # type: ignore[misc]


def drop_from_index(
    archive: Archive, index: Mapping[str, IndexEntry], ids: Collection[str]
) -> None:
    for month in {_month(index[attempt_id]) for attempt_id in ids}:
        _months(archive).update(
            month, lambda stored: {i: e for i, e in (stored or {}).items() if i not in ids}
        )


def _months(archive: Archive) -> Documents[dict[str, IndexEntry]]:
    return archive.documents("index", Format(dict[str, IndexEntry], packing=GZIP))


def _month(entry: IndexEntry) -> str:
    return f"{entry.at.astimezone(UTC):%Y-%m}"


def _read(archive: Archive, attempt_id: str) -> IndexEntry | None:
    record = archive.record(attempt_id)
    return IndexEntry.of(record) if record else None
