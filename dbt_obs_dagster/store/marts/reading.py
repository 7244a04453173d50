"""Reads typed rows from the marts, and gathers the health of each project and target."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar

from msgspec import Struct

from dbt_obs_dagster.domain.errors import InputError, ObsError
from dbt_obs_dagster.domain.targets import ProjectTarget
from dbt_obs_dagster.store.marts.rows import (
    Attempt,
    NodeHealth,
    RemovedModel,
    TargetHealth,
    scope_of,
)
from dbt_obs_dagster.store.store import AFTER_AN_EDIT, Reader

RowType = TypeVar("RowType", bound=Struct)

ATTEMPTS = """(
    select attempts.*, row_number() over (
        partition by project_name, target_name, job_name, status order by finished_at desc
    ) as recency
    from fct_bottlenecks as attempts
) as attempts"""
NEWEST_FIRST = "order by finished_at desc, attempt_id"


def read_rows(
    reader: Reader, row_type: type[RowType], source: str, parameters: Sequence[Any] = ()
) -> list[RowType]:
    """Selects the columns that the type has as fields. `source` is all that follows FROM."""
    sql = f"select {', '.join(row_type.__struct_fields__)} from {source}"
    return [row_type(*row) for row in reader.query(sql, parameters)[1]]


def read_sums(
    reader: Reader,
    mart: str,
    keys: Sequence[str],
    sums: Sequence[str],
    *,
    time: str,
    starts: Sequence[datetime],
    end: datetime,
    only: Mapping[str, str | None] | None = None,
    where: str = "1 = 1",
    values: Sequence[Any] = (),
    apart: Sequence[str] = (),
) -> list[tuple[Any, ...]]:
    """Adds up a mart for each period and key. A row has the period's index, its keys and its sums.

    `starts` are the periods' starts, the latest first. `only` gives values that columns must have,
    and `values` are the parameters of `where`. Keys that are `apart` are not crossed: a row has
    one of them, and None for the others.
    """
    required = {column: value for column, value in (only or {}).items() if value}
    conditions = [where, f"{time} >= ?", f"{time} <= ?", *(f"{name} = ?" for name in required)]
    periods = " ".join(f"when {time} >= ? then {place}" for place in range(len(starts)))
    named = {f"key_{place}": key for place, key in enumerate([f"case {periods} end", *keys])}
    groups = ", ".join(named)
    if apart:
        sets = (", ".join(n for n in named if named[n] not in {*apart} - {one}) for one in apart)
        groups = f"grouping sets (({'), ('.join(sets)}))"
    sql = f"""select {", ".join([*named, *sums])} from (
            select mart.*, {", ".join(f"{key} as {name}" for name, key in named.items())}
            from {mart} as mart where {" and ".join(conditions)}
        ) as chosen
        group by {groups}"""
    return reader.query(sql, [*starts, *values, starts[-1], end, *required.values()])[1]


def latest(count: int, mart: str, where: str, *, per: str, time: str) -> str:
    """A source for `read_rows`: of the rows that meet a condition, the last few of each group."""
    return f"""(
        select mart.*, row_number() over (partition by {per} order by {time} desc) as recency
        from {mart} as mart where {where}
    ) as ranked where recency <= {count}"""


def one_of(column: str, values: Sequence[str]) -> str:
    """Returns an SQL `in` condition with one parameter marker for each value."""
    return f"{column} in ({', '.join('?' * len(values))})" if values else "1 = 0"


def stored_targets(reader: Reader) -> set[ProjectTarget]:
    rows = reader.query("select distinct project_name, target_name from raw_attempts")[1]
    return {(project, target) for project, target in rows}


def health_in_marts(reader: Reader) -> list[TargetHealth]:
    try:
        rows = read_rows(reader, NodeHealth, "node_health order by node_id")
        gone = read_rows(reader, RemovedModel, "removed_models order by removed_at desc, node_id")
    except InputError as error:
        raise ObsError(
            f"{error}\n`dbt-obs record` brings the marts up to date. {AFTER_AN_EDIT}"
        ) from None
    blamed = {row.last_attempt_id for row in rows if row.last_outcome != "success"}
    blamed |= {row.unreached_in for row in rows} | {row.failure_attempt_id for row in rows}
    named = sorted(filter(None, blamed))
    wanted = f"where recency = 1 or {one_of('attempt_id', named)}"
    attempts: dict[ProjectTarget, dict[str, Attempt]] = defaultdict(dict)
    for attempt in read_rows(reader, Attempt, f"{ATTEMPTS} {wanted} {NEWEST_FIRST}", named):
        attempts[scope_of(attempt)][attempt.attempt_id] = attempt
    health: dict[ProjectTarget, dict[str, NodeHealth]] = defaultdict(dict)
    for row in rows:
        health[scope_of(row)][row.node_id] = row
    removed: dict[ProjectTarget, dict[str, RemovedModel]] = defaultdict(dict)
    for model in gone:
        removed[scope_of(model)][model.node_id] = model
    edges: dict[ProjectTarget, list[tuple[str, str]]] = defaultdict(list)
    sql = "select project_name, target_name, parent_id, child_id from dim_edges"
    for project, target, parent, child in reader.query(sql)[1]:
        edges[project, target].append((parent, child))
    keys = dict.fromkeys([*attempts, *health])
    return [TargetHealth(key, health[key], edges[key], attempts[key], removed[key]) for key in keys]
