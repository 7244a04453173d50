"""The SQL by which the warehouse compares two tables. Only counts and a few rows come back."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from dbt_obs_dagster.monitors.rules.values.query import is_number, is_text
from dbt_obs_dagster.warehouses.facts import Adapter

# Adding the same floats in another order changes their last digits.
_TOLERANCE = 1e-9
_FLOAT = re.compile(r"float\d*|real|double( precision)?", re.IGNORECASE)
_TIME = re.compile(r"(date|datetime|time|timestamp\w*)(\(\d\))?( with(out)? time zone)?", re.I)
_BOOLEAN = re.compile(r"bool(ean)?", re.IGNORECASE)
# The values of `place`, for a row that only one side has.
REMOVED, ADDED = 1, 2


class Field(NamedTuple):
    """A column of one side."""

    name: str
    quoted: str
    type: str

    @property
    def is_time(self) -> bool:
        return bool(_TIME.fullmatch(self.type))


class Pair(NamedTuple):
    """A column that both sides have."""

    before: Field
    after: Field
    # Whether the order of what it has gathered is left to the warehouse.
    is_unordered: bool = False
    # A float's difference that counts as none, however small the value.
    noise: float = 0
    # What has to be the same to the last digit, if values that are nearly equal do not count so.
    exactly: Literal["value", "text"] | None = None

    @property
    def is_float(self) -> bool:
        types = (self.before.type, self.after.type)
        is_float = all(map(is_number, types)) and any(map(_FLOAT.fullmatch, types))
        return is_float and not self.exactly

    def exact_parts(self, adapter: Adapter) -> list["Pair"]:
        """What is left to compare once its values count as equal."""
        by_text, loose = self._replace(exactly="text"), adapter.compares.loose_types
        if self.is_float:
            # A float's text may lack its last digits, and only its text has the sign of a zero.
            return [self._replace(exactly="value"), by_text]
        is_loose = self.is_unordered or (loose and re.fullmatch(loose, self.after.type, re.I))
        return [by_text] if is_loose else []


def noise_of(*extremes: object) -> float:
    """A sum that should be zero is off by a rounding error of the values that went into it."""
    largest = max((abs(float(str(value))) for value in extremes if value is not None), default=0)
    return min(_TOLERANCE, 1e-14 * largest)


def figures_query(adapter: Adapter, table: str, fields: Sequence[Field]) -> str:
    """The number of rows, and then each column's count, sum, least and greatest value."""
    parts = ["count(*)"]
    for field in fields:
        value, text = field.quoted, adapter.column_type("VARCHAR")
        parts.append(f"count({value})")
        if is_number(field.type):
            is_wide = _FLOAT.fullmatch(field.type) or field.type in adapter.compares.overflowing
            summed = f"cast({value} as {adapter.column_type('DOUBLE')})" if is_wide else value
            parts += [f"sum({summed})", f"min({value})", f"max({value})"]
        elif field.is_time:
            parts += ["null", f"cast(min({value}) as {text})", f"cast(max({value}) as {text})"]
        else:
            parts += ["null"] * 3
    return f"select {', '.join(f'{part} as f{n}' for n, part in enumerate(parts))} from {table}"


