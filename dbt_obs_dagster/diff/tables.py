"""Has the warehouse compare two tables. No row comes here, but for samples on request."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import Any, NamedTuple

from msgspec import structs

from dbt_obs_dagster.diff.rules.answer import ColumnDiff, Figures, ModelDiff, SampleRow
from dbt_obs_dagster.diff.rules.keys import Key
from dbt_obs_dagster.diff.rules.queries import (
    ADDED,
    REMOVED,
    Field,
    Pair,
    Queries,
    figures_query,
    noise_of,
)
from dbt_obs_dagster.domain.errors import ObsError
from dbt_obs_dagster.warehouses.facts import Adapter
from dbt_obs_dagster.warehouses.session import plain

Run = Callable[[str], list[tuple[Any, ...]]]

# Postgres selects at most 1,664 values, and each column takes four.
_COLUMNS_AT_ONCE = 400
_FIRST_ROWS = 100_000
_MOST_KEYS = 3


class NotComparedError(ObsError):
    """Its words are our own, so they hold no row's value."""


class Side(NamedTuple):
    path: str
    fields: Sequence[Field]


class Asked(NamedTuple):
    """Names are in lower case."""

    keys: Sequence[Key] = ()
    # Why each column that does not count towards a row's change does not.
    left_out: Mapping[str, str] = {}
    unordered: Set[str] = frozenset()
    # How many rows to show of those added, of those removed and of those changed.
    samples: int = 0


class _Measured(NamedTuple):
    rows: int
    figures: dict[str, Figures]


def alone(run: Run, adapter: Adapter, diff: ModelDiff, table: Side) -> ModelDiff:
    """For a table that is new or removed."""
    rows, figures = _measure(run, adapter, table)
    if diff.status == "new":
        columns = [ColumnDiff(name=n, before=None, after=own) for n, own in figures.items()]
        return structs.replace(diff, rows_after=rows, rows_added=rows, columns=columns)
    return structs.replace(diff, rows_before=rows, rows_removed=rows)


def compared(
    run: Run, adapter: Adapter, diff: ModelDiff, before: Side, after: Side, asked: Asked
) -> ModelDiff:
    """Fills in the figures, and the status that follows from them."""
    if before.path == after.path:
        raise NotComparedError(f"both sides are the one table {after.path}")
    old, new = _measure(run, adapter, before), _measure(run, adapter, after)
    pairs = list(_pairs(before, after, old, new, asked.unordered))
    counted = [n for n, pair in enumerate(pairs) if pair.after.name.lower() not in asked.left_out]
    queries = Queries(adapter, (before.path, after.path), pairs, counted)
    rows = _Rows(run, queries, old, new)
    diff = rows.counted(structs.replace(diff, rows_before=old.rows, rows_after=new.rows), asked)
    was = {pair.after.name: pair.before.name for pair in pairs}
    columns = [
        ColumnDiff(
            name=name,
            before=old.figures[was[name]] if name in was else None,
            after=figures,
            changed=rows.changed.get(name),
            was_named=was[name] if was.get(name, name) != name else None,
            left_out=asked.left_out.get(name.lower()) if name in was else None,
        )
        for name, figures in new.figures.items()
    ]
    gone = (name for name in old.figures if name not in was.values())
    columns += [ColumnDiff(name=name, before=old.figures[name], after=None) for name in gone]
    is_reordered = list(was.values()) != [name for name in old.figures if name in was.values()]
    differs = diff.rows_touched or is_reordered or any(column.is_reshaped for column in columns)
    if not differs:
        inexact = rows.inexact()
        columns = [structs.replace(own, is_inexact=own.name in inexact) for own in columns]
    return structs.replace(
        diff,
        status="differs" if differs else "identical",
        columns=columns,
        is_reordered=is_reordered,
        samples=list(rows.samples(diff, asked.samples)) if asked.samples else [],
    )


def _measure(run: Run, adapter: Adapter, table: Side) -> _Measured:
    rows, figures = 0, {}
    for start in range(0, len(table.fields) or 1, _COLUMNS_AT_ONCE):
        fields = table.fields[start : start + _COLUMNS_AT_ONCE]
        [(rows, *values)] = run(figures_query(adapter, table.path, fields))
        for place, field in enumerate(fields):
            count, total, least, greatest = map(plain, values[4 * place : 4 * place + 4])
            rate = (rows - count) / rows if rows else None
            figures[field.name] = Figures(
                type=field.type, null_rate=rate, sum=total, min=least, max=greatest
            )
    return _Measured(int(rows), figures)


def _pairs(
    before: Side, after: Side, old: _Measured, new: _Measured, unordered: Set[str]
) -> Iterator[Pair]:
    """A name's case does not count, unless a table has two that differ only in that."""
    spellings = Counter(name.lower() for name in {*old.figures, *new.figures})
    twins = {
        name
        for side in (before, after)
        for name, count in Counter(field.name.lower() for field in side.fields).items()
        if count > 1
    }
    exact = {field.name: field for field in before.fields}
    loose = {field.name.lower(): field for field in before.fields}
    for field in after.fields:
        name = field.name.lower()
        is_exact = name in twins or spellings[name] == 1
        if other := exact.get(field.name) if is_exact else loose.get(name):
            pair = Pair(other, field, name in unordered)
            if pair.is_float:
                figures = old.figures[other.name], new.figures[field.name]
                pair = pair._replace(noise=noise_of(*(v for f in figures for v in (f.min, f.max))))
            yield pair


