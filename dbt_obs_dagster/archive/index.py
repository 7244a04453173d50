"""When each bundle ended and what it refers to, so that housekeeping opens each only once."""

from datetime import datetime

from msgspec import Struct

from dbt_obs_dagster.archive.archive import Archive

_KEY = "bundle_index"


class IndexEntry(Struct, frozen=True, array_like=True):
    at: datetime
    manifest_id: str | None
    invocation_id: str | None


def index_bundles(archive: Archive) -> dict[str, IndexEntry]:
    """Updates and returns the index, oldest bundle first. Damaged bundles are left out."""
    stored = archive.cursors.get(_KEY, dict[str, IndexEntry]) or {}
    found = ((i, stored.get(i) or _read(archive, i)) for i in archive.sealed_ids())
    index = dict(sorted(((i, e) for i, e in found if e), key=lambda item: item[1].at))
    if index != stored:
        archive.cursors.put(_KEY, index)
    return index


def _read(archive: Archive, attempt_id: str) -> IndexEntry | None:
    if (record := archive.record(attempt_id)) is None:
        return None
    invocation_id = record.ending.invocation_id if record.ending else None
    return IndexEntry(record.at, record.manifest_id, invocation_id)
