"""What an attempt needs in order to run an audited build, and to read what that leaves."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec import structs

from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.dbt_io.artifacts import Artifact
from dbt_obs_dagster.dbt_io.command import Command, ProjectPaths
from dbt_obs_dagster.domain.records import NodeResult, Record
from dbt_obs_dagster.runs.rules.publications import Staging, settled

_STAGING, _MANIFEST = "staging.json", "real_manifest.json"


@dataclass(frozen=True)
class StagedBuild:
    """With no `staging`, every audited node was refused, and dbt builds the rest as usual."""

    command: Command
    # The results of the nodes that cannot be audited, and of those that need them.
    left_out: list[NodeResult]
    staging: Staging | None = None
    # The copy of the project that dbt runs, its partial parse, and dbt's further environment.
    project: ProjectPaths | None = None
    parse_cache: Path | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    # The real project's, which the bundle gets in place of the copy's.
    manifest: bytes = b""
    # Each audited node's name in SQL, and that of its table in the stage.
    tables: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    # Empties the stage once dbt has ended by itself, and adds to the record what it did there.
    tidy: Callable[[Record], Record] = lambda record: record

    def unpublished(self, record: Record) -> dict[str, str]:
        published = {result.node_id for result in record.results if result.outcome == "success"}
        return dict(names for node_id, names in self.tables.items() if node_id not in published)

    def note_in(self, folder: Path) -> None:
        """Whoever seals the attempt needs this, even after the worker has died."""
        if self.staging:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / _MANIFEST).write_bytes(self.manifest)
            (folder / _STAGING).write_bytes(msgspec.json.encode(self.staging))


def staging_in(folder: Path) -> tuple[Staging, bytes] | None:
    # If a kill cut the file short, dbt was never started.
    with suppress(FileNotFoundError, msgspec.DecodeError):
        staging = msgspec.json.decode((folder / _STAGING).read_bytes(), type=Staging)
        return staging, (folder / _MANIFEST).read_bytes()
    return None


def real_run_results(artifact: Artifact, record: Record, staging: Staging) -> bytes:
    """dbt's file with the real project's nodes. One that was not published counts as skipped."""
    ours = {result.node_id: result for result in record.results}
    results = []
    for entry in artifact.document["results"]:
        result = ours.get(entry["unique_id"])
        if result and result.node_id in staging.publishers and result.outcome != "success":
            status = "error" if result.outcome == "failure" else "skipped"
            entry = entry | {"status": status, "message": result.message}
        results += [entry] if result else []
    text = msgspec.json.encode(artifact.document | {"results": results}).decode()
    return staging.as_real(text).encode()


def relayed(followed: Iterable[events.Event], staging: Staging) -> Iterator[events.Event]:
    """Holds back the results of a group and its tests until its publication has ended."""
    models, held = staging.models, dict[str, NodeResult]()
    nodes_of = {
        staging.publishers[group.members[-1]]: (
            *group.members,
            *group.tests,
            *map(staging.publishers.__getitem__, group.members),
        )
        for group in staging.groups
    }
    watched = {staging.hook}.union(*nodes_of.values())

    def released(node_ids: Iterable[str]) -> Iterator[events.Event]:
        for result in settled([held.pop(i) for i in node_ids if i in held], staging):
            yield events.NodeFinished(datetime.now(UTC), result)

    for event in followed:
        if isinstance(event, events.NodeFinished) and event.result.node_id in watched:
            held[event.result.node_id] = event.result
            yield from released(nodes_of.get(event.result.node_id, ()))
        elif isinstance(event, events.StatementSent) and event.node_id in models:
            yield structs.replace(event, node_id=models[event.node_id])
        else:
            yield event
    for node_ids in nodes_of.values():
        yield from released(node_ids)
