"""Run results, source freshness and the catalog, each written afresh from the ledger.

They are in the newest schemas whichever dbt ran, and hold only nodes that the project still has.
"""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Any, TypeVar

from dbt_obs_dagster.catalog.rules.latest import Dated
from dbt_obs_dagster.domain.records import FreshnessResult, NodeResult

T = TypeVar("T")
Json = dict[str, Any]

_PERIODS = (("day", 86400), ("hour", 3600), ("minute", 60))
# dbt's way to say that a table has no rows.
_NEVER = datetime(1, 1, 1, tzinfo=UTC)


def stamp(at: datetime) -> str:
    """Formats a time. OpenMetadata drops a result whose time has an offset or no fraction."""
    return at.astimezone(UTC).replace(tzinfo=None).isoformat(timespec="microseconds") + "Z"


def current(entries: Mapping[str, Dated[T]], node_ids: Collection[str]) -> dict[str, Dated[T]]:
    return {node_id: entries[node_id] for node_id in sorted(entries) if node_id in node_ids}


def run_results(tests: Mapping[str, Dated[NodeResult]], version: str, at: datetime) -> Json:
    """Builds run_results.json, even with no results: OpenMetadata makes no test case without it."""
    results = [
        {
            "unique_id": node_id,
            "status": test.value.status,
            "message": test.value.message,
            "failures": test.value.failures,
            **_execution(test.value.started_at or test.at, test.at, test.value.duration_s),
        }
        for node_id, test in tests.items()
    ]
    metadata = _metadata("run-results/v6", version, [at, *(test.at for test in tests.values())])
    return {"metadata": metadata, "results": results, "elapsed_time": 0, "args": {"which": "test"}}


def sources(checks: Mapping[str, Dated[FreshnessResult]], version: str) -> Json:
    metadata = _metadata("sources/v3", version, [check.at for check in checks.values()])
    results = [_freshness(check.value, check.at) for check in checks.values()]
    return {"metadata": metadata, "results": results, "elapsed_time": 0}


def _freshness(check: FreshnessResult, at: datetime) -> Json:
    # A check that has a message and no `max_loaded_at` is one whose query failed.
    if check.status == "runtime error" or (check.message and check.max_loaded_at is None):
        return {"unique_id": check.node_id, "status": "runtime error", "error": check.message}
    loaded = check.max_loaded_at or _NEVER
    return {
        "unique_id": check.node_id,
        "status": check.status,
        "max_loaded_at": stamp(loaded),
        "snapshotted_at": stamp(at),
        "max_loaded_at_time_ago_in_s": (at - loaded).total_seconds(),
        "criteria": {
            "warn_after": _threshold(check.warn_after_s),
            "error_after": _threshold(check.error_after_s),
        },
        **_execution(at, at, None),
    }


def _threshold(seconds: int | None) -> Json | None:
    fits = ((name, size) for name, size in _PERIODS if seconds is not None and seconds % size == 0)
    return next(({"count": (seconds or 0) // size, "period": name} for name, size in fits), None)


def catalog(relations: Mapping[str, Dated[Json]], version: str) -> Json:
    sections: dict[str, Json] = {"nodes": {}, "sources": {}}
    for node_id, relation in relations.items():
        section = sections["sources" if node_id.startswith("source.") else "nodes"]
        section[node_id] = _relation(node_id, relation.value)
    metadata = _metadata("catalog/v1", version, [relation.at for relation in relations.values()])
    return {"metadata": metadata, **sections, "errors": None}


def _relation(node_id: str, relation: Json) -> Json:
    """Builds a catalog entry, replacing the adapters' nulls where OpenMetadata requires text."""
    where = relation.get("metadata") or {}
    columns = (relation.get("columns") or {}).items()
    return {
        "unique_id": node_id,
        "metadata": where | {key: where.get(key) or "" for key in ("type", "schema", "name")},
        "columns": {
            name: {
                "name": column.get("name") or name,
                "type": column.get("type") or "",
                "index": position if column.get("index") is None else column["index"],
                "comment": column.get("comment"),
            }
            for position, (name, column) in enumerate(columns, 1)
        },
        "stats": {},
    }


def _execution(started: datetime, finished: datetime, seconds: float | None) -> Json:
    timing = {"name": "execute", "started_at": stamp(started), "completed_at": stamp(finished)}
    return {
        "timing": [timing],
        "thread_id": "main",
        "execution_time": seconds or 0,
        "adapter_response": {},
    }


def _metadata(schema: str, version: str, times: Collection[datetime]) -> Json:
    return {
        "dbt_schema_version": f"https://schemas.getdbt.com/dbt/{schema}.json",
        "dbt_version": version,
        "generated_at": stamp(max(times)),
    }
