"""Reads run_results.json and sources.json."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from msgspec import Struct, structs

from dbt_obs_dagster.dbt_io.times import data_time, is_data_age, run_seconds, run_time
from dbt_obs_dagster.domain.records import FreshnessResult, NodeResult

_COMMANDS = {
    "generate": "docs generate",
    "freshness": "source freshness",
    "source-freshness": "source freshness",
}
_PERIOD_S = {"minute": 60, "hour": 3600, "day": 86400}


def as_count(value: object) -> int | None:
    """Returns a count, or None for the -1 or the word with which adapters report an unknown."""
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**63 else None


def node_result(node_id: str, status: str, response: Mapping[str, Any], **known: Any) -> NodeResult:
    query_id = response.get("query_id") or response.get("job_id")
    result = NodeResult(
        node_id=node_id,
        status=status,
        rows_affected=as_count(response.get("rows_affected")),
        bytes_processed=as_count(response.get("bytes_processed")),
        bytes_billed=as_count(response.get("bytes_billed")),
        slot_ms=as_count(response.get("slot_ms")),
        query_id=str(query_id) if query_id else None,
        **known,
    )
    # A node that did not run has no duration; zero would make it look fast.
    return structs.replace(result, duration_s=None) if result.outcome == "skipped" else result


class _Timing(Struct):
    started_at: datetime | None = None
    completed_at: datetime | None = None


class _Timed(Struct):
    unique_id: str
    status: str
    timing: list[_Timing] | None = None

    def dates(self) -> Iterator[tuple[str, datetime | None]]:
        """Yields the name and value of each time at which dbt says that it worked on the node."""
        for step in self.timing or ():
            yield f"started_at of {self.unique_id}", step.started_at
            yield f"completed_at of {self.unique_id}", step.completed_at


class _Result(_Timed):
    thread_id: str | None = None
    execution_time: float | None = None
    adapter_response: dict[str, Any] | None = None
    # Before dbt 1.0 this was a test's count, and some artifacts still carry it.
    message: str | int | None = None
    failures: Any = None
    compiled_code: str | None = None


class _Arguments(Struct):
    which: str | None = None
    target: str | None = None
    threads: int | None = None
    full_refresh: bool | None = None
    invocation_command: str | None = None

    def __post_init__(self) -> None:
        self.threads = as_count(self.threads)


class RunResults(Struct):
    results: list[_Result]
    elapsed_time: float | None = None
    args: _Arguments | None = None

    @property
    def arguments(self) -> _Arguments:
        return self.args or _Arguments()

    @property
    def command(self) -> str | None:
        # A test that ran has passed or failed. Only one that was compiled has `success`.
        tests = (r for r in self.results if r.unique_id.startswith("test."))
        if not self.arguments.which and any(test.status == "success" for test in tests):
            return "compile"
        return _COMMANDS.get(self.arguments.which or "", self.arguments.which)

    def node_results(self) -> list[NodeResult]:
        return [_node_result(result) for result in self.results]

    def compiled_sql(self) -> dict[str, str]:
        return {r.unique_id: r.compiled_code for r in self.results if r.compiled_code}


def _node_result(result: _Result) -> NodeResult:
    timing = result.timing or []
    return node_result(
        result.unique_id,
        result.status,
        result.adapter_response or {},
        message=None if result.message is None else str(result.message),
        thread=result.thread_id or None,
        started_at=min(filter(None, (run_time(t.started_at) for t in timing)), default=None),
        finished_at=max(filter(None, (run_time(t.completed_at) for t in timing)), default=None),
        duration_s=run_seconds(result.execution_time),
        failures=as_count(result.failures),
    )


class _Threshold(Struct):
    count: float | None = None
    period: str | None = None

    @property
    def seconds(self) -> int | None:
        unit = _PERIOD_S.get(self.period or "")
        seconds = self.count * unit if unit and self.count is not None else None
        return int(seconds) if seconds is not None and is_data_age(seconds) else None


class Criteria(Struct):
    warn_after: _Threshold | None = None
    error_after: _Threshold | None = None

    @property
    def warn_after_s(self) -> int | None:
        return self.warn_after.seconds if self.warn_after else None

    @property
    def error_after_s(self) -> int | None:
        return self.error_after.seconds if self.error_after else None


class _Freshness(_Timed):
    max_loaded_at: datetime | None = None
    snapshotted_at: datetime | None = None
    max_loaded_at_time_ago_in_s: float | None = None
    criteria: Criteria | None = None
    error: str | int | None = None

    def dates(self) -> Iterator[tuple[str, datetime | None]]:
        # max_loaded_at is left out, because it is the user's data and can be ahead of any clock.
        yield from super().dates()
        yield f"snapshotted_at of {self.unique_id}", self.snapshotted_at


class Sources(Struct):
    results: list[_Freshness]
    elapsed_time: float | None = None

    def freshness(self) -> list[FreshnessResult]:
        return [_freshness(result) for result in self.results]


def _freshness(result: _Freshness) -> FreshnessResult:
    criteria = result.criteria or Criteria()
    loaded, checked = data_time(result.max_loaded_at), run_time(result.snapshotted_at)
    age = result.max_loaded_at_time_ago_in_s if loaded else None
    if age is not None and not is_data_age(age):
        age = (checked - loaded).total_seconds() if checked and loaded else None
    return FreshnessResult(
        node_id=result.unique_id,
        status=result.status,
        message=None if result.error is None else str(result.error),
        max_loaded_at=loaded,
        checked_at=checked,
        age_s=age,
        warn_after_s=criteria.warn_after_s,
        error_after_s=criteria.error_after_s,
    )
