"""Records the artifacts of dbt runs made elsewhere."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from msgspec import structs

from dbt_obs_dagster.archive.archive import Archive, Bundle
from dbt_obs_dagster.archive.files import safe_name
from dbt_obs_dagster.dbt_io import artifacts
from dbt_obs_dagster.dbt_io.artifacts import Artifact, file_name, masked, read_unmasked
from dbt_obs_dagster.dbt_io.catalog import Catalog
from dbt_obs_dagster.dbt_io.manifests.manifest import Manifest, split_manifest
from dbt_obs_dagster.dbt_io.results import RunResults, Sources
from dbt_obs_dagster.dbt_io.times import run_seconds, run_time
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.domain.records import Ending, Envelope, Policy, Record, failure_summary
from dbt_obs_dagster.domain.row_values.records import without_row_values
from dbt_obs_dagster.domain.secrets import Scrubber
from dbt_obs_dagster.domain.statuses import FRESHNESS, executes_nodes
from dbt_obs_dagster.runs.attempts.other_vars import with_nodes_of_other_vars
from dbt_obs_dagster.runs.attempts.seal import MANIFEST_RUN_PART


@dataclass(frozen=True)
class Ingested:
    record: Record
    is_new: bool


def ingest(
    path: Path,
    archive: Archive,
    policy: Policy,
    scrubber: Scrubber,
    target: str | None = None,
    *,
    alert: bool = False,
) -> list[Ingested]:
    """Archives one target folder, or one artifact file. If any file is bad, archives nothing."""
    found = masked(_read(path), scrubber)
    try:
        bundles, manifest = _bundles(found, policy, target)
    except (UnicodeError, OverflowError) as error:
        raise InputError(
            f"{path}: an artifact holds a value that cannot be stored: {error}."
        ) from None
    done = []
    for invocation_id, bundle in bundles:
        record = bundle.record
        is_recorded = archive.is_sealed(record.attempt_id) or archive.holds_invocation(
            invocation_id
        )
        if manifest and not is_recorded:
            record = structs.replace(record, manifest_id=archive.put_manifest(manifest))
            record = with_nodes_of_other_vars(archive, record)
        done.append(
            Ingested(
                record, not is_recorded and archive.seal(Bundle(record, bundle.files), alert=alert)
            )
        )
    return done


def _read(path: Path) -> dict[str, Artifact]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder.")
    if path.is_file():
        artifact = read_unmasked(path)
        found = {artifact.kind: artifact}
        # Results mean little without the names and lineage in the manifest beside them.
        beside = path.with_name(file_name(artifacts.MANIFEST))
        if artifact.kind != artifacts.MANIFEST and beside != path and beside.is_file():
            found[artifacts.MANIFEST] = _read_as(artifacts.MANIFEST, beside)
        return found
    for folder in (path, path / "target"):
        files = {kind: folder / file_name(kind) for kind in artifacts.VERSIONS}
        if present := {kind: file for kind, file in files.items() if file.is_file()}:
            return {kind: _read_as(kind, file) for kind, file in present.items()}
    names = ", ".join(map(file_name, artifacts.VERSIONS))
    raise InputError(f"{path}: not a dbt target folder: it has none of {names}.")


def _read_as(kind: str, path: Path) -> Artifact:
    artifact = read_unmasked(path)
    if artifact.kind != kind:
        raise InputError(f"{path}: it holds dbt's {artifact.kind}, not its {kind}.")
    return artifact


def _bundles(
    found: dict[str, Artifact], policy: Policy, target: str | None
) -> tuple[list[tuple[str, Bundle]], bytes | None]:
    """Makes a bundle for each dbt invocation, since a target folder can hold files of several."""
    groups: dict[str, dict[str, Artifact]] = defaultdict(dict)
    for kind, artifact in found.items():
        stated_id = artifact.metadata.invocation_id
        groups[safe_name(stated_id or hashlib.sha256(artifact.encode()).hexdigest())][kind] = (
            artifact
        )

    if catalog := found.get(artifacts.CATALOG):
        catalog.view(Catalog)
    run = found[artifacts.RUN_RESULTS].view(RunResults) if artifacts.RUN_RESULTS in found else None
    sources = found[artifacts.SOURCES].view(Sources) if artifacts.SOURCES in found else None
    for kind, artifact in found.items():
        view = {artifacts.RUN_RESULTS: run, artifacts.SOURCES: sources}.get(kind)
        results = view.results if view else []
        artifact.refuse_future(date for result in results for date in result.dates())
    manifest = found.get(artifacts.MANIFEST)
    project_name = manifest.view(Manifest).graph().project_name if manifest else None
    project_name = project_name or _commonest_package(run, sources)
    split = split_manifest(manifest.document) if manifest else None

    bundles = []
    for invocation_id, group in groups.items():
        envelope = Envelope(
            attempt_id=invocation_id,
            started_at=min(artifact.generated_at for artifact in group.values()),
            policy=policy,
            project_name=project_name,
            target_name=target or (run.arguments.target if run else None),
            ingested=True,
        )
        record = _record(envelope, group, run, sources)
        files = {file_name(k): a.encode() for k, a in group.items() if k != artifacts.MANIFEST}
        if manifest and split:
            record = structs.replace(record, manifest_seen_at=manifest.generated_at)
            if artifacts.MANIFEST in group:
                files[MANIFEST_RUN_PART] = split.run
                compiled_sql = split.compiled_sql | record.compiled_sql
                record = structs.replace(record, compiled_sql=compiled_sql)
        record = without_row_values(record, split.project if split else None)
        bundles.append((invocation_id, Bundle(record, files)))
    return bundles, split.project if split else None


def _record(
    envelope: Envelope, group: dict[str, Artifact], run: RunResults | None, sources: Sources | None
) -> Record:
    run = run if artifacts.RUN_RESULTS in group else None
    sources = sources if artifacts.SOURCES in group else None
    main = run or sources
    if main is None:
        # This record gets a different id, so that the invocation's results can still be ingested
        # later under the invocation's id.
        seen_id = "-".join([*sorted(group), envelope.attempt_id])
        return Record(envelope=structs.replace(envelope, attempt_id=seen_id), ending=None)

    artifact = group[artifacts.RUN_RESULTS if run else artifacts.SOURCES]
    results = run.node_results() if run else []
    freshness = sources.freshness() if sources else []
    error = failure_summary(results, freshness)
    envelope = structs.replace(
        envelope,
        started_at=_started_at(artifact, main),
        command=run.command if run else FRESHNESS,
        arguments=tuple(filter(None, [run and run.arguments.invocation_command])),
        full_refresh=bool(run and run.arguments.full_refresh),
    )
    return Record(
        envelope=envelope,
        ending=Ending(
            status="failed" if error else "success",
            error_message=error,
            finished_at=artifact.generated_at,
            invocation_id=artifact.metadata.invocation_id,
            dbt_version=artifact.metadata.dbt_version,
            threads=run.arguments.threads if run else None,
        ),
        results=results if executes_nodes(envelope.command) else [],
        freshness=freshness,
        compiled_sql=run.compiled_sql() if run else {},
    )


def _started_at(artifact: Artifact, main: RunResults | Sources) -> datetime:
    """Returns the start time from the best plausible evidence. It is never after the end time."""
    ended = artifact.generated_at
    began = run_time(artifact.metadata.invocation_started_at)
    if began and began <= ended:
        return began
    if (elapsed := run_seconds(main.elapsed_time)) is not None:
        return ended - timedelta(seconds=elapsed)
    dates = (run_time(moment) for result in main.results for _, moment in result.dates())
    return min([ended, *filter(None, dates)])


def _commonest_package(run: RunResults | None, sources: Sources | None) -> str | None:
    node_ids = [result.unique_id for found in (run, sources) if found for result in found.results]
    packages = Counter(i.split(".")[1] for i in node_ids if i.count(".") >= 2)
    return packages.most_common(1)[0][0] if packages else None
