"""Every cost figure that the report can show, added up for each choice of its filters."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time
from itertools import product
from operator import attrgetter
from typing import Any, NamedTuple

from dbt_obs_dagster.answers.report.periods import Choice, cost_starts
from dbt_obs_dagster.answers.report.rows import CostRow, Json, seconds, short, table, written
from dbt_obs_dagster.costs.rules.comparison import Driver, compare, percent_change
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
from dbt_obs_dagster.domain.text import counted


class _Part(NamedTuple):
    """A share of one period's cost, which belongs either to one node or to one day."""

    domain: str
    job: str
    node_id: str | None
    day: date | None
    is_for_audit: bool


class _Line(NamedTuple):
    total: Total
    node: int | None = None
    name: str | None = None
    at: int | None = None
    before: float | None = None
    audit: float | None = None


class _Span(NamedTuple):
    """Places in the list of starts: those of a period, and those of the one before it."""

    own: range
    before: range
    days: int | None


# A domain and a job. None stands for all of them.
_Filters = tuple[str | None, str | None]
_Parts = dict[_Part, Total]
_NOTHING = Total()


class CostData:
    def __init__(self, place_of: Callable[[str], int], currency: str) -> None:
        self._place_of, self._currency = place_of, currency
        # Most rows are the same under several filters, so each is kept once.
        self._rows: dict[_Line, int] = {}
        self._views: list[Json] = []

    def add(
        self,
        spending: Mapping[Use, Total],
        other_use: Mapping[Use, Total],
        choices: Sequence[Choice],
    ) -> None:
        """`other_use` is the use of the warehouse that belongs to no recorded run.

        Both hold every cost twice: by day, and with no day, by node.
        """
        parts_of = totals_by(spending, lambda use: (use.period, _part(use)))
        nodes = {key: total for key, total in parts_of.items() if not key[1].day}
        days = {key: total for key, total in parts_of.items() if key[1].day}
        others = {use: total for use, total in other_use.items() if use.cost_date}
        for span, names in _spans(choices).items():
            nodes_before, days_before = (_filtered(some, span.before) for some in (nodes, days))
            own_days, own_nodes = (_filtered(some, span.own) for some in (days, nodes))
            used = [
                totals_by(
                    {use: total for use, total in others.items() if use.period in places},
                    lambda use: OTHER_USERS[use.used_by],
                )
                for places in (span.own, span.before)
            ]
            for filters, parts in own_nodes.items():
                view: Json = {"periods": names, "domain": filters[0], "job": filters[1]}
                view |= self._totals(parts, nodes_before[filters])
                view |= self._daily(own_days[filters], days_before[filters], span.days)
                view["otherUse"] = self._named(*used) if filters == (None, None) else []
                self._views.append(view)

    def _totals(self, parts: _Parts, earlier: _Parts) -> Json:
        audits = {part: total for part, total in parts.items() if part.is_for_audit}

        def by(field: str) -> list[dict[str, Total]]:
            return [totals_by(some, attrgetter(field)) for some in (parts, earlier)]

        now, before = by("node_id")
        audited = totals_by(audits, attrgetter("node_id"))
        by_node: list[int] = []
        overhead: list[int] = []
        for node_id, spent in dearest_first(now):
            node, name = self._sender(node_id)
            then, audit = before.get(node_id, _NOTHING).cost, audited.get(node_id, _NOTHING).cost
            row = self._row(_Line(spent, node, name, None, then, audit))
            (overhead if node is None else by_node).append(row)
        total, audit_total = Total.of(now.values()), Total.of(audited.values())
        return {
            "total": self._row(_Line(total)),
            "audit": self._row(_Line(audit_total)) if audits else None,
            "caveat": total.caveat,
            "methods": sorted(total.methods),
            "change": self._change(now, before),
            "byDomain": self._named(*by("domain")),
            "byJob": self._named(*by("job")),
            "byNode": by_node,
            "overhead": overhead,
        }

    def _sender(self, node_id: str | None) -> tuple[int | None, str | None]:
        """The node's place, or else a name for what is not ranked with the models."""
        if node_id and sender_kind(node_id) not in OVERHEAD:
            return self._place_of(node_id), None
        return None, sender_name(node_id)

    def _change(self, now: Mapping[str, Total], before: Mapping[str, Total]) -> Json | None:
        if not (found := compare(now, before)):
            return None
        drivers: list[tuple[int | None, str | None, Driver[Any]]]
        drivers = [(*self._sender(driver.key), driver) for driver in found.drivers]
        if found.rest:
            drivers.append((None, f"{counted(found.rest.key, 'other')}, together", found.rest))
        return {
            "words": found.words(self._currency),
            "measure": found.measure,
            "percent": _rounded(percent_change(found.now, found.before)),
            "drivers": [
                {
                    "node": node,
                    "name": name,
                    "change": driver.change,
                    "text": found.signed(driver.change, self._currency),
                    "statements": driver.now.query_count,
                    "before": driver.before.query_count,
                }
                for node, name, driver in drivers
            ],
        }

    def _daily(self, parts: _Parts, earlier: _Parts, length: int | None) -> Json:
        dates = {part.day for part in parts if part.day}
        # A period of 7 days touches 8 dates, and a new store may have fewer days than the period.
        touched = (max(dates) - min(dates)).days + 1
        days = min(touched, length or touched)
        cost = Total.of(parts.values()).cost
        slots = {part: total for part, total in parts.items() if total.slot_ms is not None}
        return {
            "days": days,
            "dailyText": written(None if cost is None else cost / days),
            "byDay": self._dated(totals_by(parts, lambda part: (part.day, None))),
            "byDayBefore": self._dated(totals_by(earlier, lambda part: (part.day, None))),
            "byDayAndDomain": self._dated(totals_by(parts, lambda part: (part.day, part.domain))),
            "slotsByDayAndJob": self._dated(totals_by(slots, lambda part: (part.day, part.job))),
        }

    def _named(self, totals: Mapping[str, Total], before: Mapping[str, Total]) -> list[int]:
        return [
            self._row(_Line(total, name=name, before=before.get(name, _NOTHING).cost))
            for name, total in dearest_first(totals)
        ]

    def _dated(self, totals: Mapping[tuple[date | None, str | None], Total]) -> list[int]:
        return [
            self._row(_Line(total, name=name, at=seconds(datetime.combine(day, time.min))))
            for (day, name), total in totals.items()
            if day
        ]

    def _row(self, line: _Line) -> int:
        return self._rows.setdefault(line, len(self._rows))

    def as_json(self) -> Json:
        return {"rows": table(CostRow, map(_cost_row, self._rows)), "views": self._views}


