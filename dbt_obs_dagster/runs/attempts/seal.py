"""Turns whatever dbt left in its folder into a sealed bundle. Touches no warehouse."""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import structs

from dbt_obs_dagster.archive.archive import Archive, Bundle
from dbt_obs_dagster.dbt_io import artifacts, events
from dbt_obs_dagster.dbt_io.artifacts import Artifact, file_name, masked, read_unmasked
from dbt_obs_dagster.dbt_io.manifests.manifest import decode_graph, split_manifest
from dbt_obs_dagster.dbt_io.results import RunResults, Sources
from dbt_obs_dagster.dbt_io.wrapper_secrets import with_added
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.domain.project.graph import node_from_id
from dbt_obs_dagster.domain.records import (
    Ending,
    Envelope,
    FreshnessResult,
    NodeResult,
    Record,
    SourceVerdict,
    failure_summary,
)
from dbt_obs_dagster.domain.row_values.records import of_command, without_row_values
from dbt_obs_dagster.domain.secrets import MASK, Scrubber
from dbt_obs_dagster.domain.statuses import (
    FRESHNESS,
    INTERRUPTED,
    SUCCEEDED,
    TIMED_OUT,
    AttemptStatus,
    executes_nodes,
)
from dbt_obs_dagster.domain.text import counted, listed
from dbt_obs_dagster.runs.attempts.other_vars import with_nodes_of_other_vars
from dbt_obs_dagster.runs.attempts.staged import real_run_results, staging_in
from dbt_obs_dagster.runs.attempts.unit_tests import shows_rows, without_real_rows
from dbt_obs_dagster.runs.rules.blame import with_blame
from dbt_obs_dagster.runs.rules.launch import COMMANDS
from dbt_obs_dagster.runs.rules.publications import as_real
from dbt_obs_dagster.runs.rules.tries import with_earlier_ending

R = TypeVar("R", NodeResult, FreshnessResult)
N = TypeVar("N", NodeResult, SourceVerdict)

MANIFEST_RUN_PART = "manifest_run.json"
# The results that are ours and not dbt's: of nodes that it was not given, and of those that we
# stopped.
_LEFT_OUT_FILE = "reused.jsonl"
_TIMED_OUT_FILE = "timed_out.jsonl"
_VERDICTS_FILE = "source_verdicts.jsonl"
# The target folder of the freshness check that a hold makes before the build.
SOURCE_CHECK = "source_check"


@dataclass(frozen=True)
class StopReason:
    """Why an attempt ended, when that was not dbt's own doing."""

    status: AttemptStatus
    reason: str


@dataclass(frozen=True)
class TargetFolderContents:
    """What dbt left in its folder: a bundle's contents, still without the attempt's ending."""

    record: Record
    files: dict[str, bytes]
    log_summary: events.LogSummary
    manifest: bytes | None
    # Each node's SQL as dbt ran it. It may be run again, and is never stored.
    unmasked_sql: dict[str, str]

    @property
    def dbt_finished(self) -> bool:
        """It is also true if every planned node was left out, so that dbt was not needed."""
        if self.log_summary.ended:
            return not self.log_summary.interrupted
        left_out = set() if self.log_summary.began else {r.node_id for r in self.record.results}
        return bool(left_out) and left_out >= set(self.record.envelope.planned)