class _Rows:
    def __init__(self, run: Run, queries: Queries, old: _Measured, new: _Measured) -> None:
        self._run, self._queries, self._sides = run, queries, (old, new)
        self._key: list[int] = []
        self.changed: dict[str, int] = {}

    def counted(self, diff: ModelDiff, asked: Asked) -> ModelDiff:
        pairs, notes = self._queries.pairs, []
        places = {pairs[n].after.name.lower(): n for n in self._queries.counted}
        keys = [key for key in asked.keys if places.keys() >= set(key)]
        for key in (sorted(map(places.__getitem__, key)) for key in keys[:_MOST_KEYS]):
            names = [pairs[n].after.name for n in key]
            if self._has_null(key):
                notes.append(f"{', '.join(names)} is no key, as it has nulls.")
            elif (counts := self._joined(key)) is None:
                notes.append(f"{', '.join(names)} is no key, as it has duplicates.")
            else:
                removed, added, changed, *columns = counts
                self._key = key
                self.changed = {p.after.name: n for p, n in zip(pairs, columns, strict=True)}
                return structs.replace(
                    diff,
                    key=names,
                    rows_added=added,
                    rows_removed=removed,
                    rows_changed=changed,
                    notes=diff.notes + notes,
                )
        [(removed, added)] = self._run(self._queries.whole_rows())
        if not (removed or added):
            self.changed = {pairs[n].after.name: 0 for n in self._queries.counted}
        return structs.replace(
            diff, rows_added=int(added), rows_removed=int(removed), notes=diff.notes + notes
        )

    def inexact(self) -> set[str]:
        """In tables that count as equal, the columns that are not so to the last character.

        With no key, it cannot be told which of a kind it is, so all of them count.
        """
        queries, found = self._queries, set[str]()
        parts = [
            part for n in queries.counted for part in queries.pairs[n].exact_parts(queries.adapter)
        ]
        for is_unordered in (False, True) if self._sides[0].rows else ():
            if own := [part for part in parts if part.is_unordered == is_unordered]:
                found |= {part.after.name for part in self._differing(own)}
        return found

    def _differing(self, parts: list[Pair]) -> list[Pair]:
        rest = [self._queries.pairs[n] for n in self._key or self._queries.counted]
        queries = replace(
            self._queries, pairs=[*rest, *parts], counted=range(len(rest) + len(parts))
        )
        if not self._key:
            return parts if any(self._run(queries.whole_rows())[0]) else []
        [row] = self._run(queries.joined(range(len(rest))))
        return [part for part, changed in zip(parts, row[-len(parts) :], strict=True) if changed]

    def _has_null(self, key: list[int]) -> bool:
        old, new = self._sides
        pairs = (self._queries.pairs[n] for n in key)
        return any(
            old.figures[pair.before.name].null_rate or new.figures[pair.after.name].null_rate
            for pair in pairs
        )

    def _joined(self, key: list[int]) -> list[int] | None:
        """The rows removed, added and changed, and each column's changes, if the key is unique.

        Grouping by the key takes as long as the join. Where a join can be stopped, its own counts
        show a repeat instead, and only the first rows are grouped, against a key that is far off.
        """
        queries, (old, new) = self._queries, self._sides
        is_bounded = queries.adapter.compares.stops_joins
        for side in (0, 1):
            if self._run(queries.repeats(side, key, _FIRST_ROWS if is_bounded else None))[0][0]:
                return None
        [row] = self._run(queries.joined(key, old.rows + new.rows + 1 if is_bounded else None))
        paired, removed, added, changed, lone_old, lone_new, *columns = map(int, row)
        counts = (paired + removed, paired + added, removed, added)
        if is_bounded and counts != (old.rows, new.rows, lone_old, lone_new):
            return None
        return [removed, added, changed, *columns]

    def samples(self, diff: ModelDiff, limit: int) -> Iterator[SampleRow]:
        queries, key = self._queries, self._key
        names = [queries.pairs[n].after.name for n in queries.counted]
        counts = {0: diff.rows_changed, REMOVED: diff.rows_removed, ADDED: diff.rows_added}
        for place in (place for place, count in counts.items() if count and names):
            if not key:
                for row in self._run(queries.whole_row_samples(place, limit)):
                    values = dict(zip(names, map(plain, row), strict=True))
                    yield SampleRow("removed" if place == REMOVED else "added", values)
                continue
            for row in self._run(queries.samples(key, place, limit)):
                was, now = (
                    {queries.pairs[n].after.name: plain(row[start + n]) for n in queries.counted}
                    for start in (0, len(queries.pairs))
                )
                if place != ADDED:
                    yield SampleRow("removed" if place else "before", was)
                if place != REMOVED:
                    yield SampleRow("added" if place else "after", now)
