"""Every cost figure that the report can show, added up for each choice of its filters."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from datetime import date, datetime, time
from itertools import product, starmap
from typing import NamedTuple

from dbt_obs_dagster.answers.report.periods import PERIODS
from dbt_obs_dagster.answers.report.rows import CostRow, Json, seconds, short, table
from dbt_obs_dagster.costs.rules.totals import (
    NO_DOMAIN,
    OTHER_USERS,
    OVERHEAD,
    Total,
    Use,
    dearest_first,
    sender_kind,
    sender_name,
    totals_by,
)
from dbt_obs_dagster.domain.text import amount


class _Part(NamedTuple):
    """A share of one period's cost, which belongs either to one node or to one day."""

    domain: str
    job: str
    node_id: str | None = None
    day: date | None = None


# A domain and a job. None stands for all of them.
_Filters = tuple[str | None, str | None]
_Parts = dict[_Part, Total]


class CostData:
    def __init__(self, place_of: Callable[[str], int]) -> None:
        self._place_of = place_of
        # Most rows are the same under several filters, so each is kept once.
        self._rows: dict[tuple[Total, int | None, str | None, int | None], int] = {}
        self._views: list[Json] = []

    def add(self, spending: Mapping[Use, Total], other_use: Mapping[Use, Total]) -> None:
        """`other_use` is the use of the warehouse that belongs to no recorded run.

        Both hold every cost twice: by day, and with no day, by node.
        """
        parts_of = totals_by(spending, lambda use: (use.period, _part(use)))
        nodes = {key: total for key, total in parts_of.items() if not key[1].day}
        days = {key: total for key, total in parts_of.items() if key[1].day}
        for place, (period, length) in enumerate(PERIODS.items()):
            days_under = _under_each_filter(days, place)
            others = {
                use: total
                for use, total in other_use.items()
                if use.cost_date and use.period <= place
            }
            for filters, parts in _under_each_filter(nodes, place).items():
                view: Json = {"period": period, "domain": filters[0], "job": filters[1]}
                view |= self._totals(parts) | self._daily(days_under[filters], length)
                shown = others if filters == (None, None) else {}
                view["otherUse"] = self._named(totals_by(shown, lambda u: OTHER_USERS[u.used_by]))
                self._views.append(view)

    def _totals(self, parts: _Parts) -> Json:
        total = Total.of(parts.values())
        by_node, overhead = [], []
        for node_id, spent in dearest_first(totals_by(parts, lambda part: part.node_id)):
            if node_id and sender_kind(node_id) not in OVERHEAD:
                by_node.append(self._row(spent, node=self._place_of(node_id)))
            else:
                overhead.append(self._row(spent, name=sender_name(node_id)))
        return {
            "total": self._row(total),
            "caveat": total.caveat,
            "methods": sorted(total.methods),
            "byDomain": self._named(totals_by(parts, lambda part: part.domain)),
            "byJob": self._named(totals_by(parts, lambda part: part.job)),
            "byNode": by_node,
            "overhead": overhead,
        }

    def _daily(self, parts: _Parts, length: int | None) -> Json:
        dates = {part.day for part in parts if part.day}
        # A period of 7 days touches 8 dates, and a new store may have fewer days than the period.
        touched = (max(dates) - min(dates)).days + 1
        days = min(touched, length or touched)
        cost = Total.of(parts.values()).cost
        slots = {part: total for part, total in parts.items() if total.slot_ms is not None}
        return {
            "days": days,
            "dailyText": None if cost is None else amount(cost / days),
            "byDayAndDomain": self._dated(totals_by(parts, lambda part: (part.day, part.domain))),
            "slotsByDayAndJob": self._dated(totals_by(slots, lambda part: (part.day, part.job))),
        }

    def _named(self, totals: Mapping[str, Total]) -> list[int]:
        return [self._row(total, name=name) for name, total in dearest_first(totals)]

    def _dated(self, totals: Mapping[tuple[date | None, str], Total]) -> list[int]:
        return [
            self._row(total, name=name, at=seconds(datetime.combine(day, time.min)))
            for (day, name), total in totals.items()
            if day
        ]

    def _row(
        self, total: Total, node: int | None = None, name: str | None = None, at: int | None = None
    ) -> int:
        return self._rows.setdefault((total, node, name, at), len(self._rows))

    def as_json(self) -> Json:
        return {"rows": table(CostRow, starmap(_cost_row, self._rows)), "views": self._views}


def _cost_row(total: Total, node: int | None, name: str | None, at: int | None) -> CostRow:
    return CostRow(
        node=node,
        name=name,
        at=at,
        seconds=short(total.execution_s),
        method=total.method,
        cost=short(total.cost),
        cost_text=None if total.cost is None else amount(total.cost),
        credits=short(total.credits),
        credits_text=None if total.credits is None else amount(total.credits),
        slot_ms=short(total.slot_ms),
        billed=short(total.bytes_billed),
    )


def _part(use: Use) -> _Part:
    return _Part(use.domain or NO_DOMAIN, use.job, use.node_id, use.cost_date)


def _under_each_filter(
    totals: Mapping[tuple[int, _Part], Total], period: int
) -> dict[_Filters, _Parts]:
    """Groups a period's totals by filter. A period includes the shorter ones listed before it."""
    within = {key: total for key, total in totals.items() if key[0] <= period}
    found: dict[_Filters, _Parts] = defaultdict(dict)
    for part, total in totals_by(within, lambda key: key[1]).items():
        for filters in product((None, part.domain), (None, part.job)):
            found[filters][part] = total
    return found