def read_contents(envelope: Envelope, folder: Path, scrubber: Scrubber) -> TargetFolderContents:
    log = folder / events.FILE_NAME
    files = {log.name: log.read_bytes()} if log.exists() else {}
    log_summary = events.LogSummary.of(events.decode(files.get(log.name, b"").splitlines()))
    found, unmasked_sql = _whole_artifacts(folder)
    if log_summary.interrupted or not log_summary.ended:
        unmasked_sql = _add_compiled_files(found, folder, log_summary) | unmasked_sql
    found = masked(found, with_added(scrubber, folder))
    if (began := log_summary.began) and found:
        # In its log, dbt masks any secret that an id or a version happens to contain.
        metadata = next(iter(found.values())).metadata
        log_summary.began = structs.replace(
            began,
            invocation_id=metadata.invocation_id or began.invocation_id,
            dbt_version=metadata.dbt_version or began.dbt_version,
        )
    record = Record(
        envelope=envelope,
        ending=None,
        manifest_id=envelope.manifest_id,
        manifest_seen_at=envelope.started_at if envelope.manifest_id else None,
        statements=log_summary.statements,
        compiled_sql=log_summary.batch_sql,
    )
    manifest, adapter_type = None, None
    if artifact := found.pop(artifacts.MANIFEST, None):
        adapter_type = artifact.document["metadata"].get("adapter_type")
        split = split_manifest(artifact.document)
        manifest, files[MANIFEST_RUN_PART] = split.project, split.run
        record = structs.replace(
            record,
            compiled_sql=split.compiled_sql | log_summary.batch_sql,
            manifest_seen_at=envelope.started_at,
        )
    files |= {file_name(kind): artifact.encode() for kind, artifact in found.items()}

    if envelope.command == FRESHNESS:
        sources = found.get(artifacts.SOURCES)
        reported = sources.view(Sources).freshness() if sources else []
        hooks = [result for i, result in log_summary.results.items() if node_from_id(i).is_hook]
        checks = _with_timeouts(merge_freshness(reported, log_summary), folder)
        record = structs.replace(record, results=hooks, freshness=checks)
    elif executes_nodes(envelope.command):
        run = found.get(artifacts.RUN_RESULTS)
        results = run.view(RunResults).node_results() if run else []
        results = _with_timeouts(merge_results(results, log_summary), folder)
        if any(map(shows_rows, results)):
            sent = events.whole_statements(folder, len(log_summary.statements)) or ()
            results = [without_real_rows(result, sent, adapter_type) for result in results]
        record = structs.replace(record, results=results)
        if staged := staging_in(folder):
            record, manifest = as_real(record, staged[0]), manifest and staged[1]
            unmasked_sql = {i: staged[0].as_real(sql) for i, sql in unmasked_sql.items()}
            if run:
                files[file_name(run.kind)] = real_run_results(run, record, staged[0])
        record = structs.replace(
            record,
            results=record.results + _noted_in(folder / _LEFT_OUT_FILE, NodeResult),
            source_verdicts=_noted_in(folder / _VERDICTS_FILE, SourceVerdict),
        )
    return TargetFolderContents(record, files, log_summary, manifest, unmasked_sql)


def _whole_artifacts(folder: Path) -> tuple[dict[str, Artifact], dict[str, str]]:
    """Returns the artifacts that can be read, and each node's SQL as dbt ran it.

    A kill can leave a file half written, and dbt can write what we cannot read. The log is then
    used instead, so that the attempt is still sealed.
    """
    found, sql = {}, {}
    for kind in artifacts.VERSIONS:
        with suppress(InputError):
            artifact = read_unmasked(folder / file_name(kind))
            if artifact.kind == artifacts.RUN_RESULTS:
                sql = artifact.view(RunResults).compiled_sql()
            elif artifact.kind == artifacts.SOURCES:
                artifact.view(Sources)
            found[kind] = artifact
    return found, sql


def _add_compiled_files(
    found: Mapping[str, Artifact], folder: Path, log_summary: events.LogSummary
) -> dict[str, str]:
    """A dbt that was stopped leaves each node's SQL in its file, and none in the manifest."""
    manifest, sql = found.get(artifacts.MANIFEST), {}
    nodes = manifest.document.get("nodes", {}) if manifest else {}
    for node_id in log_summary.results.keys() & nodes.keys():
        node = nodes[node_id]
        with suppress(OSError, KeyError, UnicodeError):
            file, own = Path(node["original_file_path"]), Path(node["path"])
            file = file if file.name == own.name else file / own
            text = (folder / "compiled" / node["package_name"] / file).read_text(encoding="utf-8")
            node["compiled_code"] = sql[node_id] = node.get("compiled_code") or text
    return sql


