"""Cancels the queries that an attempt has left running in Snowflake."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from msgspec import structs

from dbt_obs_dagster.warehouses.running import RunningQuery, TwinQueryError, Unfinished, is_run_of
from dbt_obs_dagster.warehouses.session import Session

# A thread signs in only after dbt has logged its first statement.
_DELAYS_S = (-1, 30)
_UNDER_WAY = ("running", "queued", "blocked", "resuming_warehouse")
# Query history lacks the comments before a statement, and may lack its last `;`.
_AROUND = re.compile(r"\A(?:\s+|--[^\n]*|/\*.*?\*/)*+|[\s;]+\Z", re.DOTALL)
# With no end to its range, the function lists the user's running queries too.
_HISTORY = """select query_id, session_id, execution_status, left(query_text, 2000),
        datediff(millisecond, start_time, current_timestamp())
    from table(information_schema.query_history_by_user(result_limit => 10000))"""


class Listed(NamedTuple):
    query_id: str
    session_id: int
    is_under_way: bool
    query: RunningQuery


def end_queries(session: Session, unfinished: Unfinished, scrub: Callable[[str], str]) -> None:
    rows = session.fetch(_HISTORY)[1]
    # Going by a query's age makes the server's clock irrelevant.
    now = datetime.now(UTC)
    history = [
        Listed(
            query_id,
            session_id,
            status.lower() in _UNDER_WAY,
            RunningQuery(_AROUND.sub("", scrub(sql or "")), now - timedelta(milliseconds=age)),
        )
        for query_id, session_id, status, sql, age in rows
    ]
    ours, is_doubtful = own_queries(history, unfinished)
    for query_id in ours:
        if re.fullmatch(r"[\w-]+", query_id):
            session.fetch(f"select system$cancel_query('{query_id}')")
    if is_doubtful:
        raise TwinQueryError


def own_queries(history: Sequence[Listed], unfinished: Unfinished) -> tuple[list[str], bool]:
    """Returns the ids to cancel, and whether a query was spared that may be the attempt's.

    A session is the attempt's if dbt has logged the id of a query in it. A thread's first query has
    no such proof, and so must be the only one with its text at that time, running or not.
    """
    sessions = {own.session_id for own in history if own.query_id in unfinished.query_ids}
    ours, is_doubtful = [], False
    for statement in unfinished.statements:
        bare = structs.replace(statement, sql=_AROUND.sub("", statement.sql))
        found = [
            listed
            for listed in history
            if listed.query_id not in unfinished.query_ids
            and is_run_of(listed.query, bare, _DELAYS_S)
        ]
        found = [listed for listed in found if listed.session_id in sessions] or found
        if running := [listed.query_id for listed in found if listed.is_under_way]:
            ours += running if len(found) == 1 else []
            is_doubtful |= len(found) > 1
    return ours, is_doubtful
