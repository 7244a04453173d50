"""Opening dbt's four artifact files, and refusing what is not one."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.domain.secrets import Scrubber

T = TypeVar("T")

MANIFEST = "manifest"
RUN_RESULTS = "run_results"
SOURCES = "sources"
CATALOG = "catalog"

# The schema versions that dbt 1.0 to 2.0 write.
VERSIONS = {
    MANIFEST: range(4, 13),
    RUN_RESULTS: range(4, 7),
    SOURCES: range(3, 4),
    CATALOG: range(1, 2),
}
MAX_BYTES = 2**30

_SCHEMA_URL = re.compile(r"/dbt/(?P<kind>[a-z-]+)/v(?P<version>\d+)")


class Metadata(Struct):
    dbt_schema_version: str
    generated_at: datetime
    dbt_version: str | None = None
    invocation_id: str | None = None
    invocation_started_at: datetime | None = None


@dataclass(frozen=True)
class Artifact:
    path: Path
    kind: str
    metadata: Metadata
    document: dict[str, Any]

    @property
    def generated_at(self) -> datetime:
        return as_utc(self.metadata.generated_at)

    def view(self, shape: type[T]) -> T:
        """The fields that `shape` names. Others are ignored, so patch releases break nothing."""
        return _convert(self.document, shape, self.path)

    def encode(self) -> bytes:
        return msgspec.json.encode(self.document)


def file_name(kind: str) -> str:
    return f"{kind}.json"


def as_utc(moment: datetime) -> datetime:
    """dbt's times without a zone are in UTC."""
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def read_artifact(path: Path, scrubber: Scrubber) -> Artifact:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: the file is larger than the limit of 1 GiB.")
        # Unlike msgspec, this reads the NaN that dbt can write, and files saved with a BOM.
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: truncated, or not JSON: {error}.") from None

    metadata = document.get("metadata") if isinstance(document, dict) else None
    url = metadata.get("dbt_schema_version") if isinstance(metadata, dict) else None
    schema = _SCHEMA_URL.search(url) if isinstance(url, str) else None
    kind = schema["kind"].replace("-", "_") if schema else None
    if schema is None or kind is None or kind not in VERSIONS:
        raise InputError(
            f"{path}: not a dbt artifact: its metadata.dbt_schema_version names no manifest, "
            "run results, sources or catalog."
        )
    versions = VERSIONS[kind]
    if int(schema["version"]) not in versions:
        known = f"v{versions[0]}" + (f" to v{versions[-1]}" if len(versions) > 1 else "")
        raise InputError(
            f"{path}: unsupported schema version: {schema['kind']} v{schema['version']}, from "
            f"dbt {document['metadata'].get('dbt_version', '?')}. "
            f"dbt-obs reads {known} (dbt 1.0 to 2.0)."
        )
    document = scrubber.document(document)
    return Artifact(path, kind, _convert(document["metadata"], Metadata, path), document)


def _convert(document: object, shape: type[T], path: Path) -> T:
    try:
        return msgspec.convert(document, shape, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: not a valid dbt artifact: {error}.") from None