def merge_results(
    reported: Sequence[NodeResult], log_summary: events.LogSummary
) -> list[NodeResult]:
    """Completes dbt's results from the log, as they omit interrupted nodes and errors' times."""
    merged = {result.node_id: result for result in reported}
    for node_id, logged in log_summary.results.items():
        result = merged.get(node_id)
        if result is None or (log_summary.interrupted and logged.status == INTERRUPTED):
            merged[node_id] = logged
        elif result.outcome != "skipped":
            merged[node_id] = structs.replace(
                result,
                batch_size=logged.batch_size,
                # Only the log has the error of a microbatch model's failed batch.
                message=(logged.message if result.outcome == "failure" else None) or result.message,
                started_at=logged.started_at or result.started_at,
                finished_at=logged.finished_at or result.finished_at,
            )
    return list(merged.values())


def merge_freshness(
    reported: Sequence[FreshnessResult], log_summary: events.LogSummary
) -> list[FreshnessResult]:
    """Completes sources.json from the log, as it omits a failed source or the reason it failed."""
    merged = {result.node_id: result for result in reported}
    for node_id, logged in log_summary.results.items():
        if node_from_id(node_id).is_hook:
            continue
        result = merged.get(node_id) or FreshnessResult(node_id=node_id, status=logged.status)
        merged[node_id] = structs.replace(
            result,
            message=result.message or logged.message,
            checked_at=result.checked_at or logged.finished_at,
        )
    return list(merged.values())


def conclude(
    contents: TargetFolderContents, stop: StopReason | None, at: datetime | None = None
) -> Record:
    record, log_summary = contents.record, contents.log_summary
    status: AttemptStatus
    error: str | None
    if stop:
        status, error = stop.status, stop.reason or None
        # If dbt was stopped for one node, this also counts the others that failed.
        failures = failure_summary(record.results, record.freshness)
        error = failures if error and failures and failures.startswith(error) else error
        record = structs.replace(record, results=[*record.results, *_unfinished_hook(record)])
    else:
        ended = log_summary.ended
        error = ended.error if ended else None
        if ended and error and not ended.refused:
            error = of_command(record, error, contents.manifest)
        error = error or failure_summary(record.results, record.freshness)
        if error is None and ended and not ended.success:
            error = "dbt failed without naming a cause."
        error = error or _unaccounted(contents)
        has_timed_out = any(result.status == TIMED_OUT for result in record.verdicts)
        status = TIMED_OUT if has_timed_out else "failed" if error else "success"
    envelope = record.envelope
    if log_summary.connected and MASK not in log_summary.connected.target:
        envelope = structs.replace(envelope, target_name=log_summary.connected.target)
    ending = Ending(
        status=status,
        error_message=error,
        finished_at=at or datetime.now(UTC),
        invocation_id=log_summary.began.invocation_id if log_summary.began else None,
        dbt_version=log_summary.began.dbt_version if log_summary.began else None,
        threads=log_summary.connected.threads if log_summary.connected else None,
    )
    record = structs.replace(record, envelope=envelope, ending=ending)
    record = with_earlier_ending(without_row_values(record, contents.manifest))
    if status == "success" or contents.manifest is None:
        return record
    return with_blame(record, decode_graph(contents.manifest))


def _unfinished_hook(record: Record) -> Iterator[NodeResult]:
    """Only its statements show a hook that was cut short, as dbt may not have announced it yet."""
    for last in record.statements[-1:]:
        node_id = last.node_id or ""
        if node_from_id(node_id).is_hook and all(r.node_id != node_id for r in record.results):
            yield NodeResult(node_id=node_id, status=INTERRUPTED, started_at=last.started_at)


