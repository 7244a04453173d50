"""The value monitors of one read."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from math import cos, exp, inf, pi, sin

from msgspec import structs

from dbt_obs_dagster.monitors.rules.results import NOW_USUAL, Key, Result
from dbt_obs_dagster.monitors.rules.tables.watch import BACK_TO_NORMAL, Watch
from dbt_obs_dagster.monitors.rules.values.figures import ENOUGH_ROWS, Slice, Values
from dbt_obs_dagster.monitors.rules.values.history import ADDED, ValueHistory
from dbt_obs_dagster.monitors.rules.values.latest import (
    Found,
    of_newest,
    of_whole,
    vanished_columns,
)
from dbt_obs_dagster.monitors.rules.values.readings import (
    Reading,
    readings,
)
from dbt_obs_dagster.monitors.rules.values.usual import DAY, Usual, from_the_past
from dbt_obs_dagster.monitors.rules.verdicts import WIDTH, Status, Verdict

_SETTLES = timedelta(days=7)
_ALL = pi / 2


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
    if history.last is None:
        own = [Found(reading, None, False) for reading in readings(values.slices[-1])]
    else:
        own = list((of_newest if values.timestamp else of_whole)(history, values))
    vanished = vanished_columns(history, values)
    found += filter(None, (_judge(watch, history, one, vanished) for one in own))
    _remember(watch, history, values.slices[-1])
    if history.stored_day != (day := int(watch.at // DAY)):
        history.stored_day = day
        return found
    return [
        r for r in found if r.is_anomaly or not (was := before.get(r.key)) or was.status != r.status
    ]


def _learnt(values: Values, at: float) -> ValueHistory:
    """If the budget had no room for it at the first look, what came since then is to be judged."""
    *earlier, newest = slices = values.slices
    has_new = earlier and (newest.newest or 0) > (values.looked_at or inf) >= (newest.after or 0)
    past: dict[str, list[tuple[float, Reading]]] = defaultdict(list)
    for found in earlier if has_new else slices if earlier else ():
        for reading in readings(found):
            past[reading.name].append((found.newest or at, reading))
    usual = {name: from_the_past(own, at) for name, own in past.items()}
    last = earlier[-1] if has_new else None
    return ValueHistory(timestamp=values.timestamp, usual=usual, last=last)


def _judge(watch: Watch, history: ValueHistory, one: Found, vanished: set[str]) -> Result | None:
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
    one: Found,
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
