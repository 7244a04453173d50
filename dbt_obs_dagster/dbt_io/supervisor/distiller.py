"""Turns dbt's debug log, which runs to many megabytes, into the few events that we keep."""

import glob
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path, PurePath
from typing import Any

import msgspec

from dbt_obs_dagster.dbt_io import events
from dbt_obs_dagster.dbt_io.results import node_result
from dbt_obs_dagster.dbt_io.supervisor.json_log import MANIFEST_FILE, Line, Unmasker
from dbt_obs_dagster.domain.records import WholeStatement
from dbt_obs_dagster.domain.secret_values import secret_defaults
from dbt_obs_dagster.domain.secrets import Scrubber
from dbt_obs_dagster.domain.statuses import KNOWN_STATUSES, outcome_of
from dbt_obs_dagster.domain.text import without_colour

_SQL_KEPT = 1000
# What the incremental_batch macro logs. `dbt` is a common password in development.
_BATCH_NOTE = re.compile(r"(?:dbt|\*+)_obs batch_size=(\d{1,18})")
_BATCH_NAME = re.compile(r"batch (.+) of ")
# The folder is deleted with the attempt, so a message must not point into it. The path is not
# compared, since dbt masks any part of it that equals a secret.
_POINTER = re.compile(r"\s*compiled code at .*", re.IGNORECASE)
# The errors whose text also comes as a node's result, or as the error that ends the command.
_TOLD_ELSEWHERE = re.compile(
    r"Log\w+Result|LogHookEndLine|LogCancelLine|LogSkipBecauseError|SkippingDetails|RunResult\w+"
    r"|\w+(Exception|Error)OnRun|RunningOperation\w+Error|MainEncounteredError|MainStackTrace"
)
_PRINTED = ("ListCmdOut", "PrintEvent")
USED_EVENTS = frozenset(
    """MainReportVersion AdapterRegistered ConcurrencyLine SQLQuery SQLQueryStatus JinjaLogDebug
    GenericExceptionOnRun CatchableExceptionOnRun NodeStart NodeFinished LogBatchResult
    LogHookStartLine LogHookEndLine RunResultError ListCmdOut PrintEvent NoNodesForSelectionCriteria
    SelectorReportInvalidSelector MainEncounteredError MainStackTrace MainKeyboardInterrupt
    EndOfRunSummary RunningOperationCaughtError RunningOperationUncaughtError
    MainReportArgs CommandCompleted""".split()  # noqa: SIM905
)


@dataclass
class _Running:
    """What is known of a node or a hook that has no result yet."""

    started_at: datetime | None = None
    batch_size: int | None = None
    # What its thread raised. For a microbatch model, whose own result says only ERROR, this is the
    # error of its first failed batch.
    error: str | None = None
    has_batches: bool = False
    failed_batch: str | None = None
    # The errors that dbt logged apart from its result.
    reasons: list[str] = field(default_factory=list)


