"""Masks the errors in a record. Its bundle keeps dbt's own text, for `dbt-obs logs`."""

from collections import defaultdict
from typing import TypeVar

from msgspec import structs

from dbt_obs_dagster.domain.records import FreshnessResult, NodeResult, Record, failure_summary
from dbt_obs_dagster.domain.row_values.errors import Origin
from dbt_obs_dagster.domain.row_values.harmless import HEADER
from dbt_obs_dagster.domain.statuses import TIMED_OUT

R = TypeVar("R", NodeResult, FreshnessResult)


def without_row_values(record: Record, manifest: bytes | None = None) -> Record:
    if record.hides_row_values:
        return record
    sent: dict[str | None, list[str]] = defaultdict(list)
    for statement in record.statements:
        sent[statement.node_id].append(statement.sql)

    def masked(result: R) -> R:
        own: list[str] = sent[result.node_id]
        sql = "\n".join([result.node_id, record.compiled_sql.get(result.node_id, ""), *own])
        # A record with no statement at all was made without dbt's log, so nothing is known.
        has_queried = bool(own) or not record.statements
        return masked_result(result, Origin(sql, has_queried, manifest or b""))

    results, freshness = list(map(masked, record.results)), list(map(masked, record.freshness))
    ending, error = record.ending, record.error_message
    if ending and error:
        if error == failure_summary(record.results, record.freshness):
            error = failure_summary(results, freshness)
        elif _has_dbts_error(error):
            error = of_command(record, error, manifest)
        ending = structs.replace(ending, error_message=error)
    return structs.replace(
        record, results=results, freshness=freshness, ending=ending, hides_row_values=True
    )


def masked_result(result: R, origin: Origin) -> R:
    # A test that fails says only how many rows it found, and a unit test is judged when read.
    is_error = result.outcome == "failure" and result.status not in ("fail", TIMED_OUT)
    if not result.message or not (is_error or _has_dbts_error(result.message)):
        return result
    return structs.replace(result, message=origin.masked(result.message))


def of_command(record: Record, error: str, manifest: bytes | None = None) -> str:
    """Masks an error that belongs to no node, unless dbt had not yet asked the warehouse."""
    if not record.statements:
        return error
    sql = "\n".join(statement.sql for statement in record.statements)
    return Origin(sql, True, manifest or b"").masked(error)


def _has_dbts_error(text: str) -> bool:
    return " failed, error:" in text or any(map(HEADER.fullmatch, text.split("\n")))
