"""Ranks models, domains or jobs by their cost in a period, beside the period before."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from dbt_obs_dagster.costs.rules.comparison import Comparison, compare, percent_change
from dbt_obs_dagster.costs.rules.savings import Decided
from dbt_obs_dagster.costs.rules.totals import (
    NO_DOMAIN,
    OTHER_USERS,
    OVERHEAD,
    Period,
    Total,
    Use,
    dearest_first,
    sender_kind,
    sender_name,
    totals_by,
)
from dbt_obs_dagster.costs.spending import read_decisions, read_spending
from dbt_obs_dagster.store.store import ReadOnlyStore

Grouping = Literal["model", "domain", "job"]

_COLUMNS: dict[Grouping, str] = {"model": "node_id", "domain": "domain", "job": "job_name"}


@dataclass(frozen=True)
class Line:
    """One line of a ranking. `key` is its node id, domain or job, or None if it has none."""

    name: str
    key: str | None
    # A resource type, a kind of overhead, `domain` or `job`; or else the same as `used_by`.
    kind: str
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
    # The part of the cost and of the time that auditing adds, if it sent any statement.
    audit_cost: float | None
    audit_s: float | None


@dataclass(frozen=True)
class Ranking:
    period: Period
    # Each list has the most expensive line first.
    ranked: list[Line]
    overhead: list[Line]
    other_users: list[Line]
    # The total of the ranked lines and the overhead, without other users.
    total: Total
    # The part of that which copies, publishes and drops audited tables.
    audit: Total
    # The targets that dbt's statements of the period ran on.
    targets: list[str]
    decided: list[Decided]
    # The total against that of the period before, with its drivers by their lines' keys.
    comparison: Comparison[str | None] | None


def rank_costs(
    store: ReadOnlyStore,
    by: Grouping,
    days: int,
    now: datetime,
    target: str | None = None,
    project: str | None = None,
) -> Ranking:
    period, column = Period(days, now), _COLUMNS[by]
    only = {"target_name": target, "project_name": project}
    with store.reader() as reader:
        decided = read_decisions(reader, [period.start], period.end, only)
        spending = read_spending(
            reader,
            [column, "target_name", "is_for_audit"],
            [period.start, period.before.start],
            period.end,
            only=only,
        )

    def subject(use: Use) -> Use:
        kept = {column: getattr(use, column)} if use.used_by == "dbt" else {}
        return Use(0, use.used_by, **kept)

    latest, before = (
        totals_by({use: total for use, total in spending.items() if use.period == place}, subject)
        for place in (0, 1)
    )
    audits = totals_by(
        {u: t for u, t in spending.items() if u.is_for_audit and not u.period}, subject
    )
    lines = [
        _line(by, use, total, before.get(use, Total()).cost, audits.get(use, Total()))
        for use, total in dearest_first(dict.fromkeys(before, Total()) | latest)
    ]
    ours = [use for use in spending if use.used_by == "dbt" and use.period == 0]
    by_key = (
        {getattr(use, column): total for use, total in side.items() if use.used_by == "dbt"}
        for side in (latest, before)
    )
    return Ranking(
        period,
        ranked=[line for line in lines if line.used_by == "dbt" and line.kind not in OVERHEAD],
        overhead=[line for line in lines if line.kind in OVERHEAD],
        other_users=[line for line in lines if line.used_by != "dbt"],
        total=Total.of([spending[use] for use in ours]),
        audit=Total.of([spending[use] for use in ours if use.is_for_audit]),
        targets=sorted({use.target_name for use in ours if use.target_name}),
        decided=decided,
        comparison=compare(*by_key),
    )


def _describe(by: Grouping, use: Use) -> tuple[str, str]:
    """The name and the kind of a line."""
    if use.used_by != "dbt":
        return OTHER_USERS[use.used_by], use.used_by
    if by == "model":
        return sender_name(use.node_id), sender_kind(use.node_id)
    return (use.job if by == "job" else use.domain or NO_DOMAIN), by


def _line(by: Grouping, use: Use, total: Total, previous: float | None, audit: Total) -> Line:
    name, kind = _describe(by, use)
    change = None if total.cost is None or previous is None else total.cost - previous
    return Line(
        name=name,
        key=getattr(use, _COLUMNS[by]),
        kind=kind,
        used_by=use.used_by,
        cost=total.cost,
        previous_cost=previous,
        change=change,
        change_percent=percent_change(total.cost, previous),
        credits=total.credits,
        execution_s=total.execution_s,
        query_count=total.query_count,
        unknown_cost_count=total.unknown_cost_count,
        cost_method=total.method,
        audit_cost=audit.cost,
        audit_s=audit.execution_s,
    )