class Distiller:
    def __init__(
        self,
        write: Callable[[events.Event], None],
        scrubber: Scrubber,
        folder: Path,
        *,
        is_listing: bool = False,
    ) -> None:
        self._write = write
        self._folder = folder
        self._manifest = folder / MANIFEST_FILE
        self.mask_with(scrubber)
        self._is_listing = is_listing
        self._listed: list[str] = []
        self._unmatched: list[str] = []
        self._depth: Counter[str] = Counter()
        self._running: dict[str, _Running] = {}
        self._error: str | None = None
        # The errors that dbt logged outside any node, and apart from the one that ended it.
        self._reasons: list[str] = []
        self._has_failed_node = False
        self._interrupted = False
        # dbt's own verdict, once it has given one.
        self.success: bool | None = None

    def mask_with(self, scrubber: Scrubber) -> None:
        self._scrubber, self._knows_names = scrubber, False
        self._unmask = Unmasker(scrubber.secrets, self._manifest)

    def read(self, line: Line) -> None:
        info = line.info
        is_listed = self._is_listing and info.name in _PRINTED
        if info.level != "debug" and not is_listed:
            self.say(info.msg, info.level, line.at)
        is_reason = info.level == "error" and not _TOLD_ELSEWHERE.fullmatch(info.name)
        if is_reason or info.name in USED_EVENTS:
            data = line.fields()
            node = data.get("node_info") or {}
            node_id = self._unmask.node_id(node.get("unique_id") or data.get("unique_id") or "")
            if is_reason:
                running = self._running.get(node_id)
                (running.reasons if running else self._reasons).append(info.msg)
            self._read_command_event(line, data, node_id)
            if node.get("materialized") != "ephemeral":
                self._read_node_event(line, data, node_id)

    def say(self, text: str, level: str, at: datetime) -> None:
        if (text := self._clean(text)).strip():
            self._write(events.ConsoleLine(at, level, text))

    def interrupt(self, *, lost_lease: bool = False) -> None:
        if not self._interrupted:
            self._interrupted = True
            self._write(events.Interrupted(datetime.now(UTC), lost_lease))

    def end(self, refusal: str | None = None) -> None:
        """Logs the ending, and the failures that dbt sends no result for.

        Those are the hooks, and the nodes whose thread raised, as it does for a late source when
        warnings are errors.
        """
        now = datetime.now(UTC)
        for node_id, running in self._running.items():
            if running.error:
                self._has_failed_node = True
                message = self._joined(running.error, *running.reasons)
                started_at = running.started_at
                result = node_result(node_id, "error", {}, message=message, started_at=started_at)
                self._write(events.NodeFinished(now, result))
        is_unexplained = not self.success and not self._has_failed_node
        reasons = self._reasons if self._error or is_unexplained else []
        error = self._joined(refusal) or self._joined(self._error, *reasons)
        error = error and error.strip()
        if self._is_listing:
            unmatched = list(dict.fromkeys(self._unmatched))
            self._write(events.Selected(now, events.ListResult(self._listed, unmatched, error)))
        success = bool(self.success) and not refusal
        self._write(events.DbtEnded(now, success, error, refused=bool(refusal)))

    def _clean(self, text: str) -> str:
        return self._scrubber.text(_POINTER.sub("", without_colour(text)))

    def _joined(self, *texts: str | None) -> str | None:
        """Joins errors, leaving out those that an earlier one has quoted."""
        kept: dict[str, None] = {}
        for text in filter(None, (self._clean(text or "") for text in texts)):
            if text.strip() and text.strip() not in next(iter(kept), ""):
                kept[text] = None
        return "\n".join(kept) or None

    def _read_command_event(self, line: Line, data: dict[str, Any], node_id: str) -> None:
        info, at = line.info, line.at
        match info.name:
            case "MainReportVersion":
                self._write(events.DbtStarted(at, info.invocation_id, data["version"].lstrip("=")))
            case "AdapterRegistered":
                version = data["adapter_version"].lstrip("=")
                self._write(events.AdapterLoaded(at, data["adapter_name"], version))
            case "ConcurrencyLine":
                self._note_defaults()
                self._write(events.Connected(at, data["target_name"], data["num_threads"] or 0))
            case "SQLQuery":
                sql = self._scrubber.text(data["sql"]).strip()
                self._write(events.StatementSent(at, info.thread, node_id or None, sql[:_SQL_KEPT]))
                is_building = (data.get("node_info") or {}).get("node_status") == "executing"
                self._keep(WholeStatement(node_id or None, is_building, sql))
            case "SQLQueryStatus":
                elapsed = round(data.get("elapsed") or 0, 6)
                query_id = data.get("query_id") or None
                self._write(events.StatementDone(at, info.thread, elapsed, query_id))
            case "ListCmdOut" | "PrintEvent" if data["msg"].startswith('{"unique_id"'):
                listed = msgspec.json.decode(data["msg"])["unique_id"]
                self._listed.append(self._unmask.node_id(listed))
            case "NoNodesForSelectionCriteria" | "SelectorReportInvalidSelector":
                self._unmatched.append(data.get("spec_raw") or data["raw_spec"])
            case "MainEncounteredError" if not data["exc"].startswith("FailFast"):
                self._error = data["exc"]
            case "RunningOperationCaughtError" | "RunningOperationUncaughtError":
                self._error = data["exc"]
            case "MainStackTrace":
                raised = data["stack_trace"].strip().rpartition("\n")[2]
                if raised == "KeyboardInterrupt":
                    self.interrupt()
                self._error = self._error or raised
            case "MainKeyboardInterrupt":
                self.interrupt()
            case "EndOfRunSummary" if data.get("keyboard_interrupt"):
                self.interrupt()
            case "CommandCompleted":
                self.success = bool(data.get("success"))

    def _read_node_event(self, line: Line, data: dict[str, Any], node_id: str) -> None:
        running = self._running.get(node_id)
        match line.info.name:
            # Each batch of a microbatch model starts and finishes inside the model's own events.
            case "NodeStart":
                self._depth[node_id] += 1
                if running:
                    running.has_batches = True
                else:
                    self._running[node_id] = _Running(line.at)
                    self._write(events.NodeStarted(line.at, node_id, line.info.thread))
            case "NodeFinished":
                self._depth[node_id] -= 1
                if self._depth[node_id] == 0:
                    self._finish(node_id, data["node_info"], data["run_result"], line.at)
            case "JinjaLogDebug" if running and (size := _BATCH_NOTE.fullmatch(data["msg"])):
                running.batch_size = int(size[1])
            case "GenericExceptionOnRun" if running:
                running.error = running.error or data["exc"]
            case "CatchableExceptionOnRun" if running and running.has_batches:
                running.error = running.error or data["exc"]
            case "LogBatchResult" if running and data["status"] == "error":
                if name := _BATCH_NAME.match(data["description"]):
                    running.failed_batch = running.failed_batch or name[1]
            case "LogHookStartLine":
                self._running[node_id] = _Running(line.at)
            case "LogHookEndLine":
                self._finish_hook(node_id, data, line.at)
            case "RunResultError":
                self._explain_hook(node_id, data["msg"])

    def _finish_hook(self, node_id: str, data: dict[str, Any], at: datetime) -> None:
        status = self._unmask.word(data["node_info"]["node_status"], KNOWN_STATUSES)
        running = self._running.setdefault(node_id, _Running())
        if status == "error":
            # The reason comes only in the summary at the end.
            running.error = f"{data['statement']} failed"
            return
        del self._running[node_id]
        result = node_result(
            node_id,
            status,
            {},
            started_at=running.started_at,
            finished_at=at if running.started_at else None,
            duration_s=data.get("execution_time"),
        )
        self._write(events.NodeFinished(at, result))

    def _explain_hook(self, node_id: str, message: str) -> None:
        """dbt 1.8 logs no end for a hook that fails, and names only its kind in the summary."""
        kind = message.partition(" failed, error:")[0]
        if not node_id and kind in ("on-run-start", "on-run-end"):
            node_id = next((i for i in self._running if f"-{kind}-" in i), "")
            self._error = self._error if node_id else self._error or message
        if node_id.startswith("operation.") and node_id in self._running:
            self._running[node_id].error = message

    def _finish(
        self, node_id: str, node: dict[str, Any], run: dict[str, Any], at: datetime
    ) -> None:
        running = self._running.pop(node_id)
        status = self._unmask.word(run["status"], KNOWN_STATUSES)
        is_test = node_id.startswith(("test.", "unit_test."))
        counted = is_test and status not in ("error", "skipped")
        error = running.error if running.has_batches else None
        if running.has_batches and (sql := self._batch_sql(node_id, node, running.failed_batch)):
            self._write(events.BatchCompiled(at, node_id, self._masked_sql(sql)))
        seconds = run.get("execution_time")
        failed = outcome_of(status) == "failure"
        self._has_failed_node |= failed
        result = node_result(
            node_id,
            status,
            run.get("adapter_response") or {},
            message=self._joined(run.get("message"), error, *(running.reasons if failed else ())),
            thread=run.get("thread"),
            started_at=running.started_at,
            finished_at=at,
            duration_s=None if seconds is None else round(seconds, 6),
            batch_size=running.batch_size,
            failures=run.get("num_failures") if counted else None,
        )
        self._write(events.NodeFinished(at, result))

    def _keep(self, statement: WholeStatement) -> None:
        with suppress(OSError), (self._folder / events.STATEMENTS_FILE).open("ab") as file:
            file.write(msgspec.json.encode(statement) + b"\n")

    def _note_defaults(self) -> None:
        with suppress(OSError):
            manifest = self._manifest.read_text("utf-8", errors="replace")
            self.mask_with(self._scrubber.including(secret_defaults(manifest)))

    def _masked_sql(self, sql: str) -> str:
        """Reads the manifest, which is large, only for SQL in which a secret may be a name."""
        if not self._knows_names and self._scrubber.found_in(sql):
            # This imports the settings, which would slow every start of dbt.
            from dbt_obs_dagster.dbt_io.artifacts import knowing_names

            self._knows_names = True
            with suppress(OSError, msgspec.DecodeError):
                manifest = msgspec.json.decode(self._manifest.read_bytes())
                self._scrubber = knowing_names(self._scrubber, manifest)
        return self._scrubber.sql(sql)

    def _batch_sql(self, node_id: str, node: dict[str, Any], failed: str | None) -> str | None:
        """Returns the SQL of the batch that failed first, or else of the last batch."""
        model = PurePath(glob.escape(node["node_path"])).with_suffix("")
        package = self._folder / "compiled" / node_id.split(".")[1]
        files = sorted(package.glob(f"**/{model}/{model.name}_[0-9][0-9][0-9][0-9]*.sql"))
        chosen = [file for file in files if failed and file.stem.endswith(failed)] or files
        return chosen[-1].read_text(encoding="utf-8", errors="replace") if chosen else None
