"""Opening dbt's four artifact files, and refusing what is not one."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from dbt_obs_dagster.dbt_io.times import CLOCK_SKEW, as_utc, run_time
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.domain.secret_values import secret_defaults
from dbt_obs_dagster.domain.secrets import Scrubber
from dbt_obs_dagster.settings.yaml_text import as_mapping
from dbt_obs_dagster.warehouses.adapters import adapter_for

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

    def __post_init__(self) -> None:
        if run_time(self.generated_at) is None:
            raise ValueError(
                f"generated_at, {self.generated_at.date()}, is from before dbt existed"
            )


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
        """Reads only the fields that `shape` names, so that new fields in dbt break nothing."""
        return _convert(self.document, shape, self.path)

    def refuse_future(self, dates: Iterable[tuple[str, datetime | None]] = ()) -> None:
        """Raises if the artifact's dates, or the (field name, date) pairs, are in the future."""
        latest = datetime.now(UTC) + CLOCK_SKEW
        for field, moment in (
            ("metadata.generated_at", self.metadata.generated_at),
            ("metadata.invocation_started_at", self.metadata.invocation_started_at),
            *dates,
        ):
            if moment and as_utc(moment) > latest:
                raise InputError(
                    f"{self.path}: {field} is {moment.isoformat()}, more than "
                    f"{CLOCK_SKEW.seconds // 60} minutes in the future, so it would hide every "
                    "later result. Check the clocks of this machine and of the one that ran dbt."
                )

    def encode(self) -> bytes:
        return msgspec.json.encode(self.document)


def file_name(kind: str) -> str:
    return f"{kind}.json"


def read_artifact(path: Path, scrubber: Scrubber) -> Artifact:
    artifact = read_unmasked(path)
    return masked({artifact.kind: artifact}, scrubber)[artifact.kind]


def masked(found: Mapping[str, Artifact], scrubber: Scrubber) -> dict[str, Artifact]:
    """Masks one folder's artifacts, as the results know the vars and the manifest the names."""
    arguments = found[RUN_RESULTS].document.get("args") if RUN_RESULTS in found else None
    for given in map(arguments.get, ("vars", "args")) if isinstance(arguments, dict) else ():
        # Before dbt 1.5 they were kept as typed.
        scrubber = scrubber.with_values(as_mapping(given) or {})
    if MANIFEST in found:
        scrubber = scrubber.including(
            secret_defaults("\n".join(_templates(found[MANIFEST].document)))
        )
    if naming := found.get(MANIFEST) or found.get(RUN_RESULTS):
        scrubber = knowing_names(scrubber, naming.document)
    return {k: replace(a, document=scrubber.document(a.document)) for k, a in found.items()}


def knowing_names(scrubber: Scrubber, artifact: Mapping[str, Any]) -> Scrubber:
    grammar = adapter_for(artifact["metadata"].get("adapter_type")).grammar
    return scrubber.knowing(artifact, quotes_make_strings=grammar.quotes_make_strings)


def _templates(manifest: dict[str, Any]) -> Iterator[str]:
    for section, key in (("nodes", "raw_code"), ("macros", "macro_sql")):
        entries = manifest.get(section)
        for entry in entries.values() if isinstance(entries, dict) else ():
            yield str(entry.get(key)) if isinstance(entry, dict) else ""


def read_unmasked(path: Path) -> Artifact:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: the file is larger than the limit of 1 GiB.")
        # Unlike msgspec, `json` reads the NaN that dbt can write, and files saved with a BOM.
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
    return Artifact(path, kind, _convert(document["metadata"], Metadata, path), document)


def _convert(document: object, shape: type[T], path: Path) -> T:
    try:
        return msgspec.convert(document, shape, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: not a valid dbt artifact: {error}.") from None
