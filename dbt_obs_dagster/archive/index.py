"""When each bundle ended and what it refers to, so that housekeeping opens each only once."""

from contextlib import suppress
from datetime import datetime

import msgspec
from msgspec import Struct

from dbt_obs_dagster.archive.archive import Archive

_KEY = "bundle_index"


class Indexed(Struct, frozen=True, array_like=True):
    at: datetime
    manifest_id: str | None
    invocation_id: str | None


def index_bundles(archive: Archive) -> dict[str, Indexed]:
    """Oldest first, and without those that are damaged."""
    stored: dict[str, Indexed] = {}
    # It is only a digest of the bundles, so a damaged one is made again.
    with suppress(msgspec.DecodeError):
        stored = archive.cursors.get(_KEY, dict[str, Indexed]) or {}
    found = ((i, stored.get(i) or _read(archive, i)) for i in archive.sealed_ids())
    index = dict(sorted(((i, e) for i, e in found if e), key=lambda item: item[1].at))
    if index != stored:
        archive.cursors.put(_KEY, index)
    return index


def _read(archive: Archive, attempt_id: str) -> Indexed | None:
    try:
        record = archive.bundle(attempt_id).record
    except OSError:
        raise
    except Exception:
        return None
    invocation_id = record.ending.invocation_id if record.ending else None
    return Indexed(record.at, record.manifest_id, invocation_id)