def _cost_row(line: _Line) -> CostRow:
    total = line.total
    return CostRow(
        node=line.node,
        name=line.name,
        at=line.at,
        seconds=short(total.execution_s),
        method=total.method,
        cost=short(total.cost),
        cost_text=written(total.cost),
        credits=short(total.credits),
        credits_text=written(total.credits),
        slot_ms=short(total.slot_ms),
        billed=short(total.bytes_billed),
        before=short(line.before),
        before_text=written(line.before),
        percent=_rounded(percent_change(total.cost, line.before)),
        audit=short(line.audit),
        audit_text=written(line.audit),
    )


def _rounded(percent: float | None) -> int | None:
    return None if percent is None else round(percent)


def _part(use: Use) -> _Part:
    domain = use.domain or NO_DOMAIN
    return _Part(domain, use.job, use.node_id, use.cost_date, bool(use.is_for_audit))


def _spans(choices: Sequence[Choice]) -> dict[_Span, list[str]]:
    """The names of the periods that cover each span. Those that are cut short share one."""
    starts, found = cost_starts(choices), defaultdict(list)
    for choice in choices:
        end = starts.index(choice.cost_start) + 1
        before = range(end, starts.index(choice.compared_from) + 1 if choice.compared_from else end)
        days = choice.period.days if choice.period and choice.cost_start == choice.start else None
        found[_Span(range(end), before, days)].append(choice.name)
    return found


def _filtered(totals: Mapping[tuple[int, _Part], Total], places: range) -> dict[_Filters, _Parts]:
    """Adds up the totals of these places, and groups them by the filters that let them through."""
    within = {key: total for key, total in totals.items() if key[0] in places}
    found: dict[_Filters, _Parts] = defaultdict(dict)
    for part, total in totals_by(within, lambda key: key[1]).items():
        for filters in product((None, part.domain), (None, part.job)):
            found[filters][part] = total
    return found
