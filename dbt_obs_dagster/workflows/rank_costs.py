"""Ranks models, domains or jobs by their cost in a period, beside the period before."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from dbt_obs_dagster.warehouses.store import Store

Grouping = Literal["model", "domain", "job"]

_KEYS: dict[Grouping, str] = {"model": "node_id", "domain": "domain", "job": "job_name"}
_NOT_OURS = {
    "unrecorded_dbt": "(dbt runs not recorded)",
    "not_dbt": "(not dbt)",
    "idle": "(idle)",
}


@dataclass(frozen=True)
class Line:
    """`key` is the node id, domain or job: None for dbt's statements that have none."""

    name: str
    key: str | None
    used_by: str
    cost: float | None
    previous_cost: float | None
    change: float | None
    change_percent: float | None
    credits: float | None
    execution_s: float | None
    query_count: int
    unknown_cost_count: int
    cost_method: str | None


def rank_costs(
    store: Store, by: Grouping, days: int, now: datetime, target: str | None = None
) -> list[Line]:
    """The dearest first, and then what dbt's recorded runs did not use."""
    end = now.replace(tzinfo=None)
    start = end - timedelta(days=days)
    sql = f"""with periods as (
            select used_by, cost, credits, execution_s, query_count, unknown_cost_count,
                cost_method,
                case when started_at >= ? then 1 else 0 end as is_latest,
                case when used_by = 'dbt' then {_KEYS[by]} end as ranked_key
            from fct_queries
            where started_at >= ? and started_at <= ? {"and target_name = ?" if target else ""}
        )
        select used_by, ranked_key, is_latest, sum(cost) as total_cost,
            sum(credits) as total_credits, sum(execution_s) as total_s,
            sum(query_count) as queries, sum(unknown_cost_count) as unknown_count,
            min(nullif(cost_method, 'no_warehouse')) as first_method,
            max(nullif(cost_method, 'no_warehouse')) as last_method,
            count(*) - count(credits) as uncredited
        from periods group by used_by, ranked_key, is_latest"""
    _, rows = store.query(sql, [start, start - timedelta(days=days), end, *filter(None, [target])])
    totals = {tuple(row[:3]): row[3:] for row in rows}
    lines = [
        _line(by, used_by, key, totals.get((used_by, key, 1)), totals.get((used_by, key, 0)))
        for used_by, key in {row[:2] for row in rows}
    ]
    return sorted(lines, key=_rank)


def _line(
    by: Grouping,
    used_by: str,
    key: str | None,
    latest: tuple[Any, ...] | None,
    before: tuple[Any, ...] | None,
) -> Line:
    cost, credits, seconds, count, unknown, first, last, uncredited = latest or (None,) * 8
    cost, credits = _known(cost, unknown), _known(credits, uncredited)
    previous = _known(before[0], before[4]) if before else None
    method = "mixed" if first != last else last or "no_warehouse"
    change = None if cost is None or previous is None else cost - previous
    return Line(
        name=_NOT_OURS.get(used_by) or _name(by, key),
        key=key,
        used_by=used_by,
        cost=cost,
        previous_cost=previous,
        change=change,
        change_percent=100 * change / previous if change is not None and previous else None,
        credits=credits,
        execution_s=seconds,
        query_count=int(count or 0),
        unknown_cost_count=int(unknown or 0),
        cost_method=None if cost is None and credits is None else method,
    )


def _known(total: float | None, unknown_count: int | None) -> float | None:
    """Free statements beside unknown ones do not make a total zero."""
    return None if unknown_count and not total else total


def _name(by: Grouping, key: str | None) -> str:
    if key is None:
        return f"(no {by})"
    kind, *parts = key.split(".")
    if by != "model" or len(parts) < 2:
        return key
    # A test's id ends in a hash, and a model's may end in its version.
    name = parts[1] if kind == "test" else ".".join(parts[1:])
    return name if kind == "model" else f"{name} ({kind})"


def _rank(line: Line) -> tuple[bool, float, float, float, str]:
    sizes = (line.cost or 0, line.credits or 0, line.execution_s or 0)
    return line.used_by != "dbt", -sizes[0], -sizes[1], -sizes[2], line.name
