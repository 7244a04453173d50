"""Recognises a killed attempt's queries, which Postgres carries on with after its client has died.

dbt's sessions do not say which invocation they belong to, so a query is known by its text and by
the moment at which dbt logged that it was sending it.
"""

from dataclasses import dataclass
from datetime import datetime

from dbt_obs_dagster.domain.records import Statement

# dbt logs a statement just before it sends it, and may have to connect in between.
_EARLIEST_S, _LATEST_S = -0.5, 3
# Both sides keep only the start of a long text. This many characters always fit in Postgres's 1 kB.
_MAY_BE_CUT = 250


@dataclass(frozen=True)
class RunningQuery:
    sql: str
    started_at: datetime


def is_run_of(query: RunningQuery, statement: Statement) -> bool:
    delay = (query.started_at - statement.started_at).total_seconds()
    shorter, longer = sorted((query.sql.strip(), statement.sql.strip()), key=len)
    same = shorter == longer or (len(shorter) >= _MAY_BE_CUT and longer.startswith(shorter))
    return same and _EARLIEST_S <= delay <= _LATEST_S