@dataclass(frozen=True)
class Queries:
    adapter: Adapter
    tables: tuple[str, str]
    pairs: Sequence[Pair]
    # The places in `pairs` of the columns that count towards a row's change.
    counted: Sequence[int]

    def repeats(self, side: int, key: Sequence[int], first_rows: int | None = None) -> str:
        """How many values of the key are there more than once."""
        limit = f" limit {first_rows}" if first_rows else ""
        return f"""select count(*) from (
            select 1 as one from ({self._select(side, key)}{limit}) as keyed
            group by {_names(key)} having count(*) > 1) as repeated"""

    def joined(self, key: Sequence[int], most_rows: int | None = None) -> str:
        """The pairs, the rows removed, added and changed, the distinct keys of the first two, and
        each column's changes. The distinct keys are counted only with `most_rows`."""
        flags = [f"{self._differs(n)} as d{n}" for n in range(len(self.pairs)) if n not in key]
        if most_rows:
            lone = self.adapter.hash_sql.format(", ".join(f"coalesce(b.c{n}, a.c{n})" for n in key))
            flags.append(f"case when {_place(key)} > 0 then {lone} end as lone")
        changed = " or ".join(f"d{n}" for n in self.counted if n not in key) or "1 = 0"
        counts = [
            *(_count(f"place = {place}") for place in (0, REMOVED, ADDED)),
            _count(f"place = 0 and ({changed})"),
            *(
                f"count(distinct case when place = {place} then lone end)" if most_rows else "0"
                for place in (REMOVED, ADDED)
            ),
            *("0" if n in key else _count(f"place = 0 and d{n}") for n in range(len(self.pairs))),
        ]
        limit = f" limit {most_rows}" if most_rows else ""
        rows = f"select {', '.join([f'{_place(key)} as place', *flags])} {self._join(key)}{limit}"
        named = ", ".join(f"{count} as n{n}" for n, count in enumerate(counts))
        return f"select {named} from ({rows}) as paired"

    def whole_rows(self) -> str:
        """The rows removed and added, where each repeat of a row counts."""
        return f"""select coalesce(sum(case when gain < 0 then -gain end), 0) as removed,
            coalesce(sum(case when gain > 0 then gain end), 0) as added
            from ({self._gains()}) as gains"""

    def whole_row_samples(self, place: int, limit: int) -> str:
        names, sign = _names(self.counted), "<" if place == REMOVED else ">"
        return (
            f"select {names} from ({self._gains()}) as gains where gain {sign} 0 "
            f"order by {names} limit {limit}"
        )

    def samples(self, key: Sequence[int], place: int, limit: int) -> str:
        """Each has the values before, and then those after."""
        places = range(len(self.pairs))
        values = ", ".join(f"{side}.v{n} as {side}{n}" for side in "ba" for n in places)
        changed = " or ".join(self._differs(n) for n in self.counted if n not in key)
        where = f"{_place(key)} = {place}" + ("" if place else f" and ({changed})")
        order = ", ".join(f"{'a' if place == ADDED else 'b'}.c{n}" for n in key)
        join = self._join(key, with_shown=True)
        return f"select {values} {join} where {where} order by {order} limit {limit}"

    def _gains(self) -> str:
        def rows(side: int) -> str:
            values = [f"{self._grouped(side, n)} as c{n}" for n in self.counted]
            return (
                f"select {', '.join([f'{2 * side - 1} as one', *values])} from {self.tables[side]}"
            )

        names = _names(self.counted)
        return (
            f"select {names}{', ' if names else ''}sum(one) as gain "
            f"from ({rows(0)} union all {rows(1)}) as sides{names and f' group by {names}'}"
        )

    def _join(self, key: Sequence[int], *, with_shown: bool = False) -> str:
        places = range(len(self.pairs))
        before, after = (self._select(side, places, with_shown=with_shown) for side in (0, 1))
        same = " and ".join(f"b.c{n} = a.c{n}" for n in key)
        return f"from ({before}) as b full outer join ({after}) as a on {same}"

    def _select(self, side: int, places: Sequence[int], *, with_shown: bool = False) -> str:
        values = [f"{self._value(side, n)} as c{n}" for n in places]
        for n in places if with_shown else ():
            values.append(f"{shown(self.adapter, self._field(side, n))} as v{n}")
        return f"select {', '.join(values)} from {self.tables[side]}"

    def _field(self, side: int, place: int) -> Field:
        return self.pairs[place].after if side else self.pairs[place].before

    def _value(self, side: int, place: int) -> str:
        pair, field = self.pairs[place], self._field(side, place)
        if pair.exactly:
            return (
                self._uncollated(field, as_written=True) if pair.exactly == "text" else field.quoted
            )
        if pair.is_float:
            return f"cast({field.quoted} as {self.adapter.column_type('DOUBLE')})"
        if is_number(pair.before.type) and is_number(pair.after.type):
            return field.quoted
        if pair.is_unordered:
            return self.adapter.compares.sorted_text_sql.format(self._uncollated(field))
        is_plain = pair.before.type == pair.after.type and _is_plain(field)
        return field.quoted if is_plain and not _is_string(field) else self._uncollated(field)

    def _uncollated(self, field: Field, *, as_written: bool = False) -> str:
        """The cast is for Postgres's citext, which takes 'a' and 'A' for the same."""
        return self.adapter.compares.uncollated_sql.format(
            _text(self.adapter, field, as_written=as_written)
        )

    def _grouped(self, side: int, place: int) -> str:
        value = self._value(side, place)
        if not (pair := self.pairs[place]).is_float:
            return value
        rounded = f"case when abs({value}) <= {pair.noise!r} then 0 else {value} end"
        return self.adapter.compares.digits_sql.format(rounded)

    def _differs(self, place: int) -> str:
        before, after, pair = f"b.c{place}", f"a.c{place}", self.pairs[place]
        differs = f"{before} is distinct from {after}"
        if pair.is_float:
            # With `<`, neither infinity nor NaN is near to anything.
            most = f"{_TOLERANCE} * greatest(abs({before}), abs({after})) + {pair.noise!r}"
            differs += f" and not coalesce(abs({before} - {after}) < {most}, false)"
        return f"({differs})"


def shown(adapter: Adapter, field: Field) -> str:
    """A client library may not be able to read every value of another type, as an infinite date."""
    is_simple = is_number(field.type) or _BOOLEAN.fullmatch(field.type)
    return field.quoted if is_simple else _text(adapter, field)


def _is_plain(field: Field) -> bool:
    is_scalar = is_number(field.type) or is_text(field.type) or _BOOLEAN.fullmatch(field.type)
    return bool(is_scalar) or field.is_time


def _is_string(field: Field) -> bool:
    return is_text(field.type) and field.type.lower() != "uuid"


def _text(adapter: Adapter, field: Field, *, as_written: bool = False) -> str:
    if _is_plain(field):
        return f"cast({field.quoted} as {adapter.column_type('VARCHAR')})"
    compares = adapter.compares
    if as_written:
        return compares.text_sql.format(field.quoted)
    return compares.texts_of_types.get(field.type.upper(), compares.text_sql).format(field.quoted)


def _names(places: Sequence[int]) -> str:
    return ", ".join(f"c{n}" for n in places)


def _place(key: Sequence[int]) -> str:
    """No part of the key is ever null, so a null there means that the side lacks the row."""
    first = f"c{key[0]}"
    return (
        f"case when a.{first} is null then {REMOVED} when b.{first} is null then {ADDED} else 0 end"
    )


def _count(condition: str) -> str:
    return f"count(case when {condition} then 1 end)"