def _unaccounted(contents: TargetFolderContents) -> str | None:
    """Names the planned nodes that dbt passed over, although nothing failed."""
    record, command = contents.record, contents.record.envelope.command
    reported = {r.node_id for r in record.results} | {r.node_id for r in record.freshness}
    missing = set(record.envelope.planned) - reported
    if not missing or not executes_nodes(command):
        return None
    known = decode_graph(contents.manifest).nodes if contents.manifest else {}
    acts_on = COMMANDS.get(command or "")
    for node in [known[i] for i in missing & known.keys()]:
        # `dbt build` runs a unit test only with its model.
        lacks_model = (command, node.resource_type) == ("build", "unit_test") and not any(
            i in reported or (i in known and known[i].is_ephemeral) for i in node.parents
        )
        if node.never_runs or lacks_model or (acts_on and not acts_on(node)):
            missing.remove(node.node_id)
    if not missing:
        return None
    hint = "Check that dbt_executable, or its wrapper, leaves dbt's selection alone."
    if known and missing.isdisjoint(known):
        hint = "They were removed from the project, or disabled, after the run was planned."
    nodes = counted(len(missing), "planned node")
    return f"dbt gave no result for {nodes}: {listed(tuple(sorted(missing)), 5)}. {hint}"


def seal(archive: Archive, record: Record, contents: TargetFolderContents, folder: Path) -> None:
    if contents.manifest:
        record = structs.replace(record, manifest_id=archive.put_manifest(contents.manifest))
    archive.seal(Bundle(with_nodes_of_other_vars(archive, record), contents.files))
    shutil.rmtree(folder, ignore_errors=True)


def source_check_in(envelope: Envelope, folder: Path, scrubber: Scrubber) -> Record | None:
    """Reads the freshness check that came before the build, if there was one."""
    if not (folder / SOURCE_CHECK).exists():
        return None
    own = structs.replace(envelope, command=FRESHNESS, planned=())
    return conclude(read_contents(own, folder / SOURCE_CHECK, scrubber), None)


def with_source_check(record: Record, check: Record | None) -> Record:
    """The check's results and statements are the attempt's too, though they decide no ending."""
    if check is None or not (record.ending and check.ending):
        return record
    began = record.ending if record.ending.invocation_id else check.ending
    return structs.replace(
        record,
        ending=structs.replace(record.ending, invocation_id=began.invocation_id),
        freshness=[structs.replace(result, is_for_hold=True) for result in check.freshness],
        statements=[*check.statements, *record.statements],
    )


def note_left_out(folder: Path, results: Iterable[NodeResult]) -> list[NodeResult]:
    """Leaves the results beside dbt's, to be sealed even after the worker has died."""
    return _note(folder / _LEFT_OUT_FILE, results)


def note_verdicts(folder: Path, verdicts: Iterable[SourceVerdict]) -> None:
    _note(folder / _VERDICTS_FILE, verdicts)


def note_timed_out(folder: Path, result: NodeResult) -> None:
    # A full disk must not keep the limit from being enforced.
    with suppress(OSError):
        _note(folder / _TIMED_OUT_FILE, [result])


def _with_timeouts(results: list[R], folder: Path) -> list[R]:
    """A node that got to its end before it could be stopped keeps dbt's result."""
    noted = {result.node_id: result for result in _noted_in(folder / _TIMED_OUT_FILE, NodeResult)}

    def stopped(result: R) -> R:
        ours = noted.get(result.node_id)
        if ours is None or result.outcome in SUCCEEDED:
            return result
        times = {"finished_at": ours.finished_at, "duration_s": ours.duration_s}
        times = times if isinstance(result, NodeResult) else {}
        return structs.replace(result, status=ours.status, message=ours.message, **times)

    return list(map(stopped, results))


def _note(path: Path, results: Iterable[N]) -> list[N]:
    if new := list(results):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab", buffering=0) as file:
            file.write(msgspec.json.Encoder().encode_lines(new))
    return new


def _noted_in(path: Path, kind: type[N]) -> list[N]:
    found = []
    # A kill can cut the last line short.
    with suppress(FileNotFoundError, msgspec.DecodeError):
        for line in path.read_bytes().splitlines():
            found.append(msgspec.json.decode(line, type=kind))
    return found
