"""Picks the readings that say most about a table's latest rows."""

from collections.abc import Iterator

from msgspec import Struct

from dbt_obs_dagster.monitors.rules.values.figures import ENOUGH_ROWS, Slice, Values
from dbt_obs_dagster.monitors.rules.values.growth import added, is_same
from dbt_obs_dagster.monitors.rules.values.history import ValueHistory
from dbt_obs_dagster.monitors.rules.values.readings import (
    Reading,
    readings_of,
    repeats_of,
)

# Two updates in a row, or one look in three, show a column whose earlier rows keep changing.
_REWRITE_WEIGHT, _OFTEN_REWRITTEN = 0.2, 0.3


class Found(Struct, gc=False):
    reading: Reading
    # Which rows it is of, in words, and whether they are still to be learnt from.
    detail: str | None
    is_new: bool
    # The same of the whole table, if this is of the rows that it gained.
    whole: Reading | None = None


def _same_rows(history: ValueHistory, values: Values) -> Slice | None:
    """The slice that was judged last, as it is now."""
    last = history.last
    again = (s for s in values.slices[-2:] if last and (s.after, s.step) == (last.after, last.step))
    return next(again, None)


def vanished_columns(history: ValueHistory, values: Values) -> set[str]:
    """The columns that have lost all the values that the same rows had."""
    if not (history.last and (again := _same_rows(history, values))):
        return set()
    had = {name for name, figures in history.last.columns.items() if figures.filled >= 3}
    return {name for name, figures in again.columns.items() if not figures.filled} & had


def of_newest(history: ValueHistory, values: Values) -> Iterator[Found]:
    newest, last, again = values.slices[-1], history.last, _same_rows(history, values)
    assert last
    if again is newest and newest.rows > last.rows >= ENOUGH_ROWS:
        newest = _gained(last, newest) or newest
    is_later = (newest.newest or 0) > (last.newest or 0)
    is_new = newest.rows >= ENOUGH_ROWS and is_later and (again is not newest or _is_open(last))
    rows, repeats = newest.rows, newest.repeats
    # A load that is repeated with its old timestamps lands in the slice before.
    if (
        again
        and again is not values.slices[-1]
        and (more := (again.repeats or 0) - (last.repeats or 0)) > 0
    ):
        rows, repeats = rows + more, (repeats or 0) + more
    for reading in repeats_of(repeats, rows):
        yield Found(reading, _among(rows, newest.step, "newest"), is_new)
    detail = _among(newest.rows, newest.step, "newest")
    for name, figures in newest.columns.items():
        yield from (Found(r, detail, is_new) for r in readings_of(name, figures, newest.rows))


def _gained(last: Slice, now: Slice) -> Slice | None:
    """The rows that came with the timestamps of the load before, as when those are dates."""
    rows, repeats = now.rows - last.rows, (now.repeats or 0) - (last.repeats or 0)
    columns = {
        name: added(last.columns[name], figures, rows) if name in last.columns else None
        for name, figures in now.columns.items()
    }
    known = {name: figures for name, figures in columns.items() if figures}
    if len(known) < len(columns) or not 0 <= repeats <= rows:
        return None
    return Slice(rows, known, repeats, now.after, now.newest, step=now.step)


def of_whole(history: ValueHistory, values: Values) -> Iterator[Found]:
    """It also notes in `history` which columns have changed in earlier rows."""
    whole, last = values.slices[-1], history.last
    assert last
    gained = whole.rows - last.rows if whole.step == last.step else -1
    detail, is_new = _among(gained, whole.step, "new"), gained >= ENOUGH_ROWS

    def either(own: Iterator[Reading], new: Iterator[Reading]) -> Iterator[Found]:
        """New rows are judged where they are known, as the whole table would hide them."""
        by_name = {reading.name: reading for reading in new}
        for reading in own:
            if reading.name in by_name:
                yield Found(by_name[reading.name], detail, is_new, reading)
            # A few new rows have no level, and the whole table's would end their anomaly.
            elif not (by_name and reading.name in history.told):
                yield Found(reading, None, True)

    repeats = (whole.repeats or 0) - (last.repeats or 0)
    if gained or repeats:
        new = repeats_of(repeats if 0 <= repeats <= gained else None, gained)
        yield from either(repeats_of(whole.repeats, whole.rows), new)
    for name, figures in whole.columns.items():
        was, gain = last.columns.get(name), None
        if was and not gained and is_same(was, figures):
            continue
        if was:
            gain = added(was, figures, gained) if gained > 0 else None
            share = history.rewritten.get(name, 0)
            history.rewritten[name] = share + _REWRITE_WEIGHT * ((gain is None) - share)
        is_known = gain and history.rewritten[name] < _OFTEN_REWRITTEN
        new = readings_of(name, gain, gained) if gain and is_known else iter(())
        yield from either(readings_of(name, figures, whole.rows), new)


def _among(rows: int, step: int, which: str) -> str:
    sample = f"a sample of {rows:,} of its" if step > 1 else f"its {rows:,}"
    return f"among {sample} {which} row{'s' * (rows > 1 or step > 1)}"


def _is_open(found: Slice) -> bool:
    return found.rows < ENOUGH_ROWS
