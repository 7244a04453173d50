"""The value monitors of one read."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from math import cos, exp, pi, sin

from msgspec import Struct, structs

from dbt_obs_dagster.monitors.rules.results import Key, Result
from dbt_obs_dagster.monitors.rules.tables.watch import BACK_TO_NORMAL, NOW_USUAL, Watch
from dbt_obs_dagster.monitors.rules.values.figures import ENOUGH_ROWS, Slice, Values
from dbt_obs_dagster.monitors.rules.values.growth import added, is_same
from dbt_obs_dagster.monitors.rules.values.history import ADDED, ValueHistory
from dbt_obs_dagster.monitors.rules.values.readings import (
    Reading,
    readings,
    readings_of,
    repeats_of,
)
from dbt_obs_dagster.monitors.rules.values.usual import DAY, Usual, from_the_past
from dbt_obs_dagster.monitors.rules.verdicts import WIDTH, Status, Verdict

_SETTLES = timedelta(days=7)
_ALL = pi / 2
# Two updates in a row, or one look in three, show a column whose earlier rows keep changing.
_REWRITE_WEIGHT, _OFTEN_REWRITTEN = 0.2, 0.3


class _Found(Struct, gc=False):
    reading: Reading
    # Which rows it is of, in words, and whether they are still to be learnt from.
    detail: str | None
    is_new: bool
    # The same of the whole table, if this is of the rows that it gained.
    whole: Reading | None = None


def watch_values(watch: Watch) -> list[Result]:
    """Returns the anomalies and what has changed its status, and the rest once a day."""
    read, before = watch.read, dict(watch.standing)
    if not read.has_value_monitors:
        watch.history.values = None
        return _drop(watch, {key for key, result in before.items() if result.is_of_values})
    history = watch.history.values = (watch.history.values or ValueHistory()).copy()
    found = list(_settled(watch, history))
    if not (values := read.values):
        return found
    if history.last is None or history.timestamp != values.timestamp:
        history = watch.history.values = _learnt(values, watch.at)
        own = [_Found(reading, None, False) for reading in readings(values.slices[-1])]
    else:
        own = list((_of_newest if values.timestamp else _of_whole)(history, values))
    vanished = _vanished(history, values)
    found += filter(None, (_judge(watch, history, one, vanished) for one in own))
    _remember(watch, history, values.slices[-1])
    if history.stored_day != (day := int(watch.at // DAY)):
        history.stored_day = day
        return found
    return [
        r for r in found if r.is_anomaly or not (was := before.get(r.key)) or was.status != r.status
    ]


def _learnt(values: Values, at: float) -> ValueHistory:
    past: dict[str, list[tuple[float, Reading]]] = defaultdict(list)
    for found in values.slices if len(values.slices) > 1 else ():
        for reading in readings(found):
            past[reading.name].append((found.newest or at, reading))
    usual = {name: from_the_past(own, at) for name, own in past.items()}
    return ValueHistory(timestamp=values.timestamp, usual=usual)


def _same_rows(history: ValueHistory, values: Values) -> Slice | None:
    """The slice that was judged last, as it is now."""
    last = history.last
    again = (s for s in values.slices[-2:] if last and (s.after, s.step) == (last.after, last.step))
    return next(again, None)


def _vanished(history: ValueHistory, values: Values) -> set[str]:
    """The columns that have lost all the values that the same rows had."""
    if not (history.last and (again := _same_rows(history, values))):
        return set()
    had = {name for name, figures in history.last.columns.items() if figures.filled >= 3}
    return {name for name, figures in again.columns.items() if not figures.filled} & had


def _of_newest(history: ValueHistory, values: Values) -> Iterator[_Found]:
    newest, last, again = values.slices[-1], history.last, _same_rows(history, values)
    assert last
    is_later = (newest.newest or 0) > (last.newest or 0)
    is_new = newest.rows >= ENOUGH_ROWS and is_later and (again is not newest or _is_open(last))
    rows, repeats = newest.rows, newest.repeats
    # A load that is repeated with its old timestamps lands in the slice before.
    if again and again is not newest and (more := (again.repeats or 0) - (last.repeats or 0)) > 0:
        rows, repeats = rows + more, (repeats or 0) + more
    for reading in repeats_of(repeats, rows):
        yield _Found(reading, _among(rows, newest.step, "newest"), is_new)
    detail = _among(newest.rows, newest.step, "newest")
    for name, figures in newest.columns.items():
        yield from (_Found(r, detail, is_new) for r in readings_of(name, figures, newest.rows))


def _of_whole(history: ValueHistory, values: Values) -> Iterator[_Found]:
    whole, last = values.slices[-1], history.last
    assert last
    gained = whole.rows - last.rows if whole.step == last.step else -1
    detail, is_new = _among(gained, whole.step, "new"), gained >= ENOUGH_ROWS

    def either(own: Iterator[Reading], new: Iterator[Reading]) -> Iterator[_Found]:
        """New rows are judged where they are known, as the whole table would hide them."""
        by_name = {reading.name: reading for reading in new}
        for reading in own:
            if reading.name in by_name:
                yield _Found(by_name[reading.name], detail, is_new, reading)
            # A few new rows have no level, and the whole table's would end their anomaly.
            elif not (by_name and reading.name in history.told):
                yield _Found(reading, None, True)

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


def _judge(watch: Watch, history: ValueHistory, one: _Found, vanished: set[str]) -> Result | None:
    reading, at, name = one.reading, watch.at, one.reading.name
    own_name = name + ADDED if one.whole else name
    usual = history.usual.get(own_name) or _borrowed(history.usual.get(name), reading, at)
    if not usual:
        history.usual[own_name] = usual = Usual.of(reading, at)
        return watch.settle(_result(watch, one, reading, usual, None, "learning"))
    reading = usual.placed(reading)
    low, high = usual.limits(reading, WIDTH[watch.options.sensitivity])
    is_learning = at < usual.learning_until
    is_out = not is_learning and (
        reading.place > high or (reading.place < low and reading.monitor == "level")
    )
    if reading.monitor == "null_share" and _has_gone_null(reading, usual, vanished, is_learning):
        is_out, high = True, min(high, (usual.span()[1] + _ALL) / 2)
    if is_out:
        result = watch.settle(_result(watch, one, reading, usual, (low, high), "anomaly"))
        history.told[name] = reading.place
        # However long an incident lasts, it counts as one day.
        day = int((result.since or result.measured_at).timestamp() // DAY)
        history.usual[own_name] = usual.with_extreme(reading, day)
        return result
    if (told := history.told.get(name)) is not None and not _is_back(reading, usual, told):
        return None
    history.told.pop(name, None)
    history.usual[own_name] = usual.with_reading(reading, at) if one.is_new else usual
    if one.whole and (whole := history.usual.get(name)):
        history.usual[name] = whole.with_reading(whole.placed(one.whole), at)
    limits = None if is_learning else (low, high)
    result = _result(watch, one, reading, usual, limits, "learning" if is_learning else "pass")
    return watch.settle(result, None if told is None else BACK_TO_NORMAL + result.words)


def _borrowed(whole: Usual | None, reading: Reading, at: float) -> Usual | None:
    """New rows may be unlike the rest, so what is usual for the whole table says little of them."""
    if whole is None:
        return None
    can_judge = reading.monitor == "level" or whole.is_next_to_none
    until = whole.learning_until if can_judge else at + 3 * DAY
    return structs.replace(whole, count=0, first_at=at, learning_until=until)


def _has_gone_null(reading: Reading, usual: Usual, vanished: set[str], is_learning: bool) -> bool:
    if reading.place < _ALL:
        return False
    filled = cos(usual.span()[1]) ** 2
    if reading.column in vanished:
        # Unless the column is known to do this.
        return is_learning or filled * reading.rows >= 2
    return (
        not is_learning and reading.rows >= (2 if filled > 0.99 else 10 / filled) and filled > 0.2
    )


def _is_back(reading: Reading, usual: Usual, told: float) -> bool:
    """A few rows have a wide range, so they may pass while the incident goes on."""
    distance = abs(reading.place - told)
    return distance > max(
        abs(reading.place - usual.centre), min(usual.error(reading), abs(told - usual.centre) / 2)
    )


def _result(
    watch: Watch,
    one: _Found,
    reading: Reading,
    usual: Usual,
    limits: tuple[float, float] | None,
    status: Status,
) -> Result:
    """A level is given as a multiple of the usual one, so that no value leaves in an alert."""
    low, high = limits or (0, 0)
    if reading.monitor == "level":
        places = (reading.place, low, high, usual.centre)
        value, low, high, centre = (exp(min(place - usual.centre, 700)) for place in places)
    elif reading.distinct is not None:
        value, low = (
            reading.distinct / reading.rows,
            reading.floor / reading.rows * (1 - _share(high)),
        )
        high, centre = 1, usual.sizes[-1][1] / usual.sizes[-1][0]
    else:
        value, low, high = _share(reading.place), 0, _share(high)
        centre = round(_share(usual.centre), 4)
    read = watch.read
    return Result(
        node_id=read.node.node_id,
        name=read.node.label,
        monitor=reading.monitor,
        column_name=reading.column,
        measured_at=read.state.read_at,
        value=value,
        expected_low=limits and low,
        expected_high=limits and high,
        usual=limits and centre,
        status=status,
        detail=one.detail,
    )


def _share(place: float) -> float:
    return 1 if place >= _ALL else place and round(sin(place) ** 2, 12)


def _settled(watch: Watch, history: ValueHistory) -> Iterator[Result]:
    """Takes what has lasted for a week as the way things are."""
    for last in [r for r in watch.standing.values() if r.is_anomaly and r.is_of_values]:
        if watch.read.state.read_at - (last.since or last.measured_at) >= _SETTLES:
            history.forget(last.reading_name)
            result = watch.result(last.monitor, Verdict(last.value), last.column_name)
            yield watch.settle(result, f"{last.found}. {NOW_USUAL}")


def _remember(watch: Watch, history: ValueHistory, newest: Slice) -> None:
    last = history.last
    # With no timestamp, a few new rows are judged again with the next ones.
    is_waiting = last and not history.timestamp and 0 < newest.rows - last.rows < ENOUGH_ROWS
    if not is_waiting or history.told:
        history.last = newest
    history.checksum = newest.checksum

    def is_measured(monitor: str, column: str) -> bool:
        if not column or not (figures := newest.columns.get(column)):
            return not column
        return monitor not in ("level", "zero_share") or figures.positive is not None

    if last is None or last.columns.keys() != newest.columns.keys() or _lost_a_level(last, newest):
        names = {name.removesuffix(ADDED) for name in history.usual}
        for name in (name for name in names if not is_measured(*name.split(" ", 1))):
            history.forget(name)
        own = (r for r in watch.standing.values() if r.is_of_values)
        _drop(watch, {r.key for r in own if not is_measured(r.monitor, r.column_name or "")})


def _lost_a_level(last: Slice, newest: Slice) -> bool:
    """As when a column has been marked as sensitive."""
    return any(
        figures.positive is not None and newest.columns[name].positive is None
        for name, figures in last.columns.items()
    )


def _drop(watch: Watch, keys: set[Key]) -> list[Result]:
    for _, monitor, column in keys:
        watch.drop(monitor, column)
    return []
