"""The one query that measures a table's values, and the reading of its rows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from dbt_obs_dagster.domain.text import digest
from dbt_obs_dagster.monitors.rules.values.figures import (
    ENOUGH_ROWS,
    LEAST_FOR_A_LEVEL,
    Figures,
    Slice,
)
from dbt_obs_dagster.warehouses.facts import Adapter

_HOUR, _DAY = 3600, 86400
# The past is cut into hours for this long, and into days before that.
_HOURLY_S = 8 * _DAY
# A timestamp with no zone may be this far ahead of UTC. A later one is a mistake.
_AHEAD_S = 15 * _HOUR
_NUMBER = re.compile(
    r"(u?(tiny|small|big|huge)?int(eger|\d*)|(big)?(numeric|decimal)|number|float\d*|real"
    r"|double( precision)?)(\(.*\))?",
    re.IGNORECASE,
)
_TEXT = re.compile(r"((var)?char(acter( varying)?)?|(ci)?text|string|uuid)(\(\d+\))?", re.I)
_KEY = re.compile(r"(?i:(.*_)?(id|key|sk|pk|no|nr|number|seq|sequence|index))|.*[a-z](Id|ID|Key)")


def is_number(data_type: str | None) -> bool:
    return bool(_NUMBER.fullmatch(data_type or ""))


def is_text(data_type: str | None) -> bool:
    return bool(_TEXT.fullmatch(data_type or ""))


def has_a_level(name: str, data_type: str | None) -> bool:
    """The size of a key says nothing."""
    return is_number(data_type) and not _KEY.fullmatch(name)


def has_distinct_values(data_type: str | None) -> bool:
    """Those of a date or a flag only follow the span of the load, and others cannot be compared."""
    return is_number(data_type) or is_text(data_type)


class Measured(NamedTuple):
    name: str
    quoted: str
    has_distinct: bool
    has_level: bool


class Bounds(NamedTuple):
    """The rows past `new` are new. Those of the load before begin past `last`, and are measured
    again. Those past `earlier` are read only to find their repeats."""

    earlier: int
    last: int
    new: int


@dataclass(frozen=True)
class Rows:
    """The rows of a table that we may read."""

    adapter: Adapter
    path: str
    now: float
    # SQL for the time at which a row arrived, and a source's `freshness.filter`.
    timestamp: str | None = None
    filter: str | None = None

    @property
    def moment(self) -> str:
        return f"floor({self.adapter.epoch_sql.format(self.timestamp)})"

    def source(self, after: float | None = None) -> str:
        """What follows `from`."""
        # The line break ends a comment in the filter.
        conditions = [f"({self.filter}\n)"] if self.filter else []
        if after is not None:
            # A plain comparison lets the warehouse use its partitions and indexes.
            day = datetime.fromtimestamp(max(after - _DAY, 0), UTC).date()
            conditions += [f"{self.timestamp} >= '{day}'"] * (after > _DAY)
            conditions += [f"{self.moment} > {int(after)}"]
            conditions += [f"{self.moment} <= {int(self.now) + _AHEAD_S}"]
        return f"{self.path} where {' and '.join(conditions)}" if conditions else self.path


@dataclass(frozen=True)
class Query:
    rows: Rows
    columns: Sequence[Measured]
    step: int = 1
    bounds: Bounds | None = None
    # With a timestamp and no bounds: how many days to read before the newest row, and from when.
    days: int = 1
    since: float = 0
    # The rows past this time came after an earlier look, and are no part of the past.
    looked_at: float | None = None

    @property
    def sql(self) -> str:
        rows, double = self.rows, self.rows.adapter.column_type("DOUBLE")
        hashed = ", ".join(column.quoted for column in self.columns)
        chosen = [f"{rows.adapter.hash_sql.format(hashed) if hashed else 0} as row_hash"]
        chosen += [f"{rows.moment if rows.timestamp else 0} as moment"]
        totals = ["count(*)", "min(moment)", "max(moment)", "count(case when nth > 1 then 1 end)"]
        totals += ["sum(mod(row_hash, 1000003))"]
        for n, column in enumerate(self.columns):
            # A large value that is only counted need not be carried through the sorts.
            mark = f"case when {column.quoted} is not null then 1 end"
            chosen += [f"{column.quoted if column.has_distinct else mark} as c{n}"]
            totals += [f"count(c{n})", *[f"count(distinct c{n})"] * column.has_distinct]
            if column.has_level:
                size = f"abs(cast({column.quoted} as {double}))"
                chosen += [f"case when {size} > 0 and {size} < 1e300 then ln({size}) end as l{n}"]
                totals += [f"count(case when c{n} > 0 then 1 end)", f"count(l{n})"]
                totals += [f"sum(l{n})", f"sum(l{n} * l{n})"]
        source, part, conditions = self._choice()
        # Rows that are alike have one hash, so a sample has all of them or none.
        conditions += [f"mod(row_hash, {self.step}) = 0"] * (self.step > 1)
        return f"""select part, {", ".join(totals)}
            from (
                select chosen.*, {part} as part,
                    row_number() over (partition by row_hash order by moment) as nth
                from (select {", ".join(chosen)} from {source}) as chosen
                {self._newest()} where {" and ".join(conditions) or "true"}
            ) as parted
            group by part order by part desc"""

    def _newest(self) -> str:
        rows = self.rows
        if not rows.timestamp or self.bounds:
            return ""
        newest = f"select max({rows.moment}) as latest from {rows.source(self.since)}"
        return f"cross join ({newest}) as newest"

    def _choice(self) -> tuple[str, str, list[str]]:
        """The rows to read, and the number of each one's slice, which is highest for the oldest."""
        if not self.rows.timestamp:
            return self.rows.source(), "0", []
        if bounds := self.bounds:
            part = f"case when moment > {bounds.new} then 0 when moment > {bounds.last} then 1"
            return self.rows.source(bounds.earlier), f"{part} else 2 end", []
        age = "(latest - moment)"
        hour = f"""case when {age} < {_HOURLY_S} then floor({age} / {_HOUR})
            else 24 * floor({age} / {_DAY}) end"""
        # Quiet hours are joined until they have enough rows.
        part = f"floor((rank() over (order by {hour}) - 1) / {ENOUGH_ROWS})"
        if self.looked_at:
            part = f"case when moment > {int(self.looked_at)} then -1 else {part} end"
        return self.rows.source(self.since), part, [f"{age} < {self.days * _DAY}"]

    def slices(self, found: Sequence[Sequence[Any]]) -> list[Slice]:
        slices: list[Slice] = []
        for part, rows, oldest, newest, repeats, checksum, *totals in found:
            after = slices[-1].newest if slices else int(oldest) - 1
            is_dated = bool(self.rows.timestamp)
            slices.append(
                Slice(
                    rows=int(rows),
                    columns=dict(self._figures(iter(totals))),
                    repeats=int(repeats) if self.columns else None,
                    after=(self.bounds[2 - int(part)] if self.bounds else after)
                    if is_dated
                    else None,
                    newest=int(newest) if is_dated else None,
                    checksum=digest(int(rows), int(newest), int(checksum)),
                    step=self.step,
                )
            )
        return slices

    def _figures(self, totals: Iterator[Any]) -> Iterator[tuple[str, Figures]]:
        for column in self.columns:
            filled = int(next(totals))
            distinct = int(next(totals)) if column.has_distinct else None
            if not column.has_level:
                yield column.name, Figures(filled, distinct)
                continue
            positive, sized, *sums = (next(totals) for _ in range(4))
            logs, squares = map(float, sums) if sized >= LEAST_FOR_A_LEVEL else (None, None)
            yield column.name, Figures(filled, distinct, int(positive), int(sized), logs, squares)
