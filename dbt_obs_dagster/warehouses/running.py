"""Recognises an attempt's statements among the queries that a warehouse is running."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.domain.records import Statement

# Both sides keep only the start of a long text. This many characters always fit in Postgres's 1 kB.
_MAY_BE_CUT = 250
_CLOCK_DOUBT = timedelta(milliseconds=100)


@dataclass(frozen=True)
class Unfinished:
    """The statements of one invocation of dbt that are to be stopped."""

    statements: Sequence[Statement]
    invocation_id: str | None = None
    # The warehouse's ids of the statements that it has finished.
    query_ids: frozenset[str] = frozenset()
    # False while dbt goes on with other nodes, whose statements must be left alone.
    has_ended: bool = True

    @classmethod
    def among(
        cls,
        sent: Sequence[Statement],
        chosen: Sequence[Statement],
        invocation_id: str | None,
        *,
        has_ended: bool,
    ) -> "Unfinished":
        ids = frozenset(statement.query_id for statement in sent if statement.query_id)
        # Any session may send these words, so they prove nothing.
        chosen = [own for own in chosen if own.sql.upper() not in ("BEGIN", "COMMIT")]
        return cls(chosen, invocation_id, ids, has_ended)


@dataclass(frozen=True)
class RunningQuery:
    sql: str
    started_at: datetime
    connected_at: datetime | None = None


class TwinQueryError(ObsError):
    def __init__(self) -> None:
        super().__init__("another session began the same query at the same moment.")


def is_same_text(one: str, other: str) -> bool:
    shorter, longer = sorted((one.strip(), other.strip()), key=len)
    return shorter == longer or (len(shorter) >= _MAY_BE_CUT and longer.startswith(shorter))


def is_run_of(
    query: RunningQuery, statement: Statement, delays_s: tuple[float, float] = (-0.5, 3)
) -> bool:
    """Knows a query by its text, and by the moment at which dbt logged that it was sending it.

    dbt logs a statement just before it sends it, and may have to connect in between.
    """
    # Once the connection is lost, its session may be gone, and a newer one be the only match.
    is_newer = query.connected_at and query.connected_at > statement.started_at + _CLOCK_DOUBT
    if statement.status == "error" and is_newer:
        return False
    delay = (query.started_at - statement.started_at).total_seconds()
    return is_same_text(query.sql, statement.sql) and delays_s[0] <= delay <= delays_s[1]
